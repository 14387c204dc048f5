"""Whether two rows ran the same code, as far as a worker can see."""

from orchestrator.analysis.causes import kernels
from orchestrator.protocol.row import Row

_DIGESTS_OF_WORK = (
    "operations_digest",
    "other_configs",
    "index_tensors",
    "compile_options",
    "library_differences",
    "native_arguments",
)


def on_device(base: Row, new: Row) -> bool:
    """Whether both rows launch the same kernels and ops, under the same version of torch."""
    before, after = (row.get("kernel_details", []) for row in (base, new))
    has_other_work = any(differ_in(key, base, new) for key in _DIGESTS_OF_WORK)
    versions = {row["environment"].get("versions", {}).get("torch") for row in (base, new)}
    return kernels.are_same(before, after) and not has_other_work and len(versions) == 1


def differ_in(detail: str, base: Row, new: Row) -> bool:
    """Whether one field of `host_details` differs between the rows."""
    return base.get("host_details", {}).get(detail) != new.get("host_details", {}).get(detail)


def on_host(base: Row, new: Row) -> bool:
    """Whether both rows ran the same Python, and gave the device the same work."""
    before, after = (row.get("host_details", {}).get("digest") for row in (base, new))
    # The digest of a row that was timed in place covers its launches too.
    return bool(before) and before == after and ("in_place" in new or on_device(base, new))
