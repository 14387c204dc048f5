"""The host's own processor."""

from orchestrator.worker.devices import Device

DEVICE = Device
