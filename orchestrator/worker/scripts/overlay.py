"""Sends what a script writes into the user's tree to a private folder, and reads it from there."""

import builtins
import functools
import io
import os
import shutil
from collections.abc import Callable
from typing import Any

from orchestrator.worker.loading import imports

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


class Overlay:
    def __init__(self, trees: list[str], private: str) -> None:
        self._trees = tuple(os.path.join(os.path.realpath(each), "") for each in trees)
        self._private = private
        self._spared = (os.path.dirname(os.path.dirname(os.path.realpath(private))) + os.sep,)
        self._stat = os.stat
        self._has_files = False

    def install(self) -> None:
        builtins.open = io.open = self._opening(
            open, lambda mode="r", *_, **__: set(mode) & set("wax+")
        )
        os.open = self._opening(os.open, lambda flags, *_, **__: flags & _WRITING)
        os.mkdir = self._making(os.mkdir)
        for name in ("stat", "lstat", "access", "chmod", "utime"):
            setattr(os, name, self._reading(getattr(os, name)))
        for name in ("remove", "unlink", "rmdir"):
            setattr(os, name, self._removing(getattr(os, name)))
        for name in ("rename", "replace"):
            setattr(os, name, self._moving(getattr(os, name)))
        imports.after("torch", self._redirect_torch)

    def _twin(self, path: Any) -> str | None:
        if not isinstance(path, str | os.PathLike):
            return None
        whole = os.path.abspath(os.fsdecode(path))
        is_inside = os.path.join(whole, "").startswith(self._trees) and "-packages/" not in whole
        is_runs_own = whole.startswith(self._spared) and not self._trees[0].startswith(self._spared)
        return self._private + whole if is_inside and not is_runs_own else None

    def _exists(self, path: str) -> bool:
        try:
            self._stat(path)
        except OSError:
            return False
        return True

    def for_reading(self, path: Any) -> Any:
        twin = self._has_files and self._twin(path)
        return twin if twin and self._exists(twin) and not self._is_real_folder(path) else path

    def for_writing(self, path: Any) -> Any:
        if not (twin := self._twin(path)):
            return path
        self._has_files = True
        os.makedirs(os.path.dirname(twin), exist_ok=True)
        if not self._exists(twin) and self._exists(path) and not self._is_real_folder(path):
            shutil.copyfile(path, twin)  # it may be appended to
        return twin

    def _is_real_folder(self, path: Any) -> bool:
        return self._exists(path) and self._stat(path).st_mode & 0o170000 == 0o040000

    def _opening(self, opener: Any, writes: Callable[..., object]) -> Any:
        def opened(file: Any, *rest: Any, **named: Any) -> Any:
            if named.get("dir_fd") is None:
                file = self.for_writing(file) if writes(*rest, **named) else self.for_reading(file)
            return opener(file, *rest, **named)

        return _like(opener, opened)

    def _making(self, make: Any) -> Any:
        def made(path: Any, *rest: Any, **named: Any) -> Any:
            is_new = named.get("dir_fd") is None and not self._exists(path)
            return make(self.for_writing(path) if is_new else path, *rest, **named)

        return _like(make, made)

    def _reading(self, read: Any) -> Any:
        return _like(
            read, lambda path, *rest, **named: read(self.for_reading(path), *rest, **named)
        )

    def _removing(self, remove: Any) -> Any:
        def removed(path: Any, **named: Any) -> None:
            twin = None if named.get("dir_fd") is not None else self._twin(path)
            if (
                not twin or self._exists(twin) or not self._exists(path)
            ):  # the user's own file stays
                remove(twin or path, **named)

        return _like(remove, removed)

    def _moving(self, move: Any) -> Any:
        def moved(source: Any, target: Any, **named: Any) -> Any:
            return move(self.for_writing(source), self.for_writing(target), **named)

        return _like(move, moved)

    def _redirect_torch(self, torch: Any) -> None:
        save = torch.save  # it opens its file in C++
        torch.save = _like(
            save, lambda value, f, *rest, **named: save(value, self.for_writing(f), *rest, **named)
        )


def _like(original: Any, replacement: Any) -> Any:
    """A partial, since a function would be bound by a class that holds it, as a built-in is not."""
    return functools.update_wrapper(functools.partial(replacement), original)
