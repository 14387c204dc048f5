"""Says what an incremental build must be told, since many do not know all that they depend on.

setuptools, for one, does not build again when only a header has changed.
"""

import re
from collections.abc import Collection
from pathlib import Path

from orchestrator.analysis.reach.versions import (
    included_names,
    is_beside_the_code,
    is_native_source,
    kind_of,
)

_BUILD_SCRIPT = re.compile(
    r"(^|/)(setup\.py|CMakeLists\.txt|[Mm]akefile|meson\.build)$|\.(cmake|mk|sh)$"
)
_OUTPUT_OR_SETTINGS = re.compile(r"\.jsonl$|^\.git|(^|/)(benchmark-results/|report\.html$)")


def needs_a_clean_build(
    folder: Path, sources: Collection[str], edited: set[str], came_or_went: set[str], command: str
) -> bool:
    """Whether an incremental build could miss these changes.

    Only an edit of a compiled source, or of Python that no build script names, is safe.
    """
    python = []
    for name in edited | came_or_went:
        if is_native_source(name):
            if name in came_or_went:  # a list of sources that was made from a pattern is stale
                return True
        elif kind_of(name) == "document" or _OUTPUT_OR_SETTINGS.search(name):
            continue
        elif _BUILD_SCRIPT.search(name):
            return True
        elif is_beside_the_code(name) and name not in command:
            continue
        elif kind_of(name) != "python" or name not in sources:  # a copy of it may stay behind
            return True
        else:
            python.append(Path(name).name)
    scripts = (_read(folder / each) for each in sources if python and _BUILD_SCRIPT.search(each))
    text = " ".join([command, *scripts])
    return any(each in text for each in python if each != "__init__.py")


def including(folder: Path, sources: Collection[str], edited: set[str]) -> set[str]:
    """Gives the edited compiled sources, and all that include one of them, directly or not."""
    found = set(filter(is_native_source, edited))
    if not found:
        return found
    included = {
        each: included_names(_read(folder / each)) for each in sources if is_native_source(each)
    }
    while True:
        names = {Path(each).name for each in found}
        if not (more := {each for each in included if included[each] & names} - found):
            return found
        found |= more


def _read(file: Path) -> str:
    return file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""
