"""Fails a script before a long build, if no build could make it run."""

import ast
import os
import re
import subprocess
import sys
import tomllib
import warnings
from collections.abc import Iterator
from pathlib import Path

from orchestrator.analysis.reach.versions import kind_of
from orchestrator.errors import Error
from orchestrator.planning.scripts import Script
from orchestrator.vcs.repository import git, look_up

_PROBE = "import importlib.util as u, sys; print(*(n for n in sys.argv[1:] if not u.find_spec(n)))"
_INSTALLS = re.compile(r"\b(pip3?|uv|conda|mamba|poetry|install|develop)\b")


def refuse_unrunnable(
    scripts: list[Script], root: Path, top: Path, python: str | None, command: str
) -> None:
    """Raises if a script has a syntax error, or imports what nothing installs or builds.

    `top` is NEW's checkout. With no `python`, its packages are not known yet.
    """
    needs: dict[str, Script] = {}
    for script in scripts:
        file = script.file_in(root)
        if not (file and file.is_file() and file.is_relative_to(top)):
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                module = ast.parse(file.read_bytes())
        except SyntaxError as error:
            if python != sys.executable:  # a later Python may accept it
                continue
            place = f"{script.words[0]}:{error.lineno}"
            raise Error(f"{place}: SyntaxError: {error.msg}. Nothing was built.") from None
        needs |= dict.fromkeys(_first_imports(module), script)
    if not (python and needs) or _INSTALLS.search(command):
        return
    found = subprocess.run([python, "-P", "-c", _PROBE, *needs], capture_output=True, check=False)
    for name in os.fsdecode(found.stdout).split():
        if name in needs and name not in command and not _may_provide(top, name):
            raise Error(
                f"{needs[name].text} imports {name}, which is not installed, and which nothing in "
                "the project builds. Nothing was built."
            )


def _first_imports(module: ast.Module) -> Iterator[str]:
    """Yields the packages imported before any statement that could change the search path."""
    for node in module.body:
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            return


def _may_provide(top: Path, name: str) -> bool:
    """Whether the build may make this module, as a path or a file's text suggests.

    An import of it or a requirement for it does not count.
    """
    if name in git(top, "ls-files", "--cached", "--others"):
        return True
    listing = look_up(top, "grep", "--no-index", "-lIzF", "-e", name) or ""
    for path in filter(None, listing.split("\0")):
        text = (top / path).read_text(errors="replace")
        if path.endswith(".py"):
            if re.search(rf"""["'][\w./]*{name}[\w./]*["']""", text):
                return True
        elif path.endswith("pyproject.toml"):
            if name in _settings_of_tools(text):
                return True
        elif kind_of(path) != "document" and not re.search(r"requirements|\.lock$", path):
            return True
    return False


def _settings_of_tools(text: str) -> str:
    try:
        return str(tomllib.loads(text).get("tool"))
    except ValueError:
        return text
