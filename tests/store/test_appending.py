"""Appends that race, are killed or meet a full disk, each in a real process."""

import fcntl
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers.harness import COMMAND, ROOT, environment, orchestrator, read_rows
from helpers.sample_rows import as_lines, make_run, write_runs

from orchestrator.errors import Error
from orchestrator.store import append, ensure_writable, read_runs

EARLIER = make_run({"benchmark": "a"}, {"benchmark": "b"})

WRITER = """
import sys
from pathlib import Path
from helpers.sample_rows import make_run
from orchestrator.store import append

path, name, runs = sys.argv[1:]
for number in range(int(runs)):
    rows = [{"benchmark": f"b{index}", "subject": "x" * 3000} for index in range(20)]
    append(Path(path), make_run(*rows, run=f"{name}-{number}"))
"""

# With its default action, SIGXFSZ kills the writer at the very byte where the limit is.
DIE_AT_SIZE = """
import resource, signal, sys
sys.dont_write_bytecode = True
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))
"""


def start_writer(path, name, runs, prelude=""):
    arguments = [sys.executable, "-c", prelude + WRITER, path, name, str(runs)]
    return subprocess.Popen(arguments, cwd=ROOT / "tests", env=environment())


@pytest.fixture
def history(tmp_path):
    write_runs(tmp_path / "part.jsonl", make_run({"subject": "x" * 9000}, shard="1/1"))
    return write_runs(tmp_path / "history.jsonl", EARLIER)


def publish(history, output=None, **options):
    """Appends about 10 kB through a real command."""
    arguments = ("merge", "part.jsonl", "--output", output or history)
    return orchestrator(*arguments, cwd=history.parent, **options)


def disk_of(size):
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "env": {"PYTHONDONTWRITEBYTECODE": 1},
    }


def wait_until_blocked_on_a_lock(process):
    def waiters():
        lines = Path("/proc/locks").read_text().splitlines()
        return {line.split()[5] for line in lines if "->" in line}

    while str(process.pid) not in waiters():
        assert process.poll() is None, "it did not wait"
        time.sleep(0.02)


def test_runs_appended_at_once_all_land_whole_and_a_reader_never_sees_half(history):
    link = history.with_name("link.jsonl")
    link.symlink_to(history)
    writers = [start_writer([history, link][n % 2], f"writer{n}", 8) for n in range(4)]
    while any(writer.poll() is None for writer in writers):
        assert EARLIER in list(read_runs(history, on_torn=pytest.fail))
        time.sleep(0.02)
    assert [writer.returncode for writer in writers] == [0] * 4
    names = [run[0]["run"] for run in read_runs(history, on_torn=pytest.fail)]
    assert sorted(names[1:]) == [f"writer{n}-{run}" for n in range(4) for run in range(8)]


def test_a_writer_holds_the_lock_that_readers_wait_on(history, monkeypatch):
    def try_to_read(_descriptor):
        with history.open("rb") as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        tried.append(True)

    tried = []
    monkeypatch.setattr(os, "fsync", try_to_read)
    append(history, make_run())
    assert tried


@pytest.mark.skipif(not Path("/proc/locks").exists(), reason="needs /proc/locks")
def test_a_reader_waits_for_an_append_that_is_under_way(history):
    text = as_lines(make_run({"benchmark": "late"}))
    with history.open("ab", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(text[:100])
        reader = subprocess.Popen(
            [*COMMAND, "export", history], env=environment(), stdout=subprocess.PIPE
        )
        wait_until_blocked_on_a_lock(reader)
        file.write(text[100:])
    assert b"operators/late/steady" in reader.communicate()[0]


def test_a_writer_killed_mid_line_costs_only_its_run_and_the_next_append_works(history):
    writer = start_writer(history, "killed", 1, DIE_AT_SIZE.format(10_000))
    assert writer.wait() == -signal.SIGXFSZ
    assert history.stat().st_size == 10_000

    publish(history)

    done = orchestrator("export", history, cwd=history.parent)
    assert "history.jsonl:3: run killed-0 is torn: found 2 of its 20 rows" in done.stderr
    earlier, published = read_runs(history)
    assert earlier == EARLIER
    assert published[0]["run"].startswith("merged-")


def test_a_disk_that_fills_mid_run_leaves_the_file_as_it_was(history):
    done = publish(history, expect=3, **disk_of(5000))
    assert f"cannot write {history}: File too large. Nothing was added." in done.stderr
    assert history.read_bytes() == as_lines(EARLIER)
    publish(history)
    assert len(read_rows(history)) == 3


def test_a_disk_that_fills_leaves_no_new_file(history):
    publish(history, "new.jsonl", expect=3, **disk_of(5000))
    assert not history.with_name("new.jsonl").exists()


def test_a_disk_that_is_full_already_is_found_beforehand(history):
    assert "cannot write" in publish(history, expect=2, **disk_of(0)).stderr


def test_a_signal_during_an_append_takes_it_back(history, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _descriptor: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            append(history, make_run())
    finally:
        signal.signal(signal.SIGINT, previous)
    assert history.read_bytes() == as_lines(EARLIER)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("absent/results.jsonl", "its folder does not exist"),
        (".", "Is a directory"),
        ("part.jsonl/results.jsonl", "Not a directory"),
        ("x" * 300, "File name too long"),
        ("/dev/full", "No space left on device"),
    ],
    ids=lambda text: text[:30],
)
def test_an_unwritable_output_is_found_beforehand(history, output, cause):
    assert f"cannot write {output}: {cause}" in publish(history, output, expect=2).stderr


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write any file")
def test_a_read_only_output_is_found_beforehand(history):
    history.chmod(0o444)
    assert "Permission denied" in publish(history, expect=2).stderr


@pytest.mark.parametrize(
    "content", ["import torch\n", '{"name": "package"}', '{\n  "name": "package"\n}\n']
)
def test_a_file_of_another_kind_is_never_appended_to(history, content):
    history.write_text(content)
    assert "not a results file" in publish(history, expect=2).stderr
    assert history.read_text() == content


def test_checking_an_output_creates_nothing(tmp_path):
    ensure_writable(tmp_path / "results.jsonl")
    assert list(tmp_path.iterdir()) == []


def test_an_output_may_be_a_pipe(history):
    assert '"run":"merged-' in publish(history, "/dev/stdout").stdout


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (make_run(seconds=float("nan")), "seconds"),
        (make_run(params={"dtype": object()}), "not JSON serializable"),
        (make_run({}, {}), "2 with 1 different ids"),
        (EARLIER[:1], "should have 2 rows"),
    ],
    ids=["nan", "object", "repeated id", "half a run"],
)
def test_rows_that_could_not_be_read_back_are_not_written(history, rows, cause):
    with pytest.raises(Error, match=cause):
        append(history, make_run() + rows)
    assert history.read_bytes() == as_lines(EARLIER)


def test_an_append_leaves_nothing_beside_the_file(tmp_path):
    append(tmp_path / "results.jsonl", EARLIER)
    assert [path.name for path in tmp_path.iterdir()] == ["results.jsonl"]


@pytest.mark.parametrize("name", ["new.gz", "new.jsonl.ZST"])
def test_an_output_with_a_compressed_name_is_refused(history, name):
    assert "says that it is compressed" in publish(history, name, expect=2).stderr
    assert not history.with_name(name).exists()


CONFLICT = b"<<<<<<< HEAD\n" + as_lines(make_run()) + b"=======\n" + as_lines(make_run())
CONFLICT += b">>>>>>> topic\n"


def test_a_merge_conflict_deep_in_the_file_is_found_beforehand(history):
    history.write_bytes(content := as_lines(EARLIER) + CONFLICT + as_lines(EARLIER) * 2000)
    assert "merge conflict markers" in publish(history, expect=2).stderr
    assert history.read_bytes() == content


def test_a_merge_conflict_that_came_during_the_work_is_not_appended_to(history):
    ensure_writable(history)
    history.write_bytes(content := as_lines(EARLIER) + CONFLICT)
    with pytest.raises(Error, match="merge conflict markers"):
        append(history, make_run())
    assert history.read_bytes() == content


def test_a_marker_inside_a_row_is_no_conflict(history):
    for _ in range(2):
        append(history, make_run(subject="Remove\n<<<<<<< HEAD"))
    assert len(read_rows(history)) == 4
