"""Where one side's processes of a script run: a private copy, and the paths that lead into it."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from orchestrator.planning import search_paths
from orchestrator.planning.scripts import Script
from orchestrator.process.private_copy.copy import PrivateCopy
from orchestrator.process.private_copy.spares import SpareCopies
from orchestrator.runner.side import Side
from orchestrator.runner.workers.factory import ScriptLaunch
from orchestrator.vcs import repository

_QUOTED_UPWARD_PATH = re.compile(r"""["'](\.\./[^"'{}\n]+)""")


class Workplace:
    def __init__(self, script: Script, side: Side, scratch: Path, spares: SpareCopies) -> None:
        root = side.project.root
        self.working_tree = side.working_tree or repository.tree_around(root)
        checkout = side.checkout.folder if side.checkout else None
        self.copy = PrivateCopy(scratch, self.working_tree, checkout, side.lacks_ignored_files)
        self._script, self._file = script, script.file_in(root)
        self._source = os.fsdecode(self._file.read_bytes()) if self._file else ""
        own_root = self.working_tree / root.relative_to(checkout) if checkout else root
        self.copy.include(self._paths_outside(own_root))
        if self._file and self.copy.with_private_paths(self._source) != self._source:
            self.copy.include([self._file.resolve().parent])  # a link must lead to a copy of it
        self.copy = spares.in_place_of(self.copy, side)
        self.folder = self.copy.path_in_copy(root / script.folder)

    def prepare(self, watchdog: Callable[[], None]) -> ScriptLaunch:
        """Restores the copy to what the project has, and returns how to start a process in it."""
        self.copy.refresh()
        self.folder.mkdir(parents=True, exist_ok=True)  # BASE may be older than the folder
        words = [self._argument(each) for each in self._script.words]
        if self._file:
            words[0] = str(copied := self.copy.path_in_copy(self._file))
            if (source := self.copy.with_private_paths(self._source)) != self._source:
                self.copy.write(copied, source)
        return ScriptLaunch(tuple(words), self._paths, self.copy.with_original_paths, watchdog)

    def _paths_outside(self, own_root: Path) -> Iterator[Path]:
        """Yields what the copy needs from outside the project.

        That is the folder of a script which lies elsewhere, and whatever the script names by a path
        that starts with `../`.
        """
        file = self._script.file_in(own_root)
        folders = [own_root / self._script.folder, *([file.parent] if file else [])]
        values = (each.rpartition("=")[2] for each in self._script.words[1:])
        upward = [each for each in values if each.startswith("../")]
        upward += _QUOTED_UPWARD_PATH.findall(self._source)
        paths = (Path(os.path.normpath(folder / each)) for folder in folders for each in upward)
        for path in paths:
            outside = [up for up in (path, *path.parents) if not own_root.is_relative_to(up)]
            if outside and os.path.lexists(outside[-1]):
                yield outside[-1]
        yield from folders[1:]

    def _argument(self, word: str) -> str:
        name, equals, value = ("", "", word) if word.startswith("/") else word.partition("=")
        return name + equals + self._path(value)

    def _paths(self, text: str) -> str:
        return os.pathsep.join(map(self._path, text.split(os.pathsep)))

    def _path(self, text: str) -> str:
        """Turns an absolute path into the project to the copy, unless its file is installed."""
        if not text.startswith("/") or "\0" in text:
            return text
        path = Path(os.path.normpath(text))
        for spelling in (path, Path(os.path.realpath(path))):
            if (copied := self.copy.path_in_copy(spelling)) != spelling:
                is_installed = search_paths.is_installed(path) or any(
                    os.path.lexists(each / "pyvenv.cfg") for each in (path, *path.parents)
                )
                return text if is_installed else str(copied) + text[len(text.rstrip("/")) :]
        return text
