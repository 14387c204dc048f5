"""Holds a GPU run of the hardware group against its targets.

    python -m ci.measure.hardware_effects RESULTS.jsonl

Uses the newest reading of each row. Each system benchmark must show its effect, and the profile's
triad and bf16 ceilings must reach 97% of plain torch and cuBLAS. The group's own baselines are
among the rows that set a ceiling, so only rows of other groups can fail that: the run must include
performance/stream_dram and operators/matmul. Exits 1 if a target is missed or has no rows.
"""

import argparse
import sys
from pathlib import Path

from ci.measure.suite_agreement import judged
from orchestrator.analysis.roofline import calibration
from orchestrator.analysis.roofline.profile import GIGA
from orchestrator.errors import UsageError
from orchestrator.protocol.row import Row
from orchestrator.store import read_runs

LEAST_EFFECT = 1.1
SHARE_OF_PLAIN = 0.97

# The case that should be slower for each unit of its work, and the one that it is set against.
EFFECTS = [
    ("host_wait/on=stream", "host_wait/on=nothing"),
    ("host_wait/on=event", "host_wait/on=nothing"),
    ("stream_handoff/streams=2", "stream_handoff/streams=1"),
    ("barrier/scope=block", "barrier/scope=warp"),
    ("atomic_contention/counters=1", "atomic_contention/counters=524288"),
    ("bank_conflicts/stride=2", "bank_conflicts/stride=33"),
    ("bank_conflicts/stride=32", "bank_conflicts/stride=33"),
    ("async_copy_pipeline/stages=1", "async_copy_pipeline/stages=16"),
    ("warp_specialisation/roles=uniform", "warp_specialisation/roles=split"),
    ("occupancy/warps=4", "occupancy/warps=64"),
    ("register_spills/registers=32", "register_spills/registers=128"),
    ("working_set/kib=262144", "working_set/kib=16384"),
    ("cache_latency/level=l2", "cache_latency/level=l1"),
    ("dram_latency", "cache_latency/level=l2"),
]

# A ceiling, its rate, the plain row of another group, and the hardware group's own case.
CEILINGS = [
    ("dram_triad", "bytes", "performance/stream_dram", "dram/operation=triad"),
    ("bf16", "flops", "operators/matmul", "gemm_burst/precision=bf16"),
]


def starting(rows: list[Row], stem: str) -> list[Row]:
    return [row for row in rows if row["id"].startswith(f"{stem}/")]


def shows_effect(rows: list[Row], slow: str, fast: str) -> bool:
    slows, fasts = starting(rows, f"hardware/{slow}"), starting(rows, f"hardware/{fast}")
    if not (slows and fasts):
        return judged(False, f"{slow} against {fast}: no rows")
    kind = min(slows[-1]["throughput"])
    ratio = fasts[-1]["throughput"][kind] / slows[-1]["throughput"][kind]
    return judged(ratio >= LEAST_EFFECT, f"{slow} costs {ratio:.2f}x {fast}")


def reaches_plain(rows: list[Row], name: str, kind: str, outside: str, own: str) -> bool:
    profiles = [calibration.make(*each) for each in calibration.by_hardware(rows).items()]
    ceilings = [each for profile in profiles[-1:] for each in profile.ceilings if each.name == name]
    plain = [row for row in starting(rows, outside) if row["baseline"] == "torch-native"]
    if not (ceilings and plain):
        return judged(False, f"the {name} ceiling against {outside}@torch-native: no rows")
    ceiling, best = ceilings[0], max(row["throughput"][kind] for row in plain) / GIGA
    met = judged(
        ceiling.measured >= SHARE_OF_PLAIN * best,
        f"the {name} ceiling, {ceiling.measured:,.0f} {ceiling.unit}, is "
        f"{ceiling.measured / best:.1%} of {outside}@torch-native",
    )
    for row in starting(rows, f"hardware/{own}"):
        print(f"       {row['id']}: {row['throughput'][kind] / GIGA / best:.1%}")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    try:
        runs = list(read_runs(parser.parse_args().results))
    except UsageError as error:
        parser.error(str(error))
    on_gpu = (row for run in runs for row in run if row["environment"].get("device") == "cuda")
    rows = list({row["id"]: row for row in on_gpu}.values())
    verdicts = [shows_effect(rows, *pair) for pair in EFFECTS]
    verdicts += [reaches_plain(rows, *terms) for terms in CEILINGS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
