"""Compares 200 device rows with themselves.

    python -m ci.measure.device_noise [--edited] [FLAG OF AB...]

Prints how far the ratio strays, which analysis/paired/priors.py assumes. With --edited, the sides
take another view of their input, which changes no kernel but keeps them from being the same code.
Exits 1 if the comparison fails, or if more than one of the same code is called improved.
"""

import argparse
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
    b.timed(lambda: function(INPUT))
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--edited", action="store_true")
    arguments, flags = parser.parse_known_args()
    inputs = ("x.view(x.shape)", "x.expand(x.shape)") if arguments.edited else ("x", "x")
    if arguments.edited:  # the two views may cost the host more or less
        flags.append("--advisory=host")
    base, new = (_SUITE.replace("INPUT", each) for each in inputs)
    with planting.temporary_project({"benchgroups/g.py": base}) as folder:
        (folder / "benchgroups/g.py").write_text(new)
        found, seconds = commands.answer(folder, "ab", "HEAD", *flags)
    rows = found["rows"]
    print(*(commands.describe(row) for row in rows if row["verdict"] != "unchanged"), sep="\n")
    for name, low, high in (("under 5 us", 0, 5e-6), ("5 us or more", 5e-6, math.inf)):
        timed = (row for row in rows if row["ratio"] and low <= row["base_seconds"] < high)
        if strays := sorted(abs(math.log(row["ratio"])) for row in timed):
            deviation = math.sqrt(sum(each**2 for each in strays) / len(strays))
            print(f"{len(strays)} rows {name}: deviation {deviation:.2%}, most {strays[-1]:.2%}")
    tally = Counter(row["verdict"] for row in rows)
    print(f"{dict(tally)} in {seconds:.0f} s")
    is_flattered = tally["improved"] > 1 and not arguments.edited
    return int(not rows or found["exit_code"] > 0 or is_flattered)


if __name__ == "__main__":
    sys.exit(main())
