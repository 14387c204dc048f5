"""Lets a script go on with no GPU, where its Triton kernels are compiled and write nothing."""

from orchestrator.worker.checks import fresh_memory
from orchestrator.worker.compat import no_gpu_comparisons, wide_products
from orchestrator.worker.loading import imports


def install(pretends_gpu: bool) -> None:
    fresh_memory.is_pointless = pretends_gpu
    if pretends_gpu:
        imports.after("torch", wide_products.install)
    no_gpu_comparisons.waive()
