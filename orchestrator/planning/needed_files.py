"""Tells from their text which of a suite's files could hold the benchmarks that filters name."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote


def narrowed(
    suite: Path, groups: dict[str, list[str]], filters: Sequence[str]
) -> dict[str, list[str]]:
    """Returns the groups with only those files that could hold what the filters name.

    It keeps every file, unless each filter spells out the name of a function that a file defines.
    """
    names = [_benchmark_name(each) for each in filters]
    if not names or any(not name.isidentifier() or name in groups for name in names):
        return groups
    texts = {file: (suite / file).read_bytes() for files in groups.values() for file in files}
    definitions = (re.compile(rb"def\s+" + name.encode() + rb"\s*\(") for name in names)
    if not all(any(map(each.search, texts.values())) for each in definitions):
        return groups

    def could_hold(file: str) -> bool:
        sets_a_name = b"__name__ =" in texts[file].replace(b"__name__ ==", b"")
        uses_a_factory = sets_a_name or b"@benchmark" not in texts[file]
        return uses_a_factory or any(name.encode() in texts[file] for name in names)

    kept = {group: list(filter(could_hold, files)) for group, files in groups.items()}
    return {group: files for group, files in kept.items() if files}


def _benchmark_name(pattern: str) -> str:
    parts = pattern.partition("@")[0].split("/")
    return unquote(parts[min(len(parts), 2) - 1])
