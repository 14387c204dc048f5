"""The guard's refusals."""

from orchestrator.errors import UsageError


class WrongCode(UsageError):
    """A side did not run its own version of something that differs."""


class SuiteDoesNotFit(WrongCode):
    """The lent benchmarks need a module that the older revision lacks."""
