"""Whether two rows ran the same code, as far as a worker can see."""

from orchestrator.analysis.causes import host, kernels
from orchestrator.protocol.row import Row


def on_device(base: Row, new: Row) -> bool:
    before, after = (row.get("kernel_details", []) for row in (base, new))
    configs = {row.get("host_details", {}).get("other_configs") for row in (base, new)}
    return kernels.are_same(before, after) and len(configs) == 1 and _same_ops(base, new)


def on_host(base: Row, new: Row) -> bool:
    before, after = (row.get("host_details", {}).get("digest") for row in (base, new))
    return bool(before) and before == after and on_device(base, new)


def _same_ops(base: Row, new: Row) -> bool:
    before, after = (host.operations_of(row.get("host_details", {})) for row in (base, new))
    versions = [row["environment"].get("versions", {}).get("torch") for row in (base, new)]
    return before == after and versions[0] == versions[1]
