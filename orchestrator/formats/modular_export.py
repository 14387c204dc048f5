"""The CSV that Modular's benchmarks write and its kbench tools read."""

from collections.abc import Iterable

from orchestrator.formats.cells import marked, positional, quoted
from orchestrator.protocol.row import Row

_RATE_COLUMNS = {
    "elements": "throughput (GElems/s)",
    "bytes": "DataMovement (GB/s)",
    "flops": "Arithmetic (GFLOPS/s)",
    "theoretical_flops": "TheoreticalArithmetic (GFLOPS/s)",
}


def render(rows: Iterable[Row]) -> str:
    rows = list(rows)
    kinds = [kind for kind in _RATE_COLUMNS if any(kind in row["throughput"] for row in rows)]
    lines = [["name", "met (s)", "iters", *(_RATE_COLUMNS[kind] for kind in kinds)]]
    for row in rows:
        rates = row["throughput"]
        lines.append(
            [
                quoted(marked(row["id"])),
                positional(row["seconds"]),
                str(row["stats"]["count"]),
                *(positional(rates[kind] / 1e9) if kind in rates else "" for kind in kinds),
            ]
        )
    return "".join(",".join(line) + "\n" for line in lines)
