"""A home folder for cold samples, without the hidden folders where compilers keep their caches."""

import os
from collections.abc import Callable
from pathlib import Path

# Settings, credentials and installed packages.
_HIDDEN_FOLDERS_KEPT = {".config", ".local", ".ssh", ".aws", ".cargo", ".rustup"}
_DOWNLOADS = {"huggingface", "torch"}  # in the cache folder: models and data sets


def make(caches: Path) -> dict[str, str]:
    """Makes the private home, and returns the variables that lead to it.

    All else in the real home is linked into it.
    """
    real, home = Path.home(), caches / "home"
    if not home.exists():
        _link(real, home, _is_kept)
        real_cache = Path(os.environ.get("XDG_CACHE_HOME") or real / ".cache")
        _link(real_cache, home / ".cache", lambda entry: entry.name in _DOWNLOADS)
    return {"HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache")}


def empty(caches: Path) -> None:
    """Deletes the files that were written into the private home.

    It leaves the folders, which a library may have made as it was imported.
    """
    for folder, _, names in os.walk(caches / "home"):
        for file in (Path(folder, name) for name in names):
            if not file.is_symlink():
                file.unlink()


def _is_kept(entry: Path) -> bool:
    is_hidden_folder = entry.name.startswith(".") and entry.is_dir()
    return entry.name in _HIDDEN_FOLDERS_KEPT or not (is_hidden_folder or entry.name == ".cache")


def _link(real: Path, private: Path, is_wanted: Callable[[Path], bool]) -> None:
    private.mkdir(parents=True)
    for entry in filter(is_wanted, real.glob("*")):
        (private / entry.name).symlink_to(entry)
