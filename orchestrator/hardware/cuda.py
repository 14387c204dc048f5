"""NVIDIA's GPUs: found through CUDA, and watched through NVML where there is one."""

import math
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from orchestrator.hardware.gpu import Clocks, Gpu, Problem
from orchestrator.protocol.row import Environment

VISIBILITY_VARIABLE = "CUDA_VISIBLE_DEVICES"
_BUS_ORDER = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}  # CUDA's own order puts the fastest card first

_CLOCK_SM = 1  # of nvmlClockType_t
_CLOCK_MEMORY = 2  # of nvmlClockType_t
_THROTTLE_REASONS = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "software thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}
_PROCESS_LISTS = ("ComputeRunningProcesses", "GraphicsRunningProcesses")
_OF_THE_SLICE = ("MemoryInfo", *_PROCESS_LISTS)  # under MIG, all else is the whole card's


class _Probed(NamedTuple):
    uuid: str
    card_uuid: str  # differs from uuid for a MIG slice
    name: str
    memory: int
    sms: int
    is_integrated: bool


def find() -> tuple[list[Gpu], str]:
    """Returns the GPUs that CUDA sees, and why there are none if so."""
    _probe.cache_clear()  # a program that uses the API may outlive a driver's fault
    probed, why_none = _probe(frozenset(os.environ.items()))
    return [CudaGpu(each) for each in probed], why_none


def showing(uuids: list[str]) -> dict[str, str]:
    """Returns the variables that show a process these cards, by index wherever that can be done.

    vLLM and inductor call int() on each entry, and take it for NVML's index, which is in the order
    of the PCI bus.
    """
    others = {name: value for name, value in os.environ.items() if name != VISIBILITY_VARIABLE}
    on_machine = _uuids_seen(os.environ)  # which `find` has asked already
    if VISIBILITY_VARIABLE in os.environ or len(on_machine) > 1:
        on_machine = _uuids_seen(others | _BUS_ORDER)
    if set(uuids) <= set(on_machine):
        indices = ",".join(str(on_machine.index(each)) for each in uuids)
        by_index = _BUS_ORDER | {VISIBILITY_VARIABLE: indices}
        # An index names a card, and CUDA decides which of its MIG slices that means.
        are_whole = not any(each.startswith("MIG-") for each in on_machine)
        if are_whole or _uuids_seen(others | by_index) == uuids:
            return by_index
    return {VISIBILITY_VARIABLE: ",".join(uuids)}


def _uuids_seen(variables: Mapping[str, str]) -> list[str]:
    return [each.uuid for each in _probe(frozenset(variables.items()))[0]]


@cache  # since each probe has to start CUDA
def _probe(variables: frozenset[tuple[str, str]]) -> tuple[list[_Probed], str]:
    """Returns the cards that CUDA shows under these variables, and why there are none if so."""
    probe = [sys.executable, "-I", "-S", str(Path(__file__).with_name("cuda_probe.py"))]
    done = subprocess.run(
        probe, capture_output=True, text=True, stdin=subprocess.DEVNULL, env=dict(variables)
    )
    return [_Probed(**orjson.loads(line)) for line in done.stdout.splitlines()], done.stderr.strip()


class _Nvml:
    """Calls NVML for one card. Every answer is None where there is no NVML, as on a Jetson."""

    def __init__(self, probed: _Probed) -> None:
        self.why_absent = ""
        self.card = self.slice = self._module = None
        try:
            import pynvml
        except ImportError:
            self.why_absent = "nvidia-ml-py is not installed"
            return
        try:
            pynvml.nvmlInit()
            self._module = pynvml
            self.card = pynvml.nvmlDeviceGetHandleByUUID(probed.card_uuid)
        except pynvml.NVMLError as error:
            self.why_absent = str(error)
        self.slice = self.call("DeviceGetHandleByUUID", probed.uuid)

    def call(self, name: str, *arguments: Any) -> Any:
        """Returns the answer of nvml<name>, or None if that fails.

        The bindings and the driver may each be too old or too new to have the function.
        """
        if not (self._module and (function := getattr(self._module, f"nvml{name}", None))):
            return None
        # Some functions raise this, which is no NVMLError, if the driver lacks their version.
        mismatch = getattr(self._module, "NVMLLibraryMismatchError", self._module.NVMLError)
        try:
            return function(*arguments)
        except (self._module.NVMLError, mismatch):
            return None


class CudaGpu(Gpu):
    device = "cuda"

    def __init__(self, probed: _Probed) -> None:
        self.uuid, self._probed = probed.uuid, probed

    @cached_property
    def _nvml(self) -> _Nvml:
        return _Nvml(self._probed)

    def query(self, name: str, *arguments: Any) -> Any:
        """Returns the answer of nvmlDeviceGet<name>, or None if it is withheld."""
        handle = self._nvml.slice if name in _OF_THE_SLICE else self._nvml.card
        return None if handle is None else self._nvml.call(f"DeviceGet{name}", handle, *arguments)

    def description(self) -> Environment:
        memory = self.query("MemoryInfo")
        described = Environment(
            gpu=self._name(), gpu_memory=memory.total if memory else self._probed.memory
        )
        if driver := self._nvml.call("SystemGetDriverVersion"):
            described["driver"] = driver
        rated = {
            "max_sm_mhz": self.query("MaxClockInfo", _CLOCK_SM),
            "memory_mhz": self.query("MaxClockInfo", _CLOCK_MEMORY),
        }
        described["clocks"] = {name: mhz for name, mhz in rated.items() if mhz}
        return described

    def _name(self) -> str:
        """Returns the card's name, with its size wherever one model comes in several.

        Rows are compared by this name.
        """
        probed = self._probed
        if probed.is_integrated:  # every Jetson Orin is "Orin". The system keeps some memory.
            fitted = 2 ** math.ceil(math.log2(probed.memory / 2**30))
            return f"{probed.name} ({probed.sms} SMs, {fitted} GiB)"
        if probed.uuid == probed.card_uuid:
            return str(self.query("Name") or probed.name)
        if " MIG " in probed.name:  # its profile follows, such as 1g.10gb
            return probed.name
        return f"{probed.name} MIG ({probed.sms} SMs, {probed.memory / 2**30:.0f} GiB)"

    def clocks(self) -> Clocks | None:
        if not (sm_mhz := self.query("ClockInfo", _CLOCK_SM)):
            return None
        if (mask := self.query("CurrentClocksEventReasons")) is None:
            mask = self.query("CurrentClocksThrottleReasons") or 0  # its name in older drivers
        return Clocks(sm_mhz, tuple(why for bit, why in _THROTTLE_REASONS.items() if mask & bit))

    def process_count(self) -> int | None:
        """Returns how many processes are on the card.

        Inside a container NVML's ids are the host's, so they can be counted but not matched.
        """
        lists = map(self.query, _PROCESS_LISTS)
        return max((len(each) for each in lists if each is not None), default=None)

    def why_unwatched(self) -> str | None:
        return f"NVML cannot be used ({why})" if (why := self._nvml.why_absent) else None

    def problems(self) -> Iterator[Problem]:
        change = f"sudo nvidia-smi --id={self._probed.card_uuid}"
        if others := self.process_count():
            fix = "End them (nvidia-smi lists them), or choose another with --device cuda:N."
            yield Problem(f"is used by {others} other process(es)", fix)
        limit, usual = self.query("EnforcedPowerLimit"), self.query("PowerManagementDefaultLimit")
        if limit and usual and limit < usual:
            fix = f"{change} --power-limit={usual // 1000}"
            yield Problem(f"is limited to {limit // 1000} W", fix)
        if self.query("PersistenceMode") == 0:
            fix = f"{change} --persistence-mode=1"
            yield Problem("has persistence mode off, which slows each start", fix)
        if self.query("ComputeMode"):
            fix = f"{change} --compute-mode=DEFAULT"
            yield Problem("admits one process, and workers take turns on it", fix, is_fatal=True)
        if self.query("DisplayActive"):
            yield Problem("drives a display", "Move the display to another card.")
