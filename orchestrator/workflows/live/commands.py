"""The command that repeats a comparison."""

import dataclasses
import shlex
from collections.abc import Sequence

from orchestrator.analysis.verdicts.commands import PROGRAM, reproducing_filter
from orchestrator.analysis.verdicts.verdict import Judgement, Policy, Verdict
from orchestrator.planning import search_paths
from orchestrator.protocol import secrets
from orchestrator.runner.conditions import Conditions
from orchestrator.vcs.repository import Commit
from orchestrator.workflows.options import LiveOptions, Scope

_REPEATED_FLAGS = ("suite", "device", "target", "seed", "autotune")


def with_commands(
    judgement: Judgement, commits: Sequence[Commit | None], scope: Scope, live: LiveOptions
) -> Judgement:
    verdicts = [with_command(each, commits, scope, live) for each in judgement.verdicts]
    return judgement._replace(verdicts=verdicts)


def with_command(
    verdict: Verdict, commits: Sequence[Commit | None], scope: Scope, live: LiveOptions
) -> Verdict:
    """Gives a regression the `ab` that measures its row again, with the revisions pinned."""
    if verdict.verdict != "regressed":
        return verdict
    words = [*PROGRAM, "ab", *(each.short for each in commits if each)]
    words += ["--filter", reproducing_filter(verdict), *live.flags()]
    given, usual = scope._asdict() | scope.conditions._asdict(), Conditions()
    for name in _REPEATED_FLAGS:
        if given[name] not in (None, getattr(usual, name, None)):
            words += [f"--{name.replace('_', '-')}", str(given[name])]
    for name, texts in (
        ("script", scope.selection.scripts),
        ("baseline", scope.selection.baselines),
        ("advisory", live.policy.advisory),
    ):
        words += [f"--{name}={text}" for text in texts]
    if live.policy.threshold != Policy().threshold:
        words += ["--threshold", f"{100 * live.policy.threshold:g}%"]
    prefix = search_paths.shell_prefix(scope.suite)
    return dataclasses.replace(verdict, command=prefix + shlex.join(map(secrets.redact, words)))
