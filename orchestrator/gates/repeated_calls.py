"""A result must be right on every call, and not only on most."""

from orchestrator.gates.results import judge

__all__ = ["judge"]
