"""Finds the first slow commit, by measuring each candidate side by side with a good one."""

import contextlib
import math
import re
import shutil
import sys
from collections.abc import Callable, Iterator

from orchestrator.analysis.paired.bisection import narrow
from orchestrator.analysis.verdicts.commands import reproducing_filter
from orchestrator.analysis.verdicts.verdict import Judgement, Verdict
from orchestrator.errors import Error, Interrupted, UsageError, suggestion
from orchestrator.planning.selection import Selection
from orchestrator.process.building import BuildFailed
from orchestrator.report.bisection import Search, Step
from orchestrator.report.verdicts import wording
from orchestrator.runner.context import RunContext, open_run
from orchestrator.runner.events import Listener
from orchestrator.runner.side import Side
from orchestrator.vcs import repository
from orchestrator.vcs.checkouts import CheckoutFailed
from orchestrator.vcs.repository import Commit
from orchestrator.workflows.live import explaining, lending, overlays, sides
from orchestrator.workflows.live.commands import with_command
from orchestrator.workflows.live.comparison import Comparison
from orchestrator.workflows.live.import_guard import SuiteDoesNotFit
from orchestrator.workflows.live.overlays import InstallFailed
from orchestrator.workflows.live.sides import Workspace
from orchestrator.workflows.options import LiveOptions, Scope
from orchestrator.workflows.run import only_side


def bisect(
    ends: tuple[str, str],
    scope: Scope,
    live: LiveOptions,
    emit: Listener,
    package: str | None = None,
) -> tuple[Search, Verdict]:
    """Searches from GOOD to BAD, and returns the search with its final verdict.

    That verdict has the command that reproduces it.

    With a `package`, the ends are versions of it, and each of its releases stands for a commit.
    """
    if not scope.selection.filters:
        raise UsageError("name the row to follow with --filter ID; `list` shows the ids")
    if scope.conditions.explain:
        explaining.ensure_writable(scope.conditions.explain)
    workspace = None if package else sides.find_workspace(scope.suite, live.build)
    line = _commits(workspace, ends) if workspace else _releases(str(package), ends)
    with open_run(scope.conditions, emit) as context:

        def make_side(commit: Commit) -> Side:
            if workspace:
                return sides.SideMaker(context, workspace).make(commit)
            return overlays.laid_over(
                only_side(scope.suite), [commit.subject], context.scratch, emit
            )

        search = _Bisector(context, make_side, workspace, scope.selection, live).search(line)
    shown = search.last if search.last and search.last.verdict else search.steps[0]
    if package:
        live = live._replace(base_with=[shown.base.subject], new_with=[shown.commit.subject])
        return search._replace(package=package), with_command(search.verdict, [], scope, live)
    return search, with_command(search.verdict, [shown.base, shown.commit], scope, live)


def _commits(workspace: Workspace, ends: tuple[str, str]) -> list[Commit]:
    good, bad = (repository.resolve(workspace.top, end) for end in ends)
    if good == bad:
        raise UsageError(f"GOOD and BAD are the same commit, {good.short}")
    return repository.line_between(workspace.top, good, bad)


def _releases(package: str, ends: tuple[str, str]) -> list[Commit]:
    """Lists a package's releases from GOOD to BAD, each dressed as a commit."""
    versions = overlays.released_versions(sys.executable, package)
    plain = [re.sub(r"(\.0)+$", "", each.removeprefix("v")) for each in (*ends, *versions)]
    for end, typed in zip(plain[:2], ends, strict=True):
        if end not in plain[2:]:
            raise UsageError(
                f"{package} has no release {typed} here. {suggestion(typed, versions)}"
            )
    good, bad = (plain[2:].index(end) for end in plain[:2])
    if good == bad:
        raise UsageError(f"GOOD and BAD are the same release, {versions[good]}")
    line = versions[good : bad + 1] if good < bad else versions[bad : good + 1][::-1]
    return [Commit(version, (), f"{package}=={version}") for version in line]


class _Bisector:
    def __init__(
        self,
        context: RunContext,
        make_side: Callable[[Commit], Side],
        workspace: Workspace | None,
        selection: Selection,
        live: LiveOptions,
    ) -> None:
        self._context, self._make_side, self._workspace = context, make_side, workspace
        self._selection, self._live = selection, live
        self._repeats, self._row = 1, ""
        self._kept: dict[Commit, Side] = {}
        self._suite_owner: Side | None = None
        self._steps: list[Step] = []

    def search(self, line: list[Commit]) -> Search:
        """Confirms that the line's last commit is slower than its first, and then narrows it."""
        good, bad = line[0], line[-1]
        for commit in (good, bad):
            self._kept[commit] = self._make_side(commit)
        self._suite_owner = self._kept[bad] if self._live.same_suite else None
        self._context.factory.keep_caches_of(self._lent(self._kept[good]))

        whole = self._choose_row(self._compare(good, bad))
        self._note(Step(good, bad, whole.is_binding_regression, whole))
        if not whole.is_binding_regression:
            return Search(self._steps, [], None)
        self._row = whole.id
        self._selection = self._selection._replace(filters=(reproducing_filter(whole),), shard=None)
        self._repeats = math.ceil(math.log2(len(line)))
        return self._search_line(line, self._steps[0])

    def _search_line(self, line: list[Commit], whole: Step) -> Search:
        """Narrows a line of commits, and goes on into the merged branch if it ends at a merge.

        `whole` is the step that compared the line's two ends.
        """
        try:
            fast, slow = narrow(len(line), lambda n: self._step(line[0], line[n], whole).slow)
        except Interrupted:
            self._say_candidates(line)
            raise
        # A wrong turn, or a slowdown spread over many commits, shows in the last step alone.
        last = self._step(line[fast], line[slow], whole)
        found = Search(self._steps, line[fast + 1 : slow + 1], last)
        if slow == fast + 1 and last.slow and (branch := self._merged_line(line[slow], line[fast])):
            tip = self._step(branch[0], branch[-1], whole)
            if tip.slow:
                return self._search_line(branch, tip)
        return found

    def _say_candidates(self, line: list[Commit]) -> None:
        """Prints the commits that are left, so that an interrupted search can be taken up."""
        known = {
            line.index(s.commit): s.slow
            for s in self._steps
            if s.base == line[0] and s.commit in line
        }
        slow = min((n for n in known if known[n]), default=len(line) - 1)
        fast = max((n for n in known if known[n] is False and n < slow), default=0)
        listed = [
            f"  {each.short} {wording.one_line(each.subject)}" for each in line[fast + 1 : slow + 1]
        ]
        resume = f"To go on, bisect from {line[fast].short} to {line[slow].short}."
        self._context.say("\n".join(["The first slow one is among:", *listed, resume]))

    def _merged_line(self, merge: Commit, fast_parent: Commit) -> list[Commit] | None:
        """Lists the commits that a merge of two parents brought in, from where they forked."""
        if not self._workspace:
            return None
        top, others = self._workspace.top, set(merge.parents) - {fast_parent.hash}
        if len(others) != 1 or not (tip := repository.find_commit(top, others.pop())):
            return None
        fork = repository.merge_base(top, fast_parent.hash, tip.hash)
        return repository.line_between(top, fork, tip) if fork and fork != tip else None

    def _choose_row(self, found: Judgement) -> Verdict:
        judged = [verdict for verdict in found.verdicts if _is_judged(verdict)]
        if not judged:
            is_new = any(each.code == "added" for each in found.verdicts)
            lend = " --same-suite lends GOOD the benchmarks of BAD." if is_new else ""
            raise Error(f"GOOD and BAD cannot be compared: {_why_unjudged(found)}.{lend}")
        worst = max(judged, key=lambda each: (each.is_binding_regression, each.ratio or 0))
        if len(found.verdicts) > 1:
            self._context.say(f"of {len(found.verdicts)} rows, the worst is {worst.id}")
        return worst

    def _step(self, base: Commit, commit: Commit, whole: Step) -> Step:
        """Judges one commit against a good one. One that cannot be measured is skipped."""
        for step in self._steps:
            if (step.base, step.commit) == (base, commit):
                return step
        try:
            found = self._compare(base, commit)
        except (BuildFailed, CheckoutFailed) as error:
            self._context.say(str(error))
            what = "build" if isinstance(error, BuildFailed) else "checkout"
            return self._note(Step(base, commit, None, None, f"its {what} failed"))
        except InstallFailed as error:
            self._context.say(str(error))
            return self._note(Step(base, commit, None, None, "it cannot be installed"))
        except SuiteDoesNotFit as error:
            self._context.say(str(error))
            return self._note(Step(base, commit, None, None, "the lent suite does not fit it"))
        judged = sorted(filter(_is_judged, found.verdicts), key=lambda each: each.id != self._row)
        verdict = next(iter(judged), None)
        if verdict is None:
            return self._note(Step(base, commit, None, None, _why_unjudged(found)))
        whole_ratio = None
        if whole.verdict and whole.verdict.time == "slower":
            whole_ratio = whole.verdict.ratio
        if verdict.verdict == "inconclusive" and verdict.ratio and whole_ratio:
            halfway = max(math.sqrt(whole_ratio), 1 + self._live.policy.threshold)
            remark = "unclear; the likelier taken"
            return self._note(Step(base, commit, verdict.ratio > halfway, verdict, remark))
        return self._note(Step(base, commit, verdict.is_binding_regression, verdict))

    def _note(self, step: Step) -> Step:
        change = wording.change(step.verdict.ratio) if step.verdict else step.remark
        self._context.say(f"{step.commit.short} is {step.label}: {change}")
        self._steps.append(step)
        return step

    def _compare(self, base: Commit, new: Commit) -> Judgement:
        with self._side(base) as one, self._side(new) as other:
            comparison = Comparison(
                self._context,
                (one, other),
                self._selection,
                self._live,
                self._workspace,
                self._repeats,
            )
            return comparison.run().judgement

    @contextlib.contextmanager
    def _side(self, commit: Commit) -> Iterator[Side]:
        """Yields a commit's side, and then removes its files unless it is GOOD or BAD."""
        side = self._kept.get(commit) or self._make_side(commit)
        yield self._lent(side)
        self._context.pool.retire_all()
        folder = side.checkout.folder if side.checkout else side.overlay
        if commit not in self._kept and folder:
            shutil.rmtree(folder, ignore_errors=True)

    def _lent(self, side: Side) -> Side:
        return lending.with_suite_of(self._suite_owner, side) if self._suite_owner else side


def _is_judged(verdict: Verdict) -> bool:
    """Whether a verdict tells good from bad. With no GPU it may do so without a ratio."""
    has_no_time = verdict.code in ("same_machine_code", "not_timed")
    return bool(verdict.ratio) or verdict.verdict == "regressed" or has_no_time


def _why_unjudged(found: Judgement) -> str:
    if found.verdicts:
        return found.verdicts[0].reason or found.verdicts[0].verdict
    if found.failures:
        return f"{found.failures[0].id} failed"
    return "nothing that was selected could run"
