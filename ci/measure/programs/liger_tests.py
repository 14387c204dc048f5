"""Judges three of Liger's changes by its own tests, and runs those tests alone for their cost."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ci.measure.programs.jobs import Job


class Change(NamedTuple):
    commit: str
    tests: str
    slower_kernel: str = ""  # if so, it is the revert that is judged

    @property
    def revisions(self) -> list[str]:
        made = [f"{self.commit}~1", self.commit]
        return made[::-1] if self.slower_kernel else made

    @property
    def script(self) -> str:
        return f"-m pytest -o addopts= test/transformers/{self.tests}"  # its own ask for coverage


CHANGES = (
    Change("540575bc", "test_layer_norm.py"),
    Change("11702da9", "test_rms_norm.py -k test_correctness_functional"),
    Change("dea3a772", "test_group_norm.py", "_group_norm_forward_kernel"),
)


def compare(change: Change, clones: Path, job: Job) -> float:
    """Returns the seconds that it took."""
    revisions = job.check_out(clones / "Liger-Kernel", *change.revisions)
    exit_code, rows, seconds = job.orchestrator("ab", *revisions, "--script", change.script)
    causes = ["".join(row["explanations"][:1]) for row in rows if row["fails"]]
    is_right = exit_code == (1 if change.slower_kernel else 0)
    is_right &= any(row["ratio"] for row in rows)
    is_right &= all(change.slower_kernel in each for each in causes)
    codes = dict(Counter(row["code"] for row in rows))
    job.report(is_right, f"exit {exit_code} in {seconds:.1f} s, {codes} {causes}")
    return seconds


def run_alone(change: Change, clones: Path, job: Job) -> float:
    """Returns the seconds of both sides together."""
    seconds = 0.0
    for revision in change.revisions:
        job.check_out(clones / "Liger-Kernel", revision)
        seconds += job.alone(change.script)[1]
    print(f"     {job.name}: both sides take {seconds:.1f} s", flush=True)
    return seconds
