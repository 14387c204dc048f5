"""The functions of torch and Triton that are recognised by name in a running call's frames.

A renamed one would simply never be seen, so each is looked up as soon as its module is imported,
before any library has wrapped it.
"""

from orchestrator.light_typing import Any
from orchestrator.worker.compat.private import lookup, require_code
from orchestrator.worker.loading import imports

LAUNCH = "CompiledKernel.launch_metadata"
TUNED_LAUNCH = "Autotuner.run"
INDUCTORS_LAUNCH = "CachingAutotuner.run"
COMPILED_CALL = "_TorchDynamoContext.__call__.<locals>.compile_wrapper"


def watch() -> None:
    imports.after("triton", _in_triton)
    imports.after("torch._dynamo", _in_dynamo)
    imports.after("torch._inductor.runtime.triton_heuristics", _in_inductor)


def _in_triton(triton: Any) -> None:
    require_code(lookup(triton, "compiler"), LAUNCH, ("self", "grid", "args"))
    uses = ("self", "best_config", "prune_configs", "cache_results")
    require_code(lookup(triton, "runtime"), TUNED_LAUNCH, uses)


def _in_dynamo(dynamo: Any) -> None:
    for module in ("convert_frame", "utils"):  # which `compilers` waits for by name
        lookup(dynamo, module)
    require_code(lookup(dynamo, "eval_frame"), COMPILED_CALL, ("self",))


def _in_inductor(heuristics: Any) -> None:
    require_code(heuristics, INDUCTORS_LAUNCH, ("self", "args"))
