"""The parent's side of a device: choosing a card, queueing for it and reading its state.

The module that catalog.DEVICES names for a device defines `find()`, which returns its cards and why
there are none if so, and `VISIBILITY_VARIABLE`, which lists the cards that a process may see. It
lists their UUIDs, unless the module also defines `showing(uuids)`, which returns the variables.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.errors import Error, UsageError
from orchestrator.hardware import amd
from orchestrator.protocol.catalog import DEVICES, implementation
from orchestrator.protocol.row import Environment

UNWATCHED = "clocks, throttling and other processes on the GPU are not recorded"


class Clocks(NamedTuple):
    sm_mhz: int
    throttled: tuple[str, ...]


class Problem(NamedTuple):
    """A setting of a card that is bad for measuring, and how to change it."""

    what: str  # follows the card's name
    fix: str
    is_fatal: bool = False


class Gpu:
    """One card, whose state it reads and never changes.

    The answers of this base class are right for a card that cannot be watched.
    """

    device: str  # its key in catalog.DEVICES
    uuid: str

    def description(self) -> Environment:
        """Returns the card's fields of a row's environment.

        Its `gpu` must differ between any two cards whose times may not be compared.
        """
        raise NotImplementedError

    def query(self, name: str, *arguments: Any) -> Any:
        """Returns an answer of the card's management library, or None."""
        return None

    def clocks(self) -> Clocks | None:
        return None

    def process_count(self) -> int | None:
        return None

    def why_unwatched(self) -> str | None:
        """Returns why its clocks and processes cannot be read, where they usually can."""
        return None

    def problems(self) -> Iterator[Problem]:
        """Yields the card's settings that are bad for measuring."""
        return iter(())

    @contextlib.contextmanager
    def reserved(self, say: Callable[[str], None] | None) -> Iterator[None]:
        """Holds the card's lock, and waits for it if another run has it.

        With no `say` it raises BlockingIOError instead of waiting.
        """
        from filelock import lock_descriptor

        # Not under TMPDIR, which two jobs on one machine rarely share.
        path = Path(
            os.environ.get("ORCHESTRATOR_LOCK_DIR", "/tmp"), f"orchestrator-{self.uuid}.lock"
        )
        try:
            # Read-only and without O_CREAT where it can be, since another user may own the file.
            # FileLock would open it for writing.
            flags = os.O_RDONLY | os.O_NOFOLLOW | (0 if path.exists() else os.O_CREAT)
            handle = os.open(path, flags, 0o444)
        except OSError as error:
            advice = "Set ORCHESTRATOR_LOCK_DIR to a folder that all users of the GPU share."
            raise Error(f"cannot open {path}: {error.strerror}. {advice}") from None
        try:
            if not lock_descriptor(handle, blocking=False):
                holder = f"another orchestrator holds {path}"
                if say is None:
                    raise BlockingIOError(holder)
                say(f"waiting for the GPU: {holder}")
                lock_descriptor(handle)
            yield
        finally:
            os.close(handle)


def devices_with_cards() -> list[str]:
    """Returns the names of the devices that have cards, in the order that `auto` tries them."""
    return [name for name, entry in DEVICES.items() if entry.hardware]


def visible(device: str = "auto") -> tuple[list[Gpu], str]:
    """Returns the cards of the first device that has any, and why there are none if so."""
    reasons = []
    for name in devices_with_cards() if device == "auto" else [device]:
        found, why_none = _module(name).find()
        if found:
            return found, ""
        reasons.append(why_none)
    if target := amd.target():
        reasons.append(f"this machine's AMD GPU ({target}) is not supported")
    return [], ", and ".join(reasons)


def visibility(device: str, uuids: list[str]) -> dict[str, str]:
    """Returns the variables that show a process these cards in this order, and no others."""
    variables = {_module(name).VISIBILITY_VARIABLE: "" for name in devices_with_cards()}
    if not uuids:
        return variables
    if hasattr(module := _module(device), "showing"):
        return variables | dict(module.showing(uuids))
    return variables | {module.VISIBILITY_VARIABLE: ",".join(uuids)}


def choose(
    device: str, say: Callable[[str], None], local_rank: int = 0, runs_code: bool = True
) -> Gpu | None:
    """Returns the card that a value of --device names, or None for the CPU.

    Local rank N takes the Nth card after the one that is named. With too few cards it takes the
    named one, as a launcher may show each process only its own.
    """
    name, _, number = device.partition(":")
    if name != "auto" and not DEVICES[name].hardware:
        return None
    found, why_none = visible(name)
    if not found:
        if name != "auto":
            raise UsageError(f"--device {device} needs a GPU, but {why_none}")
        # Many a laptop has AMD graphics, but only someone who means to use them installs ROCm.
        if runs_code and amd.target() and amd.torch_is_built_for_it():
            raise UsageError(f"{why_none}. Pass --device cpu to measure on the CPU.")
        say(f"running on the CPU: {why_none}")
        return None
    if (first := int(number or 0)) >= len(found):
        choices = ", ".join(f"{name}:{each}" for each in range(len(found)))
        raise UsageError(f"there is no GPU {device}. This machine has: {choices}.")
    card = found[first + local_rank if first + local_rank < len(found) else first]
    if runs_code and (why := card.why_unwatched()):
        say(f"warning: {why}, so {UNWATCHED}")
    return card


def _module(device: str) -> Any:
    return implementation("hardware", str(DEVICES[device].hardware))
