"""How closely Triton's interpreter, as the check with no GPU runs it, agrees with a GPU.

    python -m ci.measure.interpreter_agreement [--filter TEXT] [--suite DIR]

Each shipped benchmark runs at its `check_params` in the interpreter, and the arguments of every
distinct launch are kept, from before and after it. A second process repeats each launch on the GPU,
from the same bytes. For each tensor that the launch wrote, the table has the share of elements
with the same bits, and the norm of the difference over the norm of the GPU's result, in epsilons
of the dtype. `--against interpreter` repeats the launches in Triton's unpatched interpreter
instead, which needs no GPU and shows what the patches change.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ci.measure.shared.commands import ROOT
from ci.measure.shared.interpreted import interpreted_instances
from orchestrator.authoring.context import Skip
from orchestrator.protocol.cases import Setup
from orchestrator.worker.loading.suite import Suite

MOST_LAUNCHES_OF_A_KERNEL = 2  # in one case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--suite", type=Path, default=ROOT / "benchgroups")
    parser.add_argument("--filter", default="", help="only the files whose path has this text")
    parser.add_argument("--against", choices=("gpu", "interpreter"), default="gpu")
    parser.add_argument("--step", choices=("record", "repeat"), help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    suite = options.suite.resolve()
    setup = Setup(str(suite.parent), str(suite), "cpu", "sm_90", 1, 0, os.devnull)
    if options.step == "record":
        record(setup, options.filter, options.folder)
    elif options.step == "repeat":
        sys.exit(repeat(setup, options.folder, "cuda" if options.against == "gpu" else "cpu"))
    else:
        interpreted = {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
        steps = {"record": interpreted, "repeat": {} if options.against == "gpu" else interpreted}
        with tempfile.TemporaryDirectory() as folder:
            for step, variables in steps.items():
                command = [sys.executable, "-m", "ci.measure.interpreter_agreement", *sys.argv[1:]]
                command += ["--step", step, "--folder", folder]
                if code := subprocess.call(command, env=os.environ | variables):
                    sys.exit(code)


def record(setup: Setup, wanted: str, folder: Path) -> None:
    instances = interpreted_instances(setup, wanted)
    recorder = Recorder(folder)
    for file, case, instance in instances:
        recorder.start(file, case)
        try:
            instance.prelude_to_check(0)
            instance.call()
        except Skip as skip:
            print(f"skipped {case}: {skip}", file=sys.stderr)


class Recorder:
    """Saves each launch. `torch.save` keeps strides, and which tensors share their memory."""

    def __init__(self, folder: Path) -> None:
        import torch
        from triton.runtime.interpreter import InterpretedFunction

        self._file = self._case = ""
        self._launched: list[str] = []
        self._saved = 0
        run = InterpretedFunction.run

        def recorded(kernel: Any, *arguments: Any, grid: Any, warmup: bool, **named: Any) -> Any:
            name = kernel.fn.__name__
            if warmup or self._launched.count(name) >= MOST_LAUNCHES_OF_A_KERNEL:
                return run(kernel, *arguments, grid=grid, warmup=warmup, **named)
            self._launched.append(name)
            self._saved += 1
            named = dict(zip(kernel.arg_names, arguments, strict=False)) | named
            grid = grid(named) if callable(grid) else grid
            launch = self._file, self._case, kernel.fn.__module__, name, grid
            torch.save((launch, named), folder / f"{self._saved:05}.before")
            compiled = run(kernel, grid=grid, warmup=False, **named)
            torch.save(named, folder / f"{self._saved:05}.after")
            return compiled

        InterpretedFunction.run = recorded

    def start(self, file: str, case: str) -> None:
        self._file, self._case, self._launched = file, case, []


def repeat(setup: Setup, folder: Path, device: str) -> int:
    import torch
    import triton

    where = torch.cuda.get_device_name() if device == "cuda" else "the unpatched interpreter"
    print(f"Against {where}, with torch {torch.__version__} and triton {triton.__version__}\n")
    print("| case | kernel | tensor | dtype | same bits | difference |\n|---|---|---|---|--:|--:|")
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=device))
    suite, failures = Suite(setup), 0
    worst: dict[str, list[tuple[float, float]]] = {}
    for after in sorted(folder.glob("*.after")):
        before = after.with_suffix(".before")
        (file, case, module, name, grid), named = torch.load(before, device, weights_only=False)
        suite.definitions(file)
        try:
            kernel = getattr(importlib.import_module(module), name)
            while hasattr(kernel, "configs") or hasattr(kernel, "values"):  # the config is given
                kernel = kernel.fn
            kernel[grid](**named)
        except Exception as error:
            failures += 1
            print(f"| {case} | {name} | not repeated: {str(error).strip()[:80]!r} | | | |")
            continue
        start = tensors(torch.load(before, weights_only=False)[1])
        ours = tensors(torch.load(after, weights_only=False))
        for argument, theirs in tensors(named).items():
            if min(same_bits(start[argument], each) for each in (ours[argument], theirs)) < 1:
                same, apart = same_bits(ours[argument], theirs), epsilons(ours[argument], theirs)
                dtype = str(theirs.dtype).removeprefix("torch.")
                worst.setdefault(dtype, []).append((same, apart))
                print(f"| {case} | {name} | {argument} | {dtype} | {same:.2%} | {apart:.3g} |")
    print("\n| dtype | tensors | identical | least same bits | most difference |")
    print("|---|--:|--:|--:|--:|")
    for dtype, found in sorted(worst.items()):
        shares, distances = zip(*found, strict=True)
        identical = sum(each == 1 for each in shares)
        print(
            f"| {dtype} | {len(found)} | {identical} | {min(shares):.2%} | {max(distances):.3g} |"
        )
    return int(bool(failures) or not worst)


def tensors(named: dict[str, Any]) -> dict[str, Any]:
    """On the CPU, with the tensor of each descriptor."""
    found = {name: getattr(each, "base", each) for name, each in named.items()}
    return {name: each.detach().cpu() for name, each in found.items() if hasattr(each, "data_ptr")}


def same_bits(one: Any, other: Any) -> float:
    import torch

    bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[one.element_size()]
    return 1 - int((one.view(bits) != other.view(bits)).sum()) / max(one.numel(), 1)


def epsilons(ours: Any, theirs: Any) -> float:
    """Infinite if they are not finite in the same places. For integers the unit is 1."""
    import torch

    epsilon = torch.finfo(ours.dtype).eps if ours.is_floating_point() else 1.0
    ours, theirs = ours.double(), theirs.double()
    if not torch.equal(finite := theirs.isfinite(), ours.isfinite()):
        return float("inf")
    return float((ours - theirs)[finite].norm() / theirs[finite].norm().clamp(1e-300) / epsilon)


if __name__ == "__main__":
    main()
