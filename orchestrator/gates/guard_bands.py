"""A call must not store outside a tensor."""

from orchestrator.gates.base import Expected, Fault, Judgement
from orchestrator.protocol.findings import GuardBands


def judge(bands: GuardBands, _: Expected) -> Judgement:
    if bands.why_not:
        yield f"a store outside a tensor would go unseen: with guard bands, {bands.why_not}"
    if bands.overruns:
        tensor, place, is_past_end, changed_bytes = bands.overruns[0]
        where = "past the end" if is_past_end else "before the start"
        yield Fault(
            "out of bounds",
            "stores only inside tensors",
            f"{changed_bytes:,} bytes changed {where} of the {tensor} made at {place}",
            "Look at the masks of the stores.",
            spoils_worker=True,
            kernels=bands.kernels,
        )
