"""Turns each of a script's calls of a timer into a row, and answers it as that timer would.

A *timer* here is a function such as `do_bench`, and its *stand-in* is what the script calls
instead. `table` says which functions are timers, `replacing` puts a stand-in in the place of each,
and the modules of `stand_ins` know each timer's arguments and the form of its answer.
"""

import functools
import sys
from collections.abc import Sequence

from orchestrator.worker.loading import imports
from orchestrator.worker.script_timers import main_script, timer_internals
from orchestrator.worker.script_timers.recipient import Recipient
from orchestrator.worker.script_timers.replacing import Replacer
from orchestrator.worker.script_timers.stand_ins import sglang


def install(recipient: Recipient, own_timers: Sequence[str]) -> Replacer:
    """Replaces every timer that is or will be imported, so that its calls go to `recipient`.

    `own_timers` are the dotted names in the `timers` setting.
    """
    replacer = Replacer(recipient, own_timers)
    for module in list(sys.modules.values()):
        replacer.replace_in(module)
    imports.after_every_import(replacer.replace_in)
    main_script.watch(replacer)
    imports.after(
        "triton.testing", functools.partial(timer_internals.route_points, recipient.run_point)
    )
    for name in sglang.MODULES:
        imports.after(name, functools.partial(sglang.route_points, recipient))
    return replacer
