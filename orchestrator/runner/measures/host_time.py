"""How long a call of a `steady` row on a GPU takes to return, with no wait for the device.

It is taken in plain workers, since a trace slows every later launch of its process by 15 to 21%.
"""

from orchestrator.protocol.cases import Skipped
from orchestrator.protocol.requests import ChooseTimer, CloseCase, OpenCase, Prepare
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.client import WorkerClient, on_behalf_of
from orchestrator.runner.measures.warm_workers import WarmWorkerMeasure
from orchestrator.runner.sampling import turns
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.sampling.pacing import Pacer
from orchestrator.runner.sampling.sampler import HOST_TIME_BLOCK_SECONDS, Sampler
from orchestrator.runner.side import Side


class HostTime(WarmWorkerMeasure):
    """The third stage of a pass. It times calls with the `launch` timer, and checks nothing."""

    def visit(self, case_run: CaseRun, sides: list[Side], effort: Effort) -> None:
        workers = {}
        for side in sides:
            with on_behalf_of(case_run.due_on_host(side)):
                workers[side] = self._worker(side, case := case_run.cases[side])
                workers[side].allow(self._conditions.timeout_for(case))
                workers[side].ask(OpenCase(case, is_first_process=False))
        clients = [WorkerClient(m, workers[s]) for s in sides for m in case_run.due_on_host(s)]
        samplers = []
        for tag in dict.fromkeys(each.tag for each in clients):
            samplers += self._samplers(case_run, [each for each in clients if each.tag == tag])
        self._quiet_for_timing(workers.values())
        pacer = Pacer(None, self._clock, may_rest=False)
        turns.take_samples(samplers, case_run.case, effort, pacer)
        for side, worker in workers.items():
            with on_behalf_of(case_run.due_on_host(side)):
                worker.ask(CloseCase())
        for client in clients:
            client.measurement.add_host_visit(client.record.timing)

    def _samplers(self, case_run: CaseRun, clients: list[WorkerClient]) -> list[Sampler]:
        """Returns a sampler for one implementation on each side.

        Its result is not checked here, since another process has done that.
        """
        request = Prepare(clients[0].tag, is_first_process=False, is_checked=False)
        self._ask_ahead(case_run, [(each.worker, request) for each in clients])
        samplers = []
        for client in clients:
            if not isinstance(client.ask(request), Skipped):
                method = client.ask(ChooseTimer(client.tag, "launch", None))
                timings = client.measurement.timings
                on_device = min(timings[-1].samples) if timings else 0.0
                samplers.append(
                    Sampler(client, method, self._clock, on_device, HOST_TIME_BLOCK_SECONDS)
                )
        return samplers
