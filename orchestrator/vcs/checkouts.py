"""Private copies of a revision or of the working tree.

Each is a repository of its own that borrows the user's objects, so a build can ask git for its
version. `git worktree add` would do much the same, but it writes into the user's .git.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import Error, UsageError
from orchestrator.vcs import git_settings
from orchestrator.vcs.repository import GitFailed, find_commit, git, write_files

_SUBMODULE_MODE = "160000"


class CheckoutFailed(UsageError):
    """The user's clone lacks something that the revision needs."""


@dataclass(eq=False)
class Checkout:
    folder: Path
    commit: str | None  # abbreviated; None for a copy of the working tree
    places: frozenset[Path]  # of its files and links before any build, from its top
    outward_links: dict[Path, Path]  # where those that leave the repository lead

    @property
    def is_working_tree(self) -> bool:
        return self.commit is None


def files_in(folder: Path) -> Iterator[Path]:
    """With the links, which are not followed."""
    with os.scandir(folder) as entries:
        for entry in (each for each in entries if each.name != ".git"):
            if entry.is_dir(follow_symlinks=False):
                yield from files_in(Path(entry))
            else:
                yield Path(entry)


def check_out(source: Path, commit: str, folder: Path, say: Callable[[str], None]) -> None:
    git_folder = _borrow(source, commit, folder)
    try:
        write_files(folder, commit)
    except GitFailed as error:
        advice = (
            f"\nIn a partial clone, `git archive {commit[:10]} > /dev/null` fetches the files "
            "that are missing."
        )
        is_partial = any((git_folder / "objects" / "pack").glob("*.promisor"))
        raise CheckoutFailed(
            f"cannot check out {commit[:10]}: {error}{advice * is_partial}"
        ) from None
    for path, pinned in _submodules(folder):
        clone = _submodule_clone(source, git_folder, folder, path)
        if clone is None:
            say(f"warning: the submodule {path} has not been cloned, so its folder stays empty")
        elif find_commit(clone, pinned):
            check_out(clone, pinned, folder / path, say)
        else:
            raise CheckoutFailed(
                f"{commit[:10]} needs {pinned[:10]} of the submodule {path}, which its clone "
                f"lacks. Run `git fetch` in {clone}."
            )


def copy_working_tree(source: Path, folder: Path) -> None:
    """Every file that git tracks or would offer to, as it is on disk now."""
    folder.mkdir(parents=True, exist_ok=True)
    if head := find_commit(source, "HEAD"):
        _borrow(source, head.hash, folder)
        git(folder, "read-tree", head.hash)
    listing = git(source, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = set(filter(None, listing.split("\0")))
    environments = tuple(n.removesuffix("pyvenv.cfg") for n in names if n.endswith("/pyvenv.cfg"))
    for name in names:
        original, copy = source / name, folder / name
        if name.startswith(environments) or original.is_relative_to(folder.parent):
            continue
        if original.is_symlink() or original.is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copy2(original, copy, follow_symlinks=False)
            except OSError as error:
                raise Error(f"cannot copy {original}: {error.strerror}") from None
        elif (original / ".git").exists():
            copy_working_tree(original, copy)


def _borrow(source: Path, commit: str, folder: Path) -> Path:
    """Makes an empty repository with `commit` as its HEAD. Returns the source's git folder."""
    git_folder = source / git(source, "rev-parse", "--git-common-dir")
    folder.mkdir(parents=True, exist_ok=True)
    hashing = git(source, "rev-parse", "--show-object-format")
    git(folder, "init", "--quiet", "--template=", f"--object-format={hashing}")
    own = folder / ".git"
    (own / "objects" / "info" / "alternates").write_bytes(bytes(git_folder / "objects") + b"\n")
    if (git_folder / "shallow").exists():
        shutil.copy(git_folder / "shallow", own)
    if tags := git(source, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"):
        (own / "packed-refs").write_text(tags + "\n", errors="surrogateescape")
    git_settings.copy(source, git_folder, folder)
    git(folder, "update-ref", "--no-deref", "HEAD", commit)
    return git_folder


def _submodules(folder: Path) -> Iterator[tuple[str, str]]:
    for entry in git(folder, "ls-files", "-z", "--stage").split("\0"):
        if entry.startswith(_SUBMODULE_MODE):
            details, _, path = entry.partition("\t")
            yield path, details.split()[1]


def _submodule_clone(source: Path, git_folder: Path, folder: Path, path: str) -> Path | None:
    if (source / path / ".git").exists():
        return source / path
    if not (folder / ".gitmodules").exists():
        return None
    # One that has since been moved or removed is still kept under its name.
    for setting in git(folder, "config", "-z", "--file", ".gitmodules", "--list").split("\0"):
        if setting.endswith(f".path\n{path}"):
            name = setting.removeprefix("submodule.").removesuffix(f".path\n{path}")
            if (kept := git_folder / "modules" / name).is_dir():
                return kept
    return None
