"""Asks BASE's worker about its call's outputs, once for each question."""

from pathlib import Path
from typing import Any

from orchestrator.protocol.comparisons import Check
from orchestrator.protocol.outputs import CallOutputs, Movement, Rearrangement, Role, View
from orchestrator.protocol.requests import (
    CompareOutputs,
    FindRole,
    RearrangeInputs,
    Request,
    SaveOutputs,
)
from orchestrator.runner.checks.trials import TrialAnswers
from orchestrator.runner.client import WorkerClient


class BaseAnswers:
    """Answers questions about BASE's outputs, and remembers each answer.

    The values themselves are saved to a file only when their digests do not settle the matter.

    If the sides run apart, BASE's process has ended before NEW's outputs raise any question. The
    question is then kept for another visit, and a guess stands in, which `has_guessed` records.
    Each guess lets the check go on, so that one more visit can answer all of its questions.
    """

    def __init__(self, client: WorkerClient, file: Path, trials: TrialAnswers) -> None:
        assert client.outputs
        self.measurement, self.first, self._file = client.measurement, client.outputs, file
        self.is_only_compiled = client.record.compile_only
        self.trials, self._client = trials, client
        self._saved: dict[View, dict[str, str]] = {}
        self._has_left = self.has_guessed = False

    @property
    def latest(self) -> CallOutputs:
        """BASE's outputs as it last reported them, which may be after its samples."""
        return self._client.outputs or self.first

    def save(self, view: View = "first call") -> dict[str, str]:
        """Has BASE write its outputs to a file, once for each view.

        Returns the reason for each written tensor whose form shows that it is no output.
        """
        request = SaveOutputs(self._client.tag, self._path(view), view)
        if view not in self._saved and not self._is_put_off(request):
            self._saved[view] = self._client.ask(request)
        return self._saved.get(view, {})

    def compare(self, new: WorkerClient, names: dict[str, str], view: View) -> Check:
        """Has NEW compare its outputs with BASE's saved ones.

        `names` has NEW's name for each of BASE's outputs that is to be compared.
        """
        if names:
            self.save(view)
        if not names or view not in self._saved:
            return Check("against base", True)
        return new.ask(CompareOutputs(new.tag, self._path(view), names, view))

    def role(self, name: str) -> Role:
        """Returns whether a tensor that the call writes is an output, state or scratch space."""
        request = FindRole(self._client.tag, name, may_race=True)
        if self._is_put_off(request):
            return "state"
        return self.trials.ask(self._client, request, if_fatal="scratch")

    def on_rearranged_inputs(self, how: Rearrangement) -> dict[str, Movement]:
        """Returns which of BASE's outputs move when its integer inputs are rearranged."""
        request = RearrangeInputs(self._client.tag, how)
        if self._is_put_off(request):
            return {}
        return self.trials.ask(self._client, request, if_fatal={})

    def prepare_to_leave(self) -> None:
        """Asks what NEW's check is known to need, so that BASE's worker can stop first."""
        self.save()
        if self.first.has_random_outputs:
            self.save("many seeds")
        for request in self.trials.for_base:
            if isinstance(request, SaveOutputs):
                self.save(request.view)
            elif isinstance(request, FindRole):
                self.role(request.name)
            elif isinstance(request, RearrangeInputs):
                self.on_rearranged_inputs(request.how)
        self._has_left = True

    def remove_files(self) -> None:
        for view in self._saved:
            Path(self._path(view)).unlink(missing_ok=True)

    def _is_put_off(self, request: Request[Any]) -> bool:
        """Whether BASE has left without answering this, in which case its next process will."""
        if not self._has_left or self.trials.is_answered(self.measurement.side, request):
            return False
        self.trials.put_off(request)
        self.has_guessed = True
        return True

    def _path(self, view: View) -> str:
        return f"{self._file} {view}"
