"""A run's private folders: scratch, which always goes away, and diagnostics, kept if it fails."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from orchestrator.errors import Error, UsageError

_SCRATCH, _DIAGNOSTICS = "orchestrator-scratch-", "orchestrator-diagnostics-"
_DIAGNOSTICS_KEPT = 20  # of earlier runs, so that failures do not fill the disk
_NEARLY_FULL_BYTES = 2**20  # a write that failed may have left a little room


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a new folder that is removed at the end, and removes those of killed runs."""
    if cause := unfit_for_caches(temporary_root()):
        raise Error(cause)
    _sweep(_SCRATCH, spare=0)
    with _held_folder(_SCRATCH, temporary_root()) as folder:
        try:
            yield folder
        finally:
            remove(folder)


@contextlib.contextmanager
def diagnostics_folder(parent: Path | None) -> Iterator[Path]:
    """Yields a new folder for logs, and removes the oldest of earlier runs.

    The caller removes the new one if nothing went wrong.
    """
    _sweep(_DIAGNOSTICS, spare=_DIAGNOSTICS_KEPT)
    with _held_folder(_DIAGNOSTICS, parent or temporary_root()) as folder:
        yield folder


def temporary_root() -> Path:
    return Path(tempfile.gettempdir())


def unfit_for_caches(folder: Path) -> str | None:
    """Returns why a folder cannot hold the compilers' caches, or None if it can."""
    if os.statvfs(folder).f_flag & os.ST_NOEXEC:
        return (
            f"{folder} is mounted noexec, so it cannot hold executables, and the compilers' caches "
            "need that. Set TMPDIR to a folder on another file system."
        )
    return None


def is_full(folder: Path) -> bool:
    if not folder.exists():
        return False
    disk = os.statvfs(folder)
    has_no_inodes = disk.f_files > 0 and disk.f_favail == 0
    return has_no_inodes or disk.f_bavail * disk.f_frsize < _NEARLY_FULL_BYTES


def remove(folder: Path) -> None:
    """Removes a folder, even if a benchmark has left read-only folders in it."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _held_folder(prefix: str, parent: Path) -> Iterator[Path]:
    """Yields a new folder under a lock, which tells other runs that its owner is alive."""
    while True:  # another run may sweep a new folder away before it is locked
        try:
            parent.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).absolute()
        except OSError as error:
            raise UsageError(f"cannot make a folder in {parent}: {error.strerror}") from None
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(FileNotFoundError):
                stack.enter_context(_locked(folder, wait=True))
            if folder.exists():
                yield folder
                return


def _sweep(prefix: str, spare: int) -> None:
    """Removes this user's folders whose run has ended, but for the newest few."""
    ages = {}
    for folder in temporary_root().glob(f"{prefix}*"):
        with contextlib.suppress(OSError):
            if (status := folder.lstat()).st_uid == os.getuid():
                ages[folder] = -status.st_mtime
    for folder in sorted(ages, key=ages.__getitem__)[spare:]:
        with contextlib.suppress(OSError), _locked(folder, wait=False):
            remove(folder)


@contextlib.contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[None]:
    """Locks the folder itself: a lock file inside it could be removed while its run is alive."""
    from filelock import lock_descriptor

    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if not lock_descriptor(handle, blocking=wait):
            raise BlockingIOError(f"a live run holds {folder}")
        yield
    finally:
        os.close(handle)
