"""Makes the finding for a row whose kernels were compiled but not run, for want of a GPU."""

from dataclasses import replace

from orchestrator.analysis.causes.explanations import explain, explain_host
from orchestrator.analysis.causes.ranking import ranked
from orchestrator.analysis.paired import sameness
from orchestrator.analysis.verdicts import in_place
from orchestrator.analysis.verdicts.accuracy import error_moves
from orchestrator.analysis.verdicts.counts import counts_of, moves_in_every_pair
from orchestrator.analysis.verdicts.finding import Finding, Moves, joined, of_two_rows
from orchestrator.analysis.verdicts.lost_checks import check_moves
from orchestrator.protocol.row import Row

_OTHER_WORK = {
    "index_tensors": "a small tensor of integers, such as sizes or offsets, holds other values",
    "compile_options": "torch.compile has other options",
    "other_configs": "the autotune configs differ, or their machine code or launches do",
    "native_arguments": "the Python before a native launch differs, so its arguments may",
}


def compare_machine_code(base: Row, new: Row, host: Moves) -> Finding:
    """Compares two rows by their machine code, launches and counts.

    `host` is how the host's time up to the launch moved.
    """
    is_same = sameness.on_device(base, new)
    target = new["environment"].get("target", "the target")
    same = f"not timed: this rests on the same machine code for {target}, launched the same way"
    counts = moves_in_every_pair([(counts_of(base), counts_of(new))])
    counts = in_place.meaningful_moves(counts, base, new)
    explanations = explain_host(base, new) if host.rises else ()
    if counts.rises or not is_same:
        explanations += _differences(base, new)
    return replace(
        of_two_rows(base, new),
        gap="same_machine_code" if is_same else "other_machine_code",
        moves=joined(check_moves(base, new), error_moves(base, new), counts, host),
        remarks=(same if is_same else "changed, but not timed: there is no GPU",),
        explanations=tuple(dict.fromkeys(explanations)),
    )


def _differences(base: Row, new: Row) -> tuple[str, ...]:
    causes = ranked(base, new, None)
    others = [text for key, text in _OTHER_WORK.items() if sameness.differ_in(key, base, new)]
    if not causes and sameness.differ_in("operations_digest", base, new):
        others.append("a torch op gets other arguments")
    return (*causes[:1], *others, *explain(base, new))
