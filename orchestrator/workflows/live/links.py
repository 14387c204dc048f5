"""Keeps a write into a checkout from following a link out of it."""

from pathlib import Path


def clear_the_way(target: Path, checkout: Path) -> None:
    """Removes any link or file at `target`, or in place of one of its folders in the checkout."""
    for path in reversed((target, *target.parents)):
        if checkout in path.parents and (path.is_symlink() or path.is_file()):
            path.unlink()
