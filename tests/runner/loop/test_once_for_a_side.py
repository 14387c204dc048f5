"""The worker's half of doing things once for a side: tuning a kernel, and checking a result."""

from types import SimpleNamespace

import pytest
from helpers.fake_machine import Benchmark, FakeGpu, fake_fixture  # noqa: F401
from helpers.suite_runs import Run, write_suite

from orchestrator.worker.compilers import autotune_choices, autotuner, machine_code

pytestmark = pytest.mark.quick


class FakeTuning:
    """Of a kernel with one config for each block size in `seconds`."""

    module, kernel, has_default_benchmarker = "library", "kernel", True

    def __init__(self, seconds, source="1", code="1", key="[1024]", on_device=None):
        self._on_device = on_device or seconds
        self.source_key, self.key, self._code, self._seconds = source, key, code, seconds
        self.configs = [
            SimpleNamespace(kwargs={"BLOCK": size}, all_kwargs={"BLOCK": size}.copy)
            for size in seconds
        ]
        self.tried, self.has_compiled_all = set(), False

    def compile_all(self, cores):
        self.has_compiled_all = True

    def compiled(self, config):
        return SimpleNamespace(asm=f"{self._code} {config.kwargs}")

    def seconds(self, config, briefly=False):
        self.tried.add(config.kwargs["BLOCK"])
        return self._seconds[config.kwargs["BLOCK"]]

    def device_seconds(self, config):
        return self._on_device[config.kwargs["BLOCK"]]


SMALL_WINS, LARGE_WINS = {64: 1.0, 128: 1.01}, {64: 1.01, 128: 1.0}


@pytest.fixture
def choices(fake, monkeypatch):
    """Has the loop's first two workers of each side tune a kernel, as it sets up."""
    monkeypatch.setattr(machine_code, "digest", str)
    monkeypatch.setattr(autotuner, "can_trace", lambda: True)
    fake.gpu = FakeGpu()

    def of(base, new, **flags):
        tunings, chosen = {"base": base, "new": new}, {"base": [], "new": []}

        def tune(side):
            def on_request(request, process):
                if hasattr(request, "case") and process == len(chosen[side]) < len(tunings[side]):
                    setup = [w for w in fake.workers if w.side == side][process].launch.setup
                    config = autotune_choices.choose(setup, tunings[side][process])
                    chosen[side].append(config.kwargs["BLOCK"])

            return {"a": Benchmark(4e-3, intercept=on_request)}

        fake.ab(tune("base"), tune("new"), quick=True, **flags)
        return chosen["base"], chosen["new"]

    return of


def test_a_side_tunes_once_and_its_later_processes_keep_the_choice(choices):
    later = FakeTuning(LARGE_WINS)
    assert choices([FakeTuning(SMALL_WINS), later], []) == ([64, 64], [])
    assert not (later.tried or later.has_compiled_all)


def test_another_key_is_tuned_for_itself(choices):
    assert choices([FakeTuning(SMALL_WINS), FakeTuning(LARGE_WINS, key="[8]")], [])[0] == [64, 128]


def test_sides_with_the_same_machine_code_share_a_choice_that_nearly_tied(choices):
    assert choices([FakeTuning(SMALL_WINS)], [FakeTuning(LARGE_WINS, source="2")]) == ([64], [64])


def test_sides_whose_machine_code_differs_each_get_their_best(choices):
    assert choices([FakeTuning(SMALL_WINS)], [FakeTuning(LARGE_WINS, code="2")]) == ([64], [128])


def test_a_side_whose_autotuner_was_unlucky_takes_the_other_sides_choice(choices):
    misled = FakeTuning(LARGE_WINS, code="2", on_device={64: 1.0, 128: 1.07})
    base, new = choices([FakeTuning(SMALL_WINS)], [misled, misled])
    assert (base, new[-1]) == ([64], 64)


def test_the_side_that_tuned_first_reconsiders_in_its_next_process(choices):
    misled = FakeTuning(SMALL_WINS, on_device={64: 1.07, 128: 1.0})
    assert choices([misled, misled], [FakeTuning(LARGE_WINS, code="2")]) == ([64, 128], [128])


@pytest.mark.parametrize(("is_traced", "expected"), [(True, 64), (False, 128)])
def test_a_spare_tries_the_other_choice_only_if_it_takes_no_host_times(
    tmp_path, monkeypatch, is_traced, expected
):
    monkeypatch.setattr(machine_code, "digest", str)
    monkeypatch.setattr(autotuner, "can_trace", lambda: True)
    monkeypatch.setattr(autotune_choices, "_is_traced_spare", False)

    def setup(own, rival):
        folders = {"own_choices": own, "rival_choices": rival, "shared_choices": "shared"}
        paths = {name: str(tmp_path / folder) for name, folder in folders.items()}
        return SimpleNamespace(**paths, held_choices="", is_traced=False, compile_cores=())

    autotune_choices.choose(setup("base", "new"), FakeTuning(SMALL_WINS))
    autotune_choices.note_use_of_spare(is_traced)
    misled = FakeTuning(LARGE_WINS, code="2", on_device={64: 1.0, 128: 1.07})
    assert autotune_choices.choose(setup("new", "base"), misled).kwargs["BLOCK"] == expected


def test_a_choice_that_this_side_does_not_offer_is_not_tried(choices):
    assert choices([FakeTuning(SMALL_WINS)], [FakeTuning({128: 2.0}, code="2")]) == ([64], [128])


def test_autotune_base_holds_base_s_choice_on_other_code(choices):
    new = FakeTuning(LARGE_WINS, source="2", code="2")
    assert choices([FakeTuning(SMALL_WINS)], [new], autotune="base") == ([64], [64])


def test_a_later_process_skips_the_reference_only_for_the_very_result_that_passed(tmp_path):
    source = """
        import os

        IS_LATER = os.environ["PYTHONHASHSEED"] != "1"

        def declare(b, name, later_result):
            def reference():
                open(f"{name}-{'later' if IS_LATER else 'first'}.seen", "w").close()
                return 1.0

            b.timed(lambda: later_result if IS_LATER else 1.0)
            b.reference(reference)

        @benchmark(processes=2, samples=3)
        def same(b): declare(b, "same", 1.0)

        @benchmark(processes=2, samples=3)
        def near(b): declare(b, "near", 1.0 + 1e-15)

        @benchmark(processes=2, samples=3)
        def wrong(b): declare(b, "wrong", 2.0)
    """
    run = Run(write_suite(tmp_path, g=source), "--keep-passing", expect=3)
    assert list(run.rows) == ["g/same/steady", "g/near/steady"]
    assert list(run.failures) == ["g/wrong/steady"]
    assert (tmp_path / "same-first.seen").exists()
    assert {path.stem for path in tmp_path.glob("*-later.seen")} == {"near-later", "wrong-later"}
