"""What the API's functions return."""

import html
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from orchestrator.analysis.verdicts import verdict
from orchestrator.errors import OK, Error
from orchestrator.protocol.row import Row
from orchestrator.report import summary, units
from orchestrator.report.verdicts import wording
from orchestrator.report.verdicts.coverage import skipped_line
from orchestrator.report.verdicts.renderers import RENDERERS

if TYPE_CHECKING:
    import pandas

_MOST_ROWS_SHOWN = 200  # in a repr, since `load` may give a whole history


class Failure(NamedTuple):
    """A benchmark that broke, or that a gate refused."""

    id: str  # or a file that did not import; empty if it is of a whole stored run
    message: str  # as the command prints it
    gates: tuple[str, ...] = ()  # those that refused it; none if it broke


def as_failure(failure: verdict.Failure) -> Failure:
    return Failure(failure.id, failure.message, failure.gates)


class _Outcome(ABC):
    @property
    @abstractmethod
    def passed(self) -> bool:
        """Whether the command would exit with 0."""

    def __bool__(self) -> bool:
        """Is true only if it passed, so that `assert orchestrator.ab("main")` can fail."""
        return self.passed

    def assert_passed(self) -> None:
        """Raises unless it passed. The error has the whole table, which `assert` would cut."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(f"the benchmarks did not pass\n{self!r}")


class Results(_Outcome):
    """What a run measured.

    `rows` are the documented dicts of the cases that passed. `skips` has the reason for each
    skipped id.
    """

    def __init__(
        self,
        rows: list[Row],
        failures: Sequence[Failure] = (),
        skips: Mapping[str, str] | None = None,
    ) -> None:
        self.rows, self.failures, self.skips = rows, list(failures), dict(skips or {})

    @property
    def passed(self) -> bool:
        """Whether something was measured, and nothing failed."""
        return bool(self.rows) and not self.failures

    def to_pandas(self) -> "pandas.DataFrame":
        """Gives a DataFrame, in which a nested field is a column such as `params.n`."""
        return _frame(self.rows)

    def __repr__(self) -> str:
        shown = self.rows[-_MOST_ROWS_SHOWN:]
        lines = [summary.table(shown, self.skips), *_omission(self.rows)]
        return (
            "\n".join(filter(None, lines + [each.message for each in self.failures])) or "no rows"
        )

    def _repr_html_(self) -> str:
        cells = [
            (
                row["id"],
                units.duration(row["seconds"]),
                f"{row['stats']['spread']:.1%}",
                row["timer"],
                row["checked"],
                "; ".join(filter(None, (row.get("unchecked_reason"), *row.get("notes", ())))),
            )
            for row in self.rows[-_MOST_ROWS_SHOWN:]
        ]
        remarks = [f"skipped: {name}: {reason}" for name, reason in self.skips.items()]
        remarks += _omission(self.rows) + [each.message for each in self.failures]
        return _html(("id", "time", "spread", "timer", "checked", "notes"), cells, remarks)


class Verdicts(_Outcome):
    """What a comparison found.

    `rows` are the dicts of `--format json`. `notes` say what limits the new side's readings.
    """

    def __init__(
        self,
        verdicts: Sequence[verdict.Verdict],
        failures: Sequence[verdict.Failure] = (),
        notes: Sequence[str] = (),
        skips: Mapping[str, str] | None = None,
        coverage: verdict.Coverage | None = None,
    ) -> None:
        self.notes, self.skips = list(notes), dict(skips or {})
        judgement = verdict.Judgement(verdicts, failures, self.skips, coverage=coverage)
        self._judgement = judgement
        self.unaffected = list(coverage.skipped if coverage else ())
        self.unreached = list(coverage.unreached if coverage else ())
        self.rows: list[dict[str, Any]] = orjson.loads(orjson.dumps(judgement.verdicts))
        self.failures = [as_failure(each) for each in judgement.failures if each.fails]
        self.exit_code = judgement.exit_code

    @property
    def regressions(self) -> list[dict[str, Any]]:
        """The regressed rows that fail: not a baseline's, nor an accepted or advisory one."""
        return [row for row in self.rows if row["fails"] and row["verdict"] == "regressed"]

    @property
    def passed(self) -> bool:
        """Whether the policy fails nothing. A row that noise left unclear does not fail."""
        return self.exit_code == OK

    def to_pandas(self) -> "pandas.DataFrame":
        return _frame(self.rows)

    def to_markdown(self) -> str:
        return RENDERERS["markdown"](self._judgement)

    def __repr__(self) -> str:
        table = RENDERERS["table"](self._judgement).rstrip()
        return "\n".join([table, *self.notes, *(each.message for each in self.failures)])

    def _repr_html_(self) -> str:
        cells = [
            (
                each.id,
                wording.label(each),
                wording.what_moved(each),
                *(
                    "" if s is None else units.duration(s)
                    for s in (each.base_seconds, each.new_seconds)
                ),
                "; ".join(filter(None, (each.reason, *each.explanations[:3]))),
            )
            for each in self._judgement.verdicts
        ]
        messages = self.notes + [each.message for each in self.failures]
        if coverage := self._judgement.coverage:
            messages.append(skipped_line(coverage))
            messages += [f"no row runs {each}" for each in self.unreached]
        return _html(("id", "verdict", "change", "base", "new", "why"), cells, messages)


def _omission(rows: list[Row]) -> list[str]:
    if len(rows) <= _MOST_ROWS_SHOWN:
        return []
    return [f"the last {_MOST_ROWS_SHOWN} of {len(rows):,} rows"]


def _frame(rows: Sequence[Mapping[str, Any]]) -> "pandas.DataFrame":
    try:
        import pandas
    except ModuleNotFoundError:
        raise Error("to_pandas() needs pandas. Install it with `pip install pandas`.") from None
    return pandas.json_normalize(rows)


def _html(heads: Sequence[str], cells: Sequence[Sequence[str]], remarks: list[str]) -> str:
    def line(tag: str, texts: Sequence[str]) -> str:
        start = f'<{tag} style="text-align: left">'
        return "<tr>" + "".join(f"{start}{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

    body = "".join(line("td", each) for each in cells)
    # The classes keep a notebook from reading a pair of dollar signs as mathematics.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line("th", heads)}</thead>'
        f"<tbody>{body}</tbody></table>"
    ) + "".join(f"<pre>{html.escape(each)}</pre>" for each in remarks)
