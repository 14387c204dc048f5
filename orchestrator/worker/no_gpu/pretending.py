"""Shows a pretended GPU to a benchmark and its libraries, and the truth to torch and the harness.

Told that there is a GPU, torch's compiler, optimisers and generators would try to start it.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

_TOLD_THE_TRUTH = ("torch", "functorch", "orchestrator")


def caller_is_user_code() -> bool:
    """Whether the caller of the function that asks is neither torch nor the harness."""
    package = str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0]
    return package not in _TOLD_THE_TRUTH


def pretend(owner: Any, name: str, answer: Callable[..., Any]) -> None:
    """Makes `owner.name` call `answer` for the user's code, and stay as it is for the rest."""
    real = getattr(owner, name)

    @functools.wraps(real)
    def either(*arguments: Any, **options: Any) -> Any:
        return (answer if caller_is_user_code() else real)(*arguments, **options)

    setattr(owner, name, either)


def always(value: Any) -> Callable[..., Any]:
    """Returns a function that takes any arguments and returns `value`."""
    return lambda *_, **__: value
