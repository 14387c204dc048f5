"""Memory use must level off."""

from collections.abc import Sequence

from orchestrator.gates.base import Expected, Fault, Judgement
from orchestrator.protocol.findings import Growth


def judge(growths: Sequence[Growth], _: Expected) -> Judgement:
    for growth in growths:
        found = (
            f"a leak: {growth.memory} memory grows by {growth.bytes_per_call:,} bytes with every "
            f"call, still after {growth.calls:,} calls"
        )
        yield Fault("memory growth", "memory use to level off", found, spoils_worker=True)
