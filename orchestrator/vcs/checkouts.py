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
from orchestrator.vcs import fetching, files, git_settings
from orchestrator.vcs.repository import GitFailed, find_commit, git, is_shallow


class CheckoutFailed(UsageError):
    """Something that the revision needs is not in the user's clone, and cannot be fetched."""


@dataclass(eq=False)
class Checkout:
    folder: Path
    commit: str | None  # abbreviated; None for a copy of the working tree
    places: frozenset[Path]  # of its files and links before any build, from its top
    outward_links: dict[Path, Path]  # where those that leave the repository lead
    scratch: Path  # the run's private folder, where it lies unless its build is kept

    @property
    def is_working_tree(self) -> bool:
        return self.commit is None


def files_in(folder: Path) -> Iterator[Path]:
    """Yields every file and link below a folder, but for .git. Links are not followed."""
    with os.scandir(folder) as entries:
        for entry in (each for each in entries if each.name != ".git"):
            if entry.is_dir(follow_symlinks=False):
                yield from files_in(Path(entry))
            else:
                yield Path(entry)


def check_out(source: Path, commit: str, folder: Path, say: Callable[[str], None]) -> None:
    """Writes a commit of the repository at `source` into `folder`, with its submodules."""
    _borrow(source, folder)
    _write(source, commit, folder, say)


def working_tree_names(top: Path) -> list[str]:
    """Lists what git tracks or would, less virtual environments. A submodule is one name."""
    listing = git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = set(filter(None, listing.split("\0")))
    environments = tuple(n.removesuffix("pyvenv.cfg") for n in names if n.endswith("/pyvenv.cfg"))
    return [name for name in names if not name.startswith(environments)]


def copy_working_tree(source: Path, folder: Path) -> None:
    """Copies every file that git tracks or would offer to, as it is on disk now."""
    folder.mkdir(parents=True, exist_ok=True)
    borrow_head(source, folder)
    for name in working_tree_names(source):
        original, copy = source / name, folder / name
        if original.is_relative_to(folder.parent):
            continue
        if original.is_symlink() or original.is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copy2(original, copy, follow_symlinks=False)
            except OSError as error:
                raise Error(f"cannot copy {original}: {error.strerror}") from None
        elif (original / ".git").exists():
            copy_working_tree(original, copy)


def borrow_head(source: Path, folder: Path) -> None:
    """Makes `folder` a repository that is at the source's HEAD, and writes none of its files."""
    if head := find_commit(source, "HEAD"):
        _borrow(source, folder)
        git(folder, "update-ref", "--no-deref", "HEAD", head.hash)
        files.fill_index(source, folder, head.hash)


def _git_folder(source: Path) -> Path:
    return source / git(source, "rev-parse", "--git-common-dir")


def _borrow(source: Path, folder: Path) -> None:
    """Makes an empty repository that reads the source's objects, and has its tags and settings."""
    _borrow_objects(source, _git_folder(source), folder)
    if tags := git(source, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"):
        (folder / ".git" / "packed-refs").write_text(tags + "\n", errors="surrogateescape")


def _borrow_objects(source: Path, git_folder: Path | None, folder: Path) -> None:
    """Makes an empty repository with the source's settings, which reads that folder's objects."""
    folder.mkdir(parents=True, exist_ok=True)
    hashing = git(source, "rev-parse", "--show-object-format")
    git(folder, "init", "--quiet", "--template=", f"--object-format={hashing}")
    git_settings.copy(source, _git_folder(source), folder)
    if git_folder:
        own = folder / ".git"
        (own / "objects" / "info" / "alternates").write_bytes(bytes(git_folder / "objects") + b"\n")
        if (git_folder / "shallow").exists():
            shutil.copy(git_folder / "shallow", own)


def _write(source: Path, commit: str, folder: Path, say: Callable[[str], None]) -> None:
    try:
        git(folder, "update-ref", "--no-deref", "HEAD", commit)
        files.write(source, folder, commit)
    except GitFailed as error:
        raise CheckoutFailed(f"cannot check out {commit[:10]}: {error}") from None
    for entry in files.entries(folder):
        if entry.is_submodule and not entry.is_skipped:
            _write_submodule(source, entry, folder, say)


def _write_submodule(
    source: Path, entry: files.Entry, superproject: Path, say: Callable[[str], None]
) -> None:
    """Writes a submodule's pinned commit, which is fetched if the user's clone lacks it."""
    path, pinned, folder = entry.path, entry.hash, superproject / entry.path
    name, url = _name_and_url(superproject, path)
    url = url and fetching.submodule_url(source, url)
    if ((clone := source / path) / ".git").exists():
        _borrow(clone, folder)
        if not find_commit(folder, pinned):
            say(f"fetching {pinned[:10]} of the submodule {path}")
            _fetch_pinned(clone, folder, entry, url)
        return _write(clone, pinned, folder, say)

    # One that has since been moved or removed is still kept under its name, if it was ever cloned.
    kept = _git_folder(source) / "modules" / name if name else None
    kept = kept if kept and kept.is_dir() else None
    is_current = any(each.is_submodule for each in files.entries(source, f":(literal){path}"))
    if not kept and (is_current or not url):
        return say(f"warning: the submodule {path} has not been cloned, so its folder stays empty")
    _borrow_objects(source, kept, folder)
    try:
        if not find_commit(folder, pinned):
            say(f"fetching {pinned[:10]} of the submodule {path}")
            fetching.commit(source, folder, pinned, [], url, is_shallow=True)
    except GitFailed as error:
        shutil.rmtree(folder / ".git")
        return say(f"warning: the submodule {path} cannot be fetched, so it stays empty: {error}")
    return _write(source, pinned, folder, say)


def _fetch_pinned(clone: Path, folder: Path, entry: files.Entry, url: str | None) -> None:
    remotes = git(clone, "remote").splitlines()
    try:
        fetching.commit(clone, folder, entry.hash, remotes, url, is_shallow(clone))
    except GitFailed as error:
        lack = f"the clone of the submodule {entry.path} lacks {entry.hash[:10]}"
        raise CheckoutFailed(f"{lack}, and it cannot be fetched: {error}") from None


def _name_and_url(superproject: Path, path: str) -> tuple[str | None, str | None]:
    """Returns the name and address that this revision's .gitmodules has for `path`."""
    if not files.entries(superproject, ".gitmodules"):
        return None, None
    listing = git(superproject, "config", "-z", "--blob", "HEAD:.gitmodules", "--list")
    settings = dict(each.partition("\n")[::2] for each in listing.split("\0"))
    for key, value in settings.items():
        if key.endswith(".path") and value == path:
            section = key.removesuffix(".path")
            return section.removeprefix("submodule."), settings.get(f"{section}.url")
    return None, None
