"""Reads the settings under [tool.orchestrator] in a project's pyproject.toml."""

import difflib
import functools
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from orchestrator.errors import UsageError, suggestion
from orchestrator.planning import option_values

# These stand in for the flags of the same names.
OF_FLAGS = ("threshold", "advisory", "accept", "build", "cache")
_TABLE = "tool.orchestrator"
_LIKENESS = 0.8  # by difflib's ratio, which [orchestrator] reaches and other tools' names do not


def read(root: Path) -> dict[str, Any]:
    """Returns the project's settings, each checked and in the type that its flag would give."""
    path = root / "pyproject.toml"
    if not path.is_file():
        return {}
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"cannot read {path}: not UTF-8 text. Save the file as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    except RecursionError:
        raise UsageError(f"cannot read {path}: its lists or tables are nested too deeply") from None
    tools = document.get("tool", {})
    given = tools.get("orchestrator", {}) if isinstance(tools, dict) else None
    if not isinstance(given, dict):
        raise UsageError(f"{path}: [tool.orchestrator] must be a table")
    if mistyped := _mistyped_table(document):
        raise UsageError(f"{path}: [{mistyped}] is not read. Did you mean [{_TABLE}]?")
    settings = {}
    for name, value in given.items():
        if name not in _READERS:
            choices = f"The choices are: {', '.join(sorted(_READERS))}."
            hints = " ".join(dict.fromkeys([suggestion(name, _READERS), choices]))
            raise UsageError(f"{path}: [tool.orchestrator] has no setting {name}. {hints}")
        try:
            settings[name] = _READERS[name](value, root)
        except UsageError as error:
            raise UsageError(f"{path}: {name} under [tool.orchestrator] {error}") from None
    return settings


def _mistyped_table(document: dict[str, Any]) -> str | None:
    """Finds a table that holds only our settings, under nearly our name."""
    outer = {name: each for name, each in document.items() if isinstance(each, dict)}
    inner = {f"{name}.{key}": each for name in outer for key, each in outer[name].items()}
    for name, table in (outer | inner).items():
        is_of_settings = isinstance(table, dict) and table and table.keys() <= _READERS.keys()
        is_alike = difflib.get_close_matches(name.lower(), [_TABLE], cutoff=_LIKENESS)
        if is_of_settings and is_alike and name != _TABLE:
            return name
    return None


def _text(value: object, kind: str) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise UsageError(f"must be {kind} in quotes")
    return value


def _list(value: object, _: Path) -> list[str]:
    if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
        raise UsageError('must be a list, as in ["a"]')
    return value


def _one_or_more(value: object, root: Path) -> list[str]:
    return [value] if isinstance(value, str) else _list(value, root)


def _as_its_flag(read_text: Callable[[str], Any], text: str) -> Any:
    try:
        return read_text(text)
    except UsageError as error:
        raise UsageError(f"is wrong: {error}") from None


def _threshold(value: object, _: Path) -> float:
    fraction: float = _as_its_flag(option_values.percentage, str(value))
    _warn_once_of_a_fraction(str(value))
    return fraction


@functools.cache
def _warn_once_of_a_fraction(text: str) -> None:
    if warning := option_values.threshold_warning(text, '"'):
        print(f"warning: the setting threshold = {text} {warning}", file=sys.stderr)


def _advisory(value: object, root: Path) -> list[str]:
    texts = _one_or_more(value, root) if isinstance(value, str | list) else [str(value)]
    return [name for text in texts for name in _as_its_flag(option_values.advisory, text)]


def _cache(value: object, root: Path) -> Path:
    """Reads the `cache` setting.

    A relative path starts at the project's root, so that it is the same from every folder.
    """
    text = _text(value, "a path")
    if text and not text.startswith("~"):
        text = str(root / text)
    folder: Path = _as_its_flag(option_values.cache_folder, text)
    return folder


_READERS: dict[str, Callable[[object, Path], Any]] = {
    "suite": lambda value, _: _text(value, "a path"),
    "scripts": _list,
    "baselines": _list,
    "timers": _list,
    "threshold": _threshold,
    "advisory": _advisory,
    "accept": _one_or_more,
    "build": lambda value, _: _text(value, "a shell command"),
    "cache": _cache,
}
