"""Halves a line of commits whose first is fast and whose last is slow."""

from collections.abc import Callable


def narrow(count: int, is_slow: Callable[[int], bool | None]) -> tuple[int, int]:
    """Returns the last index known to be fast, and the first known to be slow.

    `is_slow` gives None for a commit that cannot be measured. Only such commits remain between the
    two.
    """
    fast, slow = 0, count - 1
    broken: set[int] = set()
    while untried := [index for index in range(fast + 1, slow) if index not in broken]:
        # Broken commits come in runs, so the widest gap between those tried is halved next.
        tried = [fast, slow, *(index for index in broken if fast < index < slow)]
        index = max(untried, key=lambda index: min(abs(index - other) for other in tried))
        match is_slow(index):
            case None:
                broken.add(index)
            case True:
                slow = index
            case False:
                fast = index
    return fast, slow
