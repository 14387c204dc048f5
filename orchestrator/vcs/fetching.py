"""Fetches what a shallow or partial clone lacks, into a checkout that borrows its objects.

Git is lent the clone's remotes and credentials through its environment, so that the clone is not
written to and no token is written into the checkout.
"""

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from orchestrator.vcs import git_settings
from orchestrator.vcs.repository import GitFailed, git, look_up

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
_TRANSPORT = (
    *("remote.", "url.", "protocol.", "http.", "ssh.", "credential.", "safe."),
    *("core.sshcommand", "core.askpass", "core.gitproxy"),
)


def promisor_of(source: Path) -> str | None:
    """Returns the remote that has what a partial clone lacks, or None for a whole clone."""
    for key, value in git_settings.of(source):
        if key == "extensions.partialclone":
            return value
        if key.startswith("remote.") and key.endswith(".promisor") and value != "false":
            return key.removeprefix("remote.").removesuffix(".promisor")
    return None


def commit(
    source: Path, checkout: Path, wanted: str, remotes: list[str], url: str | None, is_shallow: bool
) -> None:
    """Fetches a commit from the first remote that has it, or else from .gitmodules' `url`."""
    options = (*_FETCH, "--depth=1") if is_shallow else _FETCH
    attempts = dict.fromkeys(remotes, lent := _transport_of(source))
    if url:  # as `git submodule` does, this refuses local paths and helpers that run commands
        attempts[url] = lent | {"GIT_PROTOCOL_FROM_USER": "0"}
    refusals = []
    for remote, variables in attempts.items():
        try:
            git(checkout, *options, "--end-of-options", remote, wanted, variables=variables)
            return
        except GitFailed as error:
            refusals.append(str(error))
    raise GitFailed("\n".join(dict.fromkeys(refusals)) or "it has no remote")


def trees(source: Path, checkout: Path, promisor: str, wanted: str) -> None:
    """Fetches the trees of a commit that a partial clone lacks, which git does as it lists them."""
    listing = ("-c", f"remote.{promisor}.promisor=true", "ls-tree", "-r", "-d", wanted)
    git(checkout, *listing, variables=_transport_of(source))


def blobs(source: Path, checkout: Path, promisor: str, wanted: Iterable[str]) -> None:
    """Fetches files in one request, where git would make one for each.

    `checkout` may be the clone itself.
    """
    if names := "".join(f"{each}\n" for each in wanted):
        git(
            checkout,
            *("-c", "fetch.negotiationAlgorithm=noop", *_FETCH),
            *("--filter=blob:none", "--stdin", promisor),
            stdin=names,
            variables=None if checkout == source else _transport_of(source),
        )


def submodule_url(source: Path, url: str) -> str:
    """Resolves a submodule's address, which may be relative to the superproject's origin."""
    if not url.startswith(("./", "../")):
        return url
    origin = look_up(source, "config", "--get", "remote.origin.url") or str(source)
    host, separator, path = origin.rpartition("://" if "://" in origin else ":")
    return host + separator + posixpath.normpath(f"{path}/{url}")


def _transport_of(source: Path) -> dict[str, str]:
    """Returns the variables that lend git the source's remotes and credentials.

    The global files are then left out, or a header that they add would be sent twice.
    """
    settings = [each for each in git_settings.of(source) if each[0].startswith(_TRANSPORT)]
    variables = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    variables |= {"GIT_CONFIG_PARAMETERS": "", "GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables
