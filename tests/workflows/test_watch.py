"""`watch`, as an editor drives it."""

import json
import os
import queue
import signal
import subprocess
import textwrap
import threading

import psutil
import pytest
from helpers.harness import COMMAND, environment, orchestrator
from helpers.repositories import (
    COARSE,
    ROW,
    TIMED_BY_HAND,
    commit,
    git,
    library,
    napping_project,
    write,
)


class Watching:
    def __init__(self, project, scratch, *flags):
        self.project, self._rounds = project, queue.Queue()
        self.process = subprocess.Popen(
            [*COMMAND, "watch", "--format", "json", *flags],
            cwd=project,
            env=environment(TMPDIR=scratch),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            self._rounds.put(json.loads(line))
        self._rounds.put(None)

    def next_round(self):
        return self._rounds.get(timeout=120)

    def after_saving(self, name, text):
        write(self.project, {name: text})
        return self.next_round()


@pytest.fixture
def watching(tmp_path):
    started = []
    (scratch := tmp_path / "scratch").mkdir()

    def start(*flags):
        started.append(Watching(tmp_path / "project", scratch, *flags))
        return started[-1]

    yield start
    for each in started:
        each.process.terminate()
        each.process.wait()


def verdict(done):
    assert done["rows"] and not done["failures"], done
    return done["rows"][0]["verdict"]


def test_each_save_gets_its_verdict_whatever_went_wrong_before(tmp_path, watching):
    napping_project(project := tmp_path / "project")
    watcher = watching(*COARSE)
    assert verdict(watcher.next_round()) == "unchanged"

    done = watcher.after_saving("library.py", library(9))
    assert (verdict(done), done["saved"], done["rows"][0]["id"]) == (
        "regressed",
        ["library.py"],
        ROW,
    )
    assert "sleep" in done["rows"][0]["explanations"][0]

    (failure,) = watcher.after_saving("library.py", "def nap(:\n")["failures"]
    assert "SyntaxError" in failure["message"] and 'File "library.py"' in failure["message"]
    assert "gate:" in watcher.after_saving("library.py", library(2, 7))["failures"][0]["message"]

    started = tmp_path / "hangs"
    hangs = f"import time\ndef nap():\n    open({str(started)!r}, 'w')\n    time.sleep(999)\n"
    write(project, {"library.py": hangs})
    while not started.exists():
        assert watcher.process.poll() is None
        threading.Event().wait(0.02)
    write(project, {"library.py.tmp": library(2)})  # as many editors save
    (project / "library.py.tmp").replace(project / "library.py")
    assert verdict(watcher.next_round()) == "unchanged"

    workers = psutil.Process(watcher.process.pid).children(recursive=True)
    watcher.process.send_signal(signal.SIGINT)
    assert watcher.process.wait(60) == 130
    assert workers and not psutil.wait_procs(workers, 10)[1]
    assert not os.listdir(tmp_path / "scratch")  # noqa: PTH208
    assert len(git(project, "worktree", "list").splitlines()) == 1


KERNEL = """
    import torch, triton, triton.language as tl
    import constants
    from orchestrator import benchmark

    @triton.jit
    def scale(x, out):
        at = tl.arange(0, 128)
        tl.store(out + at + constants.OFFSET, tl.load(x + at) * constants.FACTOR)

    @benchmark
    def doubling(b):
        x = b.randn(128)
        out = b.output(torch.empty_like(x))
        b.timed(lambda: (scale[(1,)](x, out), out)[1])
        b.reference(lambda: x * 2)
"""


def test_a_program_with_no_timer_gets_a_verdict_for_each_save(tmp_path, watching):
    commit(tmp_path / "project", {"bench.py": TIMED_BY_HAND, "library.py": library(2)})
    watcher = watching("--script", "bench.py", "--threshold", "100")
    assert watcher.next_round()["exit_code"] == 0
    done = watcher.after_saving("library.py", library(30))
    assert (verdict(done), done["rows"][0]["id"]) == ("regressed", "bench/nap/steady")


def constants(factor=2, offset=0):
    return f"from triton.language import constexpr\nFACTOR = constexpr({factor})\n" + (
        f"OFFSET = constexpr({offset})\n"
    )


@pytest.mark.slow
def test_a_constant_in_another_file_is_never_stale(tmp_path, watching, device):
    files = {"benchgroups/g.py": textwrap.dedent(KERNEL), "constants.py": constants()}
    commit(tmp_path / "project", files)
    watcher = watching("--device", device, "--threshold", "50")
    assert verdict(watcher.next_round()) == "unchanged"
    assert "elements wrong" in str(watcher.after_saving("constants.py", constants(3))["failures"])
    if device == "cuda":
        faulted = watcher.after_saving("constants.py", constants(offset=2**40))
        assert "illegal memory access" in str(faulted["failures"])
        assert verdict(watcher.after_saving("constants.py", constants())) == "unchanged"


def test_an_edit_inside_a_submodule_is_measured(tmp_path, watching):
    commit((project := tmp_path / "project") / "kernels", {"naps.py": library(2)})
    napping_project(project)
    commit(project, {"library.py": "from kernels.naps import nap"})
    assert git(project, "ls-files", "--stage", "kernels").startswith("160000")
    watcher = watching(*COARSE)
    assert verdict(watcher.next_round()) == "unchanged"
    done = watcher.after_saving("kernels/naps.py", library(9))
    assert (verdict(done), done["saved"]) == ("regressed", ["kernels/naps.py"])


def test_a_mistyped_filter_ends_it_at_once(tmp_path):
    napping_project(tmp_path)
    assert "nap" in orchestrator("watch", "--filter", "npa", cwd=tmp_path, expect=2).stderr
