"""One of the kernels that ran must match the pattern in `kernels=`."""

import re
from collections.abc import Sequence

from orchestrator.gates.base import Expected, Fault, Judgement
from orchestrator.protocol.replies import RecordsLost


def judge(names: Sequence[str] | RecordsLost, expected: Expected) -> Judgement:
    if (pattern := expected.promises.kernels) is None:
        return
    if isinstance(names, RecordsLost):
        yield f"kernels={pattern!r} was not checked: {names.detail}"
    elif not any(re.search(pattern, name) for name in names):
        found = ", ".join(name[:100] for name in names) or "none"
        yield Fault("kernel names", f"a kernel that matches {pattern!r}", found)
