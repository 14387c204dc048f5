"""The cores and GPUs that a run may use."""

from orchestrator.hardware import machine
from orchestrator.process.distributed.ranks import Ranks
from orchestrator.protocol.cases import Case


class Resources:
    def __init__(self, ranks: Ranks) -> None:
        self.ranks, self.gpu = ranks, ranks.card
        self.device = ranks.device
        self.cpus = machine.cpus_by_preference()
        if ranks.placement:  # the launcher's other processes must come to the same order
            self.cpus.sort()
        self.other_gpu_processes: int | None = None
        self.count_other_gpu_processes()

    def lacks(self, case: Case) -> str | None:
        """Returns why the case cannot be measured here, or None if it can."""
        if case.threads > len(self.cpus):
            return f"needs {case.threads} CPUs, and this run may use {len(self.cpus)}"
        options = case.spec.options
        return self.ranks.shortage(options.ranks, options.needs_gpu)

    def has_gpu_for(self, case: Case) -> bool:
        return bool(self.ranks.gpus(case.spec.options.ranks))

    def count_other_gpu_processes(self) -> None:
        """Counts the processes on the card. Call it only while none of the run's could be there."""
        if self.gpu:
            self.other_gpu_processes = self.gpu.process_count()
