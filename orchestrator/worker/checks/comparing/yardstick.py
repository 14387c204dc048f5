"""Sets a result's error beside what moving the inputs by a rounding step does to the reference."""

import math
from typing import Any

from orchestrator.protocol.comparisons import Deviation, Yardstick
from orchestrator.worker import values
from orchestrator.worker.checks.comparing.tolerances import library, magnitudes, widened

_SPREADS = 8  # a normal error passes 6 of its spreads once in a billion elements


def measure(
    found: Any, expected: Any, moved: Any, seen: Deviation, input_epsilon: float
) -> Yardstick:
    """Returns how far the reference moved, and how many wrong elements that does not explain.

    `moved` is the reference's result on jittered inputs, and `seen` the plain comparison of `found`
    with `expected`.
    """
    tolerance = seen.tolerance
    unit = (tolerance and tolerance.scale) or 1.0
    movement_squares = reference_squares = 0.0
    changed = unexplained = 0
    pairs = values.paired_chunks(found, expected), values.paired_chunks(found, moved)
    for (ours, theirs), (_, other) in zip(*pairs, strict=True):
        ours, theirs, other = map(widened, (ours, theirs, other))
        movement, size = magnitudes(other - theirs), magnitudes(theirs)
        changed += int((movement > 0).sum())
        if not tolerance:
            continue
        counts = size != tolerance.filler if tolerance.filler else 1
        squares = (movement * counts / unit) ** 2
        movement_squares += float(squares.sum())
        reference_squares += float(((size * counts / unit) ** 2).sum())
        if seen.wrong:
            nearby = unit * _nearby(squares, expected.shape[-1] if expected.shape else 1) ** 0.5
            allowed = tolerance.atol + tolerance.rtol * size + _SPREADS * nearby
            differs = ~(abs(ours - theirs) <= allowed) & (ours != theirs)
            unexplained += int((differs & ((ours == ours) | (theirs == theirs))).sum())
    is_known = 0 < reference_squares < math.inf and movement_squares < math.inf
    movement = math.sqrt(movement_squares / reference_squares) if is_known else 0.0
    return Yardstick(movement, changed, input_epsilon, unexplained if tolerance else seen.wrong)


def _nearby(squares: Any, width: int) -> Any:
    """Returns the mean over each element's row or its column, whichever is larger.

    A weight's gradient has rows of very different sizes, and an element near zero in a large one.
    """
    table = squares.reshape(-1, width if len(squares) % width == 0 else len(squares))
    rows = table.mean(1)[:, None] + 0 * table  # broadcasts in torch and in numpy alike
    if len(table) < 8:  # a column this short has no reliable mean
        return rows.reshape(-1)
    return library(table).maximum(rows, table.mean(0)[None, :]).reshape(-1)
