"""Chooses what to try next for a script that cannot reach its end as it is."""

import re
from typing import NamedTuple

from orchestrator.runner.events import Failure
from orchestrator.runner.sources.scripts.listing import Listings
from orchestrator.runner.sources.scripts.process import ScriptProcess

_SIGN_OF_NO_GPU = re.compile("cuda|gpu|nvidia", re.IGNORECASE)


class Workarounds(NamedTuple):
    """The ways in which a script is run differently. Both sides always get the same."""

    pretends_gpu: bool = False
    makes_unmeasured_calls: bool = False  # since the script needs what those calls write
    is_timed_in_place: bool = False  # though its code names a timer
    lacks_cupti: bool = False

    def lists_otherwise_than(self, other: "Workarounds") -> bool:
        """Whether the script may make other calls under these than under `other`."""
        return self._replace(makes_unmeasured_calls=other.makes_unmeasured_calls) != other

    def after_break(
        self,
        failure: Failure,
        process: ScriptProcess,
        listings: Listings,
        has_gpu: bool,
        is_known_failure: bool,
    ) -> "Workarounds | None":
        """Returns the workarounds to try after `process` has broken, or None if none could help.

        `is_known_failure` says that one of the side's rows has already failed in the same way.
        """
        if not (has_gpu or self.pretends_gpu) and _may_need_a_gpu(failure, process, listings):
            return self._replace(pretends_gpu=True)

        end = process.end
        was_not_observed = end and not (end.program or end.timed_in_children)
        if was_not_observed and not (listings.has_timers or self.is_timed_in_place):
            return Workarounds(is_timed_in_place=True)

        is_in_place = process.turns and not listings.has_timers
        may_need_skipped_calls = process.has_left_calls_out and not is_in_place
        if may_need_skipped_calls and not (self.makes_unmeasured_calls or is_known_failure):
            return self._replace(makes_unmeasured_calls=True)
        return None


def _may_need_a_gpu(failure: Failure, process: ScriptProcess, listings: Listings) -> bool:
    """Whether the script broke before it did any work, or its error speaks of a GPU."""
    is_under_way = process.turns > 1 and not process.end  # its first turn comes before any work
    has_calls = any(each.calls for each in listings.values())
    has_begun = is_under_way or has_calls or listings.has_rows_in_place
    return not has_begun or bool(_SIGN_OF_NO_GPU.search(failure.cause + failure.traceback))
