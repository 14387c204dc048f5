"""Turns all that a comparison measured into findings, and has the policy judge them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.analysis.verdicts.finding import Breakage, Finding, Gap, Moves
from orchestrator.analysis.verdicts.lost_checks import check_moves
from orchestrator.analysis.verdicts.policy import decide
from orchestrator.analysis.verdicts.verdict import Judgement, Policy
from orchestrator.planning import project
from orchestrator.protocol import ids
from orchestrator.protocol.cases import Tag
from orchestrator.report import failures, summary
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.events import Failure, FailureSeen
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.side import Side
from orchestrator.workflows.live.pair_judge import PairJudge
from orchestrator.workflows.live.pairs import live_pairs, measured_pairs

# These refuse to time a call. They hold it to nothing that its benchmark declared.
_GATES_OF_MEASURING = (
    "cold cache",
    "compiling while sampling",
    "lost records",
    "memory growth",
    "unfinished work",
    "warm cache",
)
_VARYING = re.compile(r"0x[0-9a-f]+|\S*/\S+|\d+(\.\d+)?( [KMG]iB)?")  # what like errors differ in


class Findings:
    """Gives every row a finding, including those that broke or that one side lacks."""

    def __init__(
        self,
        sides: tuple[Side, Side],
        judge: PairJudge,
        scripts: Mapping[str, str],
        say: Callable[[str], None],
    ) -> None:
        """`scripts` has each script's group, by the text that names it in a failure."""
        self._sides, self._judge, self._scripts, self._say = sides, judge, scripts, say
        self._skips: dict[str, str] = {}

    def judgement(
        self,
        case_runs: Sequence[CaseRun],
        of_pair: Callable[[CaseRun, Tag], Finding | None],
        seen: Sequence[FailureSeen],
        policy: Policy,
        is_partial: bool = False,
        working_groups: Iterable[str] = (),
    ) -> Judgement:
        """Collects the findings and the failures, and returns them with the policy's verdicts.

        `of_pair` gives the finding of a row that both sides measured, or None to leave it out.

        A comparison that `is_partial` was stopped, so a row that one side lacks means nothing.
        """
        row_ids = {each.id for case_run in case_runs for each in case_run.measurements()}
        of_files = [each for each in seen if each.name not in row_ids]
        findings = []
        for case_run in case_runs:
            pairs = measured_pairs(case_run)
            for tag in dict.fromkeys(each.tag for each in case_run.measurements()):
                if tag in pairs:
                    found = of_pair(case_run, tag)
                else:
                    found = self._of_broken(case_run, tag, of_files)
                    if not found and not is_partial:
                        found = self._of_uncompared(case_run, tag)
                if found:
                    findings.append(found)
        files = dict(self._of_files(of_files))
        verdicts = decide([*findings, *files.values()], policy, working_groups)
        names = [*(each.id for each in findings), *files]
        fails = {name: verdict.fails for name, verdict in zip(names, verdicts, strict=True)}
        recorded = [
            failures.record(each, "new", fails.get(each.name, True))
            if each.side == self._sides[1].name
            else failures.record(each, "base", fails=False)
            for each in seen
        ]
        for line in summary.skip_lines(self._skips):
            self._say(line)
        return Judgement(verdicts[: len(findings)], recorded, self._skips, findings=findings)

    def _of_files(self, seen: Sequence[FailureSeen]) -> Iterator[tuple[str, Finding]]:
        """Yields a finding for each file or script that broke, which is blamed as a row is."""
        for name in dict.fromkeys(each.name for each in seen):
            group = self._scripts.get(name) or name.partition("/")[0].removesuffix(".py")
            base, new = (_breakage(_failure_of(name, side, seen)) for side in self._sides)
            row_id = f"{ids.safe(group)}/{name}"
            yield name, Finding(id=row_id, benchmark=name, base_breakage=base, new_breakage=new)

    def _of_broken(
        self, case_run: CaseRun, tag: Tag, of_files: Sequence[FailureSeen]
    ) -> Finding | None:
        """Gives the finding of a row that broke on NEW or that NEW mended, and otherwise None."""
        is_script = case_run.case.group in self._scripts.values()
        breakages, remarks, failed = [], [], []
        for side in self._sides:
            failure = _own_failure(case_run, side, tag)
            if failure:
                failed.append(side.name)
            elif side not in case_run.sides:
                failure = _failure_of(case_run.case.spec.file, side, of_files)
                if failure:
                    remarks.append(f"its file does not import on {side.name}")
            breakages.append(_breakage(failure, has_declarations=not is_script))
        base, new = breakages
        measurement = case_run.measurement(self._sides[1], tag)
        is_mended = measurement and (
            measurement.is_untimed or (measurement.is_live and measurement.processes)
        )
        if not new and not (base and is_mended):
            return None
        if failed:
            remarks.insert(0, f"failed on {' and on '.join(failed)}")
        lone = self._lone(case_run, tag)
        return replace(lone, base_breakage=base, new_breakage=new, remarks=tuple(remarks))

    def _of_uncompared(self, case_run: CaseRun, tag: Tag) -> Finding | None:
        """Gives the finding of a row that was not compared, or None if every side skips it."""
        base, new = (case_run.measurement(side, tag) for side in self._sides)
        present = [each for each in (base, new) if each]
        if all(each.skip and not each.is_untimed for each in present):
            self._skips[present[-1].id] = str(present[-1].skip)
            return None
        gap, remark = self._gap(case_run, tag, base, new)
        moves = Moves()
        if base and new and base.processes and new.processes and not base.failure:
            moves = check_moves(self._judge.row(base), self._judge.row(new))
        return replace(self._lone(case_run, tag), gap=gap, remarks=(remark,), moves=moves)

    def _gap(
        self, case_run: CaseRun, tag: Tag, base: Measurement | None, new: Measurement | None
    ) -> tuple[Gap, str]:
        """Says why a row was not compared, as a `Gap` and as a remark for its verdict."""
        if new and new.is_live and (tag in live_pairs(case_run) or not new.processes):
            return "budget", "not measured: the budget was spent first"
        if not base:
            return "added", ""
        is_lost = not new or (new.skip and not new.is_untimed)
        if is_lost and (base.is_live or base.is_untimed) and self._is_unedited(case_run):
            why = f"skipped on {new.side.name}: {new.skip}" if new else "only BASE has it"
            return "vanished", f"{why}, though its benchmark's source is the same"
        if not new:
            return "removed", ""
        # The side that has lost its kernel comes first.
        skipped = min((each for each in (base, new) if each.skip), key=lambda m: m.is_untimed)
        return "skipped", f"skipped on {skipped.side.name}: {skipped.skip}"

    def _is_unedited(self, case_run: CaseRun) -> bool:
        """Whether a benchmark's file is the same on both sides, and so are the suite's helpers.

        A script reports its own vanished rows, and a library may drop an autotuner's configs.
        """
        case = case_run.case
        if case.group in self._scripts.values() or case.config is not None:
            return False
        base, new = (_own_source(side.project.suite, case.spec.file) for side in self._sides)
        return base == new

    def _lone(self, case_run: CaseRun, tag: Tag) -> Finding:
        """Starts a finding with whatever either side measured of the row."""
        base, new = (case_run.measurement(side, tag) for side in self._sides)
        named = new or base
        assert named
        has_run = new and new.processes and not new.failure
        return Finding(
            id=named.id,
            benchmark=case_run.case.spec.name,
            baseline=tag,
            base_seconds=self._seconds(base),
            new_seconds=self._seconds(new),
            checked=new.latest.check.by if new and has_run else None,
        )

    def _seconds(self, measurement: Measurement | None) -> float | None:
        is_measured = measurement and measurement.is_live and measurement.timings
        return self._judge.row(measurement)["seconds"] if measurement and is_measured else None


def _own_failure(case_run: CaseRun, side: Side, tag: Tag) -> Failure | None:
    """Gives a row's failure on one side. A body that broke fails its baselines too."""
    measurement = case_run.measurement(side, tag) or case_run.measurement(side, None)
    return measurement.failure if measurement else None


def _failure_of(name: str, side: Side, seen: Sequence[FailureSeen]) -> Failure | None:
    return next(
        (each.failure for each in seen if (each.name, each.side) == (name, side.name)), None
    )


def _breakage(failure: Failure | None, has_declarations: bool = False) -> Breakage | None:
    """Reduces a failure to a signature, so that the two sides' failures can be compared.

    Two errors are alike if they start and end alike, but for their figures and paths.
    """
    if failure is None:
        return None
    if gates := sorted({fault.gate for fault in failure.faults}):
        is_declared = has_declarations and any(each not in _GATES_OF_MEASURING for each in gates)
        return Breakage(", ".join(gates), is_gate=True, is_declared=is_declared)
    lines = failure.cause.strip().splitlines()
    sentences = (line.partition(". ")[0] for line in lines[:1] + lines[-1:])
    return Breakage(_VARYING.sub("#", "\n".join(sentences)))


def _own_source(suite: Path, file: str) -> dict[Path, bytes]:
    own = [Path(file), *project.helpers(suite)]
    return {each: (suite / each).read_bytes() for each in own if (suite / each).is_file()}
