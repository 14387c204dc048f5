"""Keeps Triton's compiled kernels between commands, as --cache asks.

Triton's own folder cannot serve: it holds absolute paths, and a damaged file in it is believed. So
each entry is kept as one archive, whose checksums decide whether it is used.
"""

import contextlib
import json
import os
import tempfile
import zipfile
import zlib
from typing import Any

from orchestrator.worker.compat.private import lookup

_GROUP = "__grp__"  # starts the name of an entry's index, which Triton writes last


def keep_in(folder: str, triton: Any) -> None:
    """Has Triton archive each entry of its cache in `folder`, and restore entries from there."""

    class Manager(lookup(triton, "runtime.cache.FileCacheManager")):  # type: ignore[misc]
        def __init__(self, key: str, **kinds: bool) -> None:
            super().__init__(key, **kinds)
            self._archive = None if any(kinds.values()) else os.path.join(folder, f"{key}.zip")
            if self._archive and not os.listdir(self.cache_dir):
                self._restore(self._archive)

        def put(self, data: Any, filename: str, binary: bool = True) -> str:
            path: str = super().put(data, filename, binary)
            if self._archive and (filename.startswith(_GROUP) or filename.endswith(".so")):
                with contextlib.suppress(OSError):  # a full or read-only cache only saves no time
                    _archive(self.cache_dir, self._archive)
            return path

        def _restore(self, archive: str) -> None:
            files = _contents(archive)
            for name in sorted(files, key=lambda name: name.startswith(_GROUP)):
                if name.startswith(_GROUP):
                    children = json.loads(files[name])["child_paths"]
                    here = {child: os.path.join(self.cache_dir, child) for child in children}
                    files[name] = json.dumps({"child_paths": here}).encode()
                super().put(files[name], name)

    triton.knobs.cache.manager_class = Manager


def key_on_constants(triton: Any) -> None:
    """Adds to Triton's cache key the constants that it misses.

    Those are the ones that a kernel reads as `module.NAME`, or has as a default.
    """
    finder = lookup(triton, "runtime.jit.DependenciesFinder")
    visit_attribute, visit_name = lookup(finder, "visit_Attribute"), lookup(finder, "visit_Name")
    constants = (bool, int, float, str, tuple, triton.language.constexpr, triton.language.dtype)

    def keyed(visit: Any) -> Any:
        def visit_and_key(self: Any, node: Any) -> Any:
            if isinstance(value := visit(self, node), constants):
                self.hasher.update(repr(value).encode())
            return value

        return visit_and_key

    finder.visit_Attribute, finder.visit_Name = keyed(visit_attribute), keyed(visit_name)


def _archive(entry: str, archive: str) -> None:
    with tempfile.NamedTemporaryFile(dir=os.path.dirname(archive), delete=False) as file:
        try:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
                packed.comment = os.path.basename(archive).encode()
                for each in filter(os.DirEntry.is_file, os.scandir(entry)):
                    packed.write(each.path, each.name)
            file.flush()
            os.chmod(file.name, 0o644)
            os.replace(file.name, archive)
        except BaseException:
            os.unlink(file.name)
            raise


def _contents(archive: str) -> dict[str, bytes]:
    """Returns an archive's files by name, or none if it is missing or damaged.

    The kernel is then compiled and kept again.
    """
    try:
        with zipfile.ZipFile(archive) as packed:
            files = {os.path.basename(name): packed.read(name) for name in packed.namelist()}
            is_whole = all(
                json.loads(files[name])["child_paths"].keys() <= files.keys()
                for name in files
                if name.startswith(_GROUP)
            )
            has_own_name = packed.comment == os.path.basename(archive).encode()
            return files if is_whole and has_own_name else {}
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return {}
