"""Checked benchmarks of PyTorch and Triton kernels, from import to steady state.

The names in `__all__` are the whole public Python interface.
"""

from orchestrator.authoring import Context, benchmark
from orchestrator.light_typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.api import Error, Failure, Results, Verdicts, ab, compare, load, run

__version__ = "0.1.0"
__all__ = [
    "Context",
    "Error",
    "Failure",
    "Results",
    "Verdicts",
    "ab",
    "benchmark",
    "compare",
    "load",
    "run",
]


def __getattr__(name: str) -> object:
    """Loads the API when it is first used, since every cold start pays for this import."""
    if name not in __all__:
        raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
    import orchestrator.api

    return getattr(orchestrator.api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
