"""Turns SIGINT, SIGTERM and SIGHUP into one `Interrupted`, which never cuts a clean-up short."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

from orchestrator.errors import Interrupted

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_received: list[int] = []
_postponing: list[int] = []  # the threads that are inside `postponed`


@contextlib.contextmanager
def as_exceptions(then_ignore: bool = False, for_caller: bool = False) -> Iterator[None]:
    """Raises the signals as `Interrupted` for the length of a command.

    Only the main thread gets signals, so in another it does nothing. `then_ignore` leaves them
    ignored afterwards.

    A shell has its background jobs ignore SIGINT unasked, so that is overridden. A program that
    calls the API means it, so `for_caller` leaves ignored signals alone.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    hook, sys.unraisablehook = sys.unraisablehook, _report_unraisable
    earlier = {number: signal.getsignal(number) for number in _SIGNALS}
    for number, handler in earlier.items():
        stays_ignored = (for_caller or number == signal.SIGHUP) and handler == signal.SIG_IGN
        if handler is not None and not stays_ignored:  # one that C code set could not be put back
            signal.signal(number, _receive)
    try:
        yield
    finally:
        _postponing.append(threading.get_ident())
        for number, handler in earlier.items():
            if handler is not None:
                signal.signal(number, signal.SIG_IGN if then_ignore else handler)
        sys.unraisablehook = hook
        received, _received[:] = _received[:], []
        _postponing.remove(threading.get_ident())
        if received:  # an import may have turned it into another error
            raise Interrupted(received[0])


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """Holds signals back during steps that must not be left half done."""
    _postponing.append(threading.get_ident())
    try:
        yield
    finally:
        _postponing.remove(threading.get_ident())
        raise_if_received()


def raise_if_received() -> None:
    """Raises `Interrupted` if a signal has come, and is not being handled already.

    Call it while waiting, since Python drops an exception that is raised in a finaliser.
    """
    main = threading.main_thread().ident
    if not _received or threading.get_ident() != main or main in _postponing:
        return
    handled = sys.exception()
    while handled and not isinstance(handled, Interrupted):
        handled = handled.__context__
    if not handled:
        raise Interrupted(_received[0])


def _receive(number: int, _frame: object) -> None:
    _received.append(number)
    raise_if_received()


def _report_unraisable(unraisable: Any) -> None:
    if not isinstance(unraisable.exc_value, Interrupted):
        sys.__unraisablehook__(unraisable)
