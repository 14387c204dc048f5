"""The @benchmark decorator. It checks its arguments and records them, and runs nothing."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from types import CodeType

from orchestrator.authoring import validation
from orchestrator.authoring.validation import AuthoringError
from orchestrator.light_typing import Any, Callable, NamedTuple, TypeVar, overload
from orchestrator.protocol.cases import CACHES, Options
from orchestrator.protocol.catalog import MEASURES, SELECTABLE_TIMERS

Function = TypeVar("Function", bound=Callable[..., Any])
Threads = int | str | Sequence[int | str]
Grid = dict[str, Sequence[Any]]  # stands for every combination of its axes' values

REGISTRY = "__benchmarks__"  # the name of a module's definitions among its globals
MAX_CASES = 10_000  # of one benchmark; a larger sweep is taken for a mistake, as an endless axis is


class Definition(NamedTuple):
    """A function under @benchmark, with the decorator's checked arguments."""

    function: Callable[..., Any]
    line: int
    options: Options
    grids: list[Grid]
    needs: tuple[str, ...]
    check_params: dict[str, Any]
    cpu_params: dict[str, Any]
    cpu_threads: tuple[int | str, ...]

    @property
    def code(self) -> CodeType:
        """The code of the author's own function, beneath any other decorators."""
        function = self.function
        while hasattr(inner := getattr(function, "__wrapped__", None), "__code__") and inner:
            function = inner
        return function.__code__


@overload
def benchmark(function: Function, /) -> Function: ...
@overload
def benchmark(
    *,
    params: Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]] | None = None,
    measure: str | Sequence[str] = "steady",
    threads: Threads = 1,
    ranks: int = 1,
    needs: str | Sequence[str] = (),
    timeout: float | None = None,
    warmup: int | None = None,
    samples: int | None = None,
    processes: int | None = None,
    timer: str | None = None,
    cache: str | None = None,
    check_params: Mapping[str, Any] | None = None,
    cpu_params: Mapping[str, Any] | None = None,
    cpu_threads: Threads | None = None,
) -> Callable[[Function], Function]: ...
def benchmark(function: Any = None, /, **arguments: Any) -> Any:
    """Declares a benchmark. The function takes the context, then each parameter by name."""
    validation.refuse_unknown(arguments, _ARGUMENTS)
    options = _options(arguments)
    grids = _grids(arguments.get("params"))
    needs = validation.needs_list(arguments.get("needs", ()))
    check_params = _overrides("check_params", arguments, grids)
    cpu_params = _overrides("cpu_params", arguments, grids)
    cpu_threads = _threads(arguments.get("cpu_threads") or options.threads)

    def register(function: Function) -> Function:
        validation.plain_function("@benchmark", function)
        if not hasattr(function, "__code__"):
            raise AuthoringError(
                f"@benchmark got {function!r:.60}. Put it on a function made with def."
            )
        # The file that is being imported owns it, also when a helper's factory made it.
        frame = sys._getframe(1)
        while frame.f_code.co_name != "<module>" and frame.f_back:
            frame = frame.f_back
        registry: dict[str, Definition] = frame.f_globals.setdefault(REGISTRY, {})
        name = function.__name__
        if name in registry:
            raise AuthoringError(
                f"duplicate name: {name} is already defined on line {registry[name].line}. "
                "Rename one of them."
            )
        registry[name] = Definition(
            function, frame.f_lineno, options, grids, needs, check_params, cpu_params, cpu_threads
        )
        return function

    return register if function is None else register(function)


_ARGUMENTS = (
    *("params", "measure", "threads", "ranks", "needs", "timeout", "warmup", "samples"),
    *("processes", "timer", "cache", "check_params", "cpu_params", "cpu_threads"),
)


def _options(arguments: dict[str, Any]) -> Options:
    # An empty list is refused as an unknown measure is.
    named = validation.listed(arguments.get("measure", "steady")) or (None,)
    measures = {validation.choice("measure", measure, MEASURES) for measure in named}
    timer, cache = arguments.get("timer"), arguments.get("cache")
    return Options(
        measures=tuple(measure for measure in MEASURES if measure in measures),
        threads=_threads(arguments.get("threads", 1)),
        ranks=validation.whole_number("ranks", arguments.get("ranks"), 1) or 1,
        timeout=validation.seconds("timeout", arguments.get("timeout")),
        warmup=validation.whole_number("warmup", arguments.get("warmup"), 0),
        samples=validation.whole_number("samples", arguments.get("samples"), 1),
        processes=validation.whole_number("processes", arguments.get("processes"), 1),
        timer=None if timer is None else validation.choice("timer", timer, SELECTABLE_TIMERS),
        cache=None if cache is None else validation.choice("cache", cache, CACHES),
        needs_gpu="gpu" in validation.listed(arguments.get("needs", ())),
    )


def _threads(threads: Any) -> tuple[int | str, ...]:
    counts = validation.listed(threads)
    if counts and all(count == "cores" or (type(count) is int and count > 0) for count in counts):
        return counts
    raise AuthoringError(
        f'threads={threads!r} is not understood. Give a number, "cores", or a list.'
    )


def _grids(params: Any) -> list[Grid]:
    """Returns one grid for a dict of axes, or a grid of one point for each dict in a list."""
    if params is None:
        return [{}]
    if isinstance(params, Mapping):
        return [{name: _axis(name, values) for name, values in params.items()}]
    points = list(params) if isinstance(params, Iterable) else []
    if points and all(isinstance(point, Mapping) for point in points):
        return [{name: _axis(name, [value]) for name, value in each.items()} for each in points]
    raise AuthoringError('params is a dict of axes, as in {"n": [1, 2]}, or a list of dicts.')


def _axis(name: Any, values: Any) -> Sequence[Any]:
    if not isinstance(name, str):
        raise AuthoringError(f"{name!r} is not a parameter's name. Give the name in quotes.")
    if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
        raise AuthoringError(f"the axis {name!r} is {values!r}. Give its values in a list.")
    import itertools

    axis = list(itertools.islice(values, MAX_CASES + 1))
    if not axis:
        raise AuthoringError(f"the axis {name!r} is empty. Give it at least one value.")
    return axis


def _overrides(argument: str, arguments: dict[str, Any], grids: list[Grid]) -> dict[str, Any]:
    """Checks `check_params` or `cpu_params`, and returns its one value for each parameter."""
    overrides = arguments.get(argument) or {}
    if not isinstance(overrides, Mapping):
        raise AuthoringError(f'{argument} is a dict of one value a parameter, as in {{"n": 64}}.')
    declared = {name: values[0] for grid in grids for name, values in grid.items()}
    for name in overrides:
        validation.choice(f"parameter in {argument}", name, declared)
    values = dict(overrides)
    for name, value in overrides.items():
        # {"n": [64]} is how params spells it, so that is taken too.
        if type(value) is list and len(value) == 1 and type(declared[name]) is not list:
            values[name] = value[0]
    return values
