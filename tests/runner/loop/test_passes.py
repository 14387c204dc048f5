"""Which process measures what and when, and what a failure does to the rest."""

import pytest
from helpers.fake_machine import MEMORY, Benchmark, at, evidence_of, fake_fixture, wrong_result  # noqa: F401

from orchestrator.protocol.cases import Compiles
from orchestrator.protocol.replies import Broken, Software
from orchestrator.protocol.requests import (
    Finish,
    ListSoftware,
    OpenCase,
    Prepare,
    TakeFirstCall,
    TakeSamples,
)
from orchestrator.runner.events import FailureSeen, VisitBegun
from orchestrator.runner.sampling import effort

pytestmark = pytest.mark.quick

EFFORT = effort.QUICK._replace(processes=3, first_call_processes=3)


def gates_that_refused(fake):
    failures = (each.failure for each in fake.events if isinstance(each, FailureSeen))
    return [fault.gate for failure in failures for fault in failure.faults]


def test_a_pass_visits_every_row_before_any_gets_its_next_process(fake):
    fake.run({"a": Benchmark(), "b": Benchmark()}, EFFORT)
    visits = [each.case_id.split("/")[1] for each in fake.events if isinstance(each, VisitBegun)]
    assert visits == ["a", "b"] * 3


def test_the_rows_of_a_group_share_each_pass_s_new_process_and_groups_share_none(fake):
    fake.run({"one/a": Benchmark(), "one/b": Benchmark(), "two/c": Benchmark()}, EFFORT)
    assert len(fake.samplers("a")) == 3
    assert fake.samplers("a") == fake.samplers("b")
    assert {*fake.samplers("a")}.isdisjoint(fake.samplers("c"))
    assert not any(worker.is_alive for worker in fake.workers)


@pytest.mark.parametrize("measure", ["steady", "cold_start"])
def test_each_side_goes_first_in_every_other_pair(fake, measure):
    fake.ab({"a": Benchmark(1e-3, measure)}, {"a": Benchmark(2e-3, measure)}, quick=True)
    assert [worker.side for worker in fake.samplers()] == ["base", "new", "new", "base"] * 2


@pytest.mark.parametrize("cores", [1, 2, 8])
def test_a_pair_shares_its_hash_seed_and_no_two_pairs_do(fake, cores):
    fake.cores = cores
    fake.ab({"a": Benchmark(1e-3)}, {"a": Benchmark(2e-3)})
    base, new = (
        [worker.launch.environment["PYTHONHASHSEED"] for worker in fake.samplers(side=side)]
        for side in ("base", "new")
    )
    assert base == new
    assert len({*base}) == len(base) > 1


def test_the_sides_set_up_at_once_on_two_cores_and_are_timed_on_the_same_one(fake):
    suite = {"a": Benchmark(setup_seconds=1.0)}
    fake.ab(suite, suite, quick=True)
    base, new = fake.asked(OpenCase)[:2]
    assert base.start == new.start
    assert base.cores != new.cores
    assert len({tuple(each.cores) for each in fake.asked(TakeSamples)}) == 1


def test_later_processes_import_ahead_but_never_beside_a_sample(fake):
    fake.cores, fake.import_seconds = 8, 5.0
    fake.run({"a": Benchmark()}, EFFORT)
    first_sample = fake.asked(TakeSamples)[0].start
    assert [worker.started < first_sample for worker in fake.samplers()] == [True] * 3
    for sample in fake.asked(TakeSamples):
        others = [each for each in fake.log if each.worker is not sample.worker]
        assert not [each for each in others if each.start < sample.end and sample.start < each.end]


def caches_of(workers):
    return [worker.launch.environment["TRITON_CACHE_DIR"] for worker in workers]


def test_each_cold_start_has_its_own_process_and_caches_with_no_other_worker_alive(fake):
    fake.run({"warm": Benchmark(), "cold": Benchmark(measure="cold_start")}, EFFORT)
    assert len({*caches_of(fake.samplers("cold"))}) == 3
    for sample in fake.asked(TakeFirstCall):
        alive = [w for w in fake.workers if w.started < sample.end and sample.start < w.stopped]
        assert alive == [sample.worker]


def test_warm_starts_share_caches_that_an_unrecorded_process_has_filled(fake):
    filling_is_slow = Benchmark(lambda call: 1.0 if call.process else 9.0, "warm_start")
    row = fake.run({"a": filling_is_slow}, EFFORT)["a"]
    assert row["samples"] == [[1.0]] * 3
    assert len({*caches_of(fake.samplers())}) == 1


def test_a_side_compiles_into_one_cache_for_all_its_pairs_and_never_the_other_side_s(fake):
    fake.ab({"a": Benchmark(1e-3)}, {"a": Benchmark(2e-3)}, quick=True)
    (base,), (new,) = ({*caches_of(fake.samplers(side=side))} for side in ("base", "new"))
    assert base != new


def test_only_a_row_s_first_process_goes_through_every_gate(fake):
    fake.run({"a": Benchmark()}, EFFORT)
    for kind in (OpenCase, Prepare, Finish):
        assert [each.request.is_first_process for each in fake.asked(kind)] == [True, False, False]


def test_a_later_process_is_told_the_digest_of_the_result_that_passed_on_its_own_side(fake):
    fake.ab({"a": Benchmark(1e-3)}, {"a": Benchmark(2e-3)}, quick=True)
    for side in ("base", "new"):
        first, *later = (each.request.checked_digest for each in fake.asked(Finish, side=side))
        assert (first, {*later}) == (None, {f"{side} a None"})


def test_a_wrong_result_is_never_timed_and_costs_the_other_rows_no_new_process(fake):
    suite = {"wrong": Benchmark(intercept=at(Prepare, wrong_result())), "right": Benchmark()}
    assert list(fake.run(suite, EFFORT)) == ["right"]
    assert (fake.failed, gates_that_refused(fake)) == (["group/wrong/steady"], ["result"])
    assert not fake.asked(TakeSamples, "wrong")
    assert [each.worker for each in fake.asked(OpenCase, "wrong")] == fake.samplers("right")[:1]


@pytest.mark.parametrize(
    ("evidence", "gate"),
    [
        (wrong_result(), "result"),
        (evidence_of(compiling=Compiles(kernels=1)), "compiling while sampling"),
        (evidence_of(without="results"), "missing evidence"),
    ],
)
def test_a_gate_that_fails_in_a_later_process_takes_the_whole_row_and_ends_it(fake, evidence, gate):
    assert fake.run({"a": Benchmark(intercept=at(Finish, evidence, process=1))}, EFFORT) == {}
    assert (gates_that_refused(fake), len(fake.samplers())) == ([gate], 2)


def test_a_worker_whose_settings_were_changed_measures_nothing_more(fake):
    changed = evidence_of(settings={"torch.get_default_dtype()": ("float32", "float16")})
    suite = {"spoils": Benchmark(intercept=at(Prepare, changed)), "next": Benchmark()}
    assert list(fake.run(suite, EFFORT)) == ["next"]
    assert fake.asked(Prepare, "spoils")[0].worker not in fake.samplers("next")


def test_a_baseline_that_crashes_the_worker_leaves_the_code_under_test_all_its_processes(fake):
    def crash(request, _):
        if isinstance(request, TakeSamples) and request.tag:
            return Broken("killed by SIGSEGV", "")
        return None

    rows = fake.run({"a": Benchmark(baselines=("other",), intercept=crash)}, EFFORT)
    assert (fake.failed, len(rows["a"]["samples"])) == (["group/a/steady@other"], 3)


def test_a_case_too_large_to_hold_twice_is_on_one_side_at_a_time(fake):
    fake.cores = 1
    suite = {"a": Benchmark(resident_bytes=int(0.6 * MEMORY))}
    assert "alternated by process" in fake.ab(suite, suite, quick=True)["a"].reason
    workers = fake.samplers()
    assert len(workers) > 2
    assert all(workers[n].stopped <= workers[n + 1].started for n in range(len(workers) - 1))


def test_a_row_keeps_the_modules_that_its_worker_did_not_list_again(fake):
    def list_once(request, _):
        if isinstance(request, ListSoftware):
            modules = {} if request.remembers_modules else {"library": "library.py"}
            return Software({}, {}, (), (), (), (), {}, None)._replace(modules=modules)
        return None

    suite = {name: Benchmark(intercept=list_once) for name in "ab"}
    fake.ab(suite, suite, quick=True)
    assert any(each.request.remembers_modules for each in fake.asked(ListSoftware))
    measured = [m for run in fake.case_runs for side in run.sides for m in run.measurements(side)]
    assert [each.latest.software.modules for each in measured] == [{"library": "library.py"}] * 4
