"""Checks that each name in the `timers` setting is of a function that exists, by reading its file.

The working tree decides. A worker could not, since a script need not use every timer, and BASE may
lack one that the change adds.
"""

import ast
import importlib.util
import itertools
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.errors import UsageError, suggestion
from orchestrator.planning import search_paths


def check(names: Sequence[str], root: Path, scripts: Sequence[Path]) -> None:
    """Raises `UsageError` for the first of these dotted names that surely names no function."""
    for name in names:
        seen: list[str] = []
        for file, path in _places(name, root, scripts):
            is_a_script = file in scripts or name.rpartition(".")[0] in ("", "__main__")
            defined = _definitions(file, is_a_script)
            if defined is None or any(_provides(each, path, defined[each]) for each in defined):
                break
            seen += [name.removesuffix(path) + each for each in defined if defined[each]]
        else:
            hint = suggestion(name, seen) if seen else 'Write it as "package.module.function".'
            raise UsageError(
                f"{root / 'pyproject.toml'}: timers names {name}, but there is no such function. "
                + hint
            )


def _provides(defined: str, path: str, is_function: bool) -> bool:
    """Whether the name `defined` could be, or could hold, the function at `path`.

    What is imported or assigned may hold anything, such as a class with that method.
    """
    return path == defined or (not is_function and path.startswith(f"{defined}."))


def _places(name: str, root: Path, scripts: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """Yields each file that the name may mean, likeliest first, with the rest of the name."""
    parts = name.split(".")
    if not all(part.replace("-", "_").isidentifier() for part in parts):
        return
    if len(parts) == 1 or parts[0] == "__main__":
        path = name.removeprefix("__main__.")
        others = (each for each in root.rglob("*.py") if _mentions(each, parts[-1]))
        yield from ((file, path) for file in itertools.chain(scripts, others))
        return
    likely = [root, root / "src", *(each.parent for each in scripts), *_installed(parts[0])]
    # A script may put any folder of the project on its path.
    anywhere = (each.parent for each in root.rglob(f"{parts[0]}*") if each.stem == parts[0])
    for folder in itertools.chain(likely, anywhere):
        for length in range(len(parts) - 1, 0, -1):
            module = folder.joinpath(*parts[:length])
            compiled = module.parent.glob(f"{module.name}.*so")
            files = (module.with_suffix(".py"), module / "__init__.py", *compiled)
            if file := next(filter(Path.is_file, files), None):
                yield file, ".".join(parts[length:])
                break


def _installed(package: str) -> list[Path]:
    """Returns the folders that hold an installed package, without importing it."""
    if not (spec := importlib.util.find_spec(package)):
        return []
    return [Path(each).parent for each in spec.submodule_search_locations or [spec.origin or ""]]


def _mentions(file: Path, function: str) -> bool:
    return (
        not search_paths.is_installed(file)
        and file.is_file()
        and function.encode() in file.read_bytes()
    )


def _definitions(file: Path, is_a_script: bool) -> dict[str, bool] | None:
    """Returns a file's dotted names, each with whether a `def` made it.

    Returns None if reading the file cannot tell which names it has.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None
    found = dict(_bound_in(tree, "", is_a_script))
    return None if {"*", "__getattr__"} & found.keys() else found


def _bound_in(node: ast.AST, prefix: str, is_a_script: bool) -> Iterator[tuple[str, bool]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            if child.bases:  # which may have any method
                yield prefix + child.name, False
            yield from _bound_in(child, f"{prefix}{child.name}.", is_a_script)
        elif isinstance(child, ast.FunctionDef):
            yield prefix + child.name, True
            if is_a_script:  # where a function inside another can be named too
                for inner in ("", f"{prefix}{child.name}."):
                    yield from (each for each in _bound_in(child, inner, True) if each[1])
        elif isinstance(child, ast.alias):
            yield prefix + (child.asname or child.name), False
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield prefix + child.id, False
        else:
            yield from _bound_in(child, prefix, is_a_script)
