"""What the API's functions return."""

import html
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.errors import Error
from orchestrator.protocol.row import Row
from orchestrator.report import summary, units, verdicts_wording
from orchestrator.report.verdicts import RENDERERS

if TYPE_CHECKING:
    import pandas

_MOST_ROWS_SHOWN = 200


class Failure(NamedTuple):
    id: str  # or a file that did not import; empty if it is of a whole stored run
    message: str  # as the command prints it
    gates: tuple[str, ...] = ()  # those that refused it; none if it broke


class Results:
    """`rows` are the documented dicts, of the cases that passed. `skips` has reasons by id."""

    def __init__(
        self,
        rows: list[Row],
        failures: Sequence[Failure] = (),
        skips: Mapping[str, str] | None = None,
    ) -> None:
        self.rows, self.failures, self.skips = rows, list(failures), dict(skips or {})

    def to_pandas(self) -> "pandas.DataFrame":
        """A nested field becomes a column such as `params.n` or `stats.p99`."""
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
                "; ".join(row.get("notes", ())),
            )
            for row in self.rows[-_MOST_ROWS_SHOWN:]
        ]
        remarks = [f"skipped: {name}: {reason}" for name, reason in self.skips.items()]
        remarks += _omission(self.rows) + [each.message for each in self.failures]
        return _html(("id", "time", "spread", "timer", "checked", "notes"), cells, remarks)


class Verdicts:
    """`rows` are the dicts of `--format json`."""

    def __init__(self, verdicts: list[Verdict], failures: Sequence[Failure] = ()) -> None:
        self._verdicts, self.failures = verdicts, list(failures)
        self.rows: list[dict[str, Any]] = orjson.loads(orjson.dumps(verdicts))

    @property
    def regressions(self) -> list[dict[str, Any]]:
        """The rows that fail: not those of baselines, nor those that `accept` names."""
        return [row for row, each in zip(self.rows, self._verdicts, strict=True) if each.fails]

    @property
    def passed(self) -> bool:
        """Whether the command would exit with 0."""
        return not (self.regressions or self.failures)

    def __bool__(self) -> bool:
        """Or `assert orchestrator.ab("main")` would be a check that cannot fail."""
        return self.passed

    def to_pandas(self) -> "pandas.DataFrame":
        return _frame(self.rows)

    def to_markdown(self) -> str:
        return RENDERERS["markdown"](self._verdicts)

    def __repr__(self) -> str:
        table = RENDERERS["table"](self._verdicts).rstrip()
        return "\n".join([table, *(each.message for each in self.failures)])

    def _repr_html_(self) -> str:
        cells = [
            (
                each.id,
                each.verdict,
                verdicts_wording.change(each.ratio),
                *(
                    "" if s is None else units.duration(s)
                    for s in (each.base_seconds, each.new_seconds)
                ),
                "; ".join(filter(None, (each.reason, *each.explanations[:3]))),
            )
            for each in self._verdicts
        ]
        messages = [each.message for each in self.failures]
        return _html(("id", "verdict", "change", "base", "new", "why"), cells, messages)


def _omission(rows: list[Row]) -> list[str]:
    return [f"the last {_MOST_ROWS_SHOWN} of {len(rows):,} rows"] * (len(rows) > _MOST_ROWS_SHOWN)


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
