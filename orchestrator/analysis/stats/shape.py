"""Spots samples that a median describes badly: those that drift, and those with two humps."""

from collections.abc import Sequence
from statistics import median

from orchestrator.analysis.stats.summary import FEWEST_FOR_AN_INTERVAL, median_interval, summarise

_FEWEST_SAMPLES = 3 * FEWEST_FOR_AN_INTERVAL  # so that each third has an interval for its median
_LEAST_DIFFERENCE = 0.05  # a smaller drift or gap is not worth a note on the row
_SMALLEST_HUMP = 0.2  # as a share of the samples; fewer are outliers, which a median ignores
_WIDTHS_APART = 4  # times both humps' quartile ranges; the halves of one hump are about 1 apart


def warnings(samples: Sequence[Sequence[float]]) -> list[str]:
    """Describes the odd shapes that most processes show. In only one, it is a disturbance."""
    found = []
    drifts = [change for change in map(_drift, samples) if change]
    if 2 * abs(sum(1 if change > 0 else -1 for change in drifts)) > len(samples):
        found.append(f"samples drift by {median(drifts):+.0%} from first to last")
    gaps = [gap for gap in map(gap_between_humps, samples) if gap]
    if 2 * len(gaps) > len(samples):
        found.append(f"samples are bimodal: two humps, {median(gaps):.0%} apart")
    return found


def _drift(samples: Sequence[float]) -> float | None:
    """Gives the change from the first third to the last, if all three clearly move one way."""
    if len(samples) < _FEWEST_SAMPLES:
        return None
    third = len(samples) // 3
    first, middle, last = samples[:third], samples[third:-third], samples[-third:]
    lower, higher = sorted((first, last), key=median)
    is_clear = median_interval(lower)[1] < median_interval(higher)[0]
    if not (is_clear and 0 < median(lower) <= median(middle) <= median(higher)):
        return None
    change = median(last) / median(first) - 1
    return change if abs(change) >= _LEAST_DIFFERENCE else None


def gap_between_humps(samples: Sequence[float]) -> float | None:
    """Gives how much slower the upper hump is, if a gap much wider than either parts them."""
    if len(samples) < _FEWEST_SAMPLES:
        return None
    ordered = sorted(samples)
    fewest = round(_SMALLEST_HUMP * len(ordered))
    reach = max(1, len(ordered) // 40)  # a few strays between the humps do not close the gap
    cut = max(
        range(fewest, len(ordered) - fewest + 1),
        key=lambda cut: ordered[cut + reach - 1] - ordered[cut - reach],
    )
    lower, upper = summarise(ordered[:cut]), summarise(ordered[cut:])
    widths = lower["spread"] * lower["p50"] + upper["spread"] * upper["p50"]
    distance = upper["p50"] - lower["p50"]
    if lower["p50"] > 0 and distance > max(
        _WIDTHS_APART * widths, _LEAST_DIFFERENCE * lower["p50"]
    ):
        return distance / lower["p50"]
    return None
