"""What a run holds while it measures: its cores, its GPU, its folders and its workers."""

import contextlib
import errno
import os
import time
from collections.abc import Hashable, Iterator
from pathlib import Path

from orchestrator.errors import Error
from orchestrator.process import environment, scratch, signals
from orchestrator.process.distributed.launcher import Placement
from orchestrator.process.distributed.ranks import Ranks, choose_card
from orchestrator.protocol.cases import Case
from orchestrator.report import failures
from orchestrator.report.progress import Progress
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.trial import Failure, Side
from orchestrator.runner.workers.factory import WorkerFactory
from orchestrator.runner.workers.pool import WorkerPool

_MISSING_FILE = ("ModuleNotFoundError", "ImportError", "FileNotFoundError")


class Lab:
    def __init__(
        self,
        conditions: Conditions,
        progress: Progress,
        ranks: Ranks,
        scratch_folder: Path,
        diagnostics: Path,
    ) -> None:
        self.conditions, self.progress, self.ranks = conditions, progress, ranks
        self.gpu = ranks.card
        self.scratch, self.diagnostics = scratch_folder, diagnostics
        self.device = "cuda" if self.gpu else "cpu"
        self.workers = WorkerFactory(conditions, ranks, scratch_folder, diagnostics)
        self.residents = WorkerPool(self.workers, conditions.timeout)
        self.cpus = self.workers.cpus
        self.keeps_diagnostics = False
        self.started = time.time()
        self.other_gpu_processes: int | None = None
        self.memo: dict[Hashable, object] = {}  # findings that hold for the whole run

    def timeout(self, case: Case) -> float:
        return case.spec.options.timeout or self.conditions.timeout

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

    def announce(self, side: Side, name: str, failure: Failure) -> None:
        self.keeps_diagnostics = True
        place = f"{name} on {side.name}" if side.name else name
        self.progress.say(failures.message(place, *failure))
        if side.lacks_ignored_files and any(sign in failure.cause for sign in _MISSING_FILE):
            self.progress.say("  A checkout has no files that git ignores. --build can make them.")
        if scratch.is_full(self.scratch):
            self.progress.say(f"  The disk of {self.scratch} is full, which may be the cause.")

    def count_other_gpu_processes(self) -> None:
        """Possible only while none of the run's own could be on the card."""
        if self.gpu and not self.workers.any_alive():
            self.other_gpu_processes = self.gpu.process_count()

    def close(self) -> None:
        self.workers.stop_all()
        self.ranks.dismiss_followers(self.keeps_diagnostics)


@contextlib.contextmanager
def open_lab(
    conditions: Conditions,
    progress: Progress,
    runs_code: bool = True,
    placement: Placement | None = None,
) -> Iterator[Lab]:
    """`placement` is where a launcher such as torchrun has put this process."""
    card = choose_card(conditions.device, placement, progress.say)
    for name in environment.dropped_variables():
        progress.say(f"warning: ignoring {name}={os.environ[name]}, which changes what is measured")
    stack, lab = contextlib.ExitStack(), None

    def leave_or_remove_diagnostics() -> None:
        if lab and lab.keeps_diagnostics:
            loss = " (its disk is full, so some may be missing)" * scratch.is_full(diagnostics)
            progress.say(f"logs and unpublished samples are in {diagnostics}{loss}")
        else:
            scratch.remove(diagnostics)

    try:
        if card and runs_code:
            stack.enter_context(card.reserved(progress.say))
        with signals.postponed():
            folder = stack.enter_context(scratch.scratch_folder())
            diagnostics = stack.enter_context(scratch.diagnostics_folder(conditions.diagnostics))
            stack.callback(leave_or_remove_diagnostics)
        lab = Lab(conditions, progress, Ranks(card, placement, stack), folder, diagnostics)
        stack.callback(lab.close)
        lab.count_other_gpu_processes()
        yield lab
    except BaseException as error:
        if lab:
            lab.keeps_diagnostics |= any(diagnostics.glob("*.jsonl"))
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "Free some space, or set TMPDIR to a folder on another disk."
            place = error.filename or "a file"
            raise Error(f"cannot write {place}: {error.strerror}. {advice}") from None
        raise
    finally:
        with signals.postponed():
            stack.close()
