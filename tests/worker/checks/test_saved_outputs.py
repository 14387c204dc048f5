"""The file in which BASE's outputs reach NEW."""

import pytest
import torch

from orchestrator.worker.checks.against_base import saved_outputs

LAYOUTS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.T,
    "a part": lambda x: x[2:],
    "one number": lambda x: x[1, 2],
    "one of a column": lambda x: x[:1, 3],
    "broadcast": lambda x: x[:1].expand(3, -1),
    "conjugated": lambda x: x.conj(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.bool, torch.complex64]
)
def test_a_tensor_comes_back_as_it_was(tmp_path, dtype, layout):
    tensor = LAYOUTS[layout](torch.arange(24.0).view(4, 6).to(dtype))
    saved_outputs.write(file := str(tmp_path / "outputs"), {"result": tensor})
    found = saved_outputs.read(file)["result"]
    assert (found.dtype, found.shape, found.tolist()) == (dtype, tensor.shape, tensor.tolist())
