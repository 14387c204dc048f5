"""Catches two sides that import the same code, which would otherwise read as unchanged."""

import os
import shlex
from pathlib import Path

from orchestrator.errors import UsageError
from orchestrator.process.repository import find_commit, git
from orchestrator.runner.sides import Workspace, checkout_of, is_installed
from orchestrator.runner.trial import Reading, Side

# Every worker has these from the harness or from its environment's start-up files.
_NOT_THE_PROJECT = ("orchestrator", "sitecustomize", "usercustomize")


class ImportGuard:
    """For two checkouts: whatever the repository holds must be imported from a side's own."""

    def __init__(self, workspace: Workspace, base: Side, new: Side) -> None:
        self._top = workspace.top
        self._checkouts = [checkout_of(workspace, side) for side in (base, new)]
        self._suites = [side.project.suite for side in (base, new)]
        self._shares_python = base.python == new.python
        self._cleared: set[Path] = set()
        self._places: dict[str, list[Path]] | None = None

    def check(self, base: Reading, new: Reading) -> None:
        loaded = [_origins(base), _origins(new)]
        for reading, own, others in zip((base, new), loaded, loaded[::-1], strict=True):
            for name, origin in own.items():
                # Two environments may each have a version installed on purpose.
                if origin not in self._cleared and (
                    self._shares_python or others.get(name) == origin
                ):
                    self._refuse_if_the_projects(reading.side, name, origin)
                    self._cleared.add(origin)

    def _refuse_if_the_projects(self, side: Side, name: str, origin: Path) -> None:
        if any(origin.is_relative_to(own) for own in (*self._checkouts, *self._suites)):
            return
        if origin.is_relative_to(self._top) and not self._is_a_dependency(origin):
            folder, how = origin.parent, "in the working tree, as after an editable install"
        elif (twin := self._twin(origin)) and not self._is_in_an_unchanged_submodule(twin):
            folder, how = self._top / twin.parent, "an installed copy"
        else:
            return
        setting = shlex.quote(os.path.relpath(folder))
        raise UsageError(
            f"both sides would measure the same code: {side.name} imported {name} from {origin} "
            f"({how}) and not from its own checkout. Set PYTHONPATH={setting}, and each side will "
            "use its own copy of that folder. If the package has to be built, add --build."
        )

    def _is_a_dependency(self, origin: Path) -> bool:
        """Of a path in the working tree: installed there, or in a clone that git ignores."""
        place = origin.relative_to(self._top)
        if is_installed(place) or any(origin.parent.glob("*.dist-info")):
            return True
        is_in_a_clone = any((self._top / up / ".git").exists() for up in place.parents[:-1])
        return is_in_a_clone and not any((each / place).exists() for each in self._checkouts)

    def _is_in_an_unchanged_submodule(self, place: Path) -> bool:
        """Then a built and installed copy of it serves both sides."""
        for folder in place.parents[:-1]:
            clones = [checkout / folder for checkout in self._checkouts]
            if all((clone / ".git").exists() for clone in clones):
                heads = {find_commit(clone, "HEAD") for clone in clones}
                changes = (git(clone, "status", "--porcelain", "-uno") for clone in clones)
                return len(heads) == 1 and not any(changes)
        return False

    def _twin(self, origin: Path) -> Path | None:
        """Where the repository keeps what seems to be this installed package or module."""
        modules = {file.name for file in origin.glob("*.py")}
        for place in self._importable().get(origin.name, ()):
            shared = modules & {file.name for file in place.glob("*.py")}
            if origin.is_file() or 2 * len(shared) > len(modules):
                checkout = next(each for each in self._checkouts if place.is_relative_to(each))
                return place.relative_to(checkout)
        return None

    def _importable(self) -> dict[str, list[Path]]:
        """The files and folders of the checkouts that are not inside a package or a suite."""
        if self._places is None:
            self._places = {}
            for checkout in reversed(self._checkouts):
                for folder, folders, files in os.walk(checkout):
                    if "__init__.py" in files and Path(folder) != checkout:
                        folders.clear()
                        continue
                    folders[:] = [
                        name
                        for name in folders
                        if not name.startswith(".") and Path(folder, name) not in self._suites
                    ]
                    for name in (*folders, *files):
                        self._places.setdefault(name, []).append(Path(folder, name))
        return self._places


def refuse_like_environments(pairs: list[tuple[Reading, Reading]]) -> None:
    """For two environments of one Python: something that the benchmarks load must differ."""
    if not pairs or any(_public_origins(base) != _public_origins(new) for base, new in pairs):
        return
    base, new = (reading.side for reading in pairs[0])
    if base.python == new.python or not Path(base.python).samefile(new.python):
        return
    for _, reading in pairs:
        for name, origin in _public_origins(reading).items():
            if not origin.is_relative_to(new.project.suite):
                raise UsageError(
                    f"both sides would measure the same code: both environments imported {name} "
                    f"from {origin}, and nothing else differs. An editable install, PYTHONPATH or "
                    "a copy in the project's root or src/ hides the versions that are installed."
                )


def _public_origins(reading: Reading) -> dict[str, Path]:
    """Without the likes of _distutils_hack, which each environment has a copy of."""
    return {name: path for name, path in _origins(reading).items() if not name.startswith("_")}


def _origins(reading: Reading) -> dict[str, Path]:
    origins = reading.software.origins if reading.software else {}
    return {name: Path(path) for name, path in origins.items() if name not in _NOT_THE_PROJECT}
