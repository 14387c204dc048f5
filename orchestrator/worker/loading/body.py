"""A benchmark at one point of its sweep, whose body can be run again and again."""

import os
import sys

from orchestrator.authoring.context import Context, Declared, Implementation
from orchestrator.authoring.definition import Definition
from orchestrator.authoring.validation import AuthoringError
from orchestrator.light_typing import Any, Callable, NamedTuple
from orchestrator.worker.runtime import Runtime

_SEEDS_APART = 1000  # keeps a body's seeds apart from the small ones that calls are given


class Body:
    def __init__(self, definition: Definition, params: dict[str, Any], runtime: Runtime) -> None:
        self.runtime = runtime
        self._definition = definition
        self.params = params

    def with_params(self, replaced: dict[str, Any]) -> "Body":
        return Body(self._definition, self.params | replaced, self.runtime)

    def run(self, draw: int = 0, reseeds: bool = False) -> Declared:
        """Runs the body, and returns what it declared.

        `b.randn` gives the values of `draw`. With `reseeds`, the global generators follow the draw
        too.
        """
        declared = Declared()
        self.runtime.reseed(draw * _SEEDS_APART if reseeds else 0)
        self.runtime.begin_body(draw)
        code, process = self._definition.code, os.getpid()
        try:
            self._definition.function(Context(self.runtime, declared), **_fresh(self.params))
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise  # from inside the body, so its signature is not at fault
            signature = ", ".join(["b", *self.params])
            raise AuthoringError(f"{error}. Write def {code.co_name}({signature}).", code) from None
        if os.getpid() != process:  # the set-up forked, and its child must not go on as a worker
            os._exit(0)
        if None not in declared.implementations:
            raise AuthoringError(
                f"{code.co_name} has no timed function. Put the code to measure in a function "
                "inside it, and decorate that with @b.timed.",
                code,
            )
        return declared


def _fresh(value: Any) -> Any:
    """Copies lists and dicts, so that no run of the body sees what an earlier one did to them."""
    if type(value) is dict:
        return {key: _fresh(part) for key, part in value.items()}
    return type(value)(map(_fresh, value)) if type(value) in (list, tuple) else value


class Steps(NamedTuple):
    before_each: list[Callable[[], Any]]
    call: Callable[[], Any]


def steps_of(declared: Declared, implementation: Implementation) -> Steps:
    """Returns the call to time, and the functions that must run before each call."""
    function, given = _compiled_if_asked(implementation), implementation.given
    if "torch" in sys.modules:
        from orchestrator.worker.compat import replaced_operators

        function = replaced_operators.as_users(function)
    if not given:
        return Steps(declared.before_each, function)
    argument = None

    def renew() -> None:
        nonlocal argument
        argument = None  # or two would be in memory at once
        argument = given()

    return Steps([*declared.before_each, renew], lambda: function(argument))


def _compiled_if_asked(implementation: Implementation) -> Callable[..., Any]:
    if not implementation.compile:
        return implementation.call
    import torch

    from orchestrator.worker.compat import torch_internals

    # Either of these would have the function run eagerly under the compiler's tag.
    if torch_internals.dynamo_may_run_eagerly():
        from orchestrator.worker.refusal import Refusal

        raise Refusal("compile=True, but dynamo is disabled or is set to suppress its errors.")
    compiled: Callable[..., Any] = torch.compile(implementation.call, fullgraph=True, dynamic=False)
    return compiled
