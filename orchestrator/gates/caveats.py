"""The notes for evidence that fails no gate, but that limits what a reading proves."""

from collections.abc import Iterator

from orchestrator.protocol.replies import Evidence

NOT_REDRAWN = (
    "no input that the result depends on could be redrawn, so a stored answer might pass; "
    "make the inputs with b.randn"
)


def of(evidence: Evidence, measure: str) -> Iterator[str]:
    if evidence.redrawing and not evidence.redrawing.moved_result:
        yield NOT_REDRAWN
    for function, cause in (evidence.eager_functions or {}).items():
        yield f"not compiled: torch.compile ran {function} eagerly ({cause})"
    if evidence.uniform_inputs and measure == "steady":
        inputs = ", ".join(f"{name} is all {v:g}" for name, v in evidence.uniform_inputs.items())
        yield f"{inputs}; such inputs draw less power, and can read faster than real data"
