"""Gives torch's ops on large floats the right shapes and no values, where the CPU only stands in.

Nothing is timed or checked there, and a CPU takes minutes over the set-up that a GPU does at once.
Integers are computed, since they hold lengths and indices.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.worker.compat.private import lookup
from orchestrator.worker.compat.replaced_operators import own_kernel

LARGEST_COMPUTED = 2**20  # elements
# Besides all that torch tags as pointwise. Their in-place forms count too.
_NAMES = (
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


@functools.cache  # once, and the cache keeps the library alive
def install(torch: Any) -> Any:
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # that a kernel is overridden
        for name, operator in _operators(torch):
            if own := own_kernel(torch, name, "CPU"):
                kernel = functools.partial(_kernel, torch, operator, own)
                library.impl(name, kernel, "CPU", with_keyset=True)
    return library


def _operators(torch: Any) -> Iterator[tuple[str, Any]]:
    has_kernel = lookup(torch, "_C._dispatch_has_kernel_for_dispatch_key")
    for full_name in lookup(torch, "_C._dispatch_get_all_op_names")():
        library, _, name = full_name.partition("::")
        packet, _, overload = name.partition(".")
        is_composite = has_kernel(full_name, "CompositeImplicitAutograd")
        if library == "aten" and not is_composite:
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            if packet.removesuffix("_") in _NAMES or torch.Tag.pointwise in operator.tags:
                yield name, operator


def _kernel(
    torch: Any, operator: Any, own: Callable[..., Any], keys: Any, *arguments: Any, **named: Any
) -> Any:
    pytree = lookup(torch, "utils._pytree")
    tensors = [each for each in pytree.tree_leaves(arguments) if isinstance(each, torch.Tensor)]
    if not any(each.is_floating_point() and each.numel() > LARGEST_COMPUTED for each in tensors):
        return own(keys, *arguments, **named)
    if lookup(operator, "_schema").is_mutable:
        written = [each for each in named.values() if isinstance(each, torch.Tensor)] or tensors[:1]
        is_left = len(written) == 1 and written[0].is_floating_point() and written[0].numel()
        return written[0] if is_left else own(keys, *arguments, **named)

    def like(device: str, tensor: Any) -> Any:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)

    def made(shape: Any) -> Any:
        # A small one, such as a norm, may be printed or divided by.
        return (
            like("cpu", shape) if shape.numel() > LARGEST_COMPUTED else like("cpu", shape).fill_(1)
        )

    on_meta = pytree.tree_map_only(torch.Tensor, functools.partial(like, "meta"), arguments)
    shapes = operator(*on_meta, **named)
    if all(each is None or each.is_floating_point() for each in pytree.tree_leaves(shapes)):
        return pytree.tree_map_only(torch.Tensor, made, shapes)
    return own(keys, *arguments, **named)
