"""Sees which functions start, on Python 3.11, which has no `sys.monitoring`.

A profiler would slow every call, miss autograd's thread, and clash with the harness's own. But 3.11
counts the first eight starts of each code object anyway, to know when to specialise its bytecode.
That counter is read here. To count again, a code object is put back as it was when it was new, and
it then warms up as it would in a new process.
"""

import ctypes
from types import CodeType

from orchestrator.worker.reach import bytecode

# In CPython 3.11's PyCodeObject, co_warmup follows a header and three pointers, and then an int.
_COUNTER_OFFSET = 6 * ctypes.sizeof(ctypes.c_void_p) + ctypes.sizeof(ctypes.c_int)
_NEVER_STARTED = -8  # the counter rises by one at each start
_SPECIALISED = 0


class Monitor:
    """Records which of the functions that it was told to watch have started."""

    def __init__(self) -> None:
        self._counters: list[tuple[ctypes.c_short, CodeType]] = []
        self.is_working = _has_the_known_layout()

    def watch(self, code: CodeType) -> None:
        self._counters.append((_counter_of(code), code))

    def take_started(self, running: set[int]) -> list[CodeType]:
        """Returns the functions that have started since the last call, and resets their counters.

        Those whose ids are in `running` stay counted as started.
        """
        started = [each for each in self._counters if each[0].value != _NEVER_STARTED]
        for counter, code in (each for each in started if id(each[1]) not in running):
            if counter.value == _SPECIALISED:  # specialising it a second time would corrupt it
                bytecode.in_memory(code).raw = code.co_code
            counter.value = _NEVER_STARTED
        return [code for _, code in started]


def _counter_of(code: CodeType) -> ctypes.c_short:
    return ctypes.c_short.from_address(id(code) + _COUNTER_OFFSET)


def _has_the_known_layout() -> bool:
    """Whether the counter is where it is expected. This only reads, so it is safe on any build."""
    code = compile("len(())", "", "eval")
    counter, values = _counter_of(code), []
    is_bytecode = bytecode.in_memory(code).raw == code.co_code
    for _ in range(10):
        values.append(counter.value)
        eval(code)
    return is_bytecode and values == [*range(_NEVER_STARTED, 0), _SPECIALISED, _SPECIALISED]
