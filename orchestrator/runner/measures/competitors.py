"""Recognises a script's row that times a competitor: torch's own kernels, called by the script.

None of the project's library runs in such a call, so a change cannot have given it a rare stall,
and a few samples are enough to bear out that its time is the same.
"""

from orchestrator.protocol.cases import has_same_source
from orchestrator.runner.client import WorkerClient


def is_competitor(clients: list[WorkerClient]) -> bool:
    """Whether these clients, which are about to take turns, both time the same torch ops."""
    if len(clients) != 2 or not all(map(_runs_only_torch, clients)):
        return False
    base, new = clients
    has_same_ops = len({each.record.details.get("operations_digest") for each in clients}) == 1
    sides = base.measurement.side, new.measurement.side
    has_same_packages = len({(each.python, each.overlay) for each in sides}) == 1
    is_same_script = has_same_source(base.measurement.case, new.measurement.case)
    return has_same_ops and has_same_packages and is_same_script


def _runs_only_torch(client: WorkerClient) -> bool:
    work, details = client.record.device_work, client.record.details
    if not (work and work.kernels) or details.get("unlisted_operations"):
        return False
    kernels = {each["name"] for each in work.kernels}
    files = {each["place"].rpartition(":")[0] for each in details.get("operations", ())}
    is_of_torch = kernels <= {*details.get("kernels_of_torch", ())}
    return is_of_torch and bool(files) and files <= client.measurement.script_files
