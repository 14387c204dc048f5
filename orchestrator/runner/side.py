"""What is measured: one version of the code, in one environment."""

from pathlib import Path
from typing import NamedTuple

from orchestrator.planning.project import Project
from orchestrator.vcs.checkouts import Checkout


class Side(NamedTuple):
    name: str  # empty when there is only one side
    project: Project
    python: str
    variables: tuple[tuple[str, str], ...] = ()  # added to its workers' environment
    lacks_ignored_files: bool = False  # it is a checkout, and nothing was built in it
    checkout: Checkout | None = None
    has_lent_suite: bool = False  # its benchmarks are the other side's
    overlay: Path | None = None  # packages that are laid over its environment
    working_tree: Path | None = None  # the user's own, if this side is a checkout of it
