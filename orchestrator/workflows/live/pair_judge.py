"""Gives the finding of two measurements that were taken side by side."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from orchestrator.analysis.causes import kernels
from orchestrator.analysis.paired import in_place, priors, sameness
from orchestrator.analysis.paired.judging import compare_pairs
from orchestrator.analysis.paired.priors import Neighbours
from orchestrator.analysis.paired.times import Pairs, after_tuning, log_ratios, mean_log_ratios
from orchestrator.analysis.paired.untimed import compare_machine_code
from orchestrator.analysis.stats.noise import log_ratio
from orchestrator.analysis.stats.sequential import Prior
from orchestrator.analysis.verdicts import host_time
from orchestrator.analysis.verdicts.finding import Finding
from orchestrator.analysis.verdicts.host_time import Pairing
from orchestrator.analysis.verdicts.resolution import is_kernel_time, least_change
from orchestrator.binaries import names
from orchestrator.protocol.catalog import REPEATED
from orchestrator.protocol.row import Row
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.rows.assembly import RowMaker
from orchestrator.runner.side import Side
from orchestrator.runner.workers import ncu
from orchestrator.workflows.live import native_code
from orchestrator.workflows.live.host_noise import HostNoise
from orchestrator.workflows.live.pairs import Pair

# The noise that is assumed of a mean, which outliers move, in times that of the median.
_MEAN_OVER_MEDIAN = 3
_MOST_MEAN_DEVIATION = 0.02  # a wider prior would keep one pair from ever settling the mean


class PairJudge:
    """Compares the rows of one comparison, and learns from each how noisy the others are."""

    def __init__(
        self, makers: dict[Side, RowMaker], threshold: float, is_provisional: bool
    ) -> None:
        """A verdict that `is_provisional` rests on one pair, and on an assumed noise."""
        self._makers, self._threshold, self._is_provisional = makers, threshold, is_provisional
        self._rows: dict[Measurement, tuple[int, Row]] = {}
        # Of medians and of means, by timer and measure.
        self._neighbours: dict[tuple[str, str], tuple[Neighbours, Neighbours]] = {}
        self._host_noise = HostNoise()

    def row(self, measurement: Measurement) -> Row:
        """Gives a measurement's row, which is made again only after it has had another visit."""
        count = len(measurement.processes) + len(measurement.host_timings)
        if self._rows.get(measurement, (-1,))[0] != count:
            self._rows[measurement] = count, self._makers[measurement.side].row(measurement)
        return self._rows[measurement][1]

    def finding(self, case_run: CaseRun, pair: Pair, claims: int) -> Finding:
        """Compares a pair by all the processes that it has had so far.

        `claims` is the number of rows in the run, which the false-alarm rate is divided by.
        """
        base, new = self._rows_to_compare(pair)
        is_same = self._runs_the_same_code(pair)
        took_turns = not case_run.scarce_memory
        ratios = _host_ratios_in_turns(pair) if took_turns else []
        prior = self._host_noise.prior(pair[1].id, ratios, is_same)
        pairing = Pairing(claims, took_turns, is_same, self._is_provisional, prior, ratios)
        if in_place.is_a_test(new):
            host = in_place.host_moves_of_test(base, new, self._threshold, self._is_provisional)
        else:
            host = host_time.side_by_side(base, new, self._threshold, pairing)
        if pair[1].is_untimed:
            found = compare_machine_code(base, new, host)
        elif "in_place" in new:
            pairs = self._pairs_in_place(case_run, pair, is_same)
            judge_time = partial(in_place.compare, is_provisional=self._is_provisional)
            found = compare_pairs(pairs, self._threshold, claims, host, judge_time)
        else:
            least = least_change(base, new, self._threshold)
            found = compare_pairs(self._pairs(case_run, pair), least, claims, host)
        needs_host_time = all(each.needs_host_time for each in pair)
        lacks_host_time = needs_host_time and not all(each.host_timings for each in pair)
        remarks = list(found.remarks)
        if lacks_host_time:
            remarks.append("its host time was not measured")
        if memory := case_run.scarce_memory:
            remarks.append(f"alternated by process, being too large for {memory} memory twice")
        can_be_profiled = "in_place" not in new and ncu.can_profile(case_run.case)
        if found.time and found.time.direction == "slower" and can_be_profiled:
            slower = kernels.slower(*(row.get("kernel_details", []) for row in (base, new)))
            found = replace(found, slower_kernel=slower and names.unqualified(slower))
        # As with the row's own time, the pairs' ratio is steadier than NEW's median.
        paired = (move.after for moves in host for move in moves)
        return replace(
            found,
            new_host_seconds=next(paired, found.new_host_seconds),
            remarks=tuple(remarks),
            lacks_host_time=lacks_host_time,
        )

    def allows_glance_at_host(self, pairs: list[Pair]) -> bool:
        """Decides whether a few samples will do for the first host times of a case's rows."""
        is_same = bool(pairs) and all(map(self._runs_the_same_code, pairs))
        if not is_same or any("in_place" in self.row(new) for _, new in pairs):
            return False
        return self._host_noise.allows_glance([new.id for _, new in pairs])

    def looks_early(self, measurement: Measurement) -> bool:
        """Whether the row's noise is known well enough to judge it from its first pair on."""
        row = self.row(measurement)
        return self._is_provisional or is_kernel_time(row) or "in_place" in row

    def _rows_to_compare(self, pair: Pair) -> tuple[Row, Row]:
        return native_code.with_differences((self.row(pair[0]), self.row(pair[1])), pair)

    def _pairs(self, case_run: CaseRun, pair: Pair) -> Pairs:
        """Gathers a pair's rows with their priors, and notes its noise for the other rows."""
        base, new = self._rows_to_compare(pair)
        is_repeated = case_run.case.measure in REPEATED
        took_turns = is_repeated and not case_run.scarce_memory
        phases = list(zip(pair[0].phases, pair[1].phases, strict=False))
        pairs = Pairs(base, new, took_turns, phases, case_run.counted_pairs(pair[1].tag))
        if not is_repeated or base["timer"] != new["timer"]:
            return pairs
        if not self._is_provisional:
            pairs = after_tuning(pairs)
            base, new = pairs.base, pairs.new
        medians, means = self._neighbours.setdefault(
            (new["timer"], new["measure"]), (Neighbours(), Neighbours())
        )
        medians.forget(new["id"])
        means.forget(new["id"])
        prior, mean_prior = priors.of_neighbours(medians), priors.of_neighbours(means)
        medians.note(new["id"], log_ratios(pairs))
        means.note(new["id"], mean_log_ratios(base, new))
        if self.looks_early(pair[1]):
            prior = priors.of_device(base, new) if is_kernel_time(new) else priors.assumed_of_host()
            deviation = min(_MEAN_OVER_MEDIAN * prior.deviation, _MOST_MEAN_DEVIATION)
            mean_prior = Prior(deviation, prior.weight, looks_early=True)
        is_same_python = self._runs_the_same_python(pair)
        is_same = is_same_python or (is_kernel_time(new) and sameness.on_device(base, new))
        return pairs._replace(
            prior=prior,
            mean_prior=mean_prior,
            is_same_code=is_same and not self._has_own_kernels(pair),
            is_same_python=is_same_python,
        )

    def _pairs_in_place(self, case_run: CaseRun, pair: Pair, is_same: bool) -> Pairs:
        """Gathers a pair that was timed in place.

        A kernel's code may lie in any file, so only the host's work is known to be the same.
        """
        base, new = map(self.row, pair)
        pairs = Pairs(base, new, not case_run.scarce_memory, [], case_run.counted_pairs(None))
        is_same &= new["in_place"]["basis"] != "device"
        return in_place.with_priors(pairs._replace(is_same_code=is_same, is_same_python=is_same))

    def _runs_the_same_code(self, pair: Pair) -> bool:
        return self._runs_the_same_python(pair) and not self._has_own_kernels(pair)

    def _runs_the_same_python(self, pair: Pair) -> bool:
        return sameness.on_host(*map(self.row, pair)) and _load_the_same_binaries(pair)

    def _has_own_kernels(self, pair: Pair) -> bool:
        """Whether a kernel that is known only by its name may come from a library that differs."""
        kernels = self.row(pair[1]).get("kernel_details", [])
        return any(not each.get("digest") for each in kernels) and not _load_the_same_binaries(pair)


def _host_ratios_in_turns(pair: Pair) -> list[float]:
    """Gives the log ratio of the host times in each pair of processes.

    It is taken sample by sample, since a busy host has two speeds, and two medians may each fall on
    one.
    """
    visits = zip(pair[0].host_timings, pair[1].host_timings, strict=False)
    return [median(map(log_ratio, base.samples, new.samples)) for base, new in visits]


def _load_the_same_binaries(pair: Pair) -> bool:
    """Whether both sides loaded the very same native files, apart from Triton's launchers.

    What was built for one side may differ from the other's in any way.
    """
    base, new = (each.latest.software for each in pair)
    if not (base and new) or pair[0].side.python != pair[1].side.python:
        return False
    differing = map(Path, set(base.libraries) ^ set(new.libraries))
    return all(path.name.startswith(("cuda_utils", "__triton_launcher")) for path in differing)
