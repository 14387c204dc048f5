"""The files of one version of a repository, and what kind of file each is."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import PurePosixPath
from typing import Literal

from orchestrator.analysis.reach.outline import Outline, outline_of

Kind = Literal["python", "native", "document", "other"]

_DOCUMENT = re.compile(
    r"""(?xi)
    \.(md|markdown|mdx|rst|adoc|log)$
    | (^|/)(licen[cs]e|notice|authors|copying|changelog|readme|codeowners)
      (-[a-z\d]+(\.\d+)?)*(\.txt)?$
    | (^|/)(citation\.cff|mkdocs\.ya?ml|\.readthedocs\.ya?ml)$
    | (^|/)docs?/.*\.(png|jpe?g|gif|svg|webp|ico|pdf|html|css|js|bib|tex|ipynb)$
    | (^|/)docs?/(?!.*(requirements|constraints|cmakelists)).*\.txt$
    | ^\.github/(issue_template|pull_request_template)/
    """
)
_NATIVE = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hip|inl|ptx|pyx|rs)$")
# Python that a build or the interpreter runs, though no row imports it.
_RUN_UNSEEN = {"setup.py", "build.py", "hatch_build.py", "sitecustomize.py", "usercustomize.py"}
_INCLUDE = re.compile(r'^\s*(?:#\s*)?include\s*["<]([^">\n]+)', re.MULTILINE)  # C's or Cython's
BESIDE_THE_CODE = {"doc", "docs", "example", "examples", "test", "tests"}


def kind_of(path: str) -> Kind:
    if path.endswith(".py"):
        return "other" if PurePosixPath(path).name in _RUN_UNSEEN else "python"
    if is_native_source(path):
        return "native"
    return "document" if _DOCUMENT.search(path) else "other"


def is_native_source(name: str) -> bool:
    return bool(_NATIVE.search(name))


def included_names(source: str) -> set[str]:
    """Names the files that a compiled source includes, without their folders."""
    return {PurePosixPath(each).name for each in _INCLUDE.findall(source)}


def is_beside_the_code(path: str) -> bool:
    """Whether a file is among the tests, the examples or the documents."""
    *folders, name = path.split("/")
    return name.startswith("test_") or not BESIDE_THE_CODE.isdisjoint(folders)


class Contents:
    """Reads files by the ids of their contents, so that versions share what they have in common."""

    def __init__(self, read: Callable[[Collection[str]], Mapping[str, bytes]]) -> None:
        """Takes a function that reads contents by their ids, and omits any that it cannot find."""
        self._read = read
        self._bytes: dict[str, bytes | None] = {}
        self._outlines: dict[str, Outline | None] = {}

    def load(self, blobs: Iterable[str]) -> None:
        if wanted := {each for each in blobs if each not in self._bytes}:
            self._bytes |= dict.fromkeys(wanted) | dict(self._read(wanted))

    def of(self, blob: str) -> bytes | None:
        self.load([blob])
        return self._bytes[blob]

    def outline(self, blob: str) -> Outline | None:
        if blob not in self._outlines:
            source = self.of(blob)
            self._outlines[blob] = None if source is None else outline_of(source)
        return self._outlines[blob]


class Version:
    """The files of one commit or working tree, which are read only when they are needed."""

    def __init__(self, blobs: Mapping[str, str], contents: Contents) -> None:
        """`blobs` has the id of each file's contents, by its path from the top."""
        self.blobs, self._contents = blobs, contents

    def load(self, paths: Iterable[str]) -> None:
        """Reads these files in one go, which is faster than one by one."""
        self._contents.load(self.blobs[each] for each in paths if each in self.blobs)

    def source(self, path: str) -> bytes | None:
        return self._contents.of(self.blobs[path]) if path in self.blobs else None

    def outline(self, path: str) -> Outline | None:
        """Outlines a file. Returns None if it is missing, unreadable or does not compile."""
        return self._contents.outline(self.blobs[path]) if path in self.blobs else None

    def differing_from(self, other: "Version") -> list[str]:
        return sorted({path for path, _ in self.blobs.items() ^ other.blobs.items()})

    def module_files(self, importer: str, parts: tuple[str, ...]) -> list[str]:
        """Lists the files that importing this name could find. A relative name starts with dots."""
        if not parts[0].startswith("."):
            return self._by_module_name.get(parts, [])
        folder = importer.split("/")[: -len(parts[0])]
        stem = "/".join([*folder, *parts[1:]])
        candidates = f"{stem}.py", f"{stem}/__init__.py".removeprefix("/")
        return [each for each in candidates if each in self.blobs]

    @functools.cached_property
    def _by_module_name(self) -> dict[tuple[str, ...], list[str]]:
        """The files by every name that could import them, since any folder may be on sys.path."""
        found = defaultdict(list)
        for path in (each for each in self.blobs if each.endswith(".py")):
            parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
            for start in range(len(parts)):
                found[tuple(parts[start:])].append(path)
        return dict(found)
