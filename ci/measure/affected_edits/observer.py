"""Says what each row does in a project as it is now: observer.py PROJECT ROW...

For each line of its input it forks, imports the project anew, and prints a line of JSON with a
digest for each row. That covers each launch's PTX and arguments, torch's operations, the project's
Python calls and the result. Kernels are compiled and not run.
"""

import hashlib
import importlib
import json
import os
import re
import signal
import sys
from types import FrameType
from typing import Any

from orchestrator.worker import no_gpu
from orchestrator.worker.loading import imports
from orchestrator.worker.shortcuts import kept_kernels

_MOST_SECONDS = 120  # an edit can make a loop endless
_POSITIONS = re.compile(
    r"^\s*(\.loc|\.file|//|\$L__tmp).*|\.section\s+\.debug[\s\S]*", re.MULTILINE
)


def serve(project: str, rows: list[str]) -> None:
    imports.watch(project)
    no_gpu.watch("sm_90")
    import torch
    import triton

    for name in ("torch.distributed.tensor", "torch._dynamo"):
        importlib.import_module(name)
    torch.set_num_threads(1)
    torch.use_deterministic_algorithms(True)  # so that what no kernel has written is the same
    kept_kernels.key_on_constants(triton)
    triton.runtime.cache.triton_key()
    sys.path[:0], sys.dont_write_bytecode = [project, f"{project}/src"], True
    for _ in sys.stdin:
        if child := os.fork():
            if os.waitpid(child, 0)[1]:
                print(json.dumps(dict.fromkeys(rows, "died")), flush=True)
            continue
        signal.alarm(_MOST_SECONDS)
        answers, sys.stdout = sys.stdout, sys.stderr
        print(json.dumps({each: _digest(project, each) for each in rows}), file=answers, flush=True)
        os._exit(0)


def _digest(project: str, row: str) -> str:
    import torch
    import triton
    from torch.utils._python_dispatch import TorchDispatchMode

    seen: list[Any] = []
    run = triton.runtime.JITFunction.run

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            value = [*value.items()]
        if isinstance(value, list | tuple):
            return [*map(plain, value)]
        return (value.shape, value.stride(), value.dtype) if torch.is_tensor(value) else str(value)

    def compile_only(kernel: Any, *arguments: Any, grid: Any, warmup: bool, **named: Any) -> None:
        compiled = run(kernel, *arguments, grid=grid, warmup=True, **named)
        given = dict(zip(kernel.arg_names, arguments, strict=False)) | named
        ptx = _POSITIONS.sub("", compiled.asm["ptx"]).split()
        seen.append((ptx, plain(given), grid(given) if callable(grid) else grid))

    def note_call(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code.co_filename.startswith(project):
            seen.append(frame.f_code.co_qualname)

    class Operations(TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(
            self, operator: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            seen.append((str(operator), plain(args), plain(kwargs)))
            return operator(*args, **(kwargs or {}))

    triton.runtime.JITFunction.run = compile_only
    try:
        calls = importlib.import_module("calls")
        torch.manual_seed(0)
        sys.setprofile(note_call)
        with Operations():
            result = calls.set_up(row)()
        seen.append([each.tolist() for each in torch.utils._pytree.tree_leaves(result)])
    except Exception as error:
        return f"raised {type(error).__name__}"
    finally:
        sys.setprofile(None)
        triton.runtime.JITFunction.run = run
    return hashlib.sha256(repr(seen).encode()).hexdigest()


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2:])
