"""Sends SIGKILL to 200 real runs that share a results file, half of them as they append.

    python -m ci.measure.killed_runs

Exits 1 if a reader then sees part of a run or misses a finished one, if a process or a scratch
folder stays, or if no run was torn, since that would prove little.
"""

import contextlib
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from ci.measure.shared import commands
from orchestrator import store

KILLS = 200
FINISH_EVERY = 10
LATEST_KILL_SECONDS = 0.0005  # after the file starts to grow
SECONDS_TO_DIE = 10
PADDING_BYTES = 200_000  # so that a few rows take as long to write as a large run's

SUITE = """
import subprocess
from orchestrator import benchmark

@benchmark(measure=["steady", "cold_start"])
def detaches(b):
    subprocess.run("setsid sleep 600 &", shell=True)
    b.timed(lambda: 1)
    b.reference(lambda: 1)
"""
IDS = {"g/detaches/steady", "g/detaches/cold_start"}


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder, self.temporary = folder, folder / "tmp"
        self.results = folder / "results.jsonl"
        self.temporary.mkdir()
        self.results.touch()
        (folder / "benchgroups").mkdir()
        (folder / "benchgroups" / "g.py").write_text(SUITE)
        git = ["git", "-C", str(folder), "-c", "user.name=test", "-c", "user.email=test@invalid"]
        subprocess.run([*git, "init", "--quiet"], check=True)
        commit = [*git, "commit", "--quiet", "--allow-empty", "--file", "-"]
        subprocess.run(commit, input=b"x" * PADDING_BYTES, check=True)  # each row has its subject

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        variables = {"TMPDIR": str(self.temporary)}
        return subprocess.Popen(
            [*commands.COMMAND, *arguments, "--device", "cpu"],
            cwd=self.folder,
            env=commands.variables() | variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def finish(self, *arguments: str) -> float:
        """Returns how long it took."""
        start = time.monotonic()
        if exit_code := self.start(*arguments).wait():
            sys.exit(f"{' '.join(arguments)} exited with {exit_code}")
        return time.monotonic() - start

    def runs(self) -> list[str]:
        return [run[0]["run"] for run in store.read_runs(self.results, on_torn=lambda _: None)]

    def has_processes(self) -> bool:
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if Path(process.environ().get("TMPDIR", "")).is_relative_to(self.temporary):
                    return True
        return False

    def has_scratch(self) -> bool:
        return any(self.temporary.glob("orchestrator-scratch-*"))


def kill_one(project: Project, delay: float, from_append: bool) -> Counter[str]:
    size = project.results.stat().st_size
    while True:
        run = project.start("run", "--quick")
        while from_append and project.results.stat().st_size == size and run.poll() is None:
            pass
        time.sleep(delay)
        run.kill()
        if run.wait() < 0:
            break
        size, delay = project.results.stat().st_size, delay / 2  # it had finished already

    deadline = time.monotonic() + SECONDS_TO_DIE
    while project.has_processes() and time.monotonic() < deadline:
        time.sleep(0.01)
    with project.results.open("rb") as file:
        file.seek(size)
        written = file.read()
    is_whole = written.lstrip(b"\n").count(b"\n") == len(IDS)
    tally = Counter(["wrote a whole run" if is_whole else "torn" if written else "wrote nothing"])
    tally["left a process"] += project.has_processes()
    tally["left scratch until the next start"] += project.has_scratch()
    project.finish("list")
    tally["left scratch after the next start"] += project.has_scratch()
    return tally


def main() -> int:
    chance, tally = random.Random(0), Counter({"torn": 0})
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        for number in range(KILLS):
            if number % FINISH_EVERY == 0:
                before = project.runs()
                seconds_a_run = project.finish("run", "--quick")
                tally["finished runs not read"] += project.runs()[:-1] != before
            from_append = bool(number % 2)
            delay = chance.uniform(0, LATEST_KILL_SECONDS if from_append else seconds_a_run)
            tally.update(kill_one(project, delay, from_append))
        runs = list(store.read_runs(project.results, on_torn=lambda _: None))

    tally["runs read in part"] = sum(
        sorted(row["id"] for row in run) != sorted(IDS) for run in runs
    )
    expected = tally["wrote a whole run"] + KILLS // FINISH_EVERY
    tally["whole runs not read"] = max(expected - len(runs), 0)
    print(f"{KILLS} runs killed, with {KILLS // FINISH_EVERY} run to their end among them")
    for what, count in tally.items():
        print(f"{count:4} {what}")
    faults = ["left a process", "left scratch after the next start", "runs read in part"]
    faults += ["finished runs not read", "whole runs not read"]
    return int(any(tally[what] for what in faults) or not tally["torn"])


if __name__ == "__main__":
    sys.exit(main())
