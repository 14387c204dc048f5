"""Notes the functions that torch.compile gave up on."""

from orchestrator.gates.base import Expected, Judgement


def judge(causes: dict[str, str], _: Expected) -> Judgement:
    for function, cause in causes.items():
        yield f"not compiled: torch.compile ran {function} eagerly ({cause})"
