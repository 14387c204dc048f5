"""The verdict of a row whose kernels were compiled, and not run, since there is no GPU."""

from orchestrator.analysis.causes.explanations import explain
from orchestrator.analysis.causes.ranking import ranked
from orchestrator.analysis.paired import sameness
from orchestrator.analysis.verdicts.accuracy import with_accuracy
from orchestrator.analysis.verdicts.counts import counts_of, moves_in_every_pair
from orchestrator.analysis.verdicts.lost_checks import lost_check
from orchestrator.analysis.verdicts.verdict import Policy, Verdict, concluded, with_regression
from orchestrator.protocol.row import Row

NOT_TIMED = "changed, but not timed"
_OTHER_WORK = {
    "index_tensors": "a small tensor of integers, such as sizes or offsets, holds other values",
    "compile_options": "torch.compile has other options",
    "other_configs": "the autotune configs differ, or their machine code or launches do",
}


def judge_machine_code(base: Row, new: Row, policy: Policy) -> Verdict:
    """Only an exact count, an error or a lost check can fail it."""
    is_same = sameness.on_device(base, new)
    target = new["environment"].get("target", "the target")
    same = f"not timed: this rests on the same machine code for {target}, launched the same way"
    counts = moves_in_every_pair([(counts_of(base), counts_of(new))])
    verdict = Verdict(
        id=new["id"],
        benchmark=new["benchmark"],
        baseline=new["baseline"],
        verdict="unchanged" if is_same else "inconclusive",
        reason="; ".join([same if is_same else f"{NOT_TIMED}: there is no GPU", *counts.falls]),
        explanations=() if is_same and not counts.rises else _differences(base, new),
    )
    verdict = with_regression(verdict, "; ".join(counts.rises) or None, policy)
    verdict = with_regression(
        with_accuracy(verdict, base, new, policy), lost_check(base, new), policy
    )
    return concluded(verdict, base["id"], policy)


def _differences(base: Row, new: Row) -> tuple[str, ...]:
    causes = ranked(base, new, None)
    others = [text for key, text in _OTHER_WORK.items() if sameness.differ_in(key, base, new)]
    if not causes and sameness.differ_in("operations_digest", base, new):
        others.append("a torch op gets other arguments")
    return tuple(dict.fromkeys((*causes[:1], *others, *explain(base, new))))
