"""Notes large inputs whose values are all the same."""

from orchestrator.gates.base import Expected, Judgement


def judge(values: dict[str, float], expected: Expected) -> Judgement:
    if values and expected.times_the_work:
        inputs = ", ".join(f"{name} is all {value:g}" for name, value in values.items())
        yield f"{inputs}; such inputs draw less power, and can read faster than real data"
