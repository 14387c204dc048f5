"""What a bisection found, as a table, markdown or JSON."""

import textwrap
from typing import NamedTuple

from orchestrator.analysis.verdicts.verdict import Judgement, Verdict
from orchestrator.errors import OK, REGRESSION
from orchestrator.report.columns import aligned_lines
from orchestrator.report.verdicts import wording
from orchestrator.report.verdicts.renderers import RENDERERS, json_text
from orchestrator.vcs.repository import Commit


class Step(NamedTuple):
    """One comparison of a bisection: a commit against a good one."""

    base: Commit
    commit: Commit
    slow: bool | None  # None if it could not be measured
    verdict: Verdict | None
    remark: str = ""

    @property
    def label(self) -> str:
        if self.slow is None:
            return "skipped"
        return "bad" if self.slow else "good"


class Search(NamedTuple):
    """The steps of a bisection, and the commits that may be the first slow one."""

    steps: list[Step]  # the first is BAD against GOOD
    candidates: list[Commit]  # oldest first; several if some could not be measured
    last: Step | None  # the last candidate against the last good commit
    package: str | None = None  # whose releases stand for the commits

    @property
    def verdict(self) -> Verdict:
        verdict = (self.last and self.last.verdict) or self.steps[0].verdict
        assert verdict
        return verdict

    @property
    def is_confirmed(self) -> bool:
        return bool(self.last and self.last.slow and self.verdict.verdict == "regressed")

    @property
    def exit_code(self) -> int:
        return REGRESSION if self.candidates else OK


def render(search: Search, verdict: Verdict, form: str) -> str:
    """Formats a search. `verdict` is the search's own, with the command that reproduces it."""
    if form == "json":
        return _as_json(search, verdict)
    story = "\n".join([*_steps(search), "", *_conclusion(search)])
    if form == "markdown":  # as a block of code, so that a commit's subject stays text
        story = textwrap.indent(story, "    ")
    return f"{story}\n\n{RENDERERS[form](Judgement([verdict]))}"


def _steps(search: Search) -> list[str]:
    table = [("commit", "against", "result", "change", "subject")]
    for step in search.steps:
        change = wording.change(step.verdict.ratio if step.verdict else None)
        remark = f" ({step.remark})" if step.remark else ""
        text = wording.one_line(step.commit.subject + remark)
        table.append((step.commit.short, step.base.short, step.label, change, text))
    return aligned_lines(table, right_aligned=(3,))


def _conclusion(search: Search) -> list[str]:
    named = [f"{each.hash} {wording.one_line(each.subject)}" for each in search.candidates]
    if not named:
        return ["BAD was not found to be slower than GOOD, so there is nothing to bisect."]
    if len(named) > 1:
        opening = "Commits that could not be measured leave it ambiguous. The first slow is one of:"
        lines = [opening, *(f"  {each}" for each in named)]
    elif search.package:
        lines = [f"first slow release: {search.candidates[0].subject}"]
    else:
        lines = [f"first slow commit: {named[0]}"]
    whole = search.steps[0]
    if not search.is_confirmed:
        lines.append(
            "That is not confirmed: against the last good commit it was not found to regress. The "
            "slowdown may have crept in over many commits, or noise may have misled a step."
        )
    elif _explains_only_part(whole.verdict, search.verdict):
        rest = f"bisect {search.candidates[-1].short} {whole.commit.short}"
        lines.append(f"It explains only part of the slowdown; `{rest}` finds more.")
    return lines


def _explains_only_part(whole: Verdict | None, part: Verdict) -> bool:
    return bool(whole and whole.interval and part.interval and part.interval[1] < whole.interval[0])


def _as_json(search: Search, verdict: Verdict) -> str:
    document = {
        "first_slow": search.candidates[0].hash if len(search.candidates) == 1 else None,
        "candidates": [commit.hash for commit in search.candidates],
        "confirmed": search.is_confirmed,
        "steps": [
            {
                "commit": step.commit.hash,
                "against": step.base.hash,
                "result": step.label,
                "ratio": step.verdict and step.verdict.ratio,
                "remark": step.remark,
            }
            for step in search.steps
        ],
        "rows": [verdict],
        "exit_code": search.exit_code,
    }
    return json_text(document)
