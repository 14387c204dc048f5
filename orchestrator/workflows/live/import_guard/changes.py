"""The files of two checkouts, and which of them differ."""

import filecmp
import functools
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from orchestrator.analysis.reach.versions import BESIDE_THE_CODE
from orchestrator.vcs.checkouts import Checkout

_VENDORED = {"3rdparty", "extern", "external", "third-party", "third_party", "vendor", "vendored"}
_LARGEST_SOURCE = 2**23  # a larger file is data, such as a model's weights


class Changes:
    """Knows the files of both sides, and which of them differ.

    Throughout the guard, a *place* is a path from the top of the repository.
    """

    def __init__(self, base: Checkout, new: Checkout, suites: Iterable[Path]) -> None:
        self.folders = (base.folder, new.folder)
        self.places = base.places | new.places
        self._suites = [
            suite.relative_to(folder)
            for suite in suites
            for folder in self.folders
            if folder in suite.parents
        ]
        self.changed = {place for place in self.places if self.differs(place, *self.folders)}
        self._by_tail: dict[str, list[Path]] = defaultdict(list)
        for place in sorted(self.places, key=lambda place: place.parts):
            for start in range(len(parts := place.parts)):
                self._by_tail["/".join(parts[start:])].append(place)
        self.text = functools.cache(self._text)

    @staticmethod
    def differs(place: Path, one: Path, other: Path) -> bool:
        """Whether the file at this place differs between two folders, or only one has it."""
        first, second = one / place, other / place
        if first.is_symlink() and second.is_symlink():
            return first.readlink() != second.readlink()
        return (first.exists() or second.exists()) and not same_bytes(first, second)

    def ending_in(self, tail: str) -> list[Path]:
        """Lists the places whose last parts are these, such as `ops/__init__.py` or `add.cu`."""
        return self._by_tail.get(tail, [])

    def versions(self, place: Path) -> list[Path]:
        """Lists the file at this place in each checkout that has one."""
        paths = (folder / place for folder in self.folders)
        return [path for path in paths if path.is_file() and not path.is_symlink()]

    def resembles(self, file: Path, place: Path) -> bool:
        """Whether a file seems to be a version of the one at this place."""
        return any(_are_alike(file, version) for version in self.versions(place))

    def is_in_a_suite(self, place: Path) -> bool:
        return any(place.is_relative_to(suite) for suite in self._suites)

    def is_beside_the_code(self, place: Path) -> bool:
        """Whether it is among the benchmarks, tests, documents or a tool's settings."""
        folders = place.parts[:-1]
        is_aside = any(name in BESIDE_THE_CODE or name.startswith(".") for name in folders)
        return is_aside or self.is_in_a_suite(place)

    def vendored_folder(self, place: Path) -> Path | None:
        """Finds the submodule, or the copy of another project, that holds this place."""
        for folder in (place, *place.parents)[:-1]:
            is_a_clone = any((each / folder / ".git").exists() for each in self.folders)
            if is_a_clone or folder.parent.name in _VENDORED:
                return folder
        return None

    def is_a_package(self, place: Path) -> bool:
        return place != Path() and place / "__init__.py" in self.places

    def _text(self, place: Path) -> str:
        """Gives the text of the file at this place: of both versions together, if they differ."""
        versions = self.versions(place)
        return "\n".join(map(source_text, versions if place in self.changed else versions[:1]))


def is_inside(path: Path, folder: Path) -> bool:
    """As `is_relative_to` for absolute paths, which is too slow for thousands of modules."""
    return f"{path}/".startswith(f"{folder}/".replace("//", "/"))


def same_bytes(one: Path, other: Path) -> bool:
    if not (one.is_file() and other.is_file()):
        return False
    try:
        return one == other or filecmp.cmp(one, other, shallow=False)
    except PermissionError:  # so no worker has read it either
        return False


def _are_alike(one: Path, other: Path) -> bool:
    """Whether they seem to be versions of one file: most of their lines are the same."""
    first, second = ({*source_text(file).split("\n")} - {""} for file in (one, other))
    return 2 * len(first & second) > max(len(first), len(second))


def source_text(file: Path) -> str:
    """Reads a source file. It gives no text for one that is missing, unreadable or too large."""
    try:
        is_source = file.is_file() and file.stat().st_size <= _LARGEST_SOURCE
        return file.read_text("utf-8-sig", errors="replace") if is_source else ""
    except PermissionError:
        return ""
