"""A `run` of flash-linear-attention's chunk_gla, against a plain first call of it.

    python -m ci.measure.autotuned_first_call

Both start with empty caches and tune every config. Needs a GPU, and the library installed. Exits 1
if the run takes over half as long.
"""

import os
import subprocess
import sys
import time

from ci.measure.shared import commands, planting

MOST_RATIO = 0.5
_CALL = """\
import torch
import torch.nn.functional as F
from fla.ops.gla import chunk_gla

def make(randn):
    q, k, v, gate = (randn(4, 2048, 8, 128, dtype=torch.bfloat16) for _ in range(4))
    gate = F.logsigmoid(gate) / 16
    return lambda: chunk_gla(q, k, v, gate)[0]

if __name__ == "__main__":
    make(lambda *shape, dtype: torch.randn(shape, dtype=dtype, device="cuda"))()
    torch.cuda.synchronize()
"""
_GROUP = """\
import call
from orchestrator import benchmark

@benchmark(needs="gpu", timeout=900)
def chunk_gla(b):
    b.timed(call.make(b.randn))
"""


def main() -> int:
    with planting.temporary_project({"call.py": _CALL, "benchgroups/g.py": _GROUP}) as folder:
        subprocess.run([sys.executable, "-c", "import call"], cwd=folder, check=True)  # bytecode
        done, ours = commands.timed(folder, "run")
        print(done.stdout, done.stderr[-2000:] if done.returncode else "", end="")
        print(f"run took {ours:.1f} s", flush=True)
        variables, start = {"TRITON_CACHE_DIR": str(folder / "cache")}, time.monotonic()
        subprocess.run(
            [sys.executable, "call.py"], cwd=folder, env=os.environ | variables, check=True
        )
        plain = time.monotonic() - start
    print(f"run {ours:.1f} s, a plain first call {plain:.1f} s: {ours / plain:.2f}x")
    return int(bool(done.returncode) or ours > MOST_RATIO * plain)


if __name__ == "__main__":
    sys.exit(main())
