"""Results files: one row a line, appended and read a whole run at a time."""

from orchestrator.store.appending import append, append_empty_shard, ensure_writable
from orchestrator.store.reading import holds_results, latest_run, read_runs
from orchestrator.store.rules import fault
from orchestrator.store.warning import warn

__all__ = [
    "append",
    "append_empty_shard",
    "ensure_writable",
    "fault",
    "holds_results",
    "latest_run",
    "read_runs",
    "warn",
]
