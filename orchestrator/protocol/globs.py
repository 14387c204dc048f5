"""Which rows a glob names. `--filter` and `--accept` both go by this."""

from fnmatch import fnmatchcase
from urllib.parse import unquote


def names_case(glob: str, case_id: str, benchmark: str) -> bool:
    """Whether a glob names a case.

    It may match the benchmark's name, the whole id, the id's leading parts, or those after the
    group.
    """
    glob = glob.partition("@")[0].rstrip("/") or "*"
    if glob == benchmark or fnmatchcase(benchmark, glob):
        return True
    ids = [case_id, case_id.partition("/")[2]]
    ids += [unquote(each) for each in ids]  # as a person would type them
    return any(fnmatchcase(each, pattern) for each in ids for pattern in (glob, f"{glob}/*"))


def names_implementation(glob: str, row_id: str) -> bool:
    """Whether a glob that names a case takes this row of it.

    It takes every implementation, unless it names a baseline after @.
    """
    _, at, tags = glob.partition("@")
    _, is_baseline, tag = row_id.partition("@")
    return not at or (bool(is_baseline) and fnmatchcase(tag, tags))
