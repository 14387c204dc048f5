"""Which stored verdicts are measured again side by side, and which of the two then holds.

`compare --confirm` and `ci` both follow it.
"""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.analysis.verdicts.finding import sweep_of
from orchestrator.analysis.verdicts.training_steps import step_of
from orchestrator.analysis.verdicts.verdict import Verdict


def needing_confirmation(stored: Sequence[Verdict]) -> list[Verdict]:
    """Picks the stored verdicts whose rows must be measured again side by side.

    A row whose count rose brings the rows that could pay for it: the rest of its sweep, and their
    backward passes.
    """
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
    """Picks the rows that fail for having vanished.

    The machine may have dropped them, which shows if BASE now lacks them too.
    """
    return [each for each in stored if each.code == "vanished" and each.fails]


def _is_in_doubt(stored: Verdict) -> bool:
    """Whether a stored verdict is suspect, fails, or had no time to compare with.

    Even an exact count is in doubt, since the last stored run may be older than the base.
    """
    return stored.suspect or stored.fails or (stored.ratio is None and stored.baseline is None)


def settle(stored: Verdict, live: Verdict | None, blind_spot: str | None = None) -> Verdict:
    """Chooses between a row's stored verdict and its live one, and says why in the reason.

    `blind_spot` says why the live comparison may not show what the stored runs did.
    """
    if not (stored.suspect or stored.fails):  # it was measured for the sake of its sweep, or is new
        return live if live and (live.fails or live.ratio or not stored.ratio) else stored
    if stored.code == "vanished" and not (live and (live.fails or live.code == "not_measured")):
        reason = f"not confirmed side by side (in the stored runs, {stored.reason})"
        return replace(stored, code="removed", fails=False, reason=reason, confirmation="cleared")
    if not live:
        return left_standing(stored, "it cannot run here")
    if live.verdict == "regressed" and (live.fails or not _is_too_unclear_to_clear(stored, live)):
        reason = f"confirmed side by side: {live.reason}"
        return replace(
            live, reason=reason, confirmation="confirmed", base_commit=stored.base_commit
        )
    if live.fails:
        return live
    if live.ratio is None or _is_too_unclear_to_clear(stored, live):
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


def _is_too_unclear_to_clear(stored: Verdict, live: Verdict) -> bool:
    """Whether the stored verdict fails on a time that the live comparison left unclear."""
    is_host_unclear = live.code == "maybe_slower" or live.new_host_seconds is None
    return stored.fails and (
        (stored.time == "slower" and live.time == "unclear")
        or (stored.code == "slower_host" and is_host_unclear)
    )


def left_standing(stored: Verdict, cause: str) -> Verdict:
    """Keeps a stored verdict, and adds to its reason why it could not be confirmed or cleared."""
    reason = "; ".join(filter(None, [stored.reason, f"the stored verdict stands: {cause}"]))
    return replace(stored, reason=reason, confirmation="stands")
