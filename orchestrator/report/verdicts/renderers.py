"""Renders what a comparison found, in the format that the user chose."""

from collections.abc import Callable, Mapping

import orjson

from orchestrator.analysis.verdicts.verdict import Judgement
from orchestrator.report.verdicts.markdown import as_markdown
from orchestrator.report.verdicts.table import as_table


def as_document(judgement: Judgement) -> dict[str, object]:
    """Gives the object that `--format json` prints."""
    document: dict[str, object] = {
        "rows": judgement.verdicts,
        "failures": judgement.failures,
        "skips": dict(judgement.skips),
        "exit_code": judgement.exit_code,
    }
    if coverage := judgement.coverage:
        document["unaffected"], document["unreached"] = coverage.skipped, coverage.unreached
        document["affected_reason"] = coverage.why
    return document


def json_text(document: Mapping[str, object]) -> str:
    return orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()


RENDERERS: dict[str, Callable[[Judgement], str]] = {
    "table": as_table,
    "markdown": as_markdown,
    "json": lambda judgement: json_text(as_document(judgement)),
}
