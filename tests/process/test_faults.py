"""Benchmarks that break in every way, and disks that do."""

import json
import os
import re
import subprocess
import sys

import pytest
from helpers.sandboxes import HEALTHY, Sandbox, log_of, mounted
from helpers.suite_runs import Run, write_suite

from orchestrator import store

# A warm worker, a new interpreter and a fork.
MEASURES = ("steady", "cold_start", "compile")

FAULTS = r"""
import ctypes, os, signal, subprocess, sys, time

everywhere = benchmark(measure=["steady", "cold_start", "compile"])

@everywhere
def raises(b):
    @b.timed
    def call():
        raise ValueError("no \x1b[2J good")

@everywhere
def segfaults(b):
    @b.timed
    def call():
        ctypes.string_at(0)

@everywhere
def exits(b):
    @b.timed
    def call():
        print("last words")
        os._exit(0)

@everywhere
def calls_sys_exit(b):
    b.timed(lambda: sys.exit(0))

@benchmark(measure=["steady", "cold_start", "compile"], timeout=2)
def hangs(b):
    @b.timed
    def call():
        time.sleep(600)

@benchmark(timeout=2)
def hangs_printing(b):
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN)
    while True:
        print("still here")
        time.sleep(0.001)

@benchmark(timeout=1, samples=30)
def slow_in_all(b):
    b.timed(lambda: time.sleep(0.06))

def hog():
    held = b"x" * 120_000_000
    time.sleep(600)

@everywhere
def eats_memory(b):
    @b.timed
    def call():
        os.fork()  # neither is over the limit by itself
        hog()

@everywhere
def reads_input(b):
    b.timed(lambda: input())

@everywhere
def closes_descriptors(b):
    os.closerange(3, 1024)
    [os.open("mine.txt", os.O_WRONLY | os.O_CREAT) for _ in range(50)]
    b.timed(lambda: 1)

@benchmark
def closes_output_and_raises(b):
    sys.stdout.close()
    sys.stderr.close()
    raise KeyError("after closing")

@everywhere
def kills_its_group(b):
    os.killpg(0, signal.SIGKILL)

@everywhere
def detaches_and_crashes(b):
    subprocess.run("setsid sleep 600 &", shell=True)
    os.abort()

@benchmark(measure=["steady", "cold_start"])
def detaches(b):
    subprocess.run("trap '' TERM; setsid sh -c 'sleep 600 & sleep 600' &", shell=True)
    b.timed(lambda: 1)

@benchmark(measure=["steady", "cold_start"])
def forks_and_both_return(b):
    os.fork()
    b.timed(lambda: 1)

@benchmark(measure="cold_start")
def shares_memory_with_forks(b):
    if not hasattr(sys, "held"):
        sys.held = b"x" * 90_000_000
        for _ in range(3):
            if not os.fork():
                time.sleep(600)
        time.sleep(0.5)
    b.timed(lambda: 1)

@everywhere
def healthy(b):
    b.timed(lambda: 1)
    b.reference(lambda: 1)
"""

one_run = pytest.mark.xdist_group("faults")
everywhere = pytest.mark.parametrize("measure", MEASURES)


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("faults"), faults=FAULTS)
    # It looks like a benchmark's leftover, shares the run's process group, and holds its input.
    with subprocess.Popen(["sleep", "600"], stdout=subprocess.PIPE) as bystander:
        try:
            arguments = ("--keep-passing", "--max-memory", "200M")
            sandbox.run(*arguments, stdin=bystander.stdout, expect=3)
            sandbox.bystander_survived = bystander.poll() is None
        finally:
            bystander.kill()
    return sandbox


@one_run
@everywhere
@pytest.mark.parametrize(
    ("name", "cause", "line"),
    [
        ("raises", r"ValueError: no \x1b[2J good", "raise ValueError("),
        ("segfaults", "killed by SIGSEGV", "ctypes.string_at(0)"),
        ("calls_sys_exit", "called sys.exit(0)", "sys.exit(0))"),
        ("hangs", "timed out after 2 s", "time.sleep(600)"),
        ("eats_memory", "over the limit of 200 MiB", "hog()"),
        ("reads_input", "standard input is empty", "input())"),
        ("detaches_and_crashes", "killed by SIGABRT", "os.abort()"),
    ],
)
def test_a_failure_gives_its_cause_the_users_line_and_a_log(faults, measure, name, cause, line):
    message = faults.failures[f"faults/{name}/{measure}"]
    assert cause in message
    assert line in message
    files = set(re.findall(r'File "(.*)", line', message))
    assert files == {str(faults.project / "benchgroups" / "faults.py")}
    assert "faults.py" in log_of(message).read_text()


@one_run
@everywhere
def test_a_quiet_exit_is_a_failure(faults, measure):
    message = faults.failures[f"faults/exits/{measure}"]
    assert "exited with code 0 before it had finished" in message
    assert "last words" in message


@one_run
@everywhere
def test_closing_the_harness_descriptors_is_named_and_spoils_no_file(faults, measure):
    assert "closed file descriptors" in faults.failures[f"faults/closes_descriptors/{measure}"]
    assert (faults.project / "mine.txt").read_bytes() == b""


@one_run
def test_an_exception_is_reported_though_the_output_was_closed(faults):
    assert "KeyError: 'after closing'" in faults.failures["faults/closes_output_and_raises/steady"]


@one_run
def test_a_timeout_goes_by_the_clock_whatever_the_benchmark_does(faults):
    message = faults.failures["faults/hangs_printing/steady"]
    assert "timed out after 2 s" in message
    assert "still here" in log_of(message).read_text()
    assert "timed out after 1 s" in faults.failures["faults/slow_in_all/steady"]


@one_run
def test_the_other_benchmarks_of_the_group_still_run(faults):
    names = ("detaches", "forks_and_both_return", "healthy")
    expected = [f"faults/{name}/{measure}" for name in names for measure in MEASURES[:2]]
    assert sorted(faults.ids) == sorted([*expected, "faults/shares_memory_with_forks/cold_start"])
    assert "that nothing compiled" in faults.failures["faults/healthy/compile"]
    assert "\x1b" not in faults.stderr
    assert "Traceback" not in faults.stdout


@one_run
def test_nothing_outlives_the_run_and_nothing_else_is_signalled(faults):
    assert all("SIGKILL" in faults.failures[f"faults/kills_its_group/{m}"] for m in MEASURES)
    assert faults.leftovers() == []
    assert faults.bystander_survived


def test_a_failed_run_publishes_nothing_and_keeps_what_it_measured(tmp_path):
    sandbox = Sandbox(tmp_path, fine=HEALTHY, wrong="@benchmark\ndef raises(b):\n    1 / 0\n")
    earlier = sandbox.run("--group", "fine").output.read_bytes()
    assert list(sandbox.temporary.iterdir()) == []

    sandbox.run(expect=3)
    assert sandbox.output.read_bytes() == earlier
    (folder,) = sandbox.diagnostics()
    assert f"unpublished samples are in {folder}" in sandbox.stderr
    kept = json.loads((folder / "samples.jsonl").read_text())
    assert kept["id"] == "fine/healthy/steady"
    assert len(kept["samples"]) >= 10


def test_only_the_newest_diagnostics_are_kept(tmp_path):
    sandbox = Sandbox(tmp_path, fine=HEALTHY)
    for age in range(25):
        (folder := sandbox.temporary / f"orchestrator-diagnostics-{age:02}").mkdir()
        os.utime(folder, (1000 - age, 1000 - age))
    assert sorted(int(each.name[-2:]) for each in sandbox.run().diagnostics()) == list(range(20))


# In kB, of the largest process among the parent, its supervisors and their workers.
PRINT_PEAK_MEMORY = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def test_200_mb_of_output_costs_a_short_log_and_little_memory(tmp_path):
    source = r"""
        import os

        @benchmark
        def floods(b):
            os.write(1, b"first words\n")
            for number in range(200):
                os.write(1 + number % 2, b"\xff\xfe no text " * 100_000)
            os.write(1, b"\nlast words \xff\n")
            os._exit(1)
    """
    sandbox = Sandbox(tmp_path, loud=source)
    sandbox.run(through=[sys.executable, "-c", PRINT_PEAK_MEMORY], expect=3)
    assert int(sandbox.stdout) < 150_000
    message = sandbox.failures["loud/floods/steady"]
    assert "last words" in message
    log = log_of(message).read_bytes()
    assert len(log) < 1_500_000
    assert log.startswith(b"first words\n")
    assert re.search(rb"\[2\d\d,\d{3},\d{3} bytes left out\]", log)


def test_a_file_that_fails_to_import_fails_alone(tmp_path):
    sandbox = Sandbox(
        tmp_path,
        g__missing="import no_such_library\n",
        g__syntax="def broken(:\n",
        g__exits="import sys\nsys.exit(0)\n",
        g__crashes="import ctypes\nctypes.string_at(0)\n",
        g__hangs="import time\ntime.sleep(600)\n",
        g__prints="print('{\"noise\": 1}' * 20000)\n" + HEALTHY,
    )
    sandbox.run("--timeout", "2", "--keep-passing", expect=3)
    expected = {
        "missing": "No module named 'no_such_library'",
        "syntax": "SyntaxError",
        "exits": "sys.exit(0)",
        "crashes": "SIGSEGV",
        "hangs": "timed out",
    }
    for name, cause in expected.items():
        message = sandbox.failures[f"g/{name}.py"]
        assert "on import" in message
        assert cause in message
        assert re.search(rf'{name}.py", line [23]', message)
    assert sandbox.ids == ["g/healthy/steady"]
    assert "noise" not in sandbox.stdout + sandbox.stderr
    assert sandbox.leftovers() == []


def test_runs_that_end_together_all_reach_the_file(tmp_path):
    sandbox = Sandbox(tmp_path, one=HEALTHY, two=HEALTHY)
    for process in [sandbox.start() for _ in range(4)]:
        sandbox.finish(process)
    runs = [row["run"] for row in sandbox.rows]
    assert len(set(runs)) == 4
    assert runs[::2] == runs[1::2]


def test_a_torn_tail_costs_only_its_run(tmp_path):
    sandbox = Sandbox(tmp_path, one=HEALTHY, two=HEALTHY)
    whole = sandbox.run().output.read_bytes()
    torn = sandbox.run().output.read_bytes()[:-100]
    sandbox.output.write_bytes(torn)
    last = json.loads(sandbox.run().output.read_bytes().splitlines()[-1])["run"]
    assert sandbox.output.read_bytes().startswith(torn)
    warnings = []
    runs = [run[0]["run"] for run in store.read_runs(sandbox.output, on_torn=warnings.append)]
    assert runs == [json.loads(whole.splitlines()[0])["run"], last]
    assert warnings


@pytest.mark.parametrize("output", ["no/folder.jsonl", "benchgroups", "/dev/full"])
def test_an_unwritable_output_is_found_before_any_benchmark_is_imported(tmp_path, output):
    sandbox = Sandbox(tmp_path, one="open('imported', 'w').close()\n" + HEALTHY)
    assert f"cannot write {output}" in sandbox.run("--output", output, expect=2).stderr
    assert not (sandbox.project / "imported").exists()


FILLS = """
import contextlib, itertools, os

def fill(folder):
    with contextlib.suppress(OSError), open(f"{folder}/filler", "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    with contextlib.suppress(OSError):
        for number in itertools.count():
            open(f"{folder}/{number}", "w").close()

@benchmark
def fills(b):
    fill(os.environ["FILL"])
    b.timed(lambda: 1)
"""
SMALL_DISK = "size=2m,nr_inodes=300"


def test_a_disk_that_fills_during_the_run_loses_no_earlier_result(tmp_path):
    sandbox = Sandbox(tmp_path, one=HEALTHY, **{f"more{n}": HEALTHY for n in range(3)}, z=FILLS)
    earlier = sandbox.run("--group", "one").output.read_bytes()
    disk = tmp_path / "disk"
    script = 'cp results.jsonl "$0" && "$@"; code=$?; '
    script += 'cp "$0/results.jsonl" after.jsonl; exit $code'
    through = mounted(disk, "size=64k,nr_inodes=300", script)
    sandbox.run("--output", disk / "results.jsonl", through=through, env={"FILL": disk}, expect=3)
    assert "No space left on device. Nothing was added." in sandbox.stderr
    assert (sandbox.project / "after.jsonl").read_bytes() == earlier
    assert "z/fills/steady" in (sandbox.diagnostics()[0] / "samples.jsonl").read_text()


def test_a_full_diagnostics_disk_hides_no_cause_and_stops_nothing(tmp_path):
    crash = "import os\n@benchmark\ndef crashes(b):\n    os.abort()\n"
    sandbox, disk = Sandbox(tmp_path, a=FILLS, b=crash, c=HEALTHY), tmp_path / "disk"
    arguments = ("--diagnostics", disk, "--keep-passing")
    sandbox.run(*arguments, through=mounted(disk, SMALL_DISK), env={"FILL": disk}, expect=3)
    assert "os.abort()" in sandbox.failures["b/crashes/steady"]
    assert sandbox.ids == ["a/fills/steady", "c/healthy/steady"]
    assert "its disk is full, so some may be missing" in sandbox.stderr


def test_a_full_scratch_disk_is_named(tmp_path):
    needs_new_caches = HEALTHY.replace("@benchmark", "@benchmark(measure='cold_start')")
    sandbox = Sandbox(tmp_path, a=FILLS + needs_new_caches)
    disk = sandbox.temporary
    through = mounted(disk, SMALL_DISK, '"$@"; code=$?; ls "$0" >left; exit $code')
    sandbox.run(through=through, env={"FILL": disk}, expect=3)
    assert "No space left on device. Free some space, or set TMPDIR" in sandbox.stderr
    assert "Traceback" not in sandbox.stderr
    assert "scratch" not in (sandbox.project / "left").read_text()


def test_a_benchmark_that_fails_on_a_full_scratch_disk_is_told_so(tmp_path):
    source = FILLS.replace('os.environ["FILL"])', 'os.environ["TMPDIR"])\n    os.abort()')
    sandbox = Sandbox(tmp_path, a=source)
    sandbox.run(through=mounted(sandbox.temporary, SMALL_DISK), expect=3)
    assert "is full, which may be the cause" in sandbox.failures["a/fills/steady"]


def test_a_temporary_folder_that_cannot_hold_executables_is_named(tmp_path):
    sandbox = Sandbox(tmp_path, one=HEALTHY)
    sandbox.run(through=mounted(sandbox.temporary, "noexec"), expect=3)
    assert f"error: {sandbox.temporary} is mounted noexec" in sandbox.stderr
    assert "Set TMPDIR" in sandbox.stderr


def test_scratch_goes_away_though_a_benchmark_made_it_read_only(tmp_path):
    source = """
        import os

        @benchmark
        def locks_up(b):
            inner = os.path.join(os.environ["TMPDIR"], "outer")
            if not os.path.exists(inner):
                os.makedirs(inner + "/inner")
                os.chmod(inner, 0o500)
            b.timed(lambda: 1)
    """
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    if unprivileged and subprocess.run([*unprivileged, "true"], capture_output=True).returncode:
        pytest.skip("root cannot give up its right to ignore permissions here")
    assert Sandbox(tmp_path, one=source).run(through=unprivileged).leftovers() == []


def test_asking_for_a_gpu_where_there_is_none_is_an_error(tmp_path):
    sandbox = Sandbox(tmp_path, one=HEALTHY)
    sandbox.run("--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""}, expect=2)
    assert "GPU" in sandbox.stderr
    assert sandbox.rows == []


def test_code_that_insists_on_cuda_is_told_what_to_declare(tmp_path):
    source = """
        @benchmark
        def insists(b):
            raise AssertionError("expected a CUDA tensor")
    """
    run = Run(write_suite(tmp_path, g=source), "--quick", expect=3)
    assert 'say needs="gpu"' in run.failures["g/insists/steady"]
