"""Installs the orchestrator into the interpreter that runs this, and keeps what is to be measured.

A plain `pip install` replaces a torch such as 2.8.0a0, which sorts below 2.8. It also writes
`triton` over the files of `triton-rocm` or `pytorch-triton`, which it takes for other packages.
"""

import argparse
import os
import re
import site
import subprocess
import sys
import sysconfig
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

try:
    import tomllib
except ImportError:
    sys.exit(f"The orchestrator needs Python 3.11 or later, and {sys.executable} is older.")

_PROJECT = Path(__file__).resolve().parents[2]
_LIGHT = ("msgspec", "orjson", "requests")


def requirements(is_light: bool) -> list[str]:
    declared = tomllib.loads((_PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = {re.split(r"[^\w.-]", each)[0]: each for each in declared}
    if is_light:
        return [wanted[name] for name in _LIGHT]
    # By module and not by distribution, whose name differs from one build to the next.
    for name in filter(find_spec, ("torch", "triton", "numpy")):
        print(f"Keeping the installed {name}.")
        wanted.pop(name, None)
    if find_spec("triton") and wanted.pop("torch", None):
        print("Not installing torch, which would bring its own Triton.")
    # torch is built against it, and the newest scipy may ask for a newer one.
    pinned = [f"numpy=={each.version}" for each in metadata.distributions(name="numpy")]
    return [*wanted.values(), *pinned[:1]]


def pip_settings() -> dict[str, str]:
    """Lets pip add to a Python that the system's package manager owns, such as Debian's.

    That is where GPU images keep their torch. The packages go to the user's own folder, so that
    pip never tries to remove one of the system's. Older pips ignore a variable, but not a flag.
    """
    marker = Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
    if sys.prefix != sys.base_prefix or not marker.exists():
        return {}
    return {"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_USER": str(int(bool(site.ENABLE_USER_SITE)))}


def pip_install(*arguments: str) -> None:
    sys.stdout.flush()
    command = [sys.executable, "-m", "pip", "install", "--quiet", *arguments]
    if exit_code := subprocess.run(command, env=os.environ | pip_settings()).returncode:
        sys.exit(exit_code)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--light", action="store_true", help="only what `plan` and `comment` need")
    pip_install(*requirements(parser.parse_args().light))
    pip_install("--no-deps", str(_PROJECT))
