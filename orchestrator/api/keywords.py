"""The keywords of the API's functions. Each takes its flag's text, or the plain Python value."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from orchestrator.errors import UsageError, suggestion
from orchestrator.planning import option_values

FilePath = str | os.PathLike[str]
Texts = str | Sequence[str]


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
    causes: int
    budget: float | None
    same_suite: bool
    build: str | None


class RunKeywords(_Conditions, _Selection, total=False):
    keep_passing: bool


class AbKeywords(_Conditions, _Selection, _Judging, total=False):
    base_python: FilePath | None
    new_python: FilePath | None
    base_with: Texts
    new_with: Texts
    explain: FilePath | None


class CompareKeywords(_Conditions, _Judging, total=False):
    confirm: bool


def read(keywords: Mapping[str, Any], known: type) -> dict[str, Any]:
    """As the command line's parser would leave them."""
    names, options = known.__annotations__, {}
    for name, value in keywords.items():
        if name not in names:
            raise UsageError(f"there is no keyword {name}. {suggestion(name, names)}")
        try:
            if value is not None:
                options[name] = _flag(value) if names[name] is bool else _READERS[name](value)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None
    return options


def path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"{value!r} is not a path")
    return Path(value).expanduser()


def _flag(value: Any) -> bool:
    if value not in (True, False):
        raise UsageError(f"{value!r} is neither True nor False")
    return bool(value)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _texts(value: Any) -> list[str]:
    return list(map(str, _listed(value)))


def _params(value: Any) -> list[tuple[str, list[str]]]:
    if not isinstance(value, Mapping):
        return list(map(option_values.axis, _texts(value)))
    axes = [(str(name), list(map(_spelled, _listed(values)))) for name, values in value.items()]
    for name in (name for name, texts in axes if not texts):
        raise UsageError(f"{name} has no values")
    return axes


def _spelled(value: Any) -> str:
    """As an id spells it."""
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
    "timeout": _by_text(option_values.seconds),
    "budget": _by_text(option_values.seconds),
    "max_memory": _by_text(option_values.size),
    "threshold": _by_text(option_values.percentage),
    "base_python": _by_text(option_values.interpreter),
    "new_python": _by_text(option_values.interpreter),
    "build": str,
    **dict.fromkeys(("group", "script", "baseline", "base_with", "new_with"), _texts),
    "explain": path,
    "cache": lambda value: option_values.cache_folder(str(path(value))),
    "causes": _by_text(option_values.count),
    "autotune": _by_text(option_values.autotune),
    "filter": _texts,
    "accept": _texts,
    "param": _params,
    "measure": lambda value: option_values.measures(",".join(_texts(value))),
    "shard": lambda value: option_values.shard("/".join(_texts(value))),
}
