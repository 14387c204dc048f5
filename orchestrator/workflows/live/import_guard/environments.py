"""Checks that two environments of one Python gave the benchmarks something different to load."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator.runner.measurement import Measurement
from orchestrator.runner.side import Side
from orchestrator.workflows.live.import_guard.changes import same_bytes
from orchestrator.workflows.live.import_guard.errors import WrongCode
from orchestrator.workflows.live.import_guard.loaded import Loaded, RealPaths


def refuse_like_environments(pairs: list[tuple[Measurement, Measurement]]) -> None:
    """Raises WrongCode if one copy of a package hid the versions that the environments have."""
    if not pairs:
        return
    base, new = (measurement.side for measurement in pairs[0])
    if base.python == new.python or not Path(base.python).samefile(new.python):
        return
    paths = RealPaths()
    loaded = [(paths.loaded(one), paths.loaded(other)) for one, other in pairs]
    shadowing = [found for pair in loaded for found in _shadowing_modules(base, new, *pair)]
    if not (shadowing or new.checkout) and all(_public(a) == _public(b) for a, b in loaded):
        modules = (found for _, each in loaded for found in _public(each).items())
        shadowing = [found for found in modules if not found[1].is_relative_to(new.project.suite)]
    if shadowing and all(_are_the_same(*pair) for pair in loaded):
        name, file = shadowing[0]
        raise WrongCode(
            f"both sides would measure the same code: both environments loaded {name} from "
            f"{file}, and nothing else differs. An editable install, PYTHONPATH or "
            "a copy in the project's root or src/ hides the versions that are installed."
        )


def _shadowing_modules(
    base: Side, new: Side, one: Loaded, other: Loaded
) -> Iterator[tuple[str, Path]]:
    """Yields the modules that both sides took from one file, though each has its own version."""
    homes = [Path(side.python).parent.parent.resolve() for side in (base, new)]
    for name, file in other.modules.items():
        if one.modules.get(name) == file:
            own = [_installed(home, name) for home in homes]
            if all(own) and not _same_files(*own):
                yield name, file


def _installed(home: Path, module: str) -> dict[str, Path]:
    """Finds the files of a module or of a package, each by its path in site-packages."""
    files = {}
    for site in home.glob("lib/python*/site-packages"):
        path = site.joinpath(*module.split("."))
        for file in (*path.parent.glob(f"{path.name}.*"), *path.rglob("*")):
            if file.is_file() and file.suffix != ".pyc":
                files[str(file.relative_to(site))] = file
    return files


def _same_files(one: dict[str, Path], other: dict[str, Path]) -> bool:
    return one.keys() == other.keys() and all(
        one[key] == other[key] or same_bytes(one[key], other[key]) for key in one
    )


def _are_the_same(one: Loaded, other: Loaded) -> bool:
    return _same_files(one.by_name(), other.by_name())


def _public(loaded: Loaded) -> dict[str, Path]:
    return {name: file for name, file in loaded.modules.items() if not name.startswith("_")}
