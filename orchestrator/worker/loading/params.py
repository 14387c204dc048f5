"""Parameters: from declared values to the labels in rows and the texts in ids, and back."""

import itertools
import sys

from orchestrator.authoring.definition import MAX_CASES, Definition, Grid
from orchestrator.authoring.validation import AuthoringError
from orchestrator.light_typing import Any
from orchestrator.protocol import secrets
from orchestrator.protocol.cases import Point


class BadOverride(Exception):
    """A value given with --param does not suit its axis."""


def points(definition: Definition, overrides: dict[str, list[str]], device: str) -> list[Point]:
    """Returns each point of a benchmark's sweep, with --param and `cpu_params` applied."""
    import math

    code = definition.code
    replaced: dict[str, list[Any]] = {}
    if device == "cpu":
        replaced = {name: [value] for name, value in definition.cpu_params.items()}
    for name, texts in overrides.items():
        if any(name in grid for grid in definition.grids):
            replaced[name] = [_value(definition, name, text) for text in texts]
    grids = [
        {name: replaced.get(name, values) for name, values in grid.items()}
        for grid in definition.grids
    ]
    if sum(math.prod(map(len, grid.values())) for grid in grids) > MAX_CASES:
        message = f"{code.co_name} has over the limit of {MAX_CASES:,} cases. Sweep fewer values."
        raise BadOverride(message) if overrides.keys() & replaced else AuthoringError(message, code)

    found: dict[tuple[tuple[str, str], ...], Point] = {}
    for grid in grids:
        for values in itertools.product(*grid.values()):
            labels = {name: label_of(value) for name, value in zip(grid, values, strict=True)}
            point = Point(labels, {name: text_of(label) for name, label in labels.items()})
            key = tuple(point.texts.items())
            if any(" at 0x" in text for text in point.texts.values()):
                raise AuthoringError(
                    f"a parameter has no name that lasts: {point.texts}. Sweep over strings and "
                    "look the objects up in the body.",
                    code,
                )
            if key in found and not replaced:
                raise AuthoringError(
                    f"two cases have the parameters {point.texts}. Remove one.", code
                )
            found[key] = point
    return list(found.values())


def values(definition: Definition, point: Point, but: tuple[str, ...] = ()) -> dict[str, Any]:
    """Returns the values of a point's parameters, except those named in `but`.

    Two values can have one text, as lambdas do, so they come from the grid that fits best.
    """

    def found_in(grid: Grid) -> dict[str, Any]:
        return {
            name: value
            for name, text in point.texts.items()
            for value in grid.get(name, ())
            if text_of(label_of(value)) == text
        }

    found = max(map(found_in, definition.grids), key=len)
    return {
        name: found[name] if name in found else _value(definition, name, text)
        for name, text in point.texts.items()
        if name not in but
    }


def replaced_for_checks(definition: Definition, point: Point) -> dict[str, Any]:
    """Returns the labels of those `check_params` that differ from the point's own."""
    labels = {name: label_of(value) for name, value in definition.check_params.items()}
    return {n: label for n, label in labels.items() if point.labels.get(n, label) != label}


def is_size(label: Any) -> bool:
    """Whether a label is a number, or a list of them such as a shape."""
    return all(map(is_size, label)) if type(label) is list else type(label) in (int, float)


def label_of(value: Any) -> Any:
    """Returns a parameter's value as a row stores it: plain JSON, with secrets redacted."""
    if _is_enum(value):
        return value.name
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None or type(value) is bool:
        return value
    if type(value) is str:  # a file's name may hold bytes that JSON and ids cannot
        return secrets.redact(value.encode(errors="backslashreplace").decode())
    if type(value) in (int, float):
        return value if abs(value) < 2**63 else str(value)  # JSON has no inf or nan
    if isinstance(value, list | tuple):
        return [label_of(part) for part in value]
    if isinstance(value, set | frozenset):  # whose order differs from process to process
        return sorted(map(label_of, value), key=text_of)
    if isinstance(value, dict):
        return {str(key): label_of(part) for key, part in value.items()}
    return secrets.redact(str(getattr(value, "__name__", value)).removeprefix("torch."))


def text_of(label: Any) -> str:
    """Returns a label as an id spells it, such as `64x128` for a shape."""
    if isinstance(label, list):
        return "x".join(map(text_of, label))
    if isinstance(label, dict):
        return "+".join(f"{key}-{text_of(part)}" for key, part in label.items())
    return str(label)


def _value(definition: Definition, name: str, text: str) -> Any:
    """Returns the declared value that has this text, or else a new one of the same kind."""
    declared = [value for grid in definition.grids for value in grid.get(name, ())]
    if name in definition.cpu_params:
        declared.append(definition.cpu_params[name])
    for value in declared:
        if text_of(label_of(value)) == text:
            return value
    for example in declared:
        try:
            return _parsed(text, example)
        except ValueError:
            continue
    examples = ", ".join(dict.fromkeys(text_of(label_of(value)) for value in declared[:8]))
    raise BadOverride(
        f"--param {name}={text} does not suit {definition.function.__name__}, "
        f"whose values are like: {examples}"
    )


def _parsed(text: str, example: Any) -> Any:
    """Parses text as a value of the example's type, or raises ValueError."""
    if type(example) is bool and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _is_enum(example) and text in type(example).__members__:
        return type(example)[text]
    if type(example) in (int, float, str) or _is_numpy_number(example):
        return type(example)(text)
    if isinstance(example, list | tuple) and example:
        parts = [_parsed(part, example[0]) for part in text.split("x")]
        return parts if isinstance(example, list) else tuple(parts)
    if (torch := sys.modules.get("torch")) and isinstance(example, torch.dtype):
        dtype = getattr(torch, text.removeprefix("torch."), None)
        if isinstance(dtype, torch.dtype):
            return dtype
    raise ValueError(text)


def _is_enum(value: Any) -> bool:
    enum = sys.modules.get("enum")  # its import would be on a start sample's clock
    return enum is not None and isinstance(value, enum.Enum)


def _is_numpy_number(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "number", ()))
