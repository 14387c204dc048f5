"""What it costs to watch memory in Triton's interpreter, and what that finds in a suite.

    python -m ci.measure.interpreter_watching [--filter TEXT] [--suite DIR]

Each case is called at its `check_params` with no watching, with bounds, and with races too, in
turns. The least processor time of three rounds counts.
"""

import argparse
import contextlib
import os
import statistics
import time
from pathlib import Path

from ci.measure.shared.commands import ROOT
from ci.measure.shared.interpreted import interpreted_instances
from orchestrator.authoring.context import Skip
from orchestrator.protocol.cases import Setup
from orchestrator.protocol.hazards import Hazard
from orchestrator.worker.checks import interpreter
from orchestrator.worker.instance import Instance
from orchestrator.worker.interpreter.memory_accesses import watching

MODES = ("none", "bounds", "races")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--suite", type=Path, default=ROOT / "benchgroups")
    parser.add_argument("--filter", default="", help="only the files whose path has this text")
    options = parser.parse_args()
    suite = options.suite.resolve()
    setup = Setup(str(suite.parent), str(suite), "cpu", "sm_90", 1, 0, os.devnull)
    os.environ.update(TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")

    timings = []
    for _, case, instance in interpreted_instances(setup, options.filter):
        try:
            for hazard in (found := call(instance, "races")[1]):
                print(f"{case}: {hazard.kind} at {hazard.file}:{hazard.line}: {hazard.detail}")
            if found:  # unwatched, it might spoil this process's memory
                continue
            rounds = [{mode: call(instance, mode) for mode in MODES} for _ in range(3)]
        except Skip as skip:
            print(f"skipped {case}: {skip}")
            continue
        timings.append({mode: min(each[mode][0] for each in rounds) for mode in MODES})
    if not timings:
        return

    print(f"\n| {len(timings)} cases | seconds in all | median ratio | most seconds added |")
    print("|---|--:|--:|--:|")
    for mode in MODES:
        ratios = [each[mode] / each["none"] for each in timings]
        total = sum(each[mode] for each in timings)
        added = max(each[mode] - each["none"] for each in timings)
        print(f"| {mode} | {total:.2f} | {statistics.median(ratios):.2f} | {added:.3f} |")


def call(instance: Instance, mode: str) -> tuple[float, list[Hazard]]:
    interpreter.reset_work()
    instance.prelude_to_check(0)
    start = time.process_time()
    with contextlib.ExitStack() as stack:
        found = [] if mode == "none" else stack.enter_context(watching(mode == "races"))
        instance.call()
    return time.process_time() - start, found


if __name__ == "__main__":
    main()
