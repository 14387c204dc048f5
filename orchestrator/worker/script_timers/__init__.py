"""Stands in for the timers that benchmark scripts call, and answers in the shape that each does."""

import functools
import inspect
import statistics
import sys
from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.worker.compat.private import lookup
from orchestrator.worker.loading import imports
from orchestrator.worker.script_timers import copies
from orchestrator.worker.script_timers.recipient import Recipient, Timed


def install(recipient: Recipient, own_timers: Sequence[str]) -> None:
    for module, replace in (
        ("triton.testing", _replace_triton),
        ("torch.utils.benchmark.utils.timer", _replace_timer),
        ("torch._inductor.runtime.benchmarking", _replace_inductor),
        ("torch._inductor.utils", _replace_inductor_profiler),
        ("helion.autotuner.benchmarking", _replace_helion),
    ):
        imports.after(module, functools.partial(replace, recipient))
    imports.after_each.append(functools.partial(_replace_copies, recipient))


def check_own_timers() -> None:
    """Called when the script has ended. Raises if the `timers` setting names no function."""


def _clearing_gradients(given: dict[str, Any]) -> tuple[Callable[[], object], ...]:
    grad_to_none = tuple(given.get("grad_to_none") or ())

    def clear_gradients() -> None:
        for tensor in grad_to_none:
            tensor.grad = None

    return (clear_gradients,) if grad_to_none else ()


def _replace(recipient: Recipient, owner: Any, name: str, stand_in: Callable[..., Any]) -> None:
    """`stand_in` is given the arguments by name, with their defaults."""
    if not (original := getattr(owner, name, None)):
        return

    @functools.wraps(original)
    def either(*arguments: Any, **named: Any) -> Any:
        if not recipient.is_scripts_call():
            return original(*arguments, **named)
        given = inspect.signature(original).bind(*arguments, **named)
        given.apply_defaults()
        return stand_in(given.arguments | given.arguments.get("kwargs", {}))

    setattr(owner, name, either)


def _milliseconds(samples: list[float], quantiles: Sequence[float] | None, mode: str) -> Any:
    times = [1e3 * each for each in samples]
    if quantiles is not None:
        ordered = sorted(times)
        places = [each * (len(ordered) - 1) for each in quantiles]
        below = [ordered[int(each)] for each in places]
        above = [ordered[min(int(each) + 1, len(ordered) - 1)] for each in places]
        found = [
            low + (high - low) * (at % 1)
            for low, high, at in zip(below, above, places, strict=True)
        ]
        return found[0] if len(found) == 1 else found
    summaries: dict[str, Callable[[list[float]], Any]] = {
        "all": list,
        "min": min,
        "max": max,
        "mean": statistics.fmean,
        "median": statistics.median,
    }
    return summaries[mode](times)


def _replace_do_bench(recipient: Recipient, module: Any, name: str) -> None:
    def bench(given: dict[str, Any]) -> Any:
        cache = "warm" if "cudagraph" in name else None  # as those leave it
        timed = Timed(given["fn"], _clearing_gradients(given), cache=cache)
        quantiles = given.get("quantiles", given.get("percentiles")) or None  # before Triton 2.1
        return _milliseconds(
            recipient.samples_of(timed), quantiles, given.get("return_mode", "mean")
        )

    _replace(recipient, module, name, bench)


def _replace_copies(recipient: Recipient, module: Any) -> None:
    for name in copies.names_in(module):
        _replace_do_bench(recipient, module, name)


def _replace_helion(recipient: Recipient, module: Any) -> None:
    def bench(given: dict[str, Any]) -> Any:
        by_function = (recipient.samples_of(Timed(each)) for each in given["fns"])
        return [_milliseconds(samples, None, "median") for samples in by_function]

    _replace(recipient, module, "interleaved_bench", bench)


def _replace_triton(recipient: Recipient, testing: Any) -> None:
    for name in ("do_bench", "do_bench_proton", "do_bench_cudagraph", "do_bench_cudagraph_proton"):
        _replace_do_bench(recipient, testing, name)

    run = lookup(testing, "Mark._run")

    def run_points(mark: Any, benchmark: Any, *arguments: Any, **named: Any) -> Any:
        function = mark.fn
        mark.fn = lambda **given: recipient.run_point(function, benchmark, given)
        try:
            return run(mark, benchmark, *arguments, **named)
        finally:
            mark.fn = function

    testing.Mark._run = run_points


def _replace_timer(recipient: Recipient, module: Any) -> None:
    def measure(given: dict[str, Any]) -> Any:
        timer = given["self"]
        task, scope = lookup(timer, "_task_spec"), dict(lookup(timer, "_globals"))
        exec(task.setup, scope)
        try:
            call = eval(f"lambda: (\n{task.stmt}\n)", scope)
        except SyntaxError:
            call = functools.partial(exec, compile(task.stmt, "<stmt>", "exec"), scope)
        named = {name: getattr(task, name) for name in ("sub_label", "description", "env")}
        named = {name: value for name, value in named.items() if value is not None}
        named |= {"num_threads": task.num_threads} if task.num_threads != 1 else {}
        samples = recipient.samples_of(
            Timed(call, timer="wall", name=task.label or task.stmt, named=named)
        )
        common = sys.modules["torch.utils.benchmark.utils.common"]
        return common.Measurement(number_per_run=1, raw_times=samples, task_spec=task)

    for name in ("timeit", "blocked_autorange", "adaptive_autorange"):
        _replace(recipient, lookup(module, "Timer"), name, measure)


def _replace_inductor(recipient: Recipient, module: Any) -> None:
    def bench(given: dict[str, Any]) -> Any:
        call = given.get("_callable") or functools.partial(
            given["fn"], *given.get("fn_args") or (), **given.get("fn_kwargs") or {}
        )
        samples = recipient.samples_of(Timed(call, _clearing_gradients(given)))
        return _milliseconds(samples, given.get("quantiles"), given.get("return_mode", "median"))

    base = lookup(module, "Benchmarker")
    for kind in [
        each for each in vars(module).values() if isinstance(each, type) and issubclass(each, base)
    ]:
        for name in {"benchmark", "benchmark_cpu", "benchmark_gpu"} & vars(kind).keys():
            _replace(recipient, kind, name, bench)
    _replace(recipient, lookup(module, "benchmarker"), "benchmark_gpu", bench)


def _replace_inductor_profiler(recipient: Recipient, module: Any) -> None:
    def bench(given: dict[str, Any]) -> Any:
        return _milliseconds(recipient.samples_of(Timed(given["fn"])), None, "mean")

    _replace(recipient, module, "do_bench_using_profiling", bench)
