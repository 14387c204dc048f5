"""Compares 200 device rows with themselves: python -m ci.measure.device_noise

Prints how far the ratio strays, which analysis/paired/priors.py assumes. Exits 1 if more than one
row is flagged.
"""

import math
import sys
from collections import Counter

from ci.measure.shared import commands, planting

_SUITE = """\
import torch
from orchestrator import benchmark

OPERATIONS = {
    "scale": lambda x: x * 2,
    "sum": lambda x: x.sum(),
    "softmax": lambda x: x.softmax(1),
    "transpose": lambda x: x.t().contiguous(),
    "product": lambda x: x @ x[:256].t(),
}

@benchmark(
    params={
        "operation": list(OPERATIONS),
        "rows": [round(256 * 1.7**n) for n in range(10)],
        "columns": [256, 1000],
        "dtype": [torch.float32, torch.bfloat16],
    }
)
def untouched(b, operation, rows, columns, dtype):
    x, function = b.randn(rows, columns, dtype=dtype), OPERATIONS[operation]
    b.timed(lambda: function(x))
"""


def main() -> int:
    with planting.temporary_project({"benchgroups/g.py": _SUITE}) as folder:
        found, seconds = commands.answer(folder, "ab", "HEAD", *sys.argv[1:])
    rows = found["rows"]
    print(*(commands.describe(row) for row in rows if row["verdict"] != "unchanged"), sep="\n")
    for name, low, high in (("under 5 us", 0, 5e-6), ("5 us or more", 5e-6, math.inf)):
        timed = (row for row in rows if row["ratio"] and low <= row["base_seconds"] < high)
        if strays := sorted(abs(math.log(row["ratio"])) for row in timed):
            deviation = math.sqrt(sum(each**2 for each in strays) / len(strays))
            print(f"{len(strays)} rows {name}: deviation {deviation:.2%}, most {strays[-1]:.2%}")
    tally = Counter(row["verdict"] for row in rows)
    print(f"{dict(tally)} in {seconds:.0f} s")
    return int(not rows or tally["regressed"] + tally["improved"] > 1)


if __name__ == "__main__":
    sys.exit(main())
