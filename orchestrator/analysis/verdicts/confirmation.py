"""Which stored verdicts are measured again side by side, and which of the two then holds.

`compare --confirm` and `ci` both follow it.
"""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.analysis.verdicts.finding import sweep_of
from orchestrator.analysis.verdicts.training_steps import step_of
from orchestrator.analysis.verdicts.verdict import Verdict


def needing_confirmation(stored: Sequence[Verdict]) -> list[Verdict]:
    """A row whose count rose brings those that could pay for it: its sweep, and their backward."""
    sweeps = {
        sweep_of(each.id, each.benchmark)
        for each in stored
        if each.code == "count_rose" and each.fails
    }
    in_sweeps = {each.id for each in stored if sweep_of(each.id, each.benchmark) in sweeps}
    # A verdict does not say whether it is of a script, and a row too many does no harm here.
    backward = {step_of(each, True)._replace(has_backward=True) for each in in_sweeps}
    return [
        each
        for each in stored
        if each.verdict != "removed"
        and (_is_in_doubt(each) or each.id in in_sweeps or step_of(each.id, True) in backward)
    ]


def vanished(stored: Sequence[Verdict]) -> list[Verdict]:
    """The machine may have dropped them, which shows if BASE now lacks them too."""
    return [each for each in stored if each.code == "vanished" and each.fails]


def _is_in_doubt(stored: Verdict) -> bool:
    """Exact counts too, since the last stored run may be older than the base."""
    return stored.suspect or stored.fails or (stored.ratio is None and stored.baseline is None)


def settle(stored: Verdict, live: Verdict | None, blind_spot: str | None = None) -> Verdict:
    """`blind_spot` says why the live comparison may not show what the stored runs did."""
    if not (stored.suspect or stored.fails):  # it was measured for the sake of its sweep, or is new
        return live if live and (live.fails or live.ratio or not stored.ratio) else stored
    if stored.code == "vanished" and not (live and (live.fails or live.code == "not_measured")):
        reason = f"not confirmed side by side (in the stored runs, {stored.reason})"
        return replace(stored, code="removed", fails=False, reason=reason, confirmation="cleared")
    if not live:
        return left_standing(stored, "it cannot run here")
    if live.verdict == "regressed" and (live.fails or not _stands_against(stored, live)):
        reason = f"confirmed side by side: {live.reason}"
        return replace(
            live, reason=reason, confirmation="confirmed", base_commit=stored.base_commit
        )
    if live.fails:
        return live
    if live.ratio is None or _stands_against(stored, live):
        return left_standing(stored, live.reason or live.verdict)
    if blind_spot:
        return left_standing(stored, f"{live.verdict} side by side, but {blind_spot}")
    return replace(
        live,
        reason=f"not confirmed side by side (in the stored runs, {stored.reason})",
        confirmation="cleared",
        # They name what a live comparison cannot vary, such as the version of torch.
        explanations=tuple(dict.fromkeys((*stored.explanations, *live.explanations))),
        command=stored.command if live.verdict == "inconclusive" else None,
        base_commit=stored.base_commit,
    )


def _stands_against(stored: Verdict, live: Verdict) -> bool:
    """An unclear time never clears a stored slowdown. Counts are exact, however noisy the time."""
    is_host_unclear = live.code == "maybe_slower" or live.new_host_seconds is None
    return stored.fails and (
        (stored.time == "slower" and live.time == "unclear")
        or (stored.code == "slower_host" and is_host_unclear)
    )


def left_standing(stored: Verdict, cause: str) -> Verdict:
    reason = "; ".join(filter(None, [stored.reason, f"the stored verdict stands: {cause}"]))
    return replace(stored, reason=reason, confirmation="stands")
