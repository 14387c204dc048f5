"""Shortens the name of a C++ kernel to what a person would call it."""

import re

from orchestrator.binaries import names

_LONGEST_NAME = 120  # a template's full name can run to thousands of characters
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")
# These only apply the operation that one of their template arguments names.
_LAUNCHER = re.compile(
    r"(\w*elementwise_kernel\w*|reduce_kernel|multi_tensor_apply_kernel|Kernel2?|device_kernel"
    r"|kernel|kernel_mha)$"
)
_OPERATION = re.compile(r"Functor|Ops$|_functor$|_kernel|_cuda|Kernel|Impl$|^cutlass_|Fwd|Bwd|Gemm")
_PLUMBING = re.compile(r"gpu_\w*kernel\w*|(AUnary|BUnary|Binary)Functor|\w*OpListFunctor")


def shortened(name: str) -> str:
    """Drops a name's namespaces, template arguments and parameters, and cuts it if still long."""
    if name.startswith(("Memcpy", "Memset")) or not re.search(r"[<(]|::", name):
        return _cut(name)
    function = names.unqualified(name)
    if _LAUNCHER.match(function):
        arguments = _IDENTIFIER.findall(name.partition(f"{function}<")[2])
        operations = (e for e in arguments if _OPERATION.search(e) and not _PLUMBING.fullmatch(e))
        if operation := next(operations, None):
            return _cut(f"{function}<{operation}>")
    return _cut(function)


def _cut(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."
