"""Which ends of a worker in a trial count as its answer."""

from types import SimpleNamespace

import pytest

from orchestrator.process.worker import WorkerFailed
from orchestrator.protocol.requests import FindRole
from orchestrator.runner.checks.trials import TrialAnswers, VisitAgain
from orchestrator.runner.client import Failed, on_behalf_of

REQUEST = FindRole(None, "work", may_race=True)


def client_that_meets(error, is_alive=False):
    def ask(_):
        with on_behalf_of([]):
            raise error

    side, worker = SimpleNamespace(side="base"), SimpleNamespace(is_alive=is_alive)
    return SimpleNamespace(measurement=side, worker=worker, ask=ask)


def test_a_crash_is_the_answer_in_the_next_visit():
    answers, client = TrialAnswers(), client_that_meets(WorkerFailed("SIGSEGV", "", None))
    with pytest.raises(VisitAgain):
        answers.ask(client, REQUEST, if_fatal="scratch")
    assert answers.ask(client, REQUEST, if_fatal="output") == "scratch"


@pytest.mark.parametrize(
    "client",
    [
        client_that_meets(WorkerFailed("timed out", "", None, True, broke_a_limit=True)),
        client_that_meets(WorkerFailed("over the limit", "", None, broke_a_limit=True)),
        client_that_meets(WorkerFailed("torch.OutOfMemoryError: CUDA out of memory", "", None)),
        client_that_meets(WorkerFailed("ValueError", "", None), is_alive=True),
    ],
)
def test_a_limit_or_an_ordinary_error_excuses_nothing(client):
    with pytest.raises(Failed):
        TrialAnswers().ask(client, REQUEST, if_fatal="scratch")
