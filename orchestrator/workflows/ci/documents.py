"""Tells a pull request that can reach no row. It needs only git, so `ci plan` can ask."""

from pathlib import Path

from orchestrator.vcs import repository
from orchestrator.workflows.affected.states import State, Tree


def are_all_that_changed(folder: Path, base: str) -> bool:
    """Whether only documents and comments differ between `base` and HEAD."""
    top = repository.top_of(folder)
    head = repository.resolve(top, "HEAD").hash
    return Tree(top).change(State(base), State(head)).is_only_to_documents
