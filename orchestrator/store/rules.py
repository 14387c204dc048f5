"""What makes a line a valid row. The writer and the reader both check it here."""

import re
from datetime import datetime
from itertools import accumulate
from operator import itemgetter
from typing import Any, get_type_hints, is_typeddict

import msgspec

from orchestrator.protocol.row import FORMAT, Row

# Room for about 700,000 samples in one row.
MAX_LINE_BYTES = 16 * 2**20
# A row has five levels. orjson writes no more than 254, and Python recurses through about 300.
_MOST_LEVELS = 200
TOO_DEEP = f"its lists and objects are nested over {_MOST_LEVELS} deep"
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++')

run_identity = itemgetter("run", "shard", "run_rows")


def as_struct(shape: Any, **replaced_hints: Any) -> Any:
    """Turns a TypedDict into a Struct with the same fields, which is checked in half the time."""
    if not is_typeddict(shape):
        return shape
    fields = [
        (name, as_struct(hint), msgspec.NODEFAULT if name in shape.__required_keys__ else None)
        for name, hint in (get_type_hints(shape) | replaced_hints).items()
    ]
    return msgspec.defstruct(shape.__name__, fields, kw_only=True, gc=False)


_ROW_STRUCT = as_struct(Row)


def is_too_deep(json: bytes, levels_above: int = 0) -> bool:
    """Whether this text is nested too deeply for the code that walks a row. It may be bad JSON."""
    most = _MOST_LEVELS - levels_above
    if json.count(b"[") + json.count(b"{") <= most:
        return False
    steps = (1 if bracket in b"[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub(b"", json))
    return any(depth > most for depth in accumulate(steps))


def fault(row: Any) -> str | None:
    """Says why this is not a row, or gives None if it is one."""
    version = row.get("format") if isinstance(row, dict) else None
    if isinstance(version, int) and version != FORMAT:
        return _other_format(version)  # another format may have any fields
    try:
        # The copy is dropped, because it lacks the unknown fields.
        return value_fault(msgspec.convert(row, _ROW_STRUCT))
    except msgspec.ValidationError as error:
        return f"not a valid row: {error}"


def value_fault(struct: Any) -> str | None:
    """As `fault`, for a row whose types are known to be right."""
    if struct.format != FORMAT:
        return _other_format(struct.format)
    if struct.run_rows < 1:
        return f"`run_rows` is {struct.run_rows}, but a run has at least one row"
    if struct.measure != struct.measure.strip():
        return f"`measure` has spaces around it: {struct.measure!r}"
    if struct.seconds < 0:
        return f"`seconds` is negative: {struct.seconds}"
    try:
        datetime.fromisoformat(struct.started)
    except ValueError:
        return f"`started` is not an ISO 8601 time: {struct.started!r}"
    return None


def _other_format(version: int) -> str:
    advice = " Upgrade the orchestrator." if version > FORMAT else ""
    return f"the row has format {version}, and this version reads format {FORMAT}.{advice}"
