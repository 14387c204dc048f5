"""Forking and importing ahead are used where they can be, and leave no mark on a sample."""

import json
import os
import platform
import re
import subprocess
import sys
import textwrap

import pytest
from helpers.harness import environment, orchestrator
from helpers.repositories import commit
from helpers.suite_runs import Run, write_suite

pytestmark = pytest.mark.xdist_group("shortcuts")

SUITE = """
import json, os, resource
import torch, triton, triton.language as tl

IMPORTER = os.getpid()
OBJECTS = [float(number) for number in range(500_000)]

@triton.jit
def fill(out):
    tl.store(out, 1.0)

def look(b, name):
    earlier = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    max(OBJECTS)  # writes each one's reference count
    seen = dict(
        name=name,
        faults=resource.getrusage(resource.RUSAGE_SELF).ru_minflt - earlier,
        is_fork=os.getpid() != IMPORTER,
    )
    with open("notes", "a") as file:
        print(json.dumps(seen), file=file)
    out = torch.empty(1, device=b.device)
    b.timed(lambda: (fill[(1,)](out), out)[1])

@benchmark(measure="compile")
def compiled(b): look(b, "compiled")

@benchmark(measure="launch")
def launched(b): look(b, "launched")
"""


@pytest.fixture(scope="module")
def looks(tmp_path_factory, device):
    project = write_suite(tmp_path_factory.mktemp("shortcuts"), g=SUITE)
    Run(project, "--quick", device=device)
    return [json.loads(line) for line in (project / "notes").read_text().splitlines()]


def test_only_compile_is_measured_in_a_fork(looks):
    assert {(each["name"], each["is_fork"]) for each in looks} == {
        ("compiled", True),
        ("launched", False),
    }


@pytest.mark.skipif(
    tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (5, 14), reason="needs Linux 5.14"
)
def test_a_fork_has_its_own_pages_before_the_clock_starts(looks):
    assert max(each["faults"] for each in looks if each["is_fork"]) < 300  # of 4,000 pages


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_worker_that_imported_on_a_spare_core_is_measured_on_the_usual_one(tmp_path):
    source = f"""
        import os, traceback

        IMPORTED_ON = os.sched_getaffinity(0)

        @benchmark
        def where(b):
            @b.timed
            def call():
                frames = traceback.walk_stack(None)
                if any(frame.f_code.co_name == "take_samples" for frame, _ in frames):
                    with open({str(tmp_path / "notes")!r}, "a") as file:
                        print(*IMPORTED_ON, *os.sched_getaffinity(0), file=file)
    """
    project = write_suite(tmp_path / "project", g=source)
    commit(project, {})
    orchestrator("ab", "HEAD", "--budget", "0.01", "--threshold", "1000%", cwd=project)
    looks = map(str.split, (tmp_path / "notes").read_text().splitlines())
    imported_on, measured_on = map(set, zip(*looks, strict=True))
    assert (len(imported_on), len(measured_on)) == (2, 1)


def test_a_comparisons_warm_workers_put_off_collection_inside_a_librarys_import(tmp_path):
    libraries = tmp_path / "site-packages"
    libraries.mkdir()
    (libraries / "installed.py").write_text("import gc\nSEEN = gc.get_threshold()[0]")
    (libraries / "tuning.py").write_text("import gc\ngc.set_threshold(1234)")
    (libraries / "broken.py").write_text("raise ImportError")
    notes = tmp_path / "notes"
    source = f"""
        import contextlib, gc
        import tuning, installed
        with contextlib.suppress(ImportError):
            import broken
        import own

        def look(b, name):
            with open({str(notes)!r}, "a") as file:
                print(name, installed.SEEN, own.SEEN, gc.get_threshold()[0], file=file)
            b.timed(lambda: None)

        @benchmark(measure="cold_start")
        def cold(b): look(b, "cold")

        @benchmark
        def warm(b): look(b, "warm")
    """
    project = write_suite(tmp_path / "project", g=source)
    (project / "own.py").write_text((libraries / "installed.py").read_text())
    commit(project, {})
    installed = {"PYTHONPATH": os.pathsep.join([environment()["PYTHONPATH"], str(libraries)])}
    orchestrator(
        "ab", "HEAD", "--budget", "0.01", "--threshold", "1000%", cwd=project, env=installed
    )
    assert set(notes.read_text().splitlines()) == {"cold 1234 1234 1234", "warm 0 1234 1234"}
    notes.unlink()
    Run(project, "--quick", env=installed)
    assert set(notes.read_text().splitlines()) == {"cold 1234 1234 1234", "warm 1234 1234 1234"}


def test_tritons_driver_is_not_handed_out_until_the_hashing_is_over():
    source = """
        import os, sys, threading, triton
        from orchestrator.worker import compilers
        from orchestrator.worker.shortcuts import triton_head_start

        may_end, order = threading.Event(), []
        compilers.hash_triton = lambda: (may_end.wait(), order.append("hashed"))
        drivers = sys.modules["triton.runtime.driver"]
        drivers._create_driver = lambda: order.append("driver")
        triton_head_start.begin(os.sched_getaffinity(0))
        threading.Timer(0.2, may_end.set).start()
        triton.runtime.driver.active
        print(*order)
    """
    command = [sys.executable, "-c", textwrap.dedent(source)]
    printed = subprocess.check_output(command, env=environment(), text=True, timeout=120)
    assert printed.split() == ["hashed", "driver"]
