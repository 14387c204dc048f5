"""Notes the inputs that a result barely depends on."""

from collections.abc import Sequence

from orchestrator.gates.base import Expected, Judgement


def judge(names: Sequence[str], _: Expected) -> Judgement:
    if names:
        yield (
            f"the result barely depends on {' and '.join(dict.fromkeys(names))}: it would pass with "
            "other values there, so the check proves little; return what comes before the reduction too"
        )
