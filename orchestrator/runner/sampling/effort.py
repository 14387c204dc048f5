"""How much measuring is enough."""

import math
from typing import NamedTuple

from orchestrator.protocol.cases import Case
from orchestrator.protocol.catalog import REPEATED


class HostRule(NamedTuple):
    """When a pair's host times are enough, short of the effort's tightness."""

    fewest_turns: int
    level_ratio: float  # the sides are clearly within this of each other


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
    host_rule: HostRule | None = None  # if it takes the host time of a row on a GPU

    def processes_for(self, case: Case) -> int:
        """Returns how many processes a case gets, which its benchmark may have fixed."""
        options, repeated = case.spec.options, case.measure in REPEATED
        usual = self.processes if repeated else self.first_call_processes
        fixed = options.processes or (None if repeated else options.samples)
        return fixed if fixed and self.honours_fixed_counts else usual

    def fixed_samples(self, case: Case) -> int | None:
        """Returns the number of samples that the benchmark has fixed, if that applies."""
        fixed = None if self.is_open_ended else case.spec.options.samples
        return fixed if not fixed or self.honours_fixed_counts else min(fixed, self.most_samples)


# A group's `run`. docs/methods.md explains these figures, under "Sampling".
DEFAULT = Effort(
    processes=3,
    first_call_processes=5,
    fewest_samples=20,
    most_samples=200,
    seconds=0.25,
    tightness=0.01,
    warm_up_seconds=0.1,
    stall_seconds=1.5,
)
# --quick gives a rough figure from one process.
QUICK = Effort(
    processes=1,
    first_call_processes=1,
    fewest_samples=10,
    most_samples=30,
    seconds=0.05,
    tightness=0.02,
    warm_up_seconds=0.03,
    stall_seconds=0.5,
    honours_fixed_counts=False,
)
# A comparison. Starting a pair costs more than sampling it, so tightness does not end it.
PAIRED = Effort(
    processes=4,
    first_call_processes=4,
    fewest_samples=20,
    most_samples=600,
    seconds=0.06,
    tightness=0.0,
    warm_up_seconds=0.03,
    stall_seconds=2.5,
    honours_fixed_counts=False,
    is_open_ended=True,
    second_stall_seconds=0.2,
)
# A competitor's row gets two turns on each side. A traced call costs about 2 ms, and other rows
# make 100 of them.
COMPETITOR = PAIRED._replace(fewest_samples=16, most_samples=16, looks_for_stalls=False)
# A script's `run` has one process, as the script alone has, and is as quick as its own timer.
SCRIPT = Effort(
    processes=1,
    first_call_processes=1,
    fewest_samples=10,
    most_samples=50,
    seconds=0.03,
    tightness=0.005,
    warm_up_seconds=0.01,
    stall_seconds=0.1,
    second_stall_seconds=0,
)
# Only a rise of a tenth matters in host time, and stalls have been looked for on the device.
HOST_TIME = Effort(
    processes=1,
    first_call_processes=1,
    fewest_samples=20,
    most_samples=60,
    seconds=0.02,
    tightness=0.02,  # a fifth of the rise that matters
    warm_up_seconds=0.03,
    stall_seconds=0,
    honours_fixed_counts=False,
    is_open_ended=True,
    # On a busy host, six long turns gave ratios of 0.9 to 1.6 for a true 1.15.
    host_rule=HostRule(fewest_turns=12, level_ratio=1.08),
)
# Where both sides ran the same code, only a rise of a half is looked into.
GLANCE_AT_HOST_TIME = HOST_TIME._replace(
    fewest_samples=16,
    most_samples=16,
    warm_up_seconds=0.004,
    host_rule=HostRule(fewest_turns=8, level_ratio=1.3),
)
# `check` applies the gates, and takes no samples.
GATES_ONLY = QUICK._replace(is_timed=False)
