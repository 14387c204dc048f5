"""How much measuring is enough."""

import math
from typing import NamedTuple

from orchestrator.protocol.cases import Case
from orchestrator.protocol.catalog import REPEATED


class Effort(NamedTuple):
    """The bounds on sampling. All but the process counts hold for one row in one process."""

    processes: int  # for launch and steady
    first_call_processes: int  # for the starts and compile
    fewest_samples: int
    most_samples: int
    seconds: float  # sampling stops here, once it has the fewest samples
    tightness: float  # or when the 95% interval of the median is this narrow, either side
    warm_up_seconds: float
    stall_seconds: float  # for further calls, in which a rare stall would show
    honours_fixed_counts: bool = True
    is_timed: bool = True
    is_open_ended: bool = False  # its verdict says when a comparison has enough, not the benchmark
    second_stall_seconds: float = math.inf  # for meeting it twice, which tells it from an accident
    looks_for_stalls: bool = True  # without that, the row gets no mean

    def processes_for(self, case: Case) -> int:
        options, repeated = case.spec.options, case.measure in REPEATED
        usual = self.processes if repeated else self.first_call_processes
        fixed = options.processes or (None if repeated else options.samples)
        return fixed if fixed and self.honours_fixed_counts else usual

    def fixed_samples(self, case: Case) -> int | None:
        fixed = None if self.is_open_ended else case.spec.options.samples
        return fixed if not fixed or self.honours_fixed_counts else min(fixed, self.most_samples)


DEFAULT = Effort(3, 5, 20, 200, 0.25, 0.01, 0.1, 1.5)
QUICK = Effort(1, 1, 10, 30, 0.05, 0.02, 0.03, 0.5, honours_fixed_counts=False)
# Starting a pair costs more than sampling it, so sampling does not stop when it looks tight.
PAIRED = Effort(
    4,
    4,
    20,
    600,
    0.06,
    0.0,
    0.03,
    2.5,
    honours_fixed_counts=False,
    is_open_ended=True,
    second_stall_seconds=0.2,
)
# Two turns of each side. A traced call costs about 2 ms, and other rows take 100.
COMPETITOR = PAIRED._replace(fewest_samples=16, most_samples=16, looks_for_stalls=False)
# One process, as the script alone has, and less time for a row than its own timer would take.
SCRIPT = Effort(1, 1, 10, 50, 0.03, 0.005, 0.01, 0.1, second_stall_seconds=0)
# Only a rise of a tenth matters there, and stalls have been looked for on the device.
HOST_TIME = Effort(
    1, 1, 20, 60, 0.02, 0.02, 0.03, 0, honours_fixed_counts=False, is_open_ended=True
)
GATES_ONLY = QUICK._replace(is_timed=False)
