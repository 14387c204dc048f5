"""Looks a private name up, and says which version lacks it."""

import os
import sys

from orchestrator.light_typing import Any

_keys_found: set[str] = set()


def lookup(owner: Any, path: str) -> Any:
    """Returns the attribute at a dotted path of a module or object of torch's or Triton's.

    Raises Refusal if this version lacks it.
    """
    value = owner
    try:
        for name in path.split("."):
            value = getattr(value, name)
    except AttributeError:
        raise unsupported(owner, path) from None
    return value


def require_code(module: Any, qualified_name: str, uses: tuple[str, ...]) -> None:
    """Raises Refusal unless a module has this function, and it has the names in `uses`.

    It is for a function that is recognised in a frame, whose renaming would otherwise go unnoticed.
    """
    outer, _, inner = qualified_name.partition(".<locals>.")
    function = lookup(module, outer)
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    code = getattr(function, "__code__", None)
    candidates: Any = code.co_consts if code and inner else [code]
    found = [each for each in candidates if getattr(each, "co_qualname", "") == qualified_name]
    if not found:
        raise unsupported(module, qualified_name)
    for name in uses:
        if not any(
            name in (*each.co_varnames, *each.co_freevars, *each.co_names) for each in found
        ):
            raise unsupported(module, f"{qualified_name} that uses {name}")


def require_key(library: Any, usual_file: str, key: str) -> None:
    """Raises Refusal unless a counter's key is in the source of `usual_file` or a file beside it.

    A counter reads as zero whether it was renamed or has not yet counted, so only the source can
    tell.
    """
    if key in _keys_found:
        return
    folder, usual = os.path.split(os.path.join(os.path.dirname(library.__file__), usual_file))
    sources = [name for name in os.listdir(folder) if name.endswith(".py")]
    for name in sorted(sources, key=usual.__ne__):
        with open(os.path.join(folder, name), "rb") as file:
            if f'"{key}"'.encode() in file.read():
                _keys_found.add(key)
                return
    raise unsupported(library, f"{os.path.dirname(usual_file)} counter named {key}")


def unsupported(owner: Any, path: str) -> Exception:
    """Returns the Refusal that says which version of which library lacks a name."""
    from orchestrator.worker.refusal import Refusal

    kind = owner if isinstance(owner, type) else type(owner)
    name = owner.__name__ if kind is type(sys) else f"{kind.__module__}.{kind.__name__}"
    library = name.partition(".")[0]
    version = getattr(sys.modules.get(library), "__version__", "of this version")
    return Refusal(
        f"{library} {version} has no {name}.{path}, which the orchestrator relies on. "
        "Upgrade the orchestrator, or use a version that its README names."
    )
