"""The words of a refusal: what a side ran, which change that hides, and how to mend it."""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

from orchestrator.workflows.live.import_guard.fallbacks import Missing
from orchestrator.workflows.live.import_guard.provenance import Origin

_BUILD = """--build '"$PYTHON" setup.py build_ext --inplace'"""
_INSTALL = """--build '"$PYTHON" -m pip install --no-deps --target build/site .'"""
FIT_THE_SUITE = (
    "Leave out --same-suite, or have the benchmark import the old name when the new one is missing."
)


class OutsideFile(NamedTuple):
    """A file of the project that a side took from outside its checkout."""

    side: str
    file: Path
    module: str | None
    origin: Origin
    root: Path | None  # the working tree's folder from which the module can be imported
    is_inserted: bool  # its folder was put on sys.path ahead of the checkout
    is_outranked: bool  # the checkout's copy was on sys.path, and lost
    is_absent: bool  # the side's revision has no such file


def for_outside_file(outside: OutsideFile, top: Path) -> str:
    if outside.origin.tree == top:
        where = "in the working tree"
    elif outside.origin.tree:
        where = "in the other side's checkout"
    else:
        where = "an installed copy" if outside.module else "outside the repository"
    what = (
        f"imported {outside.module} from {outside.file}"
        if outside.module
        else f"loaded {outside.file}"
    )
    return (
        f"both sides would measure the same code: {outside.side} {what} ({where}) and not from its "
        f"own checkout{_but_sides_differ(outside.origin.changed)}. {_remedy(outside, top)}"
    )


def for_missing(side: str, missing: Missing, was_built: bool) -> str:
    remedy = (
        "The --build command did not make it. Have it build that file in place."
        if was_built
        else f"Add --build with a command that builds it in place, such as {_BUILD}."
    )
    if not missing.built:
        remedy += " To measure the fallback on purpose, pass --build true."
    return f"{fell_back(side, missing)}{_but_sides_differ(missing.changed)}. {remedy}"


def fell_back(side: str, missing: Missing) -> str:
    why = f"git ignores {missing.built}" if missing.built else "it has not been built"
    return f"{side} looked for {missing.name} and ran without it, since {why}"


def _but_sides_differ(changed: set[Path]) -> str:
    if not changed:
        return ""
    more = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
    return f", but the sides differ in {min(changed)}{more}"


def _remedy(outside: OutsideFile, top: Path) -> str:
    is_built = outside.origin.original is None
    if not outside.module:
        if not is_built:
            return "Find it from __file__, and not by an absolute path."
        return (
            "Add --build with a command that builds it in place, and find it from __file__, by an "
            "rpath with $ORIGIN, or by a folder of the working tree in LD_LIBRARY_PATH."
        )
    if outside.is_inserted:
        building = " Then add --build, to build it in each checkout." if is_built else ""
        return (
            "Something puts that folder first on sys.path. Derive it from __file__, and not from "
            f"an absolute path.{building}"
        )
    if outside.is_absent:
        return f"Its revision has no such module. Uninstall that copy. {FIT_THE_SUITE}"
    if outside.is_outranked and not is_built:
        return "That copy outranks the checkout's, which is on sys.path. Uninstall it."
    setting = f"PYTHONPATH={_shown(outside.root)}" if outside.root else None
    if is_built:
        place = f"set {setting}" if setting else "name the folder that it is built in in PYTHONPATH"
        place = "" if outside.is_outranked else f", and {place}"
        return f"Add --build with a command that builds it in place, such as {_BUILD}{place}."
    if not setting:
        return (
            f"The repository keeps it under another name, as {outside.origin.original}. To install "
            f"it in each checkout, set PYTHONPATH=build/site and add {_INSTALL}."
        )
    return (
        f"Set {setting}, and each side will use its own copy of that folder. If the package has to "
        "be built, add --build."
    )


def _shown(folder: Path) -> str:
    return shlex.quote(os.path.relpath(folder))
