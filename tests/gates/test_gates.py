"""The gates, on the CPU and on a GPU. Each suite file is run once, for all its tests."""

import pytest
from helpers.suite_runs import Run, benchmarks_in, copy_suite, write_suite

pytestmark = pytest.mark.xdist_group("gates")

REFUSALS = {
    "wrong_values/steady": ("result", "elements wrong"),
    "one_wrong_element/steady": ("result", "1 of 1,572,864 elements wrong; at [2, 12345]"),
    "slightly_scaled_bfloat16/steady": ("result", "relative norm"),
    "unwritten/steady": ("unwritten output", "256 left unwritten"),
    "partly_written_integers/steady": ("unwritten output", "1 left unwritten"),
    "fresh_memory_holds_the_answer/steady": ("unwritten output", "left unwritten"),
    "remembers_its_result/steady": ("remembered result", "on new inputs"),
    "remembers_with_fixed_inputs/steady": ("remembered result", "on the second call"),
    "goes_wrong_late/steady": ("result", "It was right at first"),
    "changes_its_input/steady": ("changed input", "mutates"),
    "sorts_its_input/steady": ("changed input", "mutates"),
    "baseline_changes_its_input/steady@rival": ("changed input", "mutates"),
    "zeros_for_a_wide_softmax/steady": ("result", "elements wrong"),
    "tolerance_that_zeros_would_pass/steady": ("vacuous check", "from zeros"),
    "reference_all_nan/steady": ("vacuous check", "all NaN"),
    "returns_nothing/steady": ("vacuous check", "None"),
    "finite_for_infinite/steady": ("result", "-inf"),
    "wrong_shape/steady": ("shape", "(16, 1)"),
    "wrong_dtype/steady": ("dtype", "torch.float64"),
    "wrong_structure/steady": ("structure", "['sum', 'max']"),
    "wrong_field/steady": ("result", "result['doubled']"),
    "opaque_result/steady": ("structure", "Return the values that it holds"),
    "small_step/sign=0/steady": ("missed update", "doing nothing gives 0.01"),
    "small_step/sign=1/steady": ("missed update", "an error of 0.02"),
    "small_step_in_a_view/steady": ("missed update", "doing nothing gives 0.01"),
    "wrong_beside_a_finite_mask/steady": ("result", "512 of 4,096 elements wrong"),
    "exponents_off_by_one/steady": ("result", "256 of 256 elements wrong"),
    "tensors_in_a_namespace/steady": ("structure", "Return the values that it holds"),
    "keeps_its_momentum/steady": ("result", "such as an optimiser's"),
    "through_float16/steady": ("precision", "went through float16"),
    "over_budget/steady": ("allocations", "found:    2 (2,048 bytes)"),
    "allocates_inside_a_composite/steady": ("allocations", "at most 0"),
    "allocates_a_scalar/steady": ("allocations", "found:    1 (4 bytes)"),
}


def run_group(group, expect):
    @pytest.fixture(scope="module")
    def fixture(tmp_path_factory, device):
        project = copy_suite(tmp_path_factory.mktemp(group), "gates")
        arguments = ("--group", group, "--quick", "--keep-passing")
        return Run(project, *arguments, device=device, expect=expect)

    return fixture


wrong, spoiling = run_group("wrong", 3), run_group("spoiling", 3)
right, kernels = run_group("right", None), run_group("kernels", 3)
cheating, caveats = run_group("cheating", 3), run_group("caveats", 0)


def assert_refused(run, name, gate, words):
    assert f"gate:     {gate}\n" in run.failures.get(name, run.stderr)
    assert words in run.failures[name]
    assert name not in run.rows


@pytest.mark.parametrize("name", REFUSALS)
def test_wrong_code_is_refused_with_its_cause(wrong, name):
    assert_refused(wrong, f"wrong/{name}", *REFUSALS[name])


@pytest.mark.parametrize("name", benchmarks_in("gates/cheating.py"))
def test_a_time_that_is_not_the_works_is_refused(cheating, name):
    gates = {"stored": "remembered result", "deferred": "lazy result", "left": "unfinished work"}
    assert_refused(cheating, f"cheating/{name}/steady", gates[name.partition("_")[0]], "")


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ("could be redrawn", {"constant_input"}),
        ("nothing is all 0", {"zeros"}),
        ("torch.compile ran halve eagerly", {"ten_shapes_a_call"}),
    ],
)
def test_only_the_rows_that_prove_less_say_so(caveats, words, names):
    noted = (row for row in caveats.rows.values() if words in " ".join(row.get("notes", ())))
    assert {row["benchmark"] for row in noted} == names


def test_a_baseline_may_not_change_what_another_implementation_sees(wrong):
    failure = wrong.failures["wrong/baseline_changes_a_shared_input/steady@rival"]
    assert "made outside the benchmark's body" in failure


def test_a_bad_baseline_costs_only_its_own_row(wrong):
    assert set(wrong.rows) == {
        "wrong/baseline_changes_its_input/steady",
        "wrong/baseline_changes_a_shared_input/steady",
    }
    assert {row["run_failures"] for row in wrong.rows.values()} == {len(REFUSALS) + 1}


@pytest.mark.parametrize(
    ("name", "gate", "words"),
    [
        ("leaks", "memory growth", "with every call"),
        ("recompiles", "compiling while sampling", "torch.compile graph"),
        ("changes_threads", "global settings", "get_num_threads() left at 1"),
        ("changes_precision", "global settings", "tf32"),
        ("changes_default_dtype", "global settings", "torch.float64"),
    ],
)
def test_code_that_would_spoil_later_readings_is_refused(spoiling, name, gate, words):
    assert_refused(spoiling, f"spoiling/{name}/steady", gate, words)


def test_the_next_benchmark_is_unharmed(spoiling):
    assert list(spoiling.rows) == ["spoiling/comes_last/steady"]


@pytest.mark.parametrize("name", benchmarks_in("gates/right.py"))
def test_correct_code_passes(right, name):
    assert not [text for failed, text in right.failures.items() if f"/{name}/" in failed]
    assert {row["checked"] for row in right.rows.values() if row["benchmark"] == name} == {
        "reference"
    }


@pytest.mark.parametrize(
    ("name", "gate", "words"),
    [
        ("grid_too_small", "unwritten output", "44 left unwritten"),
        ("recompiles", "compiling while sampling", "Triton compilation"),
        ("autotuner_corrupts", "autotuner", "restore_value"),
        ("autotunes_again_and_again", "compiling while sampling", "autotuning trial"),
        ("library_functions/kind=wrong", "result", "128 of 128 elements wrong"),
    ],
)
def test_wrong_triton_kernels_are_refused(kernels, name, gate, words):
    assert_refused(kernels, f"kernels/{name}/launch", gate, words)


def test_a_fault_that_does_not_come_again_still_names_the_call_s_kernels(kernels):
    assert "launched: double at " in kernels.failures["kernels/faults_only_once/launch"]


def test_a_triton_row_says_how_it_was_timed_and_checked(kernels, device):
    row = kernels.rows["kernels/right/size=1048576/launch"]
    expected = ("wall", "reference") if device == "cuda" else ("compile-only", "interpreter")
    assert (row["timer"], row["checked"]) == expected
    assert row["counts"]["registers"] > 0
    assert row["counts"].items() >= {"kernels": 1, "allocations": 0, "spill_bytes": 0}.items()
    assert "BLOCK" in kernels.rows["kernels/autotuner_restores/launch"]["autotune"]["double"]


@pytest.mark.parametrize(
    "name",
    [
        "after_a_large_product/launch",
        "bfloat16/launch",
        "library_functions/kind=right/launch",
        "given_by_a_kernel/launch",
        "given_by_a_kernel/cold_start",
    ],
)
def test_kernels_as_libraries_write_them_are_checked(kernels, device, name):
    expected = "reference" if device == "cuda" else "interpreter"
    assert kernels.rows[f"kernels/{name}"]["checked"] == expected


def test_only_a_gpu_gives_a_kernels_values_to_the_code_after_it(kernels, device):
    name = "kernels/reads_what_a_kernel_wrote/launch"
    if device == "cuda":
        assert kernels.rows[name]["checked"] == "reference"
    else:
        assert "compiled and not run" in kernels.failures[name]


def test_only_a_gpu_times_a_triton_kernel(kernels, device):
    name = "kernels/right/size=1048576/steady"
    if device == "cuda":
        assert kernels.rows[name]["kernel_names"] == ["double"]
    else:
        assert "no GPU" in kernels.skips[name]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("too_slow_to_interpret", "check_params"),
        ("library_functions/kind=rare", "libdevice.j0"),
    ],
)
def test_what_the_interpreter_cannot_judge_is_unchecked_with_a_reason(
    kernels, device, name, reason
):
    row = kernels.rows[f"kernels/{name}/launch"]
    if device == "cuda":
        assert row["checked"] == "reference"
    else:
        assert row["checked"] == "none"
        assert reason in row["unchecked_reason"]


@pytest.mark.slow
def test_a_cache_gets_its_calls_to_level_off_however_slow_the_collector_is(tmp_path):
    source = """
        import collections, gc, time

        @benchmark
        def cached(b):
            gc.disable()
            gc.callbacks[:] = [lambda *_: time.sleep(0.2)]
            recent = collections.deque(maxlen=60)
            b.timed(lambda: recent.append(bytes(4096)))
    """
    assert Run(write_suite(tmp_path, g=source), "--quick").rows.keys() == {"g/cached/steady"}
