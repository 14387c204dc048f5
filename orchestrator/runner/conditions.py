"""What the flags fix for every worker of a run."""

from pathlib import Path
from typing import NamedTuple


class Conditions(NamedTuple):
    device: str  # auto, cpu, cuda or cuda:N
    target: str
    seed: int
    timeout: float
    max_memory: int | None
    diagnostics: Path | None
    require_check: bool = False
