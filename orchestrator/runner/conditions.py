"""What the flags fix for every worker of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.protocol.cases import Case


class Conditions(NamedTuple):
    """The values of the flags of the same names."""

    device: str = "auto"  # or cpu, cuda or cuda:N
    target: str = "sm_90"
    seed: int = 0
    timeout: float = 300.0
    max_memory: int | None = None
    diagnostics: Path | None = None
    require_check: bool = False
    thorough: bool = False
    cache: Path | None = None
    autotune: str | None = None  # "base" or "each"
    accept: Sequence[str] = ()  # rows whose output may differ from BASE's
    explain: Path | None = None
    records: Path | None = None  # a folder beside the cache's, for the records of what rows run

    def timeout_for(self, case: Case) -> float:
        return case.spec.options.timeout or self.timeout
