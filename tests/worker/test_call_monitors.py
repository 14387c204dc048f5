"""The monitor of this Python sees each function that starts, and leaves its bytecode as it was."""

import dis
import sys
import threading

from orchestrator.worker.reach.recorder import Monitor

SOURCE = """
def total(numbers):
    result = 0
    for each in numbers:
        result += len(str(each))
    return result

def steps():
    while True:
        yield
"""


def functions():
    exec(SOURCE, scope := {})
    return scope["total"], scope["steps"]


def trace(*_):
    return trace


def warm_bytecode(total):
    assert [total(range(20)) for _ in range(100)] == [30] * 100
    return [each.opname for each in dis.get_instructions(total, adaptive=True)]


def test_each_start_is_seen_again_after_a_function_has_become_hot():
    monitor, (total, steps), (unwatched, _) = Monitor(), functions(), functions()
    assert monitor.is_working
    monitor.watch(total.__code__)
    monitor.watch(steps.__code__)
    next(generator := steps())
    assert monitor.take_started(set()) == [steps.__code__]
    for _ in range(3):
        assert warm_bytecode(total) == warm_bytecode(unwatched)
        assert monitor.take_started(set()) == [total.__code__]
        assert monitor.take_started(set()) == []

    # The harness traces calls too, which rewrites the same bytecode.
    for is_watched_meanwhile in (False, True):
        sys.settrace(trace)
        for _ in range(2):
            assert total(range(20)) == 30
            if is_watched_meanwhile:
                assert monitor.take_started(set()) == [total.__code__]
        sys.settrace(None)
        monitor.take_started(set())
        warm_bytecode(total)
        assert monitor.take_started(set()) == [total.__code__]

    (thread := threading.Thread(target=next, args=[generator])).start()
    thread.join()
    assert monitor.take_started(set()) == [steps.__code__]
