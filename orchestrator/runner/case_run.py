"""One case on its way through the loop, with a measurement for each side and implementation."""

from collections import defaultdict
from collections.abc import Callable

from orchestrator.analysis.verdicts.counts import Counts, moves_in_every_pair
from orchestrator.protocol.cases import Case, Tag
from orchestrator.protocol.replies import Declarations
from orchestrator.runner.checks.base_answers import BaseAnswers
from orchestrator.runner.checks.base_outputs import InputMismatch
from orchestrator.runner.checks.trials import TrialAnswers
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.side import Side

# A count that differs between the sides is taken again in up to three more pairs.
_MOST_COUNTED_PASSES = 4


class CaseRun:
    """Holds the measurements and the progress of the cases that share one id, one for each side."""

    def __init__(
        self, cases: dict[Side, Case], wants: Callable[[Case, Tag], bool], tag: Tag = None
    ) -> None:
        """Makes the run of these cases. `wants` says whether an implementation was selected."""
        self.cases = cases
        self.case = list(cases.values())[-1]  # the newest side's options steer the sampling
        self.sides = list(cases)
        self.passes = self.host_passes = 0
        self.most_passes: int | None = None  # with no budget, where passes are costly
        self.scarce_memory: str | None = None  # "host" or "GPU", if two sides do not fit in it
        self.declared_baselines: set[str] = set()  # wanted or not
        # BASE's outputs stay here until NEW's have been checked against them.
        self.base_outputs: dict[Tag, BaseAnswers] = {}
        self.input_mismatches: dict[Tag, InputMismatch] = {}
        self.trials: dict[Tag, TrialAnswers] = defaultdict(TrialAnswers)
        self._wants = wants
        # Baselines are known only once a body has run, so these stand for all until then.
        self._measurements: dict[tuple[Side, Tag], Measurement] = {
            (side, tag): Measurement(side, case, tag) for side, case in cases.items()
        }
        self._declared: set[Side] = set()

    def replace_case(self, side: Side, case: Case) -> None:
        """Swaps a side's case for another. Call it before anything has been measured."""
        self.case = self.cases[side] = case
        for measurement in self.measurements(side):
            measurement.replace_case(case)

    def limit_passes(self, most: int) -> None:
        """Sets the most passes that a comparison with no budget spends on this case."""
        self.most_passes = most

    def separate_sides(self, memory: str | None) -> None:
        """Records which memory, if any, is too small for both sides at once."""
        self.scarce_memory = memory

    def start_again(self) -> None:
        """Forgets what either side has found in the first pass, which is under way."""
        self.base_outputs.clear()
        for measurement in self.measurements():
            measurement.forget_processes()

    def end_pass(self) -> None:
        self.passes += 1

    def end_host_pass(self) -> None:
        self.host_passes += 1

    def keep_base_outputs(self, tag: Tag, answers: BaseAnswers) -> None:
        self.base_outputs[tag] = answers

    def take_base_outputs(self, tag: Tag) -> BaseAnswers | None:
        return self.base_outputs.pop(tag, None)

    def add_input_mismatch(self, tag: Tag, mismatch: InputMismatch) -> None:
        self.input_mismatches[tag] = mismatch

    def take_described_mismatches(self) -> list[InputMismatch]:
        """Removes and returns the mismatches for which every side's set-up has been run again."""
        mismatches = self.input_mismatches
        ready = [tag for tag, each in mismatches.items() if len(each.set_ups) == len(self.sides)]
        return [mismatches.pop(tag) for tag in ready]

    def declare(self, side: Side, declarations: Declarations) -> None:
        """Adds a measurement for each selected implementation that a side's body has declared."""
        if side in self._declared:
            return
        self._declared.add(side)
        self.declared_baselines.update(filter(None, declarations.implementations))
        for tag in declarations.implementations:
            if self._wants(self.case, tag):
                new = Measurement(side, self.cases[side], tag)
                self._measurements.setdefault((side, tag), new).declare(declarations)
            else:
                self._measurements.pop((side, tag), None)

    def measurements(self, side: Side | None = None) -> list[Measurement]:
        return [each for each in self._measurements.values() if side in (None, each.side)]

    def measurement(self, side: Side, tag: Tag) -> Measurement | None:
        return self._measurements.get((side, tag))

    def due(self, side: Side | None = None) -> list[Measurement]:
        """Returns the measurements that this pass has yet to take."""
        live = (each for each in self.measurements(side) if each.is_live)
        return [each for each in live if len(each.processes) <= self.passes]

    def due_on_host(self, side: Side | None = None) -> list[Measurement]:
        """Returns the measurements whose host time this pass has yet to take."""
        wanted = (each for each in self.measurements(side) if each.needs_host_time)
        return [each for each in wanted if len(each.host_visits) <= self.host_passes]

    @property
    def why_apart(self) -> str:
        """The note for a row whose sides could not take turns."""
        memory = self.scarce_memory
        return f"too large to hold twice in {memory} memory, so the sides alternated by process"

    def counted_pairs(self, tag: Tag) -> list[tuple[Counts, Counts]]:
        """Returns BASE's and NEW's counts, for each pass that took both."""
        found = [self.measurement(side, tag) for side in self.sides]
        if len(found) < 2 or not (found[0] and found[1]):
            return []
        base, new = found[0].judged_counts(), found[1].judged_counts()
        return [(base[number], new[number]) for number in base if number in new]

    def needs_recount(self, tag: Tag) -> bool:
        """Whether the counts have differed in every pair so far, and should be taken again.

        A count that only some calls raise can differ by chance, but not in every process.
        """
        pairs = self.counted_pairs(tag)
        if not pairs or self.passes >= _MOST_COUNTED_PASSES:
            return False
        moves = moves_in_every_pair(pairs)
        return bool(moves.rises or moves.falls)

    def sides_in_order(self) -> list[Side]:
        """Returns the sides in this pass's order. Each goes first in every other pass."""
        return self.sides[::-1] if self.passes % 2 else list(self.sides)
