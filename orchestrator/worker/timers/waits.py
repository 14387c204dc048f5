"""Finds in a trace where the host waited for the device.

Kineto keeps the host's calls of the runtime API, but drops those of the driver API, such as
`cuStreamSynchronize`. If asked, it keeps CUPTI's own record of each synchronisation, whichever API
made it. A query, which does not wait, leaves the same record.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

_API_CALL = re.compile(r"cu(da)?[A-Z]")
_OF_THE_CONTEXT = "Context Sync"
_WAITS_OR_QUERIES = ("Stream Sync", "Event Sync")
_RECORDS = (_OF_THE_CONTEXT, *_WAITS_OR_QUERIES, "Stream Wait Event", "Unknown Sync")


class Wait(NamedTuple):
    correlation: int
    start_ns: int
    seconds: float
    may_be_a_query: bool = False


def is_record(name: str) -> bool:
    """Whether a device's event is one of those records, and so is no work of the device's."""
    return name in _RECORDS


def is_api_call(name: str) -> bool:
    """Whether a host's event is a call of CUDA's, and not an op such as `custom::add`."""
    return bool(_API_CALL.match(name))


def among(events: Iterable[Any], cpu: Any) -> list[Wait]:
    """Returns the waits among Kineto's events. `cpu` is the device type of the host's events."""
    on_host, on_device = [], []
    for event in events:
        if event.device_type() != cpu:
            on_device.append(event)
        elif is_api_call(event.name()):
            on_host.append(event)
    found = [_wait(each) for each in on_host if _is_blocking_call(each.name())]
    of_runtime = {each.correlation_id() for each in on_host}
    for event in (each for each in on_device if each.correlation_id() not in of_runtime):
        # A copy into pageable memory always waits.
        if event.name() in (_OF_THE_CONTEXT, "Memcpy DtoH (Device -> Pageable)"):
            found.append(_wait(event))
        elif event.name() in _WAITS_OR_QUERIES:
            found.append(_wait(event)._replace(may_be_a_query=True))
    return found


def _is_blocking_call(name: str) -> bool:
    is_blocking_copy = name == "cudaMemcpy" or (
        name.startswith("cuMemcpyDtoH") and "Async" not in name
    )
    return is_blocking_copy or "Synchronize" in name


def _wait(event: Any) -> Wait:
    return Wait(event.correlation_id(), event.start_ns(), (event.end_ns() - event.start_ns()) / 1e9)
