"""Which stored verdicts are measured again side by side, and what then stands.

`compare --confirm` and `ci` both follow it.
"""

from dataclasses import replace

from orchestrator.analysis.verdicts.verdict import Verdict


def needs_confirming(stored: Verdict) -> bool:
    """Exact counts too, since the last stored run may be older than the base."""
    is_unjudged = stored.ratio is None and stored.baseline is None and stored.verdict != "removed"
    return stored.suspect or stored.fails or is_unjudged


def settle(stored: Verdict, live: Verdict | None, blind_spot: str | None = None) -> Verdict:
    """`blind_spot` says why the live comparison may not show what the stored runs did."""
    if not live:
        return left_standing(stored, "it cannot run here")
    if live.verdict == "regressed":
        confirmed = f"confirmed side by side: {live.reason}"
        return replace(live, reason=confirmed, base_commit=stored.base_commit)
    if live.ratio is None:
        is_worse = stored.ratio is not None or stored.fails
        return left_standing(stored, live.reason or live.verdict) if is_worse else live
    if stored.ratio is None and not stored.fails:
        return live
    if blind_spot:
        return left_standing(stored, f"{live.verdict} side by side, but {blind_spot}")
    return replace(
        live,
        reason=f"not confirmed side by side (in the stored runs, {stored.reason})",
        # They name what a live comparison cannot vary, such as the version of torch.
        explanations=tuple(dict.fromkeys((*stored.explanations, *live.explanations))),
        command=stored.command if live.verdict == "inconclusive" else None,
        base_commit=stored.base_commit,
    )


def left_standing(stored: Verdict, cause: str) -> Verdict:
    return replace(stored, reason=f"{stored.reason}; {STANDS}{cause}".removeprefix("; "))


STANDS = "the stored verdict stands: "
