"""Tells a mistake in a job's flags or set-up from a failure of its benchmarks."""

from orchestrator.errors import BAD_USAGE, FAILED, Error
from orchestrator.vcs.repository import GitFailed
from orchestrator.workflows.ci.measuring import MeasuringFailed


def exit_code_of(error: Error) -> int:
    if isinstance(error, MeasuringFailed):
        return BAD_USAGE if str(error).endswith(f" exited with {BAD_USAGE}") else FAILED
    # Once measuring has begun, git fails when origin cannot be reached.
    return FAILED if isinstance(error, GitFailed) else error.exit_code
