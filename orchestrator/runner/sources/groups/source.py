"""A group of benchmarks as a source of cases. Its workers are pooled, and can open any case."""

import itertools
from collections.abc import Iterator

from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case
from orchestrator.protocol.catalog import REPEATED
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.client import Failed
from orchestrator.runner.context import RunContext
from orchestrator.runner.sources.source import CaseSource, Stage, Visit
from orchestrator.runner.workers.factory import WorkerKey
from orchestrator.runner.workers.preload import Preloader


def by_group(context: RunContext, case_runs: list[CaseRun]) -> list[CaseSource]:
    """Returns a source for each group among these case runs."""
    groups = itertools.groupby(case_runs, key=lambda each: each.case.group)
    return [GroupSource(context, list(of_group)) for _, of_group in groups]


class GroupSource(CaseSource):
    has_standalone_cases = True

    def __init__(self, context: RunContext, case_runs: list[CaseRun]) -> None:
        self._case_runs, self.group = case_runs, case_runs[0].case.group
        self.sides = list(dict.fromkeys(side for each in case_runs for side in each.sides))
        self._pool, self._factory, self._say = context.pool, context.factory, context.say
        self._preloader = Preloader(self._pool, context.resources.cpus, self._factory.max_memory)

    @property
    def case_runs(self) -> list[CaseRun]:
        return self._case_runs

    def visits(self, stage: Stage) -> Iterator[Visit]:
        def order(case_run: CaseRun) -> tuple[int, int, str]:
            return stage.measure_of(case_run).order(case_run.sides[0], case_run.case)

        pending = sorted(filter(stage.due_sides, self.case_runs), key=order)
        if pending:
            self._preload(pending, stage)
        for each in sorted(pending, key=lambda each: (order(each), -stage.schedule.priority(each))):
            while sides := stage.due_sides(each):
                if is_apart := bool(each.scarce_memory):
                    self._pool.retire_all()
                yield Visit(each, sides[:1] if is_apart else sides)
                if is_apart:
                    self._pool.retire_all()

    def worker(self, key: WorkerKey, case: Case) -> Worker:
        return self._pool.with_file(key, case.spec.file)

    def stop_workers(self) -> None:
        self._pool.retire_all()

    def recover_from(self, failed: Failed) -> None:
        self.stop_workers()

    def separate_sides(self, case_run: CaseRun, memory: str) -> None:
        case_run.separate_sides(memory)
        self._say(f"{case_run.case.id}: {case_run.why_apart}")

    def end_pass(self) -> None:
        self._pool.end_pass()

    def close(self) -> None:
        if self._pool.lasting_side is None:
            self._pool.retire_all()

    def _preload(self, pending: list[CaseRun], stage: Stage) -> None:
        """Has the workers of this stage, and spares for later passes, begin their imports."""
        files = _first_files(pending, stage)
        self._reuse_discovery_workers(files)
        # Spares would only be in the way of a measure that starts its own processes.
        are_pooled = all(
            each.case.measure in REPEATED and not each.scarce_memory for each in pending
        )
        later_passes = max(map(stage.schedule.passes_left, pending)) - 1
        self._preloader.load(files, later_passes if are_pooled and stage.is_traced else 0)

    def _reuse_discovery_workers(self, files: dict[WorkerKey, str]) -> None:
        """Turns a plain worker that no case needs into the traced one.

        That is safe because it has only imported.
        """
        for key in [each for each in files if each.kind == "traced"]:
            plain = key._replace(kind="plain")
            if plain in self._pool and plain not in files:
                self._pool.reassign(plain, key)


def _first_files(pending: list[CaseRun], stage: Stage) -> dict[WorkerKey, str]:
    """Returns the file that each pooled worker of the next pass will import first."""
    files: dict[WorkerKey, str] = {}
    for case_run in (each for each in pending if not each.scarce_memory):
        for side in case_run.sides_in_order():
            for key in stage.measure_of(case_run).pooled_workers(case_run, side):
                files.setdefault(key, case_run.cases[side].spec.file)
    return files
