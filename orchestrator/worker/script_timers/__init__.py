"""Turns each of a script's calls of a timer into a row, and answers it as that timer would.

`table` says which functions are timers, `replacing` puts a stand-in in the place of each, and the
modules of `stand_ins` know each timer's arguments and the form of its answer.
"""

import functools
import sys
from collections.abc import Sequence

from orchestrator.worker.loading import imports
from orchestrator.worker.script_timers import main_script, timer_internals
from orchestrator.worker.script_timers.recipient import Recipient
from orchestrator.worker.script_timers.replacing import Replacer
from orchestrator.worker.script_timers.stand_ins import sglang

_gave_a_row: dict[str, bool] = {}  # for each name in the `timers` setting that has been called


def install(recipient: Recipient, own_timers: Sequence[str]) -> None:
    """`own_timers` are the dotted names in the `timers` setting."""
    replacer = Replacer(recipient, own_timers, _gave_a_row)
    for module in list(sys.modules.values()):
        replacer.replace_in(module)
    imports.after_each.append(replacer.replace_in)
    main_script.watch(replacer)
    imports.after(
        "triton.testing", functools.partial(timer_internals.route_points, recipient.run_point)
    )
    for name in sglang.MODULES:
        imports.after(name, functools.partial(sglang.route_points, recipient))


def check_own_timers() -> None:
    """Called when the script has ended. Refuses a named timer whose calls all gave no row."""
    if idle := [name for name, gave_a_row in _gave_a_row.items() if not gave_a_row]:
        from orchestrator.worker.refusal import Refusal  # a script's children need none

        raise Refusal(
            f"the script called {idle[0]}, which the timers setting names, but no call gave a row. "
            "A timer must be given a callable as one of its arguments, and must call it."
        )
