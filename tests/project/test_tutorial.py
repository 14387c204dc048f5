"""The tutorial's files and commands are taken from its page, and do what the page shows."""

import re
import shlex
import subprocess

import pytest
from helpers.harness import ROOT, environment, orchestrator

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs" / "tutorial.md").read_text()
IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Test"), ("EMAIL", "test@example.com"))
}
# What the page shows, and the machine's speed does not decide.
LESSONS = (
    "regressed: pytest/test_affine/file=test_layers/steady",
    "op mul at layers.py:3",
    "bench/forward/steady",
    "1 row(s) appended to results.jsonl",
    "allocations rose from 1 to 2; peak_bytes rose from 400000 to 800000",
    " at layers.py:3",
    "1 regressed",
    "FAILED vectors/doubling/steady",
    "unwritten output",
    "928 left unwritten",
)


def run(command, folder):
    program, *words = shlex.split(command)
    if program == "orchestrator":
        return orchestrator(*words, cwd=folder, expect=None, new_interpreter=True)
    return subprocess.run(
        [program, *words], cwd=folder, env=environment(**IDENTITY), capture_output=True, text=True
    )


def follow(session, folder):
    """Runs a `console` block, and returns the lessons that both it and the commands showed."""
    seen = set()
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", session, re.M)
    for command, shown, exit_code in steps:
        done = run(command, folder)
        printed = done.stdout + done.stderr
        assert done.returncode == int(exit_code or 0), f"{command}\n{printed}"
        for lesson in (each for each in LESSONS if each in shown):
            assert lesson in printed, f"{command}\n{printed}"
            seen.add(lesson)
    return seen


def test_the_tutorial_catches_a_regression_and_a_wrong_kernel(tmp_path):
    seen = set()
    # The one `sh` block installs the package, which test_installing.py covers.
    for kind, text in re.findall(r"^```(python|console)\n(.*?)^```", PAGE, re.S | re.M):
        if kind == "console":
            seen |= follow(text, tmp_path)
        else:
            file = tmp_path / text.partition("\n")[0].removeprefix("# ")
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)
    assert seen == set(LESSONS)
