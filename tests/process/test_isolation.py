"""What a worker sees of the machine, and what a run leaves on it."""

import json
import os
import subprocess
import sys

import pytest
from helpers.suite_runs import Run, write_suite

from orchestrator.hardware import machine

pytestmark = pytest.mark.xdist_group("isolation")

CACHES = ("TRITON_CACHE_DIR", "TRITON_HOME", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH")
THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
WITNESS = f"""
import json, os, sys

def look(b, name):
    seen = dict(
        name=name,
        pid=os.getpid(),
        cpus=sorted(os.sched_getaffinity(0)),
        variables=dict(os.environ),
        cached=[entry for cache in {CACHES} for entry in os.listdir(os.environ[cache])],
    )
    if name != "warm":
        open(os.path.join(os.environ["TRITON_CACHE_DIR"], str(os.getpid())), "w").close()
    with open(os.environ["NOTES"], "a") as file:
        print(json.dumps(seen), file=file)
    b.timed(lambda: sorted({{"torch", "triton", "numpy"}} & sys.modules.keys()))
    b.reference(list)
"""
SUITE = {
    "one": """
        from _witness import look

        @benchmark
        def steady(b): look(b, "steady")

        @benchmark(measure="cold_start", samples=3)
        def cold(b): look(b, "cold")

        @benchmark(measure="warm_start", samples=2)
        def filled(b): look(b, "filled")
    """,
    "two": """
        from _witness import look

        @benchmark(threads="cores", processes=1)
        def wide(b): look(b, "wide")

        @benchmark(threads=4096)
        def too_wide(b): look(b, "too_wide")
    """,
}


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project, home, temporary, notes = map(tmp_path_factory.mktemp, ("project", "home", "tmp", "n"))
    write_suite(project, _witness=WITNESS, **SUITE)
    (home / "users-own").touch()
    before = files_in(project / "benchgroups") | files_in(home)
    variables = dict.fromkeys((*CACHES, "HOME"), home) | dict.fromkeys(THREADS, 7)
    variables |= {"NOTES": notes / "n", "TMPDIR": temporary, "MINE": "é x", "TRITON_INTERPRET": 1}
    run = Run(project, env=variables | {"PYTHONDONTWRITEBYTECODE": ""})
    run.is_untouched = before == files_in(project / "benchgroups") | files_in(home)
    run.left_behind = list(temporary.glob("orchestrator-scratch*"))
    run.seen = {}
    for seen in map(json.loads, (notes / "n").read_text().splitlines()):
        run.seen.setdefault(seen["name"], {}).setdefault(seen["pid"], seen)  # its first look
    return run


def test_threads_are_fixed_and_each_has_a_core_of_the_mask(run):
    for name, count in (("steady", 1), ("cold", 1), ("wide", machine.usable_cores())):
        for seen in run.seen[name].values():
            variables = (*THREADS, "TORCHINDUCTOR_COMPILE_THREADS")
            assert {seen["variables"][each] for each in variables} == {str(count)}
            assert len(set(seen["cpus"]) & os.sched_getaffinity(0)) == len(seen["cpus"]) == count


def test_more_threads_than_cpus_is_a_skip(run):
    assert "needs 4096 CPUs" in run.skips["two/too_wide/threads=4096/steady"]


def test_a_row_draws_on_several_processes_and_groups_share_none(run):
    assert len(run.seen["steady"]) == len(run.rows["one/steady/steady"]["samples"]) == 3
    assert not run.seen["steady"].keys() & run.seen["wide"].keys()


def test_each_cold_sample_has_its_own_process_and_empty_caches(run):
    assert list(map(len, run.rows["one/cold/cold_start"]["samples"])) == [1, 1, 1]
    assert len(run.seen["cold"].keys() - run.seen["steady"].keys()) >= 3
    assert not any(
        seen["cached"] for seen in (*run.seen["cold"].values(), *run.seen["wide"].values())
    )


def test_a_warm_sample_finds_what_an_earlier_process_cached(run):
    filler, *samples = run.seen["filled"].values()
    assert filler["cached"] == []
    assert len(samples) >= 2
    assert all(str(filler["pid"]) in seen["cached"] for seen in samples)


def test_the_users_caches_and_suite_are_untouched_and_scratch_is_removed(run):
    assert run.is_untouched
    assert run.left_behind == []


def test_variables_pass_through_or_are_dropped_with_a_warning(run):
    variables = next(iter(run.seen["steady"].values()))["variables"]
    assert variables["MINE"] == "é x"
    assert "TRITON_INTERPRET" not in variables
    assert "warning: ignoring TRITON_INTERPRET=1" in run.stderr


def test_a_plain_python_worker_loads_no_torch(run):
    for row in run.rows.values():
        assert row["checked"] == "reference"
        assert "torch" not in row["environment"]["versions"]
        assert "allocations" not in row["counts"]


def test_a_start_does_not_pay_for_large_modules_that_only_the_harness_wants(tmp_path):
    names = {"dataclasses", "enum", "orchestrator.protocol.replies", "pathlib", "re", "typing"}
    large = f"sorted({names} & sys.modules.keys())"
    bare = subprocess.check_output([sys.executable, "-c", f"import sys; print({large})"], text=True)
    source = f"""
        import sys

        LOADED = {large}

        @benchmark(measure="cold_start")
        def f(b):
            b.timed(lambda: str(LOADED))
            b.reference(lambda: {bare.strip()!r})
    """
    run = Run(write_suite(tmp_path, g=source), "--quick")
    assert run.rows["g/f/cold_start"]["checked"] == "reference"
