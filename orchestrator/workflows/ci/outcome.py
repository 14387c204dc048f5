"""What a build found, and how that reads in a comment, a summary or an annotation."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from orchestrator.analysis.verdicts.verdict import Coverage, Failure, Judgement, Verdict
from orchestrator.errors import BAD_USAGE, FAILED
from orchestrator.report.verdicts.markdown import as_code_block, as_markdown

FILE_NAME = "outcome.json"
_MOST_LOG_BYTES = 12_000  # of an error, which leaves most of a comment's 64 KiB free

Hash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40,64}\Z")]
Basis = Literal["history", "ab", "main"]

_BASES: dict[Basis, str] = {
    "history": "Judged against the history at the merge base, {base}. "
    "Rows that looked slower, or had no history, were measured side by side with it.",
    "ab": "Measured side by side with the merge base, {base}.",
    "main": "Added to the history. These verdicts are from stored runs alone, and fail no build.",
}
_BROKEN = "A step broke."
_REFUSED = "The job's flags or set-up were refused."


class Outcome(Struct, frozen=True, kw_only=True):
    """What a build found, as its artifact holds it.

    A fork's code can write any of this, so no text in it is ever shown as markdown.
    """

    basis: Basis
    base: Hash
    verdicts: list[Verdict] = []
    failures: list[Failure] = []  # of benchmarks
    skips: dict[str, str] = {}
    coverage: Coverage | None = None
    failure: str | None = None  # the error that ended a step
    is_bad_usage: bool = False  # the failure is a refusal of the job's flags or set-up

    @property
    def judgement(self) -> Judgement:
        return Judgement(self.verdicts, self.failures, self.skips, coverage=self.coverage)

    @property
    def exit_code(self) -> int:
        if self.failure is not None:
            return BAD_USAGE if self.is_bad_usage else FAILED
        return self.judgement.exit_code


def footer(name: str, commit: str, url: str | None) -> str:
    return f"`{name}` at {commit[:10]}." + (f" [Log and full report]({url})." if url else "")


def markdown(outcome: Outcome, closing: str, max_bytes: int) -> str:
    """Renders an outcome within `max_bytes`, with what it was judged against and the `closing`."""
    unpublished = " Nothing was published." if outcome.basis == "main" else ""
    if outcome.failure is not None:
        summary = (_REFUSED if outcome.is_bad_usage else _BROKEN) + unpublished
        log = as_code_block(outcome.failure, _MOST_LOG_BYTES)
        return f"### Benchmarks failed\n\n{summary}\n\n{log}\n\n{closing}\n"
    if outcome.failures and not outcome.verdicts:
        basis = f"No time was judged.{unpublished}"
    elif outcome.coverage and not outcome.verdicts:
        basis = f"Nothing had to be measured against the merge base, {outcome.base[:10]}."
    else:
        basis = _BASES[outcome.basis].format(base=outcome.base[:10])
    ending = f"\n{basis}\n\n{closing}\n"
    return as_markdown(outcome.judgement, max_bytes - len(ending.encode())) + ending
