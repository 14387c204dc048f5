"""A program that is timed in place as a source of cases for the loop, with made-up workers."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import pytest
from helpers.fake_machine import FakeGpu, FakeWorker, Script, fake_fixture  # noqa: F401

from orchestrator.analysis.paired.times import process_pairs
from orchestrator.protocol import replies, scripts
from orchestrator.protocol.cases import Point
from orchestrator.protocol.programs import Part, Report
from orchestrator.runner.sources.in_place import host_time

pytestmark = pytest.mark.quick

US = 1e-6


@dataclass
class Program(Script):
    parts: Callable = list  # given the number of the side's run
    turns: int = 1


def program(*parts, **named):
    return Program({}, parts=parts[0] if callable(parts[0]) else lambda _: parts, **named)


def part(name, kernels, kind="step", repeats=10, host=0.02, on_device=True, **fields):
    """`kernels` has each one's microseconds."""
    seconds = sum(kernels.values()) * US
    samples = max(repeats - 1, 1)
    details = [
        {"name": each, "calls": 1, "seconds": time * US, "place": f"{each}.py:3"}
        for each, time in kernels.items()
    ]
    usual = Part(
        kind=kind,
        call=scripts.ScriptCall(f"bench/{name}/steady", None, name, Point({}, {}), family=name),
        is_row=bool(kernels),
        is_selected=True,
        repeats=repeats,
        on_device=on_device,
        work_seconds=[seconds] * samples if kernels else [],
        traced_seconds=[host] * samples,
        untraced_seconds=[host] * samples if repeats > 1 else [],
        counts={"kernels": len(kernels)},
        kernels=details,
        digest=repr((kernels, host)),
        details={"functions": []},
    )
    return usual._replace(**fields)


def in_a_test(name, kernels, **fields):
    return part(name, kernels, "test", 1, test=name, **fields)


@pytest.fixture(autouse=True)
def run_programs(fake, monkeypatch):
    def run(worker, request):
        number, suite = len(fake.runs_of_script(worker.side)), worker._suite
        for turn in range(suite.turns):
            yield scripts.ScriptStop(scripts.ScriptTurn(turn, not turn))
        if suite.breaks_after is not None:
            yield replies.Broken("ValueError: planted", "")
        wanted = request.observing.tests
        parts = [e for e in suite.parts(number) if wanted is None or e.test in wanted]
        software = replies.Software({"python": "3"}, {}, (), (), (), (), {}, None)
        knows = request.observing.lacks_cupti
        is_blind = getattr(fake.gpu, "denies_cupti", False) and not knows
        report = Report(parts, software, is_blind, knows)
        yield scripts.ScriptStop(scripts.ScriptEnded(program=report))

    monkeypatch.setattr(FakeWorker, "_run_script", run)
    fake.gpu = FakeGpu()


def runs(fake, side="new"):
    starts = (each.request for each in fake.asked(scripts.RunScript, side=side))
    return [each.observing for each in starts if not each.stops_after_imports]


STEP = {"gemm": 8000, "norm": 500, "rope": 1500}


def test_a_step_takes_one_traced_run_and_one_for_its_host_time(fake):
    (row,) = fake.run(program(part("step", STEP))).values()
    assert (row["timer"], row["checked"]) == ("in-place", "none")
    assert (row["seconds"], row["host_seconds"]) == (pytest.approx(0.01), 0.02)
    assert [each.is_traced for each in runs(fake, "only")] == [True, False]


@pytest.mark.parametrize(("norm", "code"), [(700, "slower"), (515, "unchanged")])
def test_one_pair_settles_a_step_and_names_the_kernel(fake, norm, code):
    base, new = (program(part("step", each)) for each in (STEP, STEP | {"norm": norm}))
    verdict = fake.ab(base, new)["step"]
    assert verdict.code == code
    assert [each.is_traced for each in runs(fake)] == [True, False]
    cause = "kernel norm at norm.py:3: 500 us -> 700 us; 100% of the change"
    assert verdict.explanations == ((cause,) if code == "slower" else ())


def test_a_step_that_takes_the_host_longer_fails(fake):
    verdicts = fake.ab(*(program(part("step", STEP, host=each)) for each in (0.02, 0.026)))
    assert verdicts["step"].code == "slower_host"


def test_the_sides_take_turns_one_at_a_time(fake):
    fake.ab(*(program(part("step", STEP), turns=4) for _ in range(2)))
    turns = [each.side for each in fake.asked(scripts.ResumeScript)][:8]
    assert turns == ["base", "new"] * 4


def test_new_waits_for_all_of_bases_choices_if_they_are_to_hold(fake):
    fake.ab(*(program(part("step", STEP), turns=4) for _ in range(2)), autotune="base")
    turns = [each.side for each in fake.asked(scripts.ResumeScript)][:8]
    assert turns == ["base"] * 4 + ["new"] * 4


@pytest.mark.parametrize(
    ("cold", "warm", "code", "count"),
    [
        ((1.2, 0), (3, 0), "unchanged", 1),
        ((3, 0), (1.4, 0), "unchanged", 2),
        ((3, 0), (3, 0), "slower_host", 3),
        ((1, 1), (1, 0), "unchanged", 2),
        ((1, 1), (1, 1), "count_rose", 2),
    ],
)
def test_only_warm_calls_fail_a_test_for_its_host_time_or_its_syncs(fake, cold, warm, code, count):
    def found(milliseconds, syncs, digest):
        seconds = milliseconds / 1e3
        fields = {"traced_host_seconds": seconds, "untraced_seconds": [seconds]}
        return [in_a_test("a", {"k": 5}, counts={"syncs": syncs}, lines_digest=digest, **fields)]

    base = program(lambda _: found(1, 0, "base"))
    new = program(lambda _: found(*(cold if runs(fake)[-1].is_traced else warm), "new"))
    assert (fake.ab(base, new)["a"].code, len(runs(fake))) == (code, count)


def test_a_program_that_finds_cupti_denied_is_run_again_by_the_wall_clock(fake):
    fake.gpu.denies_cupti = True
    row = fake.run(program(part("step", STEP, on_device=False)))["step"]
    assert [each.lacks_cupti for each in runs(fake, None)][:2] == [False, True]
    assert (row["seconds"], row["untraced"]) == (0.02, True)
    assert "so the wall clock timed it" in row["notes"][0]


def test_toy_sizes_fail_nothing_and_take_one_run(fake):
    base = program(in_a_test("small", {"forward": 3, "backward": 6, "fill": 2}))
    new = program(in_a_test("small", {"forward": 3, "backward": 9, "sum": 7, "cast": 2, "to": 5}))
    verdict = fake.ab(base, new)["small"]
    assert (verdict.code, verdict.checked) == ("unchanged", "none")
    assert "the test's own sizes" in verdict.reason
    assert len(runs(fake)) == 1


def test_a_slower_test_is_run_again_alone_before_it_fails(fake):
    def tests(forward):
        return program(in_a_test("small", {"forward": 3}), in_a_test("large", {"forward": forward}))

    verdicts = fake.ab(tests(655), tests(1156))
    assert [each.code for each in verdicts.values()] == ["unchanged", "slower"]
    assert [each.tests for each in runs(fake)] == [None, {"large"}]


def test_many_more_tiny_launches_fail_a_test(fake):
    many = in_a_test("rows", {"add": 2000})
    many.kernels[0]["calls"] = 1000
    assert fake.ab(program(in_a_test("rows", {"add": 4})), program(many))["rows"].code == "slower"


@pytest.mark.parametrize("on_device", [True, False])
def test_one_outlier_does_not_fail_a_test(fake, on_device):
    def outlier(run):
        return [in_a_test("a", {"add": 9000 if run == 0 else 2000}, on_device=on_device)]

    base = program(in_a_test("a", {"add": 2000}, on_device=on_device))
    assert fake.ab(base, program(outlier))["a"].code == "unchanged"


@pytest.mark.parametrize(("slow", "count"), [(1.45, 8), (1.2, 4)])
def test_noise_ends_after_a_few_runs(fake, slow, count):
    def noisy(run):
        return [part("step", {"mm": 1}, host=0.02 * (slow if run % 2 else 0.85), on_device=False)]

    base = program(part("step", {"mm": 1}, on_device=False))
    assert fake.ab(base, program(noisy))["step"].code == "unclear"
    assert len(runs(fake)) == count


@pytest.mark.parametrize(
    ("base", "new", "code", "exit_code"),
    [
        ({}, {"test_failure": replies.Broken("AssertionError", "")}, "broke", 3),
        ({"test_failure": replies.Broken("AssertionError", "")}, {}, "mended", 0),
        (*({"test_failure": replies.Broken(each, "")} for each in "AB"), "broken_on_both", 0),
        ({}, {"test_skip": "unsupported"}, "broke", 3),
        ({"test_skip": "unsupported"}, {}, "not_compared", 0),
        ({}, None, "broke", 3),
        (None, {}, "added", 0),
    ],
)
def test_a_change_is_blamed_for_the_tests_that_it_broke(fake, base, new, code, exit_code):
    def tests(fields):
        own = [] if fields is None else [in_a_test("a", {"k": 5}, **fields)]
        return program(in_a_test("other", {"k": 5}), *own)

    assert fake.ab(tests(base), tests(new))["a"].code == code
    assert fake.judgement.exit_code == exit_code


def test_an_edited_test_that_gives_other_inputs_is_not_compared(fake):
    base = program(in_a_test("a", {"k": 500}, test_inputs="small"))
    new = program(in_a_test("a", {"k": 900}, test_inputs="large"), source="edited")
    verdict = fake.ab(base, new)["a"]
    assert (verdict.code, "--same-suite" in verdict.reason) == ("not_compared", True)


def test_a_program_that_breaks_on_new_fails_and_one_that_breaks_on_base_is_mended(fake):
    whole, broken = program(part("step", STEP)), program(part("step", STEP), breaks_after=0)
    assert (fake.ab(whole, broken)["step"].code, fake.judgement.exit_code) == ("broke", 3)
    assert (fake.ab(broken, whole)["step"].code, fake.judgement.exit_code) == ("mended", 0)


def test_the_kind_of_row_is_the_first_that_both_sides_have(fake):
    step, stretch = part("step", STEP), part("timed", STEP, "stretch")
    assert [*fake.ab(program(stretch, step), program(stretch, step))] == ["timed"]
    assert [*fake.ab(program(step), program(stretch, step))] == ["step"]


def test_work_that_left_the_gpu_fails(fake):
    verdicts = fake.ab(*(program(part("step", STEP, on_device=each)) for each in (True, False)))
    assert verdicts["step"].code == "incomparable"


@pytest.mark.parametrize(
    ("losses", "rows", "failed"), [(2, ["a"], []), (3, [], ["bench/a/steady"])]
)
def test_a_trace_that_lost_records_is_taken_again(fake, losses, rows, failed):
    lost = in_a_test("a", {"k": 5}, work_seconds=[], lost_repeats=1)
    whole = in_a_test("a", {"k": 5})
    found = itertools.chain(itertools.repeat(lost, losses), itertools.repeat(whole))
    assert ([*fake.run(program(lambda _: [next(found)]))], fake.failed) == (rows, failed)


@pytest.mark.parametrize(("share", "is_needed"), [(0.1, True), (0.001, False)])
def test_a_new_function_is_looked_at_though_a_librarys_start_dwarfs_it(share, is_needed):
    def test(lines, **shares):
        functions = [{"name": name, "share": each} for name, each in shares.items()]
        fields = {"lines_digest": lines, "details": {"functions": functions}}
        return part("t", STEP, "test", 1, traced_host_seconds=0.2, test="t", **fields)

    sides = [test("old", layer=1.0), test("new", layer=1 - share, check=share)]
    assert host_time.is_needed(sides, lacks_cupti=False) == is_needed


@pytest.mark.parametrize(("others", "pairs"), [(0, 1), (3, 4)])
def test_on_a_shared_card_a_step_must_be_slower_in_four_pairs(fake, others, pairs):
    fake.gpu = FakeGpu()
    fake.gpu.process_count = lambda: others
    base, new = (program(part("step", {"mm": each})) for each in (1000, 1350))
    assert fake.ab(base, new)["step"].reason.endswith(f"35.0% over {process_pairs(pairs)}")


def test_a_step_is_not_offered_to_ncu_since_it_has_no_call_to_make_again(fake):
    def step(microseconds):
        found = part("step", {"mm": microseconds})
        for kernel in found.kernels:
            kernel["block"] = [128, 1, 1]
        return program(found)

    fake.gpu = FakeGpu()
    verdict = fake.ab(step(1000), step(1350))["step"]
    assert (verdict.code, verdict.slower_kernel) == ("slower", None)
