"""The context `b`, which records what a benchmark's body declares for the worker to act on."""

import sys
from collections.abc import Sequence

from orchestrator.authoring import validation
from orchestrator.authoring.validation import AuthoringError
from orchestrator.light_typing import (
    Any,
    Callable,
    NamedTuple,
    NoReturn,
    Protocol,
    TypeVar,
    overload,
)
from orchestrator.protocol.cases import Tag

Call = TypeVar("Call", bound=Callable[[], Any])
Timed = TypeVar("Timed", bound=Callable[..., Any])  # with `given`, it takes one argument
Value = TypeVar("Value")


class Skip(BaseException):
    """Skips the current row, with its message as the reason.

    It is not an Exception, so that the benchmark's own handlers let it through.
    """


class Runtime(Protocol):
    """The worker's half of the context: whatever needs torch."""

    rank: int
    world_size: int

    def device(self) -> Any: ...
    def randn(self, shape: tuple[Any, ...], dtype: Any, number: int, stress: bool) -> Any: ...
    def barrier(self) -> None: ...


class Implementation(NamedTuple):
    """A timed function, baseline or reference, with its decorator's place and options."""

    call: Callable[..., Any]
    file: str
    line: int
    allocations: int | None = None
    mutates: tuple[Any, ...] = ()
    kernels: str | None = None
    given: Callable[[], Any] | None = None
    needs: tuple[str, ...] = ()
    compile: bool = False


class Registered(NamedTuple):
    """A value that the body gave to `b` or got from it, with the place of that call."""

    value: Any
    file: str
    line: int


class Declared:
    """Everything that one run of a body declared."""

    def __init__(self) -> None:
        self.implementations: dict[Tag, Implementation] = {}
        self.reference: Implementation | None = None
        self.rtol: float | None = None
        self.atol: float | None = None
        self.before_each: list[Callable[[], Any]] = []
        self.checks: list[Callable[[Any], Any]] = []
        self.drawn: list[Registered] = []
        self.inputs: list[Registered] = []
        self.outputs: list[Registered] = []
        self.work: dict[str, float] = {}


class Context:
    """The object `b` that the harness passes to a benchmark as its first argument."""

    def __init__(self, runtime: Runtime, declared: Declared) -> None:
        self._runtime = runtime
        self._declared = declared
        self.rank = runtime.rank
        self.world_size = runtime.world_size

    @property
    def device(self) -> Any:
        """The torch.device to put tensors on."""
        return self._runtime.device()

    def randn(
        self, *shape: Any, dtype: Any = None, requires_grad: bool = False, stress: bool = True
    ) -> Any:
        """Returns a normally distributed input on the device, which checks redraw in place.

        With `stress=False`, it stays at unit scale under --thorough too.
        """
        tensor = self._runtime.randn(shape, dtype, len(self._declared.drawn), stress)
        self._declared.drawn.append(Registered(tensor, *_caller()))
        return tensor.requires_grad_(requires_grad)

    def input(self, value: Value) -> Value:
        """Marks an input that calls must leave unchanged, and returns it."""
        self._declared.inputs.append(Registered(value, *_caller()))
        return value

    def output(self, value: Value) -> Value:
        """Marks a buffer that each call must fill. It is poisoned before each check."""
        self._declared.outputs.append(Registered(value, *_caller()))
        return value

    def work(
        self,
        *,
        bytes: float | None = None,
        flops: float | None = None,
        elements: float | None = None,
        theoretical_flops: float | None = None,
    ) -> None:
        """Declares what one call moves and computes. Rows turn these amounts into rates."""
        counts = {
            "bytes": bytes,
            "flops": flops,
            "elements": elements,
            "theoretical_flops": theoretical_flops,
        }
        for kind, count in counts.items():
            if (amount := validation.amount(kind, count)) is not None:
                self._declared.work[kind] = amount

    def barrier(self) -> None:
        """Waits for every rank."""
        self._runtime.barrier()

    def skip(self, reason: str) -> NoReturn:
        """Ends the benchmark's body, and reports its rows as skipped for this reason."""
        # The reason is printed as one line, on a terminal that would obey control characters.
        raise Skip("".join(each if each.isprintable() else " " for each in str(reason)))

    def before_each(self, function: Call, /) -> Call:
        """Declares a function that runs before every call, off the clock."""
        validation.call_without_arguments("@b.before_each", function)
        self._declared.before_each.append(function)
        return function

    def check(self, function: Timed, /) -> Timed:
        """Declares a function that gets each result, and raises or returns False if it is wrong."""
        validation.call_with_result("@b.check", function)
        self._declared.checks.append(function)
        return function

    @overload
    def timed(self, function: Call, /) -> Call: ...
    @overload
    def timed(
        self,
        /,
        *,
        allocations: int | None = None,
        mutates: Sequence[Any] = (),
        kernels: str | None = None,
        given: Callable[[], Any] | None = None,
    ) -> Callable[[Timed], Timed]: ...
    def timed(self, function: Any = None, /, **options: Any) -> Any:
        """Declares the code under test, which returns its results."""
        validation.refuse_unknown(options, ("allocations", "mutates", "kernels", "given"))
        declare = self._decorator(None, **options)
        return declare if function is None else declare(function)

    def baseline(
        self,
        tag: str,
        *,
        needs: str | Sequence[str] = (),
        compile: bool = False,
        allocations: int | None = None,
        mutates: Sequence[Any] = (),
        kernels: str | None = None,
        given: Callable[[], Any] | None = None,
    ) -> Callable[[Timed], Timed]:
        """Declares another way to compute the results, to be timed and checked beside them."""
        if not isinstance(tag, str) or not tag:
            raise AuthoringError('a baseline needs a tag. Write @b.baseline("name").')
        return self._decorator(tag, allocations, mutates, kernels, given, needs, compile)

    @overload
    def reference(self, function: Call, /) -> Call: ...
    @overload
    def reference(
        self, /, *, rtol: float | None = None, atol: float | None = None
    ) -> Callable[[Call], Call]: ...
    def reference(self, function: Any = None, /, **tolerances: Any) -> Any:
        """Declares the function whose results every implementation must match. It is not timed."""
        validation.refuse_unknown(tolerances, ("rtol", "atol"))
        declared, place = self._declared, _caller()

        def declare(function: Call) -> Call:
            validation.call_without_arguments("@b.reference", function)
            if earlier := declared.reference:
                raise AuthoringError(
                    f"a second @b.reference, after line {earlier.line}. Keep only one."
                )
            declared.reference = Implementation(function, *place)
            declared.rtol = validation.amount("rtol", tolerances.get("rtol"))
            declared.atol = validation.amount("atol", tolerances.get("atol"))
            return function

        return declare if function is None else declare(function)

    def _decorator(
        self,
        tag: Tag,
        allocations: int | None = None,
        mutates: Any = (),
        kernels: str | None = None,
        given: Callable[[], Any] | None = None,
        needs: str | Sequence[str] = (),
        compile: bool = False,
    ) -> Callable[[Timed], Timed]:
        """Returns the decorator that records an implementation. The tag of `b.timed` is None."""
        place = _caller(depth=2)
        budget = validation.whole_number("allocations", allocations, 0)
        needed = validation.needs_list(needs)
        validation.pattern("kernels", kernels)
        if given is not None:
            validation.call_without_arguments("given=", given)
        check_arguments = validation.call_with_given if given else validation.call_without_arguments

        def declare(function: Timed) -> Timed:
            check_arguments("@b.timed" if tag is None else "@b.baseline", function)
            if earlier := self._declared.implementations.get(tag):
                raise _duplicate_error(tag, earlier.line)
            self._declared.implementations[tag] = Implementation(
                function,
                *place,
                budget,
                validation.listed(mutates),
                kernels,
                given,
                needed,
                compile,
            )
            return function

        return declare


def _duplicate_error(tag: Tag, earlier_line: int) -> AuthoringError:
    if tag is not None:
        return AuthoringError(f"duplicate baseline {tag!r}, after line {earlier_line}. Rename one.")
    return AuthoringError(
        f"a second @b.timed function, after the one on line {earlier_line}. Keep one, "
        'and make the other a @b.baseline("name") or a benchmark of its own.'
    )


def _caller(depth: int = 1) -> tuple[str, int]:
    """Returns the file and line that called the function which asks, or `depth` calls above it."""
    frame = sys._getframe(depth + 1)
    return frame.f_code.co_filename, frame.f_lineno
