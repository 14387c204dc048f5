"""Small git repositories with a slowdown of a known size."""

import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

USUAL_STEPS = 1000

_BENCHMARK = """\
import library
from orchestrator import benchmark


@benchmark
def mix(b):
    b.timed(library.mix)
    b.reference(lambda: 1)
"""


def library(steps: int) -> str:
    """Its time is in proportion to `steps`, but for the call itself."""
    return f"""\
from itertools import repeat


def mix():
    state = 1
    for _ in repeat(None, {steps}):
        state = (state * 5 + 3) % 7
    return state // 7 + 1
"""


def stalling_library(every: int) -> str:
    """One call in `every` does the work of all, so that calls cost twice as much."""
    return f"""\
from itertools import cycle, repeat

lengths = cycle([{USUAL_STEPS}] * {every - 1} + [{USUAL_STEPS * (every + 1)}])


def mix():
    state = 1
    for _ in repeat(None, next(lengths)):
        state = (state * 5 + 3) % 7
    return state // 7 + 1
"""


def plain_project(folder: Path) -> str:
    return commit(folder, {"library.py": library(USUAL_STEPS), "benchgroups/plain.py": _BENCHMARK})


@contextmanager
def temporary_project(files: Mapping[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        commit(Path(folder), files)
        yield Path(folder)


def commit(folder: Path, files: Mapping[str, str], subject: str = "Change") -> str:
    """Makes the repository if need be. Returns the commit's hash."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = ["git", "-C", str(folder), "-c", "user.name=ci", "-c", "user.email=ci@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--allow-empty", "-m", subject]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
