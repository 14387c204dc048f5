"""PYTHONPATH and LD_LIBRARY_PATH, as they are passed on to a checkout and to a printed command."""

import os
import shlex
from pathlib import Path

from orchestrator.planning import project

_ORCHESTRATOR_HOME = Path(__file__).resolve().parents[2]


def is_installed(path: Path) -> bool:
    """Whether a path lies among a Python environment's installed packages."""
    return any(part in ("site-packages", "dist-packages") for part in path.parts)


def for_checkout(top: Path, folder: Path, must_exist: bool) -> dict[str, str]:
    """Returns the search paths with each entry in the working tree turned to the checkout."""
    variables = {}
    for name in ("PYTHONPATH", "LD_LIBRARY_PATH"):
        entries = []
        for entry in _entries(name):
            if not entry.is_relative_to(top) or is_installed(entry):
                entries.append(entry)
            elif name == "LD_LIBRARY_PATH":  # the original may also hold downloaded libraries
                entries += [folder / entry.relative_to(top), entry]
            else:
                moved = folder / entry.relative_to(top)
                entries.append(moved if moved.exists() or not must_exist else entry)
        if entries and (name == "PYTHONPATH" or entries != _entries(name)):
            variables[name] = os.pathsep.join(map(str, entries))
    return variables


def shell_prefix(suite: Path | None = None) -> str:
    """Returns the assignments that a printed command needs, if it is to find the same code."""
    here = Path.cwd().resolve()
    top = next((up for up in (here, *here.parents) if (up / ".git").exists()), here)
    root = project.root_above(suite.resolve() if suite else here) or here
    libraries = _entries("LD_LIBRARY_PATH")
    has_own_libraries = any(entry.is_relative_to(top) for entry in libraries)
    needed = {
        "PYTHONPATH": [
            entry
            for entry in _entries("PYTHONPATH")
            if entry != root and not _holds_only_the_orchestrator(entry)
        ],
        "LD_LIBRARY_PATH": libraries if has_own_libraries else [],
    }
    prefix = ""
    for name, entries in needed.items():
        texts = (os.path.relpath(e, here) if e.is_relative_to(top) else str(e) for e in entries)
        if value := os.pathsep.join(dict.fromkeys(texts)):
            # Where the orchestrator lies differs by machine, so the reader's own setting finds it.
            finds_the_tool = any(map(_holds_only_the_orchestrator, _entries(name)))
            rest = f':"${name}"' if finds_the_tool else ""
            prefix += f"{name}={shlex.quote(value)}{rest} "
    return prefix


def _entries(name: str) -> list[Path]:
    return [Path(text).resolve() for text in os.environ.get(name, "").split(os.pathsep) if text]


def _holds_only_the_orchestrator(entry: Path) -> bool:
    return entry == _ORCHESTRATOR_HOME and len(list(entry.glob("*.dist-info"))) < 2
