"""Traces a file from outside a side's checkout back to the changes that it may hide."""

import functools
from pathlib import Path
from typing import NamedTuple

from orchestrator.planning.search_paths import is_installed
from orchestrator.vcs.repository import is_ignored
from orchestrator.workflows.live.import_guard.build_inputs import BuildInputs
from orchestrator.workflows.live.import_guard.changes import Changes, is_inside, same_bytes
from orchestrator.workflows.live.import_guard.distributions import Distribution, Distributions
from orchestrator.workflows.live.import_guard.file_kinds import is_binary

_LARGEST_RENAMED_LIBRARY = 2**24  # above this a third party's symbols take too long to read
_SHORTEST_DISTINCTIVE_FILE = 40  # smaller ones are often the same by chance


class Origin(NamedTuple):
    """Where a file of the project came from, and which changes a side misses by using it."""

    changed: set[Path]  # the places that it may be made from, of those that differ
    original: Path | None = None  # the place that it is, or is a copy of; None if it was built
    tree: Path | None = None  # the working tree or the other checkout, if it lies in one


class Provenance:
    def __init__(self, top: Path, changes: Changes, inputs: BuildInputs) -> None:
        self._top, self._changes, self._inputs = top, changes, inputs
        self._distributions = Distributions(top, changes)
        self._holds_dependencies = functools.cache(self._is_installed_or_cloned)

    def of(self, file: Path, module: str | None, packages: dict[str, Path]) -> Origin | None:
        """Traces a module or a library, or gives None if it is a dependency.

        `module` is its name, if it was imported. `packages` are all the side's modules, by name.
        """
        trees = (*self._changes.folders, self._top)
        tree = next((each for each in trees if is_inside(file, each)), None)
        if tree and (place := Path(str(file).removeprefix(f"{tree}/"))) in self._changes.places:
            return Origin(self._hidden_by_copy(file, place), place, tree)
        if tree and self.is_a_dependency(file, tree):
            tree = None
        if not module or is_binary(file):
            return self._of_binary(file, module, packages, tree)

        owner = None if tree else self._distributions.owner(file)
        if original := self._module_in_repository(file, module, owner) or self._copied_from(
            file, owner
        ):
            return Origin(self._hidden_by_copy(file, original), original, tree)
        if (tree and is_ignored(file)) or (owner and owner.home):
            return Origin(self._inputs.of_generated(file), None, tree)
        return None

    def is_a_dependency(self, file: Path, tree: Path) -> bool:
        """Whether a file that git lacks is in an environment or a clone inside the tree."""
        return self._holds_dependencies(str(file).rpartition("/")[0], tree)

    def _is_installed_or_cloned(self, parent: str, tree: Path) -> bool:
        place = Path(parent).relative_to(tree)
        for folder in (place, *place.parents)[:-1]:
            path = tree / folder
            if (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists():
                return True
            is_ours = any((each / folder).exists() for each in self._changes.folders)
            if not is_ours and ((path / ".git").exists() or any(path.glob("*.dist-info"))):
                return True
        return is_installed(place)

    def _module_in_repository(
        self, file: Path, module: str, owner: Distribution | None
    ) -> Path | None:
        """Finds where the repository keeps a module of this name, if it seems to be this one."""
        changes, tail = self._changes, module_path(module, file)
        found = []
        for place in changes.ending_in(tail):
            root = import_root(place, tail)
            if root is None or not changes.versions(place) or changes.is_in_a_suite(place):
                continue
            if any(map(changes.is_a_package, (root, *root.parents))):
                continue
            is_doubtful = changes.is_beside_the_code(root / "_") or (owner and not owner.home)
            if changes.resembles(file, place) or (
                not is_doubtful and (owner or self._has_same_siblings(file, place))
            ):
                found.append(place)
        return max(found, key=lambda place: place in changes.changed, default=None)

    def _has_same_siblings(self, file: Path, place: Path) -> bool:
        """For a package's `__init__.py`: whether most modules beside it are beside `place` too."""
        if file.name != "__init__.py":
            return True
        names = [each.name for each in file.parent.glob("*.py")]
        return 2 * sum(place.parent / name in self._changes.places for name in names) > len(names)

    def _copied_from(self, file: Path, owner: Distribution | None) -> Path | None:
        """Finds a changed file that this is a version of, under whatever name it was installed."""
        if (owner and not owner.home) or not file.is_file():
            return None  # the repository may well hold a modified copy of a third party's kernel
        changes, is_distinctive = self._changes, file.stat().st_size >= _SHORTEST_DISTINCTIVE_FILE
        for place in sorted(changes.changed):
            if is_distinctive and any(same_bytes(file, each) for each in changes.versions(place)):
                return place
            is_namesake = place.name == file.name and not changes.is_beside_the_code(place)
            if is_namesake and changes.resembles(file, place):
                return place
        return None

    def _hidden_by_copy(self, file: Path, place: Path) -> set[Path]:
        """Finds the changes that are hidden when this file stands in for the checkout's own."""
        changes = self._changes
        if place in changes.changed or is_binary(file):
            return {place} & changes.changed
        # It finds its data, and the kernels that it compiles, beside itself and not in a checkout.
        home = changes.vendored_folder(place) or Path()
        hidden = {each for each in self._inputs.data if each.is_relative_to(home)}
        packages = [folder for folder in place.parents if changes.is_a_package(folder)]
        if packages and not any(same_bytes(file, each) for each in changes.versions(place)):
            # An outdated copy may not even import the module that changed.
            hidden |= {each for each in changes.changed if each.is_relative_to(packages[-1])}
        return hidden

    def _of_binary(
        self, file: Path, module: str | None, packages: dict[str, Path], tree: Path | None
    ) -> Origin | None:
        inputs = self._inputs
        if tree:
            is_foreign = not module and inputs.symbols.is_a_third_partys(file)
            return None if is_foreign else Origin(inputs.of_binary(file), None, tree)
        owner = self._distributions.owner(file)
        if original := self._copied_from(file, owner):
            return Origin({original}, original)
        if (owner and owner.home) or self._is_in_our_package(file, packages):
            return Origin(inputs.of_binary(file, owner.home if owner else None))
        if not inputs.changed or (owner and file.stat().st_size > _LARGEST_RENAMED_LIBRARY):
            return None
        # Many packages have a module called _C, so inside another's the name proves nothing.
        is_declared = module and not (owner and "." in module) and inputs.is_declared(module)
        # It takes both signs to overrule a record which says that a third party installed it.
        if is_declared or inputs.symbols.signs_of_being_ours(file) >= (2 if owner else 1):
            return Origin(inputs.of_binary(file))
        return None

    def _is_in_our_package(self, file: Path, packages: dict[str, Path]) -> bool:
        """Whether the binary lies in an installed copy of one of the repository's packages."""
        for folder in file.parents:
            if (initialiser := packages.get(folder.name)) and initialiser == folder / "__init__.py":
                owner = self._distributions.owner(initialiser)
                return self._module_in_repository(initialiser, folder.name, owner) is not None
        return False


def module_path(module: str, file: Path) -> str:
    """Gives the path at which an import of this name finds the file, from a folder of sys.path."""
    path, name = module.replace(".", "/"), file.name
    return f"{path}/{name}" if name == "__init__.py" else f"{path}.{name.partition('.')[2]}"


def import_root(place: Path, tail: str) -> Path | None:
    """Gives the folder that must be on sys.path for `tail`, a `module_path`, to be this file."""
    return place.parents[tail.count("/")] if f"/{place}".endswith(f"/{tail}") else None
