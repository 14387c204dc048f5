"""Makes a checkout's symbolic links lead where they would if it were the working tree."""

import os
from pathlib import Path

from orchestrator.vcs.repository import git, is_ignored


def repoint(top: Path, checkout: Path, links: list[Path]) -> dict[Path, Path]:
    """Mends the links that are absolute or lead upwards out of the checkout.

    Returns the place in the repository of each link that led into the working tree.
    """
    turned = {}
    for link in links:
        text, folder = link.readlink(), link.parent.relative_to(checkout)
        if not text.is_absolute() and not os.path.normpath(folder / text).startswith("../"):
            continue
        target = Path(os.path.normpath(top / folder / text))
        place = _place_in(top, target)
        if place is None or ((target / ".git").exists() and not (checkout / place).exists()):
            _replace(link, target)
        else:
            _replace(link, Path(os.path.relpath(checkout / place, link.parent)))
            turned[link] = place
    return turned


def restore_unbuilt(top: Path, turned: dict[Path, Path]) -> None:
    """Turns links back to the working tree where only that has their target.

    That is so for what git ignores and no build has made, such as a data set.
    """
    for link, place in turned.items():
        if not link.exists() and (top / place).exists() and is_ignored(top / place):
            _replace(link, top / place)


def outward(top: Path, checkout: Path, links: list[Path]) -> dict[Path, Path]:
    """Returns the targets of the links that leave the repository, by each link's place in it."""
    targets = {link.relative_to(checkout): Path(os.path.realpath(link)) for link in links}
    return {
        place: target
        for place, target in targets.items()
        if not target.is_relative_to(checkout) and not target.is_relative_to(top)
    }


def _place_in(top: Path, target: Path) -> Path | None:
    """Returns where a target lies in the working tree, or None if it is outside.

    Links are followed only as far as the working tree, since those inside may differ by revision.
    """
    for step in (*reversed(target.parents), target):
        if (real := Path(os.path.realpath(step))).is_relative_to(top):
            return real.relative_to(top) / target.relative_to(step)
    return None


def _replace(link: Path, target: Path) -> None:
    if link.readlink() == target:
        return
    # Or the rows of a clean revision would be marked dirty.
    listed = git(link.parent, "--literal-pathspecs", "ls-files", "-t", "-c", "-m", "--", link.name)
    if [line[0] for line in listed.splitlines()] == ["H"]:
        git(link.parent, "update-index", "--assume-unchanged", "--", link.name)
    link.unlink()
    link.symlink_to(target)
