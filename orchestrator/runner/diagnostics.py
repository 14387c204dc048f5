"""A run's failures, and the folder of logs and samples that it leaves if it has any."""

import contextlib
import shlex
from collections.abc import Sequence
from pathlib import Path

import orjson

from orchestrator.process import scratch
from orchestrator.runner.client import Failed
from orchestrator.runner.events import Failure, FailureSeen, Listener, Message
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.side import Side

_MISSING_FILE = ("ModuleNotFoundError", "ImportError", "FileNotFoundError")


class Diagnostics:
    """Reports each failure, and at the end keeps or removes the folder of logs."""

    def __init__(
        self,
        folder: Path,
        scratch_folder: Path,
        emit: Listener,
        flags: Sequence[str],
        ab_flags: Sequence[str],
    ) -> None:
        """Takes charge of `folder`.

        `flags` are those that `check` needs to repeat a failure, and `ab` needs `ab_flags` too.
        """
        self._flags, self._ab_flags = flags, ab_flags
        self.folder, self._scratch, self._emit = folder, scratch_folder, emit
        self.failures: list[FailureSeen] = []
        self.is_kept, self._may_be_kept = False, True

    def never_keep(self) -> None:
        self._may_be_kept = False

    def keep(self) -> None:
        self.is_kept = True

    def report(self, side: Side, name: str, failure: Failure, *more: str) -> None:
        """Emits the failure of a row or a file, with hints at its likely cause."""
        self.keep()
        hints = list(more)
        if side.lacks_ignored_files and any(sign in failure.cause for sign in _MISSING_FILE):
            hints.append("A checkout has no files that git ignores. --build can make them.")
        if scratch.is_full(self._scratch):
            hints.append(f"The disk of {self._scratch} is full, which may be the cause.")
        if side.checkout:  # which is gone by the time that anybody looks
            failure = _without_folder(failure, f"{side.checkout.folder}/")
        self.failures.append(FailureSeen(name, side.name, failure, tuple(hints)))
        self._emit(self.failures[-1])

    def fail(self, failed: Failed, otherwise: list[Measurement]) -> None:
        """Fails and reports the measurements that `failed` names, or else `otherwise`."""
        for measurement in failed.measurements or otherwise:
            measurement.fail(failed.failure)
            self.report(
                measurement.side,
                measurement.id,
                failed.failure,
                *self._repeat(measurement, failed.against),
            )

    def _repeat(self, measurement: Measurement, base: Side | None) -> list[str]:
        """Returns a hint with the command that repeats a failure, if there is such a command."""
        if (checkout := measurement.side.checkout) and not checkout.is_working_tree:
            return []
        command = ["check"]
        if base:  # `check` has no output to compare with, and would pass
            if not (base.checkout and base.checkout.commit):
                return []
            command = ["ab", base.checkout.commit, *self._ab_flags]
        words = ["python", "-m", "orchestrator", *command, "--filter", measurement.id, *self._flags]
        return [f"repeat:   {shlex.join(words)}"]

    def write_samples(self, measurement: Measurement) -> None:
        """Logs the latest process's samples, so that a run which is killed leaves them."""
        if timing := measurement.latest.timing:
            line = {"id": measurement.id, "side": measurement.side.name, "samples": timing.samples}
            with contextlib.suppress(OSError), (self.folder / "samples.jsonl").open("ab") as file:
                file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))

    def keep_unpublished_samples(self) -> None:
        self.is_kept |= any(self.folder.glob("*.jsonl"))

    def close(self) -> None:
        if self.is_kept and self._may_be_kept:
            loss = ""
            if scratch.is_full(self.folder):
                loss = " (its disk is full, so some may be missing)"
            self._emit(Message(f"logs and unpublished samples are in {self.folder}{loss}"))
        else:
            scratch.remove(self.folder)


def _without_folder(failure: Failure, folder: str) -> Failure:
    faults = (
        each._replace(kernels=tuple(kernel.replace(folder, "") for kernel in each.kernels))
        for each in failure.faults
    )
    cause, traceback = (text.replace(folder, "") for text in (failure.cause, failure.traceback))
    return failure._replace(cause=cause, traceback=traceback, faults=tuple(faults))
