"""The CSV that Modular's benchmarks write and its kbench tools read."""

from collections.abc import Iterable, Iterator

from orchestrator.formats.cells import marked, positional, quoted
from orchestrator.protocol.row import Row

_RATE_COLUMNS = {
    "elements": "throughput (GElems/s)",
    "bytes": "DataMovement (GB/s)",
    "flops": "Arithmetic (GFLOPS/s)",
    "theoretical_flops": "TheoreticalArithmetic (GFLOPS/s)",
}


def render(rows: Iterable[Row]) -> Iterator[str]:
    readings = [(r["id"], r["seconds"], r["stats"]["count"], r["throughput"]) for r in rows]
    kinds = [kind for kind in _RATE_COLUMNS if any(kind in rates for *_, rates in readings)]
    yield ",".join(["name", "met (s)", "iters", *(_RATE_COLUMNS[kind] for kind in kinds)]) + "\n"
    for row_id, seconds, count, rates in readings:
        cells = [quoted(marked(row_id)), positional(seconds), str(count)]
        cells += [positional(rates[kind] / 1e9) if kind in rates else "" for kind in kinds]
        yield ",".join(cells) + "\n"
