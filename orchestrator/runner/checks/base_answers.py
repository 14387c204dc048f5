"""Asks BASE's worker about its call's outputs, once for each question."""

from pathlib import Path

from orchestrator.protocol.comparisons import Check
from orchestrator.protocol.outputs import CallOutputs, Movement, Rearrangement, Role, View
from orchestrator.protocol.requests import CompareOutputs, FindRole, RearrangeInputs, SaveOutputs
from orchestrator.runner.client import WorkerClient


class BaseAnswers:
    """Answers questions about BASE's outputs, and remembers each answer.

    The values themselves are saved to a file only when their digests do not settle the matter.
    """

    def __init__(self, client: WorkerClient, file: Path) -> None:
        assert client.outputs
        self.measurement, self.first, self._file = client.measurement, client.outputs, file
        self.is_only_compiled = client.record.compile_only
        self._client = client
        self._saved: dict[View, dict[str, str]] = {}
        self._roles: dict[str, Role] = {}
        self.has_left = False

    @property
    def latest(self) -> CallOutputs:
        """BASE's outputs as it last reported them, which may be after its samples."""
        return self._client.outputs or self.first

    def save(self, view: View = "first call") -> dict[str, str]:
        """Has BASE write its outputs to a file, once for each view.

        Returns the reason for each written tensor whose form shows that it is no output.
        """
        if view not in self._saved:
            request = SaveOutputs(self._client.tag, self._path(view), view)
            self._saved[view] = self._client.ask(request)
        return self._saved[view]

    def compare(self, new: WorkerClient, names: dict[str, str], view: View) -> Check:
        """Has NEW compare its outputs with BASE's saved ones.

        `names` has NEW's name for each of BASE's outputs that is to be compared.
        """
        if not names:
            return Check("against base", True)
        self.save(view)
        return new.ask(CompareOutputs(new.tag, self._path(view), names, view))

    def role(self, name: str) -> Role:
        """Returns whether a tensor that the call writes is an output, state or scratch space."""
        if name not in self._roles:
            request = FindRole(self._client.tag, name, may_race=not self.has_left)
            self._roles[name] = self._client.ask(request)
        return self._roles[name]

    def on_rearranged_inputs(self, how: Rearrangement) -> dict[str, Movement]:
        """Returns which of BASE's outputs move when its integer inputs are rearranged."""
        return {} if self.has_left else self._client.ask(RearrangeInputs(self._client.tag, how))

    def prepare_to_leave(self) -> None:
        """Asks all that NEW's check could need, so that BASE's worker can stop first."""
        self.has_left, unfit, outputs = True, self.save(), self.first.outputs
        written = (name for name, each in outputs.items() if each.kind == "written")
        if "state" in [self.role(name) for name in written if name not in unfit]:
            self.save("next call")
        if any(each.buffer for each in outputs.values()):
            self.save("clean start")
        if self.first.has_random_outputs:
            self.save("many seeds")

    def remove_files(self) -> None:
        for view in self._saved:
            Path(self._path(view)).unlink(missing_ok=True)

    def _path(self, view: View) -> str:
        return f"{self._file} {view}"
