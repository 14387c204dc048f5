"""launch: what a warm call costs the host, until it returns."""

from orchestrator.protocol.requests import ChooseTimer
from orchestrator.runner.client import WorkerClient
from orchestrator.runner.measures.repeated import RepeatedMeasure


class Launch(RepeatedMeasure):
    def _timer_for(self, client: WorkerClient) -> ChooseTimer:
        return ChooseTimer(client.tag, "launch", None)


MEASURE = Launch
