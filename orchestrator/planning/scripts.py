"""Which existing scripts a command is to run, beside or in place of the suite's groups."""

import glob
import hashlib
import os
import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import UsageError
from orchestrator.planning import own_timers, project
from orchestrator.planning.project import Project
from orchestrator.planning.selection import Selection
from orchestrator.planning.settings import read as read_settings
from orchestrator.protocol import ids, secrets


class Script(NamedTuple):
    """One script to run, with its arguments. Its rows make up the group of that name."""

    group: str
    words: tuple[str, ...]  # a file, relative to the project's root if it is inside, or -m MODULE
    folder: Path  # to run in, relative to that root
    baselines: tuple[str, ...]
    timers: tuple[str, ...] = ()  # the dotted names of the project's own timers

    @property
    def text(self) -> str:
        return shlex.join(self.words)

    def file_in(self, root: Path) -> Path | None:
        return None if self.words[0] == "-m" else root / self.words[0]

    def exists_in(self, root: Path) -> bool:
        return not (file := self.file_in(root)) or file.is_file()

    def digest_in(self, root: Path) -> str:
        return digest_of(self.file_in(root))

    def is_same_in(self, roots: Iterable[Path]) -> bool:
        """Whether its own file has the same text in all these projects."""
        return len(set(map(self.digest_in, roots))) == 1


def digest_of(file: Path | None) -> str:
    """Returns a digest of a source file, whatever its line endings.

    A file that is not there counts as empty.
    """
    source = file.read_bytes() if file and file.is_file() else b""
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()[:16]


class Plan(NamedTuple):
    scripts: list[Script]
    of_suite: Selection | None  # None if the suite has no part


def plan(own: Project, selection: Selection, here: Path) -> Plan:
    """Divides a selection between the scripts and the suite.

    `own` is the user's project, and not a checkout of it.
    """
    here = here.resolve()
    root = root_of(own, here)
    settings = read_settings(root)
    baselines = (*selection.baselines, *settings.get("baselines", ()))
    folder = here if selection.scripts and here.is_relative_to(root) else root
    texts = selection.scripts or settings.get("scripts", ())
    files_from = folder
    if selection.script_folder is not None:  # a row names its file from the root
        folder, files_from = root / selection.script_folder, root
    commands = list(
        dict.fromkeys(words for text in texts for words in _commands(text, files_from, root))
    )
    names = _group_names(commands)
    scripts = [
        Script(n, words, folder.relative_to(root), baselines, tuple(settings.get("timers", ())))
        for n, words in zip(names, commands, strict=True)
    ]
    if selection.baselines and not scripts:
        raise UsageError("--baseline names a line of a script's perf_report, so it needs --script")
    if not scripts:
        return Plan([], selection)
    files = [file for each in scripts if (file := each.file_in(root))]
    own_timers.check(scripts[0].timers, root, files)

    return _divide(own, selection, scripts)


def _divide(own: Project, selection: Selection, scripts: list[Script]) -> Plan:
    """Gives each group and filter to the script that it names, and the others to the suite."""
    names = [each.group for each in scripts]
    groups = tuple(each for each in selection.groups if each not in names)
    if selection.groups and not selection.scripts:
        scripts = [each for each in scripts if each.group in selection.groups]
    has_suite = bool(groups) or (own.has_own_suite and not (selection.scripts or selection.groups))
    # A filter that spells its group out rules the others out.
    starts = [each.partition("/")[0] for each in selection.filters]
    own_groups = set(map(ids.safe, names))
    of_suite = tuple(
        f for f, start in zip(selection.filters, starts, strict=True) if start not in own_groups
    )
    known = own_groups | set(map(ids.safe, project.groups(own.suite) if has_suite else ()))
    if starts and set(starts) <= known:
        scripts = [each for each in scripts if ids.safe(each.group) in starts]
    has_suite &= bool(of_suite or not starts)
    return Plan(scripts, selection._replace(groups=groups, filters=of_suite) if has_suite else None)


def without_secrets(text: str) -> str:
    """Returns a value of --script in a form that can be stored and printed, and still runs."""
    try:
        words = shlex.split(text)
    except ValueError:  # it is a file's name, or is refused later
        return text
    hidden = words[:1] + secrets.hide_arguments(words[1:])
    return text if hidden == words else shlex.join(hidden)


def root_of(own: Project, here: Path) -> Path:
    """Returns the folder from which scripts are named, which is never the shipped suite's."""
    return own.root if own.has_own_suite else project.root_above(here) or here


def _why_no_script(typed: str, folder: Path) -> str:
    """Returns the end of the message for a script that is not there, with advice if any fits."""
    if (folder / typed).is_dir():
        return f". That is a folder: name a file in it, or a glob such as '{Path(typed, '*.py')}'."
    if typed.isidentifier():
        return f" in {folder}. To run a module, write --script '-m {typed}'."
    return "" if Path(typed).is_absolute() else f" in {folder}"


def _commands(text: str, folder: Path, root: Path) -> list[tuple[str, ...]]:
    """Splits a value of --script into words, once for each file that its glob matches."""
    try:
        words = [text] if (folder / text).is_file() else shlex.split(text)
    except (ValueError, OSError) as error:
        raise UsageError(f"cannot read the script {text!r}: {error}") from None
    if words[:1] and Path(words[0]).name.rstrip("0123456789.") == "python":
        del words[0]
    if not words or words == ["-m"]:
        raise UsageError("--script needs a file, or -m MODULE")
    words[1:] = secrets.hide_arguments(words[1:])
    for name in filter(None, map(secrets.variable_in, words)):
        if name not in os.environ | secrets.from_arguments:
            raise UsageError(f"the script's arguments need the secret ${name}. Set that variable.")
    if words[0] == "-m":
        return [tuple(words)]
    first = os.path.expanduser(words[0])  # noqa: PTH111
    if (folder / first).is_file():
        found = [first]
    else:
        found = glob.glob(first, root_dir=folder, recursive=True)  # noqa: PTH207
    files = sorted(path for each in found if (path := (folder / each).resolve()).is_file())
    if not files:
        raise UsageError(f"there is no script {words[0]}{_why_no_script(first, folder)}")
    return [
        (str(file.relative_to(root) if file.is_relative_to(root) else file), *words[1:])
        for file in files
    ]


def _group_names(commands: list[tuple[str, ...]]) -> list[str]:
    """Returns each script's group: its file's name, or its whole command if names collide."""
    short = [w[1].rpartition(".")[2] if w[0] == "-m" else Path(w[0]).stem for w in commands]
    counts = Counter(short)
    long = [
        "-".join(w).removeprefix("-m-").replace(".py", "").replace("/", ".").replace("---", "-")
        for w in commands
    ]
    return [name if counts[name] == 1 else whole for name, whole in zip(short, long, strict=True)]
