"""A cold sample must not be served by a cache that the run knows nothing of.

The evidence spans several processes, so the parent gathers it and calls these itself.
"""

from collections.abc import Sequence

from orchestrator.gates.base import Fault

_UNLIKE_FACTOR = 3  # building costs many times what loading does, and noise does not
_UNLIKE_SECONDS = 0.25  # a short phase can triple by chance, while a build takes longer than this
_ADVICE = (
    "Something keeps what it builds in a folder that the run does not empty. Point its cache "
    "into tempfile.gettempdir(), which is empty for each cold sample."
)


def unlike_samples(
    first: dict[str, float], incidental_seconds: float, later: Sequence[dict[str, float]]
) -> list[Fault]:
    """Returns a fault if a phase was far slower in the first cold sample than in the later ones.

    Only the first can have found an unknown cache empty.
    """
    if not later:
        return []
    for phase, seconds in first.items():
        if "." in phase:  # a part of another
            continue
        own = seconds - first.get(f"{phase}.device_start", 0.0) - incidental_seconds
        rest = max(each.get(phase, 0.0) for each in later)
        if own > max(_UNLIKE_FACTOR * rest, rest + _UNLIKE_SECONDS):
            found = f"{phase} took {seconds:.3g} s in the first process, and then {rest:.3g} s"
            return [Fault("cold cache", "cold samples that are alike", found, _ADVICE)]
    return []


def prebuilt_libraries(files: Sequence[str]) -> list[Fault]:
    """Returns a fault if a cold sample loaded native libraries that an earlier process built."""
    expected = "nothing from a disk cache"
    return [Fault("cold cache", expected, ", ".join(files), _ADVICE)] if files else []
