"""Finds the built files that a side looked for in its checkout, and went on without."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.vcs.checkouts import Checkout
from orchestrator.vcs.repository import git, is_ignored
from orchestrator.workflows.live.import_guard.build_inputs import BuildInputs
from orchestrator.workflows.live.import_guard.changes import Changes, is_inside
from orchestrator.workflows.live.import_guard.file_kinds import is_binary, stem
from orchestrator.workflows.live.import_guard.loaded import Loaded
from orchestrator.workflows.live.import_guard.provenance import Provenance


class Missing(NamedTuple):
    """A built file that a side looked for and did not find."""

    name: str
    built: Path | None  # in the working tree; None if it was never built there either
    changed: set[Path]  # the places that it may be made from, of those that differ


class Fallbacks:
    def __init__(
        self, top: Path, changes: Changes, inputs: BuildInputs, provenance: Provenance
    ) -> None:
        self._top, self._changes, self._inputs, self._provenance = top, changes, inputs, provenance
        # Every row reports again all that its worker has missed so far.
        self._missing_module = functools.cache(self._find_missing_module)
        self._wanted_binaries = functools.cache(self._find_wanted_binaries)

    def find(self, checkout: Checkout, loaded: Loaded) -> Iterator[Missing]:
        """Yields the modules and binaries of the project that this side had to do without."""
        for name, folder in sorted(loaded.missed_modules):
            if name not in loaded.modules:
                yield from self._missing_module(name, folder, checkout)
        wanted = {
            place for path in loaded.missed_paths for place in self._wanted_binaries(path, checkout)
        }
        if absent := sorted(place for place in wanted if not (checkout.folder / place).exists()):
            # Code often tries several places for one library, or builds it when it is not there.
            found = {stem(file) for file in loaded.by_name().values() if is_binary(file)}
            for place in absent:
                if stem(place) not in found:
                    yield from self._missing_binary(place.name, self._top / place)

    def _find_missing_module(self, name: str, folder: Path, checkout: Checkout) -> list[Missing]:
        """Looks in the working tree for a module that was not found in the checkout's `folder`."""
        if not is_inside(folder, checkout.folder):
            return []
        last = name.rpartition(".")[2]
        original = self._top / folder.relative_to(checkout.folder) / last
        candidates = [*original.parent.glob(f"{last}.*"), *original.rglob("*.*")]
        found: list[Missing] = []
        for file in sorted(candidates):
            if (checkout.folder / file.relative_to(self._top)).exists():
                continue
            if is_binary(file):
                found += self._missing_binary(name, file)
            elif file.suffix == ".py" and self._is_ours(file) and is_ignored(file):
                found.append(Missing(name, file, self._inputs.of_generated(file)))
        if not found and self._inputs.changed and self._inputs.is_declared(name):
            return list(self._missing_binary(name, original.with_name(f"{last}.so")))
        return found

    def _find_wanted_binaries(self, path: Path, checkout: Checkout) -> list[Path]:
        """Lists the places that a failed lookup meant, by a bare name, a path or a folder."""
        if not path.is_absolute():
            return [place for place in self._ignored_libraries if place.name == path.name]
        if not is_inside(path, checkout.folder):
            return []
        place = path.relative_to(checkout.folder)
        if is_binary(place):
            return [place]
        files = (self._top / place).iterdir() if (self._top / place).is_dir() else ()
        return [place / file.name for file in files if is_binary(file)]

    def _missing_binary(self, name: str, file: Path) -> Iterator[Missing]:
        """Describes a missing binary by the working tree's copy, unless that is a dependency."""
        if not file.exists():
            yield Missing(name, None, self._inputs.of_binary(file))
        elif self._is_ours(file):
            is_foreign = self._inputs.symbols.is_a_third_partys(file) and file.name.startswith(
                "lib"
            )
            yield Missing(name, file, set() if is_foreign else self._inputs.of_binary(file))

    def _is_ours(self, file: Path) -> bool:
        return not self._provenance.is_a_dependency(file, self._top)

    @functools.cached_property
    def _ignored_libraries(self) -> list[Path]:
        options = ("-z", "--others", "--ignored", "--exclude-standard")
        listing = git(self._top, "ls-files", *options, "--", "*.so", "*.so.*")
        return [Path(os.path.normpath(name)) for name in listing.split("\0") if name]
