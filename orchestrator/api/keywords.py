"""The keywords of the API's functions. Each takes its flag's text, or the plain Python value."""

import os
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar

from orchestrator import store
from orchestrator.errors import UsageError, suggestion
from orchestrator.planning import option_values

FilePath = str | os.PathLike[str]
Texts = str | Sequence[str]
Value = TypeVar("Value")


class _Conditions(TypedDict, total=False):
    suite: FilePath | None
    quick: bool
    device: str
    target: str
    seed: int
    require_check: bool
    timeout: float
    max_memory: int | str | None
    diagnostics: FilePath | None
    cache: FilePath | None


class _Selection(TypedDict, total=False):
    group: Texts
    script: Texts
    baseline: Texts
    autotune: Literal["base", "each"] | None
    filter: Texts
    param: Mapping[str, Any] | Texts
    measure: Texts
    shard: str | tuple[int, int] | None


class _Judging(TypedDict, total=False):
    threshold: float | str  # in percent
    accept: Texts
    advisory: Texts
    causes: int
    budget: float | None
    same_suite: bool
    build: str | None


class RunKeywords(_Conditions, _Selection, total=False):
    keep_passing: bool
    thorough: bool


class AbKeywords(_Conditions, _Selection, _Judging, total=False):
    base_python: FilePath | None
    new_python: FilePath | None
    base_with: Texts
    new_with: Texts
    explain: FilePath | None
    affected: bool


class CompareKeywords(_Conditions, _Judging, total=False):
    confirm: bool


def read(keywords: Mapping[str, Any], known: type) -> dict[str, Any]:
    """Validates the keywords that `known` declares, and converts them as the flags' parser does."""
    names, options = known.__annotations__, {}
    for name, value in keywords.items():
        if name not in names:
            raise UsageError(f"there is no keyword {name}. {suggestion(name, names)}")
        if value is not None:
            options[name] = named(name, flag if names[name] is bool else _READERS[name], value)
    return options


def named(name: str, reader: Callable[[Any], Value], value: Any) -> Value:
    """Reads one argument with `reader`, and puts the argument's name before any error."""
    try:
        return reader(value)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise UsageError(f"{_brief(value)} is not a path")
    try:
        return Path(text(value)).expanduser()
    except RuntimeError:
        raise UsageError(f"the home folder of {value} is not known") from None


def text(value: Any) -> str:
    """Reads a string or a path, and refuses anything that a command line could not hold."""
    spelled = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(spelled, str):
        raise UsageError(f"{_brief(value)} is not a string")
    if "\0" in spelled:
        raise UsageError(f"{_brief(value)} holds a null character")
    return spelled


def flag(value: Any) -> bool:
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise UsageError(f"{_brief(value)} is neither True nor False")
    return bool(value)


def _brief(value: Any) -> str:
    is_a_table = "\n" in repr(value)
    return f"a {type(value).__name__} object" if is_a_table else reprlib.repr(value)


def _listed(value: Any) -> list[Any]:
    """Gives a collection's items as a list, and any single value as a list of one."""
    is_single = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", None) == 0
    return list(value) if isinstance(value, Iterable) and not is_single else [value]


def _texts(value: Any) -> list[str]:
    return list(map(text, _listed(value)))


def _measures(value: Any) -> list[str]:
    return [name for each in _texts(value) for name in option_values.measures(each)]


def _threshold(value: Any) -> float:
    fraction = option_values.percentage(str(value))
    if warning := option_values.threshold_warning(str(value), '"'):
        store.warn(f"threshold={value} {warning}")
    return fraction


def _seconds(value: Any) -> float:
    """Reads a duration. A float is written out first, since the flag takes no exponent."""
    return option_values.seconds(f"{value:.9f}" if isinstance(value, float) else str(value))


def _interpreter(value: Any) -> str:
    spelled = text(value)  # as a path, ./python would become a name to look for on the PATH
    return option_values.interpreter(str(path(value)) if spelled.startswith("~") else spelled)


def _params(value: Any) -> list[tuple[str, list[str]]]:
    if not isinstance(value, Mapping):
        return list(map(option_values.axis, _texts(value)))
    axes = [(str(name), list(map(_spelled, _listed(values)))) for name, values in value.items()]
    for name, texts in axes:
        if not texts:
            raise UsageError(f"{name} has no values")
    return axes


def _spelled(value: Any) -> str:
    """Spells a parameter's value as a row's id does."""
    if isinstance(value, list | tuple):
        return "x".join(map(_spelled, value))
    return str(value).removeprefix("torch.")


def _by_text(read_text: Callable[[str], Any]) -> Callable[[Any], Any]:
    return lambda value: read_text(str(value))


_READERS: dict[str, Callable[[Any], Any]] = {
    "suite": path,
    "diagnostics": path,
    "device": _by_text(option_values.device),
    "target": _by_text(option_values.target),
    "seed": _by_text(option_values.seed),
    "timeout": _seconds,
    "budget": _seconds,
    "max_memory": _by_text(option_values.size),
    "threshold": _threshold,
    "base_python": _interpreter,
    "new_python": _interpreter,
    "build": text,
    **dict.fromkeys(("group", "script", "baseline", "base_with", "new_with"), _texts),
    "explain": path,
    "cache": lambda value: option_values.cache_folder(str(path(value))),
    "causes": _by_text(option_values.count),
    "autotune": _by_text(option_values.autotune),
    "filter": _texts,
    "accept": _texts,
    "advisory": lambda value: [n for each in _texts(value) for n in option_values.advisory(each)],
    "param": _params,
    "measure": _measures,
    "shard": lambda value: option_values.shard("/".join(map(str, _listed(value)))),
}
