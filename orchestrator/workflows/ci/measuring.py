"""Calls the workflows that execute the project's code, with no token in the environment."""

import contextlib
import os
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from orchestrator.analysis.verdicts.verdict import Failure, Judgement, Policy
from orchestrator.errors import Error, UsageError
from orchestrator.planning import project, scripts
from orchestrator.report import failures, run_table
from orchestrator.report.progress import Progress
from orchestrator.runner.sampling import effort
from orchestrator.workflows import ab as ab_workflow
from orchestrator.workflows import options
from orchestrator.workflows import run as run_workflow
from orchestrator.workflows.ci import documents, github_api
from orchestrator.workflows.judged import Judged

_TOKENS = (*github_api.TOKEN_VARIABLES, "BUILDKITE_AGENT_ACCESS_TOKEN")


class Flags(NamedTuple):
    """The job's --flags, parsed."""

    given: options.Options
    is_thorough: bool = False

    @property
    def policy(self) -> Policy:
        return options.policy(self.given)

    @property
    def is_affected(self) -> bool:
        return bool(self.given.get("affected"))

    @property
    def needs_both_sides(self) -> bool:
        """Whether a history would spare a pull request nothing, as a script's rows need BASE's."""
        with contextlib.suppress(UsageError):  # the comparison reports it
            own = project.find(self.given.get("suite"), here := Path.cwd())
            planned = scripts.plan(own, options.selection(self.given), here)
            return self.is_affected or bool(planned.scripts)
        return True


class Measured(NamedTuple):
    """What came of one run, or of all its shards."""

    failures: Sequence[Failure] = ()
    has_rows: bool = False  # which were written
    has_untimed: bool = False  # kernels that need a GPU to be timed
    skips: Mapping[str, str] = MappingProxyType({})  # theirs among them

    @property
    def needs_base(self) -> bool:
        """Whether something broke that may have been broken before. A gate needs no such proof."""
        return bool(self.failures) and not any(each.gate for each in self.failures)


def run(flags: Flags, results: Path, shard: tuple[int, int] | None = None) -> Measured:
    """Measures this commit alone into `results`, after any thorough checks have passed."""
    if (checked := check(flags, shard)).failures:
        return checked
    how_much = effort.QUICK if flags.given.get("quick") else effort.DEFAULT
    with _running() as progress:
        outcome = run_workflow.run(_one_side(flags, shard=shard), how_much, progress, results)
    if table := run_table.render(outcome.rows, outcome.skips):
        print(table, flush=True)
    found = [failures.record(each) for each in outcome.failures]
    return Measured(found, bool(outcome.written), outcome.has_untimed, outcome.skips)


def check(flags: Flags, shard: tuple[int, int] | None = None) -> Measured:
    """Runs the thorough checks, if they were asked for."""
    if not flags.is_thorough:
        return Measured()
    with _running() as progress:
        scope = _one_side(flags, shard=shard, thorough=True)
        outcome = run_workflow.run(scope, effort.GATES_ONLY, progress)
    return Measured([failures.record(each) for each in outcome.failures])


def ab(flags: Flags, base: str, filters: Sequence[str] = ()) -> Judgement:
    """Compares HEAD with `base`, on the rows that `filters` name or else on all selected ones."""
    if filters:
        return _ab({**flags.given, "filter": filters, "affected": None}, base).judgement
    return _ab(flags.given, base).judgement


def compare(flags: Flags, base: str, shard: tuple[int, int] | None = None) -> Judged:
    """Runs a pull request's thorough checks and then its `ab`, with no use of the history."""
    is_idle = flags.is_affected and documents.are_all_that_changed(Path.cwd(), base)
    if not is_idle and (found := check(flags, shard)).failures and not found.needs_base:
        return Judged(Judgement([], found.failures), [])
    return _ab({**flags.given, "shard": shard, "is_one_of_joined_shards": bool(shard)}, base)


def _ab(given: options.Options, base: str) -> Judged:
    with _running() as progress:
        return ab_workflow.ab((base, "HEAD"), options.scope(given), options.live(given), progress)


def _one_side(flags: Flags, **more: object) -> options.Scope:
    autotune = None if flags.given.get("autotune") == "base" else flags.given.get("autotune")
    return options.scope({**flags.given, "autotune": autotune, "explain": None, **more})


@contextlib.contextmanager
def _running() -> Iterator[Progress]:
    """Shows progress, hides the tokens from the project's code, and turns a crash into an Error.

    After a crash, an earlier build's comment would otherwise be left to say "passed".
    """
    tokens = {name: os.environ.pop(name) for name in _TOKENS if name in os.environ}
    try:
        with Progress() as progress:
            yield progress
    except Error:
        raise
    except Exception as error:
        traceback.print_exc()
        raise Error(f"the orchestrator itself failed: {error!r}") from None
    finally:
        os.environ.update(tokens)
