"""Writes small suites, runs them through the real command, and sorts out what came of each row."""

import re
import shutil
import textwrap
from pathlib import Path

from helpers.harness import INPUTS, orchestrator, read_rows

SUITES = INPUTS / "suites"
HEADER = "from orchestrator import benchmark\n"


def write_suite(project, **groups):
    """Each source gets the import of `benchmark` as its line 1."""
    for name, source in groups.items():
        path = Path(project, "benchgroups", *f"{name}.py".rsplit("__", 1))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(HEADER + textwrap.dedent(source).lstrip("\n"))
    return project


def copy_suite(project, name):
    shutil.copytree(SUITES / name, Path(project, "benchgroups"))
    return project


class Run:
    def __init__(self, project, *arguments, device="cpu", expect=0, env=None):
        self.output = Path(project, "results.jsonl")
        self.output.unlink(missing_ok=True)
        done = orchestrator(
            *("run", "--device", device, "--diagnostics", Path(project, "diagnostics"), *arguments),
            cwd=project,
            expect=expect,
            env=env,
        )
        self.stdout, self.stderr = done.stdout, done.stderr
        rows = read_rows(self.output) if self.output.exists() else []
        self.rows = {row["id"]: row for row in rows}
        self.failures = dict(re.findall(r"^FAILED (\S+)\n((?:(?:  .*)?\n)+)", done.stderr, re.M))
        self.skips = dict(re.findall(r"^skipped: (\S+): (.*)", done.stdout, re.M))


def benchmarks_in(file):
    return re.findall(r"^@benchmark.*\ndef (\w+)", (SUITES / file).read_text(), re.M)


def failures_by_name(done):
    """The text of each failure that a finished command printed, by its parameter `name`."""
    blocks = (block.partition("\n") for block in done.stderr.split("FAILED ")[1:])
    return {title.partition("name=")[2].partition("/")[0]: text for title, _, text in blocks}
