"""Finds the GPU to use, queues for it, and reads its state through NVML. Changes no setting."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.errors import Error, UsageError
from orchestrator.protocol.row import Environment

_THROTTLE_REASONS = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "software thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}


class Clocks(NamedTuple):
    sm_mhz: int
    throttled: tuple[str, ...]


class Gpu:
    def __init__(self, uuid: str, card_uuid: str) -> None:
        """The two differ for a MIG instance."""
        import pynvml

        self.uuid = uuid
        self.nvml = pynvml
        try:
            pynvml.nvmlInit()
            self._handle = pynvml.nvmlDeviceGetHandleByUUID(card_uuid)
        except pynvml.NVMLError as error:
            raise Error(f"NVML cannot open {card_uuid}: {error}") from None

    def query(self, name: str, *arguments: Any) -> Any:
        """The answer of nvmlDeviceGet<name>, or None where the card or container withholds it."""
        try:
            return getattr(self.nvml, f"nvmlDeviceGet{name}")(self._handle, *arguments)
        except self.nvml.NVMLError:
            return None

    def description(self) -> Environment:
        name = self.query("Name") + (" (MIG)" if self.uuid.startswith("MIG") else "")
        described = Environment(gpu=name, driver=self.nvml.nvmlSystemGetDriverVersion())
        if memory := self.query("MemoryInfo"):
            described["gpu_memory"] = memory.total
        rated = {
            "max_sm_mhz": self.query("MaxClockInfo", self.nvml.NVML_CLOCK_SM),
            "memory_mhz": self.query("MaxClockInfo", self.nvml.NVML_CLOCK_MEM),
        }
        described["clocks"] = {name: mhz for name, mhz in rated.items() if mhz}
        return described

    def clocks(self) -> Clocks | None:
        if not (sm_mhz := self.query("ClockInfo", self.nvml.NVML_CLOCK_SM)):
            return None
        mask = self.query("CurrentClocksThrottleReasons") or 0
        return Clocks(sm_mhz, tuple(why for bit, why in _THROTTLE_REASONS.items() if mask & bit))

    def process_count(self) -> int:
        """Inside a container NVML's ids are the host's, so they can be counted but not matched."""
        kinds = ("ComputeRunningProcesses", "GraphicsRunningProcesses")
        return max(len(self.query(kind) or ()) for kind in kinds)

    @contextlib.contextmanager
    def reserved(self, say: Callable[[str], None] | None) -> Iterator[None]:
        """Queues for the card. With no `say` it raises BlockingIOError instead."""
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


def visible() -> tuple[list[list[str]], str]:
    """The UUIDs of each GPU, and why there are none if so."""
    probe = [sys.executable, "-I", "-S", str(Path(__file__).with_name("gpu_probe.py"))]
    done = subprocess.run(probe, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return [line.split() for line in done.stdout.splitlines()], done.stderr.strip()


def choose(device: str, say: Callable[[str], None]) -> Gpu | None:
    """`device` is auto, cpu, cuda or cuda:N."""
    if device == "cpu":
        return None
    found, why_none = visible()
    if not found:
        if device != "auto":
            raise UsageError(f"--device {device} needs a GPU, but {why_none}")
        say(f"running on the CPU: {why_none}")
        return None
    index = int(device.partition(":")[2] or 0)
    if index >= len(found):
        choices = ", ".join(f"cuda:{each}" for each in range(len(found)))
        raise UsageError(f"there is no GPU {device}. This machine has: {choices}.")
    return Gpu(*found[index])
