"""Gives torch's ops on large floats the right shapes and no values, where the CPU only stands in.

Nothing is timed or checked there, and a CPU takes minutes over the set-up that a GPU does at once.
Integers are computed, since they hold lengths and indices. An op that only a GPU has, such as
`mm` with `out_dtype`, gets shapes alone at any size.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.worker.compat.private import lookup
from orchestrator.worker.compat.replaced_operators import own_kernel

_LARGEST_COMPUTED = 2**20  # elements; a CPU is quick up to here, and a script may use the values
# Besides all that torch tags as pointwise. Their in-place forms count too.
_SLOW_OPERATORS = (
    *("copy", "fill", "zero", "normal", "uniform", "cat", "flip", "tril", "triu", "cumsum"),
    *("masked_fill", "index_select", "gather", "scatter", "scatter_add", "index_add"),
    *("sum", "mean", "var", "std", "var_mean", "amax", "amin", "linalg_vector_norm"),
    *("mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward"),
    *("_softmax", "_softmax_backward_data", "_log_softmax", "_log_softmax_backward_data"),
    *("native_layer_norm", "native_layer_norm_backward", "native_group_norm", "gelu"),
    *("native_group_norm_backward", "embedding_dense_backward", "nll_loss_backward"),
    *("gelu_backward", "silu_backward", "_scaled_dot_product_flash_attention_for_cpu"),
    "_scaled_dot_product_flash_attention_for_cpu_backward",
)
_WIDER_ON_A_GPU = ("_scaled_mm", "_scaled_mm_v2")  # the CPU refuses scales by the block
# Some of torch's rules for their shapes take the dtype for a scale, or refuse it.
_PRODUCTS_WITH_A_DTYPE = [f"aten::{name}.dtype" for name in ("mm", "addmm", "bmm", "baddbmm")]
_CPU_KEYS = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")


@functools.cache  # once, and the cache keeps the library alive
def install(torch: Any) -> Any:
    """Overrides torch's CPU kernels, and returns the `torch.library.Library` that holds them."""
    library = torch.library.Library("aten", "IMPL")
    can_skip_slow_ones = hasattr(
        torch.library, "get_kernel"
    )  # torch 2.8 cannot, so it computes them all
    with warnings.catch_warnings(action="ignore"):  # that a kernel is overridden
        for name, operator in _operators(torch):
            if _is_gpu_only(torch, name, operator):
                library.impl(name, functools.partial(_gpu_only_kernel, torch, operator), "CPU")
            elif (
                can_skip_slow_ones
                and _is_slow(torch, name, operator)
                and (own := own_kernel(torch, name, "CPU"))
            ):
                kernel = functools.partial(_skipping_kernel, torch, operator, own)
                library.impl(name, kernel, "CPU", with_keyset=True)
    return library


def _operators(torch: Any) -> Iterator[tuple[str, Any]]:
    """Yields the name and overload of each aten operator that is not made of other operators."""
    for full_name in lookup(torch, "_C._dispatch_get_all_op_names")():
        library, _, name = full_name.partition("::")
        packet, _, overload = name.partition(".")
        if library == "aten" and not _has_kernel(torch, name, "CompositeImplicitAutograd"):
            yield name, getattr(getattr(torch.ops.aten, packet), overload or "default")


def _has_kernel(torch: Any, name: str, key: str) -> bool:
    return bool(lookup(torch, "_C._dispatch_has_kernel_for_dispatch_key")(f"aten::{name}", key))


def _is_slow(torch: Any, name: str, operator: Any) -> bool:
    packet = name.partition(".")[0]
    return packet.removesuffix("_") in _SLOW_OPERATORS or torch.Tag.pointwise in operator.tags


def _is_gpu_only(torch: Any, name: str, operator: Any) -> bool:
    if lookup(operator, "_schema").is_mutable and not name.endswith(".dtype_out"):
        return False  # such as a resize, whose effect would be lost
    # A build of torch without CUDA lists no CUDA kernels, but it does know their shapes.
    is_on_cpu = name not in _WIDER_ON_A_GPU and any(
        _has_kernel(torch, name, key) for key in _CPU_KEYS
    )
    return not is_on_cpu and _has_kernel(torch, name, "Meta")


def _gpu_only_kernel(torch: Any, operator: Any, *arguments: Any, **named: Any) -> Any:
    if "out" in named:
        return named["out"]
    if operator.name() in _PRODUCTS_WITH_A_DTYPE:
        *_, left, right, dtype = arguments
        return _blank(torch, _meta_result(torch, torch.matmul, (left, right), {}).to(dtype))
    return _blank(torch, _meta_result(torch, operator, arguments, named))


def _skipping_kernel(
    torch: Any, operator: Any, own: Callable[..., Any], keys: Any, *arguments: Any, **named: Any
) -> Any:
    """Runs torch's `own` kernel, unless the operands are large and the results are floats."""
    pytree = lookup(torch, "utils._pytree")
    tensors = [each for each in pytree.tree_leaves(arguments) if isinstance(each, torch.Tensor)]
    if not any(each.is_floating_point() and each.numel() > _LARGEST_COMPUTED for each in tensors):
        return own(keys, *arguments, **named)
    if lookup(operator, "_schema").is_mutable:
        written = [each for each in named.values() if isinstance(each, torch.Tensor)] or tensors[:1]
        can_stay_unwritten = (
            len(written) == 1 and written[0].is_floating_point() and written[0].numel()
        )
        return written[0] if can_stay_unwritten else own(keys, *arguments, **named)
    shapes = _meta_result(torch, operator, arguments, named)
    if all(each is None or each.is_floating_point() for each in pytree.tree_leaves(shapes)):
        return _blank(torch, shapes)
    return own(keys, *arguments, **named)


def _meta_result(torch: Any, operator: Any, arguments: Any, named: dict[str, Any]) -> Any:
    """Runs the operator on the meta device, which gives its results' shapes and dtypes."""
    arguments, named = lookup(torch, "utils._pytree").tree_map_only(
        torch.Tensor, functools.partial(_like, torch, "meta"), (arguments, named)
    )
    return operator(*arguments, **named)


def _blank(torch: Any, shapes: Any) -> Any:
    """Returns CPU tensors like these meta ones. Only large floats are left unwritten."""

    def made(shape: Any) -> Any:
        tensor = _like(torch, "cpu", shape)
        if not tensor.is_floating_point():
            return tensor.zero_()
        # A small one, such as a norm, may be printed or divided by.
        return tensor if tensor.numel() > _LARGEST_COMPUTED else tensor.fill_(1)

    return lookup(torch, "utils._pytree").tree_map_only(torch.Tensor, made, shapes)


def _like(torch: Any, device: str, tensor: Any) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)
