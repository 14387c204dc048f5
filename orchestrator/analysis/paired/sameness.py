"""Whether two rows ran the same code, as far as a worker can see."""

from orchestrator.analysis.causes import host, kernels
from orchestrator.protocol.row import Row


def on_device(base: Row, new: Row) -> bool:
    before, after = (row.get("kernel_details", []) for row in (base, new))
    has_other_work = any(differ_in(key, base, new) for key in ("other_configs", "index_tensors"))
    return kernels.are_same(before, after) and not has_other_work and _same_ops(base, new)


def differ_in(detail: str, base: Row, new: Row) -> bool:
    return base.get("host_details", {}).get(detail) != new.get("host_details", {}).get(detail)


def on_host(base: Row, new: Row) -> bool:
    before, after = (row.get("host_details", {}).get("digest") for row in (base, new))
    return bool(before) and before == after and on_device(base, new)


def _same_ops(base: Row, new: Row) -> bool:
    before, after = (host.operations_of(row.get("host_details", {})) for row in (base, new))
    versions = [row["environment"].get("versions", {}).get("torch") for row in (base, new)]
    return before == after and versions[0] == versions[1]
