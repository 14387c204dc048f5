"""Asks other libraries' real timers and their stand-ins the same questions, and compares answers.

    python -m ci.measure.timer_answers FOLDER

FOLDER holds clones named flashinfer, sglang, tilelang, helion and xformers. Only the file that has
the timer is run, so none needs to be built. With no GPU, the host's clock stands in for CUDA
events. A graph's replay then does nothing, so only the form of such an answer is compared, and not
its unit. Exits 1 on any difference.
"""

import argparse
import ast
import math
import sys
import time
import types
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy

from orchestrator.worker.script_timers.recipient import Timed
from orchestrator.worker.script_timers.replacing import Replacer

import torch  # isort: skip
import triton  # isort: skip

HAS_GPU = torch.cuda.is_available()


class Question(NamedTuple):
    timer: str
    options: dict[str, Any]
    uses_graph: bool = False


class Library(NamedTuple):
    module: str
    file: str
    questions: list[Question]


def work(*_: Any, **__: Any) -> Any:
    """Takes 2 to 4 ms, which is clear of where one unit could be taken for another."""
    if HAS_GPU:
        torch.cuda._sleep(4_000_000)
    else:
        time.sleep(0.002)
    return torch.ones(3, device="cuda")


def libraries() -> list[Library]:
    x = torch.ones(2**20, device="cuda")
    few = {"dry_run_iters": 1, "repeat_iters": 2}
    brief = {"input_args": (x,), "warmup_iters": 1, "replay_iters": 1}
    like_triton = [
        Question("do_bench", {"rep": 30} | each)
        for each in ({}, {"quantiles": [0.5]}, {"quantiles": [0.5, 0.2]}, {"return_mode": "min"})
    ]
    return [
        Library(
            "flashinfer.testing.utils",
            "flashinfer/flashinfer/testing/utils.py",
            [
                Question("bench_gpu_time", {"cold_l2_cache": False}),
                Question("bench_gpu_time", few | {"input_args": (x,), "input_kwargs": {"y": x}}),
                Question("bench_gpu_time", few | {"enable_cupti": True, "l2_flush": False}),
                Question("bench_gpu_time", few | {"use_cuda_graph": True}, uses_graph=True),
                Question("bench_gpu_time_with_cuda_event", few),
                Question("bench_gpu_time_with_cupti", few),
                Question("bench_gpu_time_with_cudagraph", few, uses_graph=True),
            ],
        ),
        Library(
            "sglang.kernels.jit.benchmark.marker",
            "sglang/python/sglang/kernels/jit/benchmark/marker.py",
            [
                Question("do_bench", brief, uses_graph=True),
                *(
                    Question("do_bench", brief | {"use_cuda_graph": False} | each)
                    for each in (
                        {"metrics": (0.2, 0.8, "avg"), "extra_memory_footprint": 5},
                        {"memory_args": None, "memory_output": (x, x), "extra_memory_args": [x]},
                        {"disable_log_bandwidth": True},
                    )
                ),
            ],
        ),
        Library(
            "tilelang.profiler.bench",
            "tilelang/tilelang/profiler/bench.py",
            [
                *like_triton,
                Question("do_bench", {"backend": "cudagraph", "quantiles": [0, 1]}, True),
                # With no GPU its profile is empty, as a graph is.
                Question("do_bench", {"backend": "cupti", "quantiles": [0, 1], "rep": 5}, True),
            ],
        ),
        Library(
            "helion.autotuner.benchmarking",
            "helion/helion/autotuner/benchmarking.py",
            [
                *like_triton,
                Question("do_bench", {"quantiles": numpy.array([0.5, 0.2])}),
                Question("do_bench", {"return_mode": "all"}),
                Question("do_bench_generic", {"return_mode": "all", "quantiles": [0.5, 0.2]}),
                Question("interleaved_bench", {"repeat": 3}),
                Question("interleaved_bench_generic", {"repeat": 3}),
            ],
        ),
        Library(
            "xformers.utils",
            "xformers/xformers/utils.py",
            [Question("do_bench_cudagraph", {}, uses_graph=True)],
        ),
    ]


class HostRecipient:
    def __init__(self) -> None:
        self.rows, self._is_busy = 0, False

    def is_scripts_call(self) -> bool:
        return not self._is_busy

    def samples_of(self, timed: Timed) -> list[float]:
        self.rows, self._is_busy, samples = self.rows + 1, True, []
        for _ in range(5):
            start = time.perf_counter()
            timed.call()
            torch.cuda.synchronize()
            samples.append(time.perf_counter() - start)
        if timed.real_timer:
            timed.real_timer()
        self._is_busy = False
        return samples

    def run_point(self, function: Any, benchmark: Any, given: dict[str, Any]) -> Any:
        return function(**given)


def load(file: Path, name: str) -> types.ModuleType:
    """What the file imports from a package that is not installed, such as its own, is made up."""
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(file)
    tree = ast.parse(file.read_bytes())
    for node in tree.body[:]:
        if isinstance(node, ast.Import | ast.ImportFrom):
            try:
                exec(ast.unparse(node), {})
            except (ImportError, KeyError):
                tree.body.remove(node)
                for alias in node.names:
                    setattr(module, alias.asname or alias.name, _made_up(alias.name))
    exec(compile(tree, file, "exec"), vars(module))
    return module


def _made_up(name: str) -> Any:
    unchanged: Callable[..., Any] = lambda value, *_, **__: value  # noqa: E731
    passes_through = name in ("cache_once", "sync_object", "iter_with_progress")
    return unchanged if passes_through else mock.MagicMock()


def form(answer: Any, with_unit: bool) -> str:
    if isinstance(answer, list | tuple):
        return f"{type(answer).__name__}({', '.join(form(each, with_unit) for each in answer[:3])})"
    if not isinstance(answer, float):
        return repr(answer)
    return type(answer).__name__ + (
        f" 1e{3 * math.floor(math.log(answer, 1000))}" if with_unit else ""
    )


def ask(module: types.ModuleType, question: Question) -> str:
    timed = [work, work] if question.timer.startswith("interleaved") else work
    with torch.cuda.stream(torch.cuda.Stream()):  # xformers refuses the default one
        answer = getattr(module, question.timer)(timed, **question.options)
    return form(answer, HAS_GPU or not question.uses_graph)


def pretend_a_gpu() -> None:
    from orchestrator.worker.no_gpu import cuda_on_cpu

    cuda_on_cpu.install("sm_90")
    driver = mock.MagicMock()
    driver.get_device_interface.return_value = torch.cuda
    triton.runtime.driver.set_active(driver)
    torch.cuda.default_stream = object


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, differences = parser.parse_args().folder, 0
    warnings.simplefilter("ignore")
    if not HAS_GPU:
        pretend_a_gpu()
    for library in libraries():
        real, replaced = (load(folder / library.file, library.module) for _ in range(2))
        Replacer(recipient := HostRecipient(), []).replace_in(replaced)
        for question in library.questions:
            expected, rows = ask(real, question), recipient.rows
            found = ask(replaced, question)
            is_right = found == expected and recipient.rows > rows
            differences += not is_right
            asked = f"{library.module}.{question.timer}({', '.join(question.options)})"
            print(
                f"same  {asked}: {found}" if is_right else f"WRONG {asked}: {found}, not {expected}"
            )
    print(f"{differences} differences, {'on a GPU' if HAS_GPU else 'with no GPU'}")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
