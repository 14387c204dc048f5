"""The id of each file's contents, in a commit or in the working tree, with nothing checked out."""

import contextlib
import os
import re
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from orchestrator.vcs.repository import git

GONE, SUBMODULE = "", "submodule:"  # an id, and the start of one
_PREFIXES = {"120000": "link:", "160000": SUBMODULE}  # by mode; a plain file's id is git's own
_LARGEST_HASHED = 2**24  # bytes; a larger file is told by its size and time
_OUTPUT = re.compile(r"\.pyc$|(^|/)(benchmark-results/|report\.html$|\.\w+_cache/)")
_START_OF_RESULTS = re.compile(rb'\{"format": ?\d+, ?"run"')
_PATHS_IN_A_COMMAND = 200  # which keeps a command line well under the system's limit


class Uncommitted(NamedTuple):
    blobs: dict[str, str]  # of the files that may differ from HEAD's
    untracked: frozenset[str]
    sources: dict[str, bytes]  # of the Python files among them, by id, since git has no copy


def blobs_of(top: Path, commit: str) -> dict[str, str]:
    """Returns the id of each file in a commit, by its path."""
    blobs = {}
    for line in filter(None, git(top, "ls-tree", "-r", "-z", "--full-tree", commit).split("\0")):
        details, _, path = line.partition("\t")
        mode, _, blob = details.split()
        blobs[path] = _PREFIXES.get(mode, "") + blob
    return blobs


def read(top: Path, blobs: Collection[str]) -> dict[str, bytes]:
    """Returns the contents of these blobs, less those that git does not have."""
    asked = "".join(f"{each}\n" for each in blobs if re.fullmatch("[0-9a-f]+", each))
    output = os.fsencode(git(top, "cat-file", "--batch", stdin=asked)) + b"\n" if asked else b""
    found, position = {}, 0
    while position < len(output):
        end = output.index(b"\n", position)
        blob, _, *size = output[position:end].decode().split()
        position = end + 1
        if size:
            found[blob] = output[position : position + int(size[0])]
            position += int(size[0]) + 1
    return found


def uncommitted(top: Path, own_folders: Collection[Path]) -> Uncommitted:
    """Returns the files that may differ from HEAD's.

    It leaves out the orchestrator's own output, `own_folders` and Python environments.
    """
    status = git(
        top, "status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=none"
    )
    codes = {line[3:]: line[:2] for line in status.split("\0") if line}
    # Git does not look at a file that is marked as assumed unchanged, or as skipped.
    for line in filter(None, git(top, "ls-files", "-z", "-v").split("\0")):
        if line[0] != "H" and os.path.lexists(top / line[2:]):
            codes.setdefault(line[2:], " M")
    skipped = (
        *(each.removesuffix("pyvenv.cfg") for each in codes if each.endswith("/pyvenv.cfg")),
        *(f"{each.relative_to(top)}/" for each in own_folders if top in each.parents),
    )
    new = {each for each, code in codes.items() if code == "??"}
    names = [
        each
        for each in sorted(codes)
        if not (each in new and (each.startswith(skipped) or _OUTPUT.search(each)))
        if not _holds_results(top / each)
    ]
    blobs = {each: _id_unless_hashed(top / each) for each in names}
    plain = [each for each, blob in blobs.items() if blob is None]
    for start in range(0, len(plain), _PATHS_IN_A_COMMAND):
        batch = plain[start : start + _PATHS_IN_A_COMMAND]
        blobs.update(zip(batch, git(top, "hash-object", "--", *batch).split(), strict=True))
    sources = {
        str(blobs[each]): (top / each).read_bytes() for each in plain if each.endswith(".py")
    }
    return Uncommitted({k: v or GONE for k, v in blobs.items()}, frozenset(new) & {*names}, sources)


def _id_unless_hashed(path: Path) -> str | None:
    """Returns the id of a path that git will not be asked to hash, and otherwise None."""
    if path.is_symlink():
        return f"link:{path.readlink()}"
    if path.is_dir():  # a submodule with edits of its own, which equals no other version
        return f"{SUBMODULE}{uuid.uuid4()}"
    if not path.is_file():
        return GONE
    status = path.stat()
    is_hashed = status.st_size <= _LARGEST_HASHED and os.access(path, os.R_OK)
    return None if is_hashed else f"file:{status.st_size}:{status.st_mtime_ns}"


def _holds_results(path: Path) -> bool:
    with contextlib.suppress(OSError):
        if path.suffix == ".jsonl" and path.is_file():
            with path.open("rb") as file:
                start = file.read(32)
            return bool(_START_OF_RESULTS.match(start)) or (not start and "results" in path.name)
    return False
