"""The cores and GPUs that a run may use."""

from orchestrator.hardware import machine
from orchestrator.process.distributed.ranks import Ranks
from orchestrator.protocol.cases import Case


class Resources:
    def __init__(self, ranks: Ranks) -> None:
        self.ranks, self.gpu = ranks, ranks.card
        self.device = "cuda" if self.gpu else "cpu"
        self.cpus = machine.cpus_by_preference()
        if ranks.placement:  # the launcher's other processes must come to the same order
            self.cpus.sort()
        self.other_gpu_processes: int | None = None
        self.count_other_gpu_processes()

    def lacks(self, case: Case) -> str | None:
        """Why the case cannot be measured here."""
        if case.threads > len(self.cpus):
            return f"needs {case.threads} CPUs, and this run may use {len(self.cpus)}"
        options = case.spec.options
        if options.needs_gpu and not self.ranks.gpus(options.ranks):
            return f"needs a free GPU for each of its {options.ranks} ranks"
        return self.ranks.shortage(options.ranks)

    def has_gpu_for(self, case: Case) -> bool:
        return bool(self.ranks.gpus(case.spec.options.ranks))

    def count_other_gpu_processes(self) -> None:
        """Only while none of the run's own could be on the card."""
        if self.gpu:
            self.other_gpu_processes = self.gpu.process_count()
