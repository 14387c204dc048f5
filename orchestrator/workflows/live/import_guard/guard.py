"""Decides, from what two checkouts' workers really used, whether each ran its own code."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from orchestrator.protocol.replies import Software
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.side import Side
from orchestrator.vcs.checkouts import Checkout
from orchestrator.workflows.live.import_guard import advice
from orchestrator.workflows.live.import_guard.advice import OutsideFile
from orchestrator.workflows.live.import_guard.build_inputs import BuildInputs
from orchestrator.workflows.live.import_guard.changes import Changes, same_bytes, source_text
from orchestrator.workflows.live.import_guard.errors import SuiteDoesNotFit, WrongCode
from orchestrator.workflows.live.import_guard.fallbacks import Fallbacks, Missing
from orchestrator.workflows.live.import_guard.file_kinds import is_binary, stem
from orchestrator.workflows.live.import_guard.loaded import Loaded, RealPaths
from orchestrator.workflows.live.import_guard.provenance import (
    Origin,
    Provenance,
    import_root,
    module_path,
)


class _SideUse(NamedTuple):
    """What one side loaded for a row."""

    side: Side
    checkout: Checkout
    loaded: Loaded


# The project's files that a side took from outside its checkout, each with its name if a module.
_Outside = dict[tuple[Path, str | None], Origin]


class ImportGuard:
    def __init__(self, top: Path, base: Side, new: Side, say: Callable[[str], None]) -> None:
        assert base.checkout and new.checkout
        self._top, self._base, self._new, self._say = top, base, new, say
        suites = [side.project.suite for side in (base, new)]
        self._changes = Changes(base.checkout, new.checkout, suites)
        self._inputs = BuildInputs(self._changes)
        self._provenance = Provenance(top, self._changes, self._inputs)
        self._fallbacks = Fallbacks(top, self._changes, self._inputs, self._provenance)
        self._paths = RealPaths()
        self._origins: dict[tuple[str, str | None], Origin | None] = {}
        self._warned: set[str] = set()
        self._last_passed: tuple[Software | None, Software | None] | None = None
        # Git sees no edit at all, so the one that the user means to measure is somewhere else.
        self._edit_is_elsewhere = (
            new.checkout.is_working_tree and not self._changes.changed and not base.has_lent_suite
        )

    def check(self, base: Measurement, new: Measurement) -> None:
        """Raises WrongCode unless each side ran its own version of all that differs."""
        if not (self._changes.changed or self._edit_is_elsewhere):
            return
        software = base.latest.software, new.latest.software
        if software != self._last_passed:  # most rows load nothing that the one before did not
            self._check(base, new)
            self._last_passed = software

    def _check(self, base: Measurement, new: Measurement) -> None:
        runs = [self._run(base), self._run(new)]
        origins = [self._from_outside(run) for run in runs]
        for own, other in ((0, 1), (1, 0)):
            for (file, module), origin in origins[own].items():
                if self._hides_a_change(
                    runs[own], file, module, origin, origins[own], origins[other]
                ):
                    outside = self._describe(runs[own], file, module, origin)
                    raise WrongCode(advice.for_outside_file(outside, self._top))
                if origin.tree == self._top and is_binary(file):
                    self._warn(str(file), f"both sides use {file}, whose sources do not differ")
        for run, other_run in (runs, runs[::-1]):
            for missing in self._fallbacks.find(run.checkout, run.loaded):
                self._judge_fallback(run, other_run, missing)
            self._judge_links(run, other_run)
        if self._base.has_lent_suite:
            self._refuse_code_moved_into_the_suite(runs[0])

    def explain_failure(self, measured: list[Measurement]) -> None:
        """Raises SuiteDoesNotFit if BASE ran nothing because it lacks a module that NEW imported.

        `measured` are NEW's measurements.
        """
        if not (self._base.has_lent_suite and self._base.checkout and self._new.checkout):
            return
        base, new = self._base.checkout, self._new.checkout
        for measurement in measured:
            modules = self._paths.loaded(measurement).modules
            suite = [file for file in modules.values() if self._new.project.suite in file.parents]
            imports = re.findall(
                r"^\s*(?:from|import) .*", "\n".join(map(source_text, suite)), re.M
            )
            imported = set(re.findall(r"\w+", " ".join(imports)))
            for name, file in modules.items():
                if new.folder in file.parents and name.rpartition(".")[2] in imported:
                    place = file.relative_to(new.folder)
                    if file not in suite and place in new.places - base.places:
                        raise SuiteDoesNotFit(
                            f"the lent benchmarks import {name}, which {self._base.name} does not "
                            f"have. {advice.FIT_THE_SUITE}"
                        )

    def _run(self, measurement: Measurement) -> _SideUse:
        checkout = measurement.side.checkout
        assert checkout
        return _SideUse(measurement.side, checkout, self._paths.loaded(measurement))

    def _from_outside(self, run: _SideUse) -> _Outside:
        """Finds the project's files that it used, apart from its checkout's and its caches'."""
        libraries = [(None, file) for file in sorted(run.loaded.libraries, key=str)]
        own = f"{run.checkout.scratch}/", f"{run.checkout.folder}/"
        others = tuple(f"{each}/" for each in self._changes.folders if each != run.checkout.folder)
        found = {}
        for module, file in (*run.loaded.modules.items(), *libraries):
            path = str(file)  # pathlib is too slow for thousands of modules in each row
            if path.startswith(own) and not path.startswith(others):
                continue
            if (path, module) not in self._origins:
                self._origins[path, module] = self._provenance.of(file, module, run.loaded.modules)
            origin = self._origins[path, module]
            if origin and not self._is_a_shared_benchmark(run.side, file, module):
                found[file, module] = origin
        return found

    def _is_a_shared_benchmark(self, side: Side, file: Path, module: str | None) -> bool:
        suite = side.project.suite
        if not any(map(suite.is_relative_to, self._changes.folders)):
            return file.is_relative_to(suite)
        # A suite that is also a folder of the project's own code is lent where it lies.
        is_of_the_suite = (module or suite.name).partition(".")[0] in (suite.name, "benchgroups")
        return file.is_relative_to(suite) and is_of_the_suite

    def _hides_a_change(
        self,
        run: _SideUse,
        file: Path,
        module: str | None,
        origin: Origin,
        own: _Outside,
        others: _Outside,
    ) -> bool:
        """Whether using this file kept the side from running its own version of a change.

        `own` and `others` are all the outside files of this side and of the other.
        """
        is_shared = (file, module) in others
        if self._edit_is_elsewhere:  # it can then only be in an installed copy that both import
            if not (is_shared and module) or "." in module or is_binary(file):
                return False
            place = origin.original
            return bool(origin.tree or (place and not self._changes.vendored_folder(place)))
        if origin.tree:  # that tree may have the very version that this side should run
            folders = (run.checkout.folder, origin.tree)
            return any(self._changes.differs(place, *folders) for place in origin.changed)
        if not origin.changed or is_shared:
            return bool(origin.changed)
        # Each side may have a version of its own: in its environment, a JIT's cache or a link.
        mine, theirs = (
            {module or path.name: path for (path, module), each in found.items() if not each.tree}
            for found in (own, others)
        )
        if theirs:
            same = (same_bytes(mine[name], theirs[name]) for name in mine)
            return mine.keys() == theirs.keys() and all(same)
        is_linked = any(map(file.is_relative_to, run.checkout.outward_links.values()))
        return self._base.python == self._new.python and not is_linked

    def _describe(
        self, run: _SideUse, file: Path, module: str | None, origin: Origin
    ) -> OutsideFile:
        folder, search_path = run.checkout.folder, run.loaded.search_path
        root, is_inserted = None, False
        if module:
            tail = module_path(module, file)
            place = origin.original or (origin.tree and file.relative_to(origin.tree))
            root = import_root(place, tail) if place else None
            own_root = run.side.project.root
            ahead = search_path[: search_path.index(own_root)] if own_root in search_path else []
            is_inserted = import_root(file, tail) in ahead
        is_absent = bool(origin.original and not (folder / origin.original).exists())
        is_outranked = root is not None and folder / root in search_path
        shown_root = root and self._top / root
        return OutsideFile(
            run.side.name, file, module, origin, shown_root, is_inserted, is_outranked, is_absent
        )

    def _judge_fallback(self, run: _SideUse, other: _SideUse, missing: Missing) -> None:
        """Refuses a fallback that hides a change, and warns of one that hides none."""
        was_built = not run.side.lacks_ignored_files
        changed = missing.changed
        if missing.name in other.loaded.by_name():
            # Either this revision is older than the file, or its build has quietly failed.
            if not all((run.checkout.folder / place).exists() for place in changed):
                return
        elif not missing.built:
            changed = set() if was_built else changed
        elif is_binary(missing.built):
            changed = changed or self._changed_callers(run, missing.built)
        if changed:
            refused = missing._replace(changed=changed)
            raise WrongCode(advice.for_missing(run.side.name, refused, was_built))
        if missing.built and is_binary(missing.built):
            self._warn(
                missing.name, f"{advice.fell_back('each side', missing)}. --build can make it."
            )

    def _changed_callers(self, run: _SideUse, binary: Path) -> set[Path]:
        """Finds changed modules that name the binary. The change may run only if it is there."""
        used = set(run.loaded.modules.values())
        return {
            place
            for place in self._changes.changed
            if run.checkout.folder / place in used and not self._changes.is_in_a_suite(place)
            if stem(binary) in self._changes.text(place)
        }

    def _judge_links(self, run: _SideUse, other: _SideUse) -> None:
        """Refuses or warns of code behind a link out of the repository, which has no history."""
        for place, target in run.checkout.outward_links.items():
            code = (*run.loaded.modules.values(), *run.loaded.libraries)
            is_shared = other.checkout.outward_links.get(place) == target
            if is_shared and any(file.is_relative_to(target) for file in code):
                fact = f"{place} is a link to {target}, which both sides share"
                if self._edit_is_elsewhere and self._base.python == self._new.python:
                    raise WrongCode(
                        f"both sides would measure the same code: nothing differs, and {fact}. To "
                        "compare versions of that, move it into the repository or a submodule."
                    )
                self._warn(str(place), f"{fact}, so a change there is not measured")

    def _refuse_code_moved_into_the_suite(self, base: _SideUse) -> None:
        """Refuses a lent suite that gives BASE NEW's version of a module that was moved into it."""
        folder, changes = base.checkout.folder, self._changes
        used = set(base.loaded.modules.values())
        gone = [
            place
            for place in changes.changed
            if place.suffix == ".py" and changes.versions(place) == [folder / place]
            if folder / place not in used and not changes.is_beside_the_code(place)
        ]
        if not gone:
            return
        for name, file in base.loaded.modules.items():
            if not file.is_relative_to(base.side.project.suite) or not file.is_relative_to(folder):
                continue
            if file.relative_to(folder) in base.checkout.places:
                continue
            for place in gone:
                if changes.resembles(file, place) and not same_bytes(file, folder / place):
                    raise SuiteDoesNotFit(
                        f"both sides would measure the same code: {base.side.name} imported "
                        f"{name} from the lent suite, and not its own {place}. Leave out "
                        "--same-suite, or keep that module outside the suite."
                    )

    def _warn(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            self._say(f"warning: {message}")
