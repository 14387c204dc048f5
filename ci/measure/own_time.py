"""Where the latency group's time goes: python -m ci.measure.own_time

Exits 1 if what is on no row's clock is a fifth of the whole or more, or with no GPU a tenth.
"""

import sys
import time
from collections import defaultdict
from typing import Any
from unittest import mock

from ci.measure import in_process
from orchestrator.hardware import gpu
from orchestrator.planning.project import SHIPPED_SUITE
from orchestrator.planning.selection import Selection
from orchestrator.process.local_worker import LocalWorker
from orchestrator.protocol import requests
from orchestrator.protocol.replies import FirstCall
from orchestrator.runner.sampling import effort
from orchestrator.runner.workers.pool import _Pooled

MOST_SHARE = 0.2 if gpu.visible()[0] else 0.1
MEASURED = "on the clock: starts, compiles and calls"
IMPORTS = "importing the benchmarks into workers that stay"
PARTS: dict[type, str] = {
    **dict.fromkeys((requests.LoadFile, requests.DescribeFile, requests.CanFork), IMPORTS),
    **dict.fromkeys(
        (requests.OpenCase, requests.Prepare), "set-up, first compile and first checks of warm rows"
    ),
    **dict.fromkeys((requests.Finish, requests.Inspect), "counts and last checks of warm rows"),
    **dict.fromkeys(
        (requests.Fork, requests.TakeFirstCall), "forks, loading compilers, checks of first calls"
    ),
    requests.Interpret: "Triton's interpreter",
    requests.TakeSamples: MEASURED,
}


def clocked_run() -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    ask, wait, started = LocalWorker.ask, _Pooled.wait, time.monotonic()

    def clocked_ask(worker: LocalWorker, request: requests.Request[Any]) -> Any:
        asked = time.monotonic()
        answer = ask(worker, request)
        sample = answer.seconds if isinstance(answer, FirstCall) else 0.0
        seconds[MEASURED] += sample
        if part := PARTS.get(type(request)):
            seconds[part] += time.monotonic() - asked - sample
        return answer

    def clocked_wait(*arguments: Any) -> None:
        asked = time.monotonic()
        wait(*arguments)
        seconds[IMPORTS] += time.monotonic() - asked

    with (
        mock.patch.object(LocalWorker, "ask", clocked_ask),
        mock.patch.object(_Pooled, "wait", clocked_wait),
    ):
        in_process.run(SHIPPED_SUITE, Selection(groups=("latency",)), effort.DEFAULT)
    rest = time.monotonic() - started - sum(seconds.values())
    return seconds | {"the parent, and starting and ending workers": rest}


def main() -> int:
    parts = clocked_run()
    total = sum(parts.values())
    for name, seconds in sorted(parts.items(), key=lambda part: -part[1]):
        print(f"{seconds:6.1f} s {seconds / total:6.1%}  {name}")
    print(f"{total:6.1f} s in all")
    return int(1 - parts[MEASURED] / total >= MOST_SHARE)


if __name__ == "__main__":
    sys.exit(main())
