"""An entry of GitHub's merge queue: one pull request, laid over those ahead of it."""

import re
from typing import NamedTuple

_BRANCH = re.compile(r"gh-readonly-queue/(?P<base>.+)/pr-(?P<number>\d+)-[0-9a-f]+")


class QueueEntry(NamedTuple):
    base_branch: str
    base_commit: str | None  # the entry ahead, or for the first one the branch's tip
    pull_request: int | None


def entry(ref: str, base_ref: str = "", base_commit: str = "") -> QueueEntry | None:
    """Describes the queue's entry that a ref stands for, or returns None for any other ref.

    Only its branch's name tells the pull request. A plain push of it comes with no base.
    """
    named = _BRANCH.fullmatch(ref.removeprefix("refs/heads/"))
    if base_branch := base_ref.removeprefix("refs/heads/") or (named and named["base"]):
        return QueueEntry(base_branch, base_commit or None, int(named["number"]) if named else None)
    return None
