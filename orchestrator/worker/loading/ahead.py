"""Readies a worker before the code that it will measure has been saved."""

import contextlib
import importlib
import os
import sys

from orchestrator.worker import compilers, devices
from orchestrator.worker.refusal import Refusal
from orchestrator.worker.runtime import Runtime


def import_libraries(names: tuple[str, ...], runtime: Runtime) -> None:
    """Imports the libraries, and warms up the device, the profiler and Triton.

    Raises Refusal if a library imports the project.
    """
    for name in names:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    project = os.path.join(runtime.setup.project, "")
    files = (getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values()))
    if any(isinstance(file, str) and file.startswith(project) for file in files):
        raise Refusal("a library imports the project, whose code may change before it is measured")
    for module in ("held_case", "start"):
        importlib.import_module(f"orchestrator.worker.measures.{module}")
    if torch := sys.modules.get("torch"):
        device = runtime.device()
        with torch.autograd.profiler.profile(use_kineto=True):
            torch.randn(64, device=device).sum()
    if torch and "triton" in sys.modules and "TRITON_INTERPRET" not in os.environ:
        from orchestrator.worker.compilers import primer

        primer.prime_triton(device)
        compilers.forget_graphs()
    devices.synchronize()
