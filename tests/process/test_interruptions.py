"""Signals at every moment of a run, and a standard error that is a terminal, a log or nothing."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import sys
import termios

import psutil
import pytest
from helpers.sample_rows import make_run, write_runs
from helpers.sandboxes import HEALTHY, Sandbox, wait_until

WAITS = """
import os, subprocess, time

@benchmark(measure=["steady", "cold_start", "compile"])
def waits(b):
    subprocess.run("setsid sleep 600 &", shell=True)
    open("waiting", "w").close()
    while not os.path.exists("go on"):
        time.sleep(0.02)
    b.timed(lambda: 1)
"""


@pytest.fixture
def sandbox(tmp_path):
    sandbox = Sandbox(tmp_path, a=HEALTHY, b=WAITS)
    yield sandbox
    (sandbox.project / "go on").touch()  # lets the run of a test that failed come to its end


def start_waiting(sandbox, measure="steady", **options):
    process = sandbox.start("--filter", "a", "--filter", f"b/waits/{measure}", **options)
    wait_until((sandbox.project / "waiting").exists)
    return process


@pytest.mark.parametrize(
    ("number", "measure"),
    [(signal.SIGINT, "steady"), (signal.SIGTERM, "cold_start"), (signal.SIGHUP, "compile")],
)
def test_a_signal_ends_everything_and_keeps_what_was_measured(sandbox, number, measure):
    earlier = write_runs(sandbox.output, make_run()).read_bytes()
    process = start_waiting(sandbox, measure, process_group=0)
    assert len(sandbox.processes()) >= 4
    os.killpg(process.pid, number)  # as a terminal does
    sandbox.finish(process, expect=128 + number)
    assert sandbox.stderr.endswith(f"stopped by {number.name}\n")
    assert sandbox.leftovers() == []
    assert sandbox.output.read_bytes() == earlier
    assert "a/healthy/steady" in (sandbox.diagnostics()[0] / "samples.jsonl").read_text()


def test_sigterm_to_every_process_of_the_run_leaves_no_orphan(sandbox):
    process = start_waiting(sandbox)
    process.send_signal(signal.SIGSTOP)  # so that all have the signal before the parent acts
    for each in [each for each in sandbox.processes() if each.name() != "sleep"]:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.terminate()
    process.send_signal(signal.SIGCONT)
    assert sandbox.finish(process, expect=143).leftovers() == []


def test_under_nohup_a_hang_up_is_ignored(sandbox):
    process = start_waiting(sandbox, through=["nohup"], stdin=subprocess.DEVNULL)
    process.send_signal(signal.SIGHUP)
    (sandbox.project / "go on").touch()
    assert len(sandbox.finish(process).rows) == 2


@pytest.mark.parametrize("measure", ["steady", "cold_start", "compile"])
def test_after_sigkill_no_process_stays_and_the_next_start_sweeps_the_scratch(sandbox, measure):
    process = start_waiting(sandbox, measure)
    process.kill()
    sandbox.finish(process, expect=-signal.SIGKILL)
    wait_until(lambda: not sandbox.processes())
    assert len(sandbox.scratch()) == 1
    (sandbox.temporary / "orchestrator-scratch-killed-as-it-was-made").mkdir()

    assert sandbox.run("--group", "a").ids == ["a/healthy/steady"]
    assert sandbox.leftovers() == []
    assert "a/healthy/steady" in (sandbox.diagnostics()[0] / "samples.jsonl").read_text()


def test_a_start_spares_the_scratch_of_a_live_run_and_what_a_link_points_to(sandbox):
    (sandbox.temporary / "orchestrator-scratch-link").symlink_to(sandbox.project)
    process = start_waiting(sandbox)
    before = sandbox.scratch()
    assert sandbox.run("--group", "a").scratch() == before
    (sandbox.project / "go on").touch()
    assert len(sandbox.finish(process).rows) == 3


# Runs the command, and has it signal itself at each of the moments named, in turn.
AMBUSH = """
import os, runpy, signal, sys

def interrupt(*_):
    signal.raise_signal(signal.SIGINT)

MOMENTS = {
    "start-up": ("import", "orchestrator.planning.selection"),
    "a finaliser": ("import", "orchestrator.runner.context"),
    "making scratch": ("fcntl.flock", ""),
    "starting a worker": ("subprocess.Popen", "supervisor.py"),
    "the append": ("fsync", ""),
    "undoing the append": ("os.truncate", ""),
    "clean-up": ("shutil.rmtree", "orchestrator-diagnostics"),
    "removing scratch": ("os.rmdir", "bytecode"),
}
moments = sys.argv.pop(1).split(",")

def watch(event, arguments):
    if moments and event == MOMENTS[moments[0]][0] and MOMENTS[moments[0]][1] in str(arguments[:2]):
        moment = moments.pop(0)
        os.write(1, moment.encode() + b",")
        type("Garbage", (), {"__del__": interrupt})() if moment == "a finaliser" else interrupt()

sys.addaudithook(watch)
os.fsync = lambda file, fsync=os.fsync: (sys.audit("fsync"), fsync(file))
runpy.run_module("orchestrator", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("moments", "rows"),
    [
        ("start-up", 1),
        ("a finaliser", 1),
        ("making scratch", 1),
        ("starting a worker", 1),
        ("the append", 1),
        ("the append,undoing the append,removing scratch", 1),
        ("clean-up", 2),
        ("clean-up,removing scratch", 2),
    ],
)
def test_signals_at_any_moment_leave_whole_runs_and_nothing_else(sandbox, moments, rows):
    earlier = write_runs(sandbox.output, make_run()).read_bytes()
    sandbox.run("--group", "a", command=[sys.executable, "-c", AMBUSH, moments], expect=130)
    assert sandbox.stdout == f"{moments},"
    assert "Traceback" not in sandbox.stderr
    assert sandbox.leftovers() == []
    assert sandbox.output.read_bytes().startswith(earlier)
    assert len(sandbox.rows) == rows


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", "<&- >&- 2>&-"])
def test_a_run_goes_on_without_standard_error(sandbox, redirection):
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    assert sandbox.run("--group", "a", through=shell).ids == ["a/healthy/steady"]
    assert "importing" not in sandbox.stdout
    sandbox.run("--group", "mistyped", through=shell, expect=2)


def test_a_run_goes_on_when_the_reader_of_its_messages_leaves(sandbox):
    reader, writer = os.pipe()
    process = start_waiting(sandbox, stderr=writer)
    os.close(reader)
    os.close(writer)
    (sandbox.project / "go on").touch()
    assert len(sandbox.finish(process).rows) == 2
    assert sandbox.leftovers() == []


def test_a_terminal_that_hangs_up_ends_the_run_in_order(sandbox):
    screen, terminal = pty.openpty()
    process = start_waiting(sandbox, stderr=terminal)
    os.close(screen)
    os.close(terminal)
    process.send_signal(signal.SIGHUP)
    assert sandbox.finish(process, expect=129).leftovers() == []


def on_a_terminal(sandbox, kind):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 30))
    process = sandbox.start("--group", "a", stderr=terminal, env={"TERM": kind})
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as display, contextlib.suppress(OSError):
        while more := display.read(4096):
            shown += more
    sandbox.finish(process)
    return shown.decode()


def test_progress_on_a_terminal_is_one_line_that_fits_and_is_wiped(sandbox):
    _, *drawn, last = on_a_terminal(sandbox, "xterm").split("\r\x1b[0K")
    assert [line[7:] for line in drawn] == ["importing a", "1/1 a/healthy/steady …"]
    assert last == "1 row(s) appended to results.jsonl\r\n"


def test_progress_in_a_log_or_on_a_dumb_terminal_is_plain_lines(sandbox):
    for text in (sandbox.run("--group", "a").stderr, on_a_terminal(sandbox, "dumb")):
        assert re.sub(r"\[\d+:\d\d\] ", "", text).splitlines() == [
            "importing a",
            "1/1 a/healthy/steady (process 1)",
            "1 row(s) appended to results.jsonl",
        ]
