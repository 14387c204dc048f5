"""`syncs` counts the waits of CUDA's driver API, and not its queries."""

import pytest
from helpers.suite_runs import Run, write_suite

pytestmark = pytest.mark.gpu

BENCHMARK = """\
    import ctypes, torch

    @benchmark(params={"name": ["cuCtxSynchronize", "cuStreamSynchronize", "cuStreamQuery"]})
    def waits(b, name):
        function, x = ctypes.CDLL("libcuda.so.1")[name], b.randn(1024)
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        b.timed(lambda: (x + 1, function(stream))[0])
        b.reference(lambda: x + 1)
"""


def test_a_wait_through_the_driver_is_counted_with_its_line(tmp_path):
    run = Run(write_suite(tmp_path, g=BENCHMARK), "--quick", device="cuda")
    rows = {row["params"]["name"]: row for row in run.rows.values()}
    syncs = {name: row["counts"]["syncs"] for name, row in rows.items()}
    assert syncs == {"cuCtxSynchronize": 1, "cuStreamSynchronize": 1, "cuStreamQuery": 0}
    assert rows["cuStreamSynchronize"]["host_details"]["places"]["syncs"] == ["benchgroups/g.py:8"]
    assert all(row["counts"]["kernels"] == len(row["kernel_details"]) == 1 for row in rows.values())
