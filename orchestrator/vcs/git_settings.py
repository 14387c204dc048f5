"""Gives a checkout the settings that decide which bytes git writes for a file."""

import shlex
import shutil
from pathlib import Path

from orchestrator.vcs.repository import LOCATING_VARIABLES, git

_SECTIONS = ("filter.", "lfs.")
_KEYS = (
    "core.attributesfile",
    "core.autocrlf",
    "core.checkroundtripencoding",
    "core.eol",
    "core.filemode",
    "core.symlinks",
)
_COMMANDS = (".smudge", ".clean", ".process")


def of(source: Path) -> list[tuple[str, str]]:
    """Returns the source's settings from every scope, in order.

    Even the global ones are needed, since an `includeIf` may apply to the source's place alone.
    """
    listing = git(source, "config", "-z", "--list", "--includes").split("\0")
    entries = (entry.partition("\n") for entry in listing if entry)
    return [(key, value if has_value else "true") for key, has_value, value in entries]


def copy(source: Path, git_folder: Path, checkout: Path) -> None:
    settings = {key: each for key, each in of(source) if key.startswith(_SECTIONS) or key in _KEYS}
    settings["lfs.storage"] = str(git_folder / settings.get("lfs.storage", "lfs"))
    if (attributes := settings.get("core.attributesfile")) and not attributes.startswith("~"):
        settings["core.attributesfile"] = str(source / attributes)
    for key, value in settings.items():
        if value and key.endswith(_COMMANDS):
            value = _run_in(source, value, expands_percent=not key.endswith(".process"))
        git(checkout, "config", "--", key, value)
    if (own_attributes := git_folder / "info" / "attributes").is_file():
        (checkout / ".git" / "info").mkdir(exist_ok=True)
        shutil.copyfile(own_attributes, checkout / ".git" / "info" / "attributes")


def _run_in(source: Path, command: str, expands_percent: bool) -> str:
    """Wraps a filter's command so that it runs in the user's repository.

    It may need a script, a key or a remote that only that repository has.
    """
    folder = shlex.quote(str(source)).replace("%", "%%" if expands_percent else "%")
    return f"cd {folder} || exit; unset {' '.join(LOCATING_VARIABLES)}; {command}"
