"""Renders verdicts in the format that the user chose."""

from collections.abc import Callable, Sequence

import orjson

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.report.verdicts_markdown import as_markdown
from orchestrator.report.verdicts_table import as_table


def _as_json(verdicts: Sequence[Verdict]) -> str:
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    return orjson.dumps({"rows": verdicts}, option=options).decode()


RENDERERS: dict[str, Callable[[Sequence[Verdict]], str]] = {
    "table": as_table,
    "markdown": as_markdown,
    "json": _as_json,
}
