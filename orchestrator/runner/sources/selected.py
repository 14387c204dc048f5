"""Finds all that a selection names: the suite's groups, and then the scripts."""

from pathlib import Path

from orchestrator.errors import UsageError, suggestion
from orchestrator.planning import scripts
from orchestrator.planning.project import Project
from orchestrator.planning.selection import NoSuchBenchmark, Selection
from orchestrator.process.private_copy.spares import SpareCopies
from orchestrator.protocol import ids
from orchestrator.protocol.globs import names_case
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.context import RunContext
from orchestrator.runner.side import Side
from orchestrator.runner.sources.groups.discovery import Discovery
from orchestrator.runner.sources.scripts.source import ScriptSource


class Selected:
    """The suite's cases and the scripts that one command is to measure."""

    def __init__(
        self,
        context: RunContext,
        sides: list[Side],
        own: Project,
        selection: Selection,
        exactly: bool = False,
    ) -> None:
        """Plans the scripts, and starts nothing yet.

        `own` is the user's project, of which the sides may be checkouts. `exactly` is as
        `Discovery` takes it.
        """
        self._context, self._sides = context, sides
        self._selection, self._exactly = selection, exactly
        self.scripts, self._of_suite = scripts.plan(own, selection, Path.cwd())
        suits_scripts = not selection.measures or {"steady", "compile"} & {*selection.measures}
        if self.scripts and not suits_scripts:
            if not self._of_suite:
                raise UsageError("a script's rows have the measures steady and compile")
            self.scripts = []
        if self.scripts and context.conditions.thorough:
            context.say(
                "warning: --thorough needs a benchmark's inputs, so scripts get the usual gates"
            )
        self.in_suite: list[CaseRun] = []
        self._broken_files: list[str] = []
        self.skipped_in_suite: list[str] = []  # by --affected
        started = (each for each in self.scripts if each.group not in selection.unstarted)
        self.spare_copies = SpareCopies()
        self.script_sources = [
            ScriptSource(context, each, sides, selection, self.spare_copies) for each in started
        ]

    @property
    def case_runs(self) -> list[CaseRun]:
        return [*self.in_suite, *(c for each in self.script_sources for c in each.case_runs)]

    @property
    def broken(self) -> list[str]:
        """The files that did not import, and the scripts that did not reach their end."""
        return self._broken_files + [e.script.text for e in self.script_sources if e.is_broken]

    @property
    def skipped(self) -> list[str]:
        """The ids of the rows that --affected leaves out."""
        groups = {ids.safe(each.group) for each in self.scripts}
        of_scripts = (n for n in self._selection.unaffected if n.partition("/")[0] in groups)
        return [*self.skipped_in_suite, *of_scripts]

    def find_in_suite(self, will_measure: bool = True) -> list[CaseRun]:
        """Imports the suite's selected groups, and returns the case runs to measure."""
        if self._of_suite:
            discovery = Discovery(self._context, self._of_suite, self._exactly)
            found = discovery.find(self._sides, will_measure, may_match_nothing=bool(self.scripts))
            case_runs, self._broken_files = found
            for each in case_runs:
                # A row that only one side has is the change's doing, whatever it runs.
                if each.case.id in self._selection.unaffected and each.sides == self._sides:
                    self.skipped_in_suite.append(each.case.id)
                else:
                    self.in_suite.append(each)
        return self.in_suite

    def refuse_mistyped(self) -> None:
        """Raises if a filter, a parameter or a baseline has matched nothing.

        Call it once the scripts have run, since only that shows what their rows are.
        """
        if not self.scripts or self.broken:
            return
        cases = [each.case for each in self.case_runs]
        others = [name for each in self.script_sources for name in each.passed_over]
        rows = [(each.id, each.spec.name) for each in cases]
        rows += [(each.partition("@")[0], each.split("/")[1]) for each in self.skipped]
        # What a filter names may lie in another shard.
        filters = () if self._selection.shard else self._selection.filters
        for pattern in filters:
            spellings = (pattern, pattern.replace("/compile", "/steady"))
            if not any(names_case(each, *row) for row in rows for each in spellings):
                known = [*others, *(c.id for c in cases), *(name.split("/")[1] for name in others)]
                raise NoSuchBenchmark(
                    f"no benchmark matches {pattern}. {suggestion(pattern, known)}"
                )
        if self.skipped:  # their record was made with these parameters and baselines
            return
        axes = {name for case in cases for name in case.point.texts}
        for name in self._selection.params.keys() - axes:
            raise UsageError(
                f"no selected row has such a parameter {name}. {suggestion(name, axes)}"
            )
        tags = {each.tag for case_run in self.case_runs for each in case_run.measurements()}
        if self._selection.baselines and not (tags - {None} or any("@" in each for each in others)):
            names = ", ".join(self._selection.baselines)
            raise UsageError(f"--baseline {names} names no line of a script's perf_report")
