"""One of the kernels that ran must match the pattern in `kernels=`."""

import re
from collections.abc import Sequence

from orchestrator.gates.base import Expected, Fault, Judgement


def judge(names: Sequence[str], expected: Expected) -> Judgement:
    pattern = expected.promises.kernels
    if pattern is not None and not any(re.search(pattern, name) for name in names):
        found = ", ".join(name[:100] for name in names) or "none"
        yield Fault("kernel names", f"a kernel that matches {pattern!r}", found)
