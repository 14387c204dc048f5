"""What a build found, and how that reads in a comment, a summary or an annotation."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.errors import BAD_USAGE, FAILED, OK, REGRESSION
from orchestrator.report.verdicts_markdown import as_markdown
from orchestrator.report.verdicts_wording import one_line

FILE_NAME = "outcome.json"
_MOST_LOG_BYTES = 12_000

Hash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40,64}\Z")]
Basis = Literal["history", "ab", "main"]

_BASES: dict[Basis, str] = {
    "history": "Judged against the history at the merge base, {base}. "
    "Rows that looked slower, or had no history, were measured side by side with it.",
    "ab": "There is no history yet, so this was measured side by side with the merge base, {base}.",
    "main": "Added to the history. These verdicts are from stored runs alone, and fail no build.",
}
_BROKEN = "A gate failed, or a benchmark or a step broke."
_REFUSED = "The job's flags or set-up were refused."


class Outcome(Struct, frozen=True, kw_only=True):
    """A fork's code can write any of this, so no text in it is ever shown as markdown."""

    basis: Basis
    base: Hash
    verdicts: list[Verdict] = []
    failure: str | None = None  # the log, if a gate failed or a step broke
    is_bad_usage: bool = False  # the failure is a refusal of the job's flags or set-up

    @property
    def exit_code(self) -> int:
        if self.failure is not None:
            return BAD_USAGE if self.is_bad_usage else FAILED
        fails = self.basis != "main" and any(verdict.fails for verdict in self.verdicts)
        return REGRESSION if fails else OK


def footer(name: str, commit: str, url: str | None) -> str:
    return f"`{name}` at {commit[:10]}." + (f" [Log and full report]({url})." if url else "")


def markdown(outcome: Outcome, closing: str, max_bytes: int) -> str:
    if outcome.failure is not None:
        unpublished = " Nothing was published." * (outcome.basis == "main")
        summary = (_REFUSED if outcome.is_bad_usage else _BROKEN) + unpublished
        return f"### Benchmarks: failed\n\n{summary}\n\n{_as_code(outcome.failure)}\n\n{closing}\n"
    ending = f"\n{_BASES[outcome.basis].format(base=outcome.base[:10])}\n\n{closing}\n"
    return as_markdown(outcome.verdicts, max_bytes - len(ending.encode())) + ending


def _as_code(log: str) -> str:
    """Indented, since no text can end such a block as it can a fenced one."""
    block = "\n".join(f"    {one_line(line)}" for line in log.splitlines()).encode()
    if len(block) <= _MOST_LOG_BYTES:
        return block.decode()
    return f"{block[:_MOST_LOG_BYTES].decode(errors='ignore')}\n\nThe build's log has the rest."
