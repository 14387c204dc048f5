"""When a call returns, the current stream must be waiting for all of its work."""

from collections.abc import Sequence

from orchestrator.gates.base import Expected, Fault, Judgement
from orchestrator.protocol.replies import RecordsLost


def judge(names: Sequence[str] | RecordsLost, _: Expected) -> Judgement:
    if isinstance(names, RecordsLost):
        yield f"a stream that is never joined would go unseen: {names.detail}"
    elif names:
        yield Fault(
            "unjoined stream",
            "the current stream to wait for all of the call's kernels",
            f"{', '.join(name[:100] for name in names)} still running on another",
            "End with torch.cuda.current_stream().wait_stream(...) for each other stream.",
        )
