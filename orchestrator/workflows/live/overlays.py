"""Lays other versions of packages over one side's environment, which itself stays untouched.

pip or uv does the work, so the user's own index settings hold.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import orjson

from orchestrator.errors import UsageError
from orchestrator.protocol import secrets
from orchestrator.runner.events import Activity, Listener
from orchestrator.runner.side import Side
from orchestrator.workflows.live.import_guard import WrongCode
from orchestrator.workflows.live.pairs import Pair

_LINES_SHOWN = 4  # from the end of the installer's errors, where it gives the cause


class InstallFailed(UsageError):
    pass


def laid_over(side: Side, requirements: Sequence[str], scratch: Path, emit: Listener) -> Side:
    """Installs the requirements into a scratch folder, and returns the side with it in front.

    Only what the environment lacks is installed, so a library does not bring its own torch.
    """
    if not requirements:
        return side
    shown = secrets.redact(" ".join(requirements))  # a private index's URL may hold a token
    emit(Activity(f"installing {shown}"))
    side = side._replace(name=f"{side.name} with {shown}".removeprefix(" with "))
    has_pip = _has_pip(side.python)
    find_lacking = _lacking_by_pip if has_pip else _lacking_by_uv
    if not (lacking := find_lacking(side.python, requirements)):
        return side
    folder = Path(tempfile.mkdtemp(prefix="overlay-", dir=scratch)).resolve() / "site-packages"
    install = [side.python, "-m", "pip", "install", "--no-compile"] if has_pip else _uv(side.python)
    _run([*install, "--quiet", "--no-deps", "--target", str(folder), "--", *lacking], requirements)
    variables = dict(side.variables)
    inherited = filter(
        None, variables.get("PYTHONPATH", os.environ.get("PYTHONPATH", "")).split(os.pathsep)
    )
    variables["PYTHONPATH"] = os.pathsep.join(
        [str(folder), *(str(Path(e).absolute()) for e in inherited)]
    )
    return side._replace(variables=tuple(variables.items()), overlay=folder)


def released_versions(python: str, package: str) -> list[str]:
    """Lists a package's releases that suit this interpreter, oldest first."""
    pip = (
        [python, "-m", "pip"]
        if _has_pip(python)
        else [_uv(python)[0], "tool", "run", "--python", python, "pip"]
    )
    listing = _run([*pip, "index", "versions", "--", package], [package]).stdout
    versions = re.search(r"^Available versions: (.*)", listing, re.MULTILINE)
    return versions[1].split(", ")[::-1] if versions else []


def refuse_unused(pairs: list[Pair]) -> None:
    """Raises if a side loaded nothing from its overlay, so that it measured the usual versions."""
    for measurements in zip(*pairs, strict=True):
        overlay = measurements[0].side.overlay
        loaded = (each.latest.software for each in measurements)
        files = (
            file for each in loaded if each for file in (*each.modules.values(), *each.libraries)
        )
        if overlay and not any(file.startswith(str(overlay)) for file in files):
            raise WrongCode(
                f"{measurements[0].side.name} loaded none of the packages that were laid over it. "
                "The selected benchmarks do not import them, or the project has its own copy."
            )


def _has_pip(python: str) -> bool:
    probe = "import importlib.util as u; raise SystemExit(not u.find_spec('pip'))"
    return not subprocess.run(
        [python, "-P", "-c", probe], capture_output=True, check=False
    ).returncode


def _uv(python: str) -> list[str]:
    if not (uv := shutil.which("uv")):
        raise InstallFailed(f"installing a package needs pip in {python}, or uv on the PATH")
    return [uv, "pip", "install", "--python", python]


def _lacking_by_pip(python: str, requirements: Sequence[str]) -> list[str]:
    dry_run = [python, "-P", "-m", "pip", "install", "--quiet", "--dry-run", "--report", "-"]
    report = orjson.loads(_run([*dry_run, "--", *requirements], requirements).stdout)
    lacking = []
    for each in report["install"]:
        name, version = each["metadata"]["name"], each["metadata"]["version"]
        source = each["download_info"]
        url = source["url"]
        if control := source.get("vcs_info"):
            url = f"{control['vcs']}+{url}@{control['commit_id']}"
        if "subdirectory" in source:
            url += f"#subdirectory={source['subdirectory']}"
        lacking.append(f"{name} @ {url}" if each["is_direct"] else f"{name}=={version}")
    return lacking


def _lacking_by_uv(python: str, requirements: Sequence[str]) -> list[str]:
    plan = _run([*_uv(python), "--dry-run", "--color", "never", "--", *requirements], requirements)
    return re.findall(r"^ [+~] (\S+(?: @ \S+)?)", plan.stderr, re.MULTILINE)


def _run(command: list[str], requirements: Sequence[str]) -> subprocess.CompletedProcess[str]:
    quiet = os.environ | {
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "PIP_USER": "0",
    }
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        errors="replace",
        stdin=subprocess.DEVNULL,
        env=quiet,
        check=False,
    )
    if done.returncode:
        said = "\n  ".join(line[:300] for line in done.stderr.strip().splitlines()[-_LINES_SHOWN:])
        raise InstallFailed(secrets.redact(f"cannot install {' '.join(requirements)}:\n  {said}"))
    return done
