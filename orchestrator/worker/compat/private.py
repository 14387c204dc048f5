"""Looks a private name up, and says which version lacks it."""

import sys

from orchestrator.light_typing import Any


def lookup(owner: Any, path: str) -> Any:
    """`owner` is a module or an object of torch's or Triton's."""
    value = owner
    try:
        for name in path.split("."):
            value = getattr(value, name)
    except AttributeError:
        raise unsupported(owner, path) from None
    return value


def unsupported(owner: Any, path: str) -> Exception:
    from orchestrator.worker.error_reports import Refusal

    kind = owner if isinstance(owner, type) else type(owner)
    name = owner.__name__ if kind is type(sys) else f"{kind.__module__}.{kind.__name__}"
    library = name.partition(".")[0]
    version = getattr(sys.modules.get(library), "__version__", "of this version")
    return Refusal(
        f"{library} {version} has no {name}.{path}, which the orchestrator relies on. "
        "Upgrade the orchestrator, or use a version that its README names."
    )
