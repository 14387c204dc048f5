"""Where the latency group's time goes: python -m ci.measure.own_time [FILTER...]

What is on no row's clock is divided into what the measures require by their definitions, and what
the harness adds. Exits 1 if the harness adds a fifth of the whole or more, or with no GPU a tenth.
"""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

from ci.measure.shared import in_process
from orchestrator.hardware import gpu
from orchestrator.planning.project import SHIPPED_SUITE
from orchestrator.planning.selection import Selection
from orchestrator.process.local_worker import LocalWorker
from orchestrator.process.worker import Worker
from orchestrator.protocol import requests
from orchestrator.protocol.replies import FirstCall
from orchestrator.runner.sampling import effort
from orchestrator.runner.workers.factory import WorkerFactory, WorkerKey
from orchestrator.runner.workers.pool import _Pooled

MOST_SHARE = 0.2 if gpu.visible()[0] else 0.1
MEASURED, REQUIRED, ADDED = "on a row's clock", "required by the measures", "added by the harness"


class Part(NamedTuple):
    kind: str
    name: str


FIRST_CALLS = Part(MEASURED, "starts and compiles")
WARM_CALLS = Part(MEASURED, "warm calls")
WARM_IMPORTS = Part(REQUIRED, "importing into each process of the warm rows")
ORIGIN_IMPORTS = Part(REQUIRED, "importing into each process that compile forks from")
BEFORE_COMPILES = Part(REQUIRED, "before a compile: the fork, the set-up and loading the compiler")
ENDINGS = Part(REQUIRED, "waiting for a process to end, before the next one's clock")
FIRST_CHECKS = Part(ADDED, "checks and counts of starts and compiles")
WARM_SET_UP = Part(ADDED, "set-up, first compile and first checks of warm rows")
WARM_CHECKS = Part(ADDED, "counts and last checks of warm rows")
CHECKERS = Part(ADDED, "importing into the profiler's and the interpreter's processes")
INTERPRETER = Part(ADDED, "checks in Triton's interpreter")
REST = Part(ADDED, "the parent, and starting supervisors")

IMPORTS_BY_KIND = {"plain": WARM_IMPORTS, "compile": ORIGIN_IMPORTS}
IMPORTING = (requests.LoadFile, requests.DescribeFile, requests.CanFork)
PARTS: dict[type, Part] = {
    requests.TakeSamples: WARM_CALLS,
    requests.Fork: BEFORE_COMPILES,
    requests.LeaveFork: ENDINGS,
    requests.OpenCase: WARM_SET_UP,
    requests.Prepare: WARM_SET_UP,
    requests.Inspect: WARM_CHECKS,
    requests.Finish: WARM_CHECKS,
    requests.Interpret: INTERPRETER,
}


class Ledger:
    """Books the parent's waits."""

    def __init__(self) -> None:
        self.seconds: dict[Part, float] = defaultdict(float)
        self.processes: Counter[str] = Counter()
        self._kinds: dict[Worker, str] = {}

    @contextmanager
    def keeping(self) -> Iterator[None]:
        start, ask, stop = WorkerFactory.start, LocalWorker.ask, LocalWorker.stop
        wait, began = _Pooled.wait, time.monotonic()

        def noted_start(factory: WorkerFactory, key: WorkerKey, *arguments: Any) -> Worker:
            self._kinds[worker := start(factory, key, *arguments)] = key.kind
            self.processes[key.kind] += 1
            return worker

        def clocked_ask(worker: LocalWorker, request: requests.Request[Any]) -> Any:
            asked = time.monotonic()
            answer = ask(worker, request)
            self._book(worker, request, answer, time.monotonic() - asked)
            return answer

        def clocked_wait(pooled: _Pooled) -> None:
            asked = time.monotonic()
            wait(pooled)
            self.seconds[self._imports_of(pooled.worker)] += time.monotonic() - asked

        def clocked_stop(worker: LocalWorker) -> None:
            asked = time.monotonic()
            stop(worker)
            self.seconds[ENDINGS] += time.monotonic() - asked

        with (
            mock.patch.object(WorkerFactory, "start", noted_start),
            mock.patch.object(LocalWorker, "ask", clocked_ask),
            mock.patch.object(LocalWorker, "stop", clocked_stop),
            mock.patch.object(_Pooled, "wait", clocked_wait),
        ):
            yield
        self.seconds[REST] = time.monotonic() - began - sum(self.seconds.values())

    def _book(self, worker: Worker, request: Any, answer: Any, seconds: float) -> None:
        if isinstance(answer, FirstCall):
            self.seconds[FIRST_CALLS] += answer.seconds
            self.seconds[FIRST_CHECKS] += answer.checking_seconds
            if request.case.measure == "compile":
                self.seconds[BEFORE_COMPILES] += seconds - answer.seconds - answer.checking_seconds
                self.processes["fork"] += 1
        elif isinstance(request, IMPORTING):
            self.seconds[self._imports_of(worker)] += seconds
        elif part := PARTS.get(type(request)):
            self.seconds[part] += seconds

    def _imports_of(self, worker: Worker) -> Part:
        return IMPORTS_BY_KIND.get(self._kinds[worker], CHECKERS)


def main() -> int:
    ledger = Ledger()
    with ledger.keeping():
        in_process.run(SHIPPED_SUITE, Selection(("latency",), tuple(sys.argv[1:])), effort.DEFAULT)
    total, shares = sum(ledger.seconds.values()), {}
    for kind in (MEASURED, REQUIRED, ADDED):
        parts = {part.name: spent for part, spent in ledger.seconds.items() if part.kind == kind}
        shares[kind] = sum(parts.values()) / total
        print(f"{sum(parts.values()):6.1f} s {shares[kind]:6.1%}  {kind}")
        for name in sorted(parts, key=lambda each: -parts[each]):
            print(f"{parts[name]:6.1f} s {parts[name] / total:6.1%}    {name}")
    counts = ", ".join(f"{count} {kind}" for kind, count in ledger.processes.items())
    print(f"{total:6.1f} s in all, with these processes: {counts}")
    return int(shares[ADDED] >= MOST_SHARE)


if __name__ == "__main__":
    sys.exit(main())
