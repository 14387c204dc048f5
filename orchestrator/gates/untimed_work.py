"""All of a call's work on the GPU must be where its timer sees it."""

from collections.abc import Sequence

from orchestrator.gates.base import Expected, Fault, Judgement
from orchestrator.protocol.findings import UntimedWork
from orchestrator.protocol.replies import RecordsLost

_EXPECTED_AND_ADVICE = {
    "late": (
        "no kernel to be launched after the call has returned",
        "Another thread launches it. Wait for that thread inside the call.",
    ),
    "uncaptured": (
        "all of the call's kernels in the captured graph",
        'Their stream is not joined to the capturing one with wait_stream. timer="cupti" sees '
        "every stream.",
    ),
    "unrecorded": (
        "CUPTI to record all that a CUDA graph runs, with no long gap after these kernels",
        'It has no records from inside a conditional node. timer="events" includes that time.',
    ),
    "other stream": (
        "all of the call's kernels between the two events",
        'Their stream is not joined to the current one with wait_stream. timer="cupti" sees '
        "every stream.",
    ),
}


def judge(untimed: Sequence[UntimedWork] | RecordsLost, _: Expected) -> Judgement:
    if isinstance(untimed, RecordsLost):
        yield "with no trace, kernels and syncs are not counted, and late work would go unseen"
        return
    for kind, names in untimed:
        expected, advice = _EXPECTED_AND_ADVICE[kind]
        found = ", ".join(name[:100] for name in names)
        yield Fault("unfinished work", expected, found, advice, spoils_worker=True)
