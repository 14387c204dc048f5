"""Where a command's time goes, by the request that the parent was waiting for.

python -m ci.measure.request_profile ab HEAD --filter softmax
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest import mock

from orchestrator.cli.main import main as command
from orchestrator.process.local_worker import LocalWorker
from orchestrator.runner.workers import at_once, pool

seconds: dict[str, float] = {}
calls: Counter[str] = Counter()
_inside: list[str] = []


def clocked(owner: Any, name: str, label: Callable[..., str]) -> Any:
    original = getattr(owner, name)

    def function(*arguments: Any) -> Any:
        _inside.append(part := label(*arguments))
        start = time.monotonic()
        try:
            return original(*arguments)
        finally:
            _inside.pop()
            if not _inside:
                seconds[part] = seconds.get(part, 0.0) + time.monotonic() - start
                calls[part] += 1

    return mock.patch.object(owner, name, function)


def main() -> int:
    start = time.monotonic()
    with (
        clocked(LocalWorker, "ask", lambda _, request: type(request).__name__),
        clocked(at_once, "ask_together", lambda asked, _: type(asked[0][1]).__name__),
        clocked(pool._Pooled, "wait", lambda _: "LoadFile"),
        clocked(LocalWorker, "stop", lambda _: "ending workers"),
        clocked(LocalWorker, "move_to", lambda *_: "moving workers between cores"),
    ):
        exit_code = command(sys.argv[1:])
    total = time.monotonic() - start
    seconds["the parent"] = total - sum(seconds.values())
    for part in sorted(seconds, key=lambda each: -seconds[each]):
        print(f"{seconds[part]:7.2f} s {seconds[part] / total:6.1%} {calls[part]:6}  {part}")
    print(f"{total:7.2f} s in all")
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
