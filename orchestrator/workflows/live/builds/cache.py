"""Finds each side a place for its build, which no other command uses at the same time."""

import contextlib
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator.runner.context import RunContext
from orchestrator.workflows.digests import digest_of
from orchestrator.workflows.live.builds.kept_tree import KeptTree

_MOST_AT_ONCE = 10  # commands that share a cache; one digit keeps the paths of one length
_TOOLS = ("cc", "c++", "gcc", "g++", "clang", "nvcc", "hipcc", "rustc", "ld", "cmake", "ninja")
# Any other variable may steer a build. These differ between two jobs or shells of one set-up.
_VOLATILE = re.compile(
    r"(GITHUB|RUNNER|ACTIONS|INPUT|BUILDKITE|GH|SLURM|SSH|XDG|TMUX|VSCODE|TERM|DBUS|PYTEST)"
    r"|(_|PWD|OLDPWD|SHLVL|HOSTNAME|TMPDIR|COLUMNS|LINES|DISPLAY|WINDOWID|INVOCATION_ID"
    r"|JOURNAL_STREAM|SYSTEMD_EXEC_PID|FLAGS|STEP|SET_NAME|SHARDS?|.*_VISIBLE_DEVICES)$"
)
# Prints the versions of the Python and of its packages.
_PROBE = """\
import glob, sys
folders = (glob.escape(each) for each in sys.path if "-packages" in each)
found = sorted(name for each in folders for name in glob.glob(each + "/*.dist-info"))
print(sys.version, *found)
"""


def claim(
    context: RunContext,
    held: contextlib.ExitStack,
    root: Path,
    command: str,
    python: str,
    role: str,
) -> KeptTree | None:
    """Locks a place for the build of the project at `root`, until `held` closes.

    `role` has four letters, so that both sides' paths have one length. With no cache the place
    lasts as long as the run. Returns None if the cache cannot be written, or is too busy.
    """
    top = (context.conditions.cache or context.scratch).resolve() / "builds"
    place = top / digest_of(root, command, python)
    try:
        place.mkdir(parents=True, exist_ok=True)
        (top / ".gitignore").write_text("*\n")
        for number in range(_MOST_AT_ONCE):
            with contextlib.suppress(Timeout):
                held.enter_context(FileLock(place / f"{role}{number}.lock", timeout=0))
                return KeptTree(place / f"{role}{number}", _conditions(context, python), command)
    except OSError as error:
        context.say(f"warning: cannot keep the build in {place}: {error.strerror}")
    return None


def _conditions(context: RunContext, python: str) -> str:
    """Digests all but the sources that a build may depend on, down to the card and the CPU."""
    packages = subprocess.run([python, "-P", "-c", _PROBE], capture_output=True, check=False).stdout
    named = (os.environ.get(each, "").partition(" ")[0] for each in ("CC", "CXX", "CUDACXX"))
    nvcc = f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin/nvcc"
    tools = [Path(each).stat() for each in map(shutil.which, (*_TOOLS, *named, nvcc)) if each]
    variables = sorted(each for each in os.environ.items() if not _VOLATILE.match(each[0]))
    gpu = context.resources.gpu
    machine = (
        platform.machine(),
        platform.libc_ver(),
        _cpu_flags(),
        gpu and gpu.description()["gpu"],
    )
    return digest_of(
        packages, [(each.st_size, each.st_mtime_ns) for each in tools], variables, machine
    )


def _cpu_flags() -> list[str]:
    return re.findall(r"(?m)^(?:flags|Features).*", Path("/proc/cpuinfo").read_text())[:1]
