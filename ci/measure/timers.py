"""Sets our timer beside Triton's two, torch's Timer and NVBench: python -m ci.measure.timers

Needs a GPU and the cuda-bench package. Exits 1 if a target is missed. do_bench_proton is left out,
with the reason, where Triton lacks it or Proton cannot start.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from ci.measure.shared import in_process
from orchestrator.planning.selection import Selection
from orchestrator.runner.measures.repeated import RepeatedMeasure
from orchestrator.runner.sampling import effort, turns
from orchestrator.runner.workers.pool import WorkerPool

PEERS = ("do_bench", "do_bench_proton", "Timer", "NVBench")
SINGLE_SPINS = ("spin/", "spin_behind_python/", "spin_on_second_stream/")


def ours() -> tuple[dict[str, float], Counter[str]]:
    """One process at the default effort, as each peer has one process."""
    took: Counter[str] = Counter()

    def clocked(owner: Any, name: str) -> Any:
        function: Callable[..., Any] = getattr(owner, name)

        def wrapper(*arguments: Any) -> Any:
            start = time.monotonic()
            result = function(*arguments)
            took[name] += time.monotonic() - start  # type: ignore[assignment]
            return result

        return mock.patch.object(owner, name, wrapper)

    with (
        clocked(turns, "take_samples"),
        clocked(RepeatedMeasure, "visit"),
        clocked(WorkerPool, "with_file"),
    ):
        suite = Path(__file__).with_name("timer_suite")
        rows = in_process.run(suite, Selection(), effort.DEFAULT._replace(processes=1), "cuda")
    print(rows[0]["environment"])
    labels = (row["id"].removeprefix("workloads/").removesuffix("/steady") for row in rows)
    return dict(zip(labels, (row["seconds"] for row in rows), strict=True)), took


def of_peer(peer: str) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run(
            [sys.executable, "-m", "ci.measure.peer_timers", peer, output.name], check=True
        )
        return dict(json.loads(Path(output.name).read_text()))


def main() -> int:
    readings, took = ours()
    peers = {peer: of_peer(peer) for peer in PEERS}
    for peer in PEERS:
        if "skipped" in peers[peer]:
            print(f"{peer} is skipped: {peers.pop(peer)['skipped']}")
    misses = []
    print(f"| workload | ours | {' | '.join(peers)} |\n|---|{'---|' * (1 + len(peers))}")
    for name, seconds in readings.items():
        row = [seconds * 1e6, *(peers[peer]["readings"][name] * 1e6 for peer in peers)]
        print(f"| {name} | {' | '.join(f'{reading:.2f}' for reading in row)} |")
        if name.startswith(SINGLE_SPINS):
            error, *others = (abs(reading - int(name.partition("=")[2])) for reading in row)
            if error > min(1, *others):
                misses.append(f"{name} is {error:.2f} us from its spin")
    times = [took["take_samples"], *(peers[peer]["took"] for peer in peers)]
    print(f"| seconds for all | {' | '.join(f'{seconds:.2f}' for seconds in times)} |")
    gates = took["visit"] - took["take_samples"] - took["with_file"]
    print(f"Set-up, compiling, references and gates took {gates:.2f} s more.")
    if times[0] >= times[1]:
        misses.append("warm-up and samples took longer than do_bench")
    print("\n".join(misses) or "Every target is met.")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
