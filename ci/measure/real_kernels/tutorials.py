"""Triton's tutorials, from the folder that TRITON_TUTORIALS names."""

import ast
import os
import types
from pathlib import Path

import torch
import torch.nn.functional as F

from orchestrator import benchmark

from ._steps import BF16, both_passes


def tutorial(number: str) -> types.SimpleNamespace:
    """Its definitions, without the test and the benchmark that it runs as it is imported."""
    (file,) = Path(os.environ["TRITON_TUTORIALS"]).glob(f"{number}-*.py")
    module = ast.parse(file.read_text())
    names = {"__name__": f"tutorial_{number}"}
    for statement in module.body:
        text = ast.unparse(statement)
        is_setting = (
            isinstance(statement, ast.Assign)
            and "torch.rand" not in text
            and not any(word in text for word in ("output", "y_t", "matmul(", "dropout("))
        )
        kinds = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef
        if (is_setting or isinstance(statement, kinds)) and "perf_report" not in text:
            exec(compile(ast.Module([statement], []), file, "exec"), names)
    return types.SimpleNamespace(**names)


ADD, SOFTMAX, MATMUL, LAYER_NORM = map(tutorial, ("01", "02", "03", "05"))


@benchmark
def vector_add(b):
    x, y = b.randn(98432), b.randn(98432)
    b.timed(lambda: ADD.add(x, y))
    b.reference(lambda: x + y)


@benchmark
def fused_softmax(b):
    x = b.randn(1823, 781)
    b.timed(lambda: SOFTMAX.softmax(x))
    b.reference(lambda: x.softmax(1))


@benchmark
def matrix_product(b):
    x, y = b.randn(512, 512, dtype=torch.float16), b.randn(512, 512, dtype=torch.float16)
    b.timed(lambda: MATMUL.matmul(x, y))
    b.reference(lambda: (x.float() @ y.float()).half())


@benchmark(params={"dtype": [torch.float16, BF16], "rows": [1151, 4096]})
def tutorial_layer_norm(b, dtype, rows):
    both_passes(
        b,
        lambda x, w, bias: LAYER_NORM.layer_norm(x, (1024,), w, bias, 1e-5),
        lambda x, w, bias: F.layer_norm(x, (1024,), w, bias, 1e-5),
        *(b.randn(*shape, dtype=dtype) for shape in ((rows, 1024), (1024,), (1024,))),
    )
