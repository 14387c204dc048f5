"""Lets a script go on with no GPU, where its Triton kernels are compiled and write nothing."""

from orchestrator.worker.checks import fresh_memory
from orchestrator.worker.loading import imports
from orchestrator.worker.no_gpu import waived_comparisons, wide_products
from orchestrator.worker.scripts import waived_asserts


def install(pretends_gpu: bool) -> None:
    if pretends_gpu:
        fresh_memory.disable()
        imports.after("torch", wide_products.install)
        waived_asserts.install()
    waived_comparisons.waive()
