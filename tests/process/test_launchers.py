"""What is made of a launcher's variables, and each rank's place on its machine. Nothing is run."""

import os
import socket
from pathlib import Path

import psutil
import pytest
from helpers.launchers import placed, srun_task

from orchestrator.errors import UsageError
from orchestrator.process.distributed import launcher, layout
from orchestrator.process.distributed.launcher import Placement
from orchestrator.process.distributed.layout import Site

ON_THIRD_NODE = {"STEP_NUM_TASKS": 11, "STEP_TASKS_PER_NODE": "4(x2),3", "NODEID": 2, "LOCALID": 1}


@pytest.fixture
def detect(monkeypatch):
    def with_only(variables):
        monkeypatch.setattr(os, "environ", {name: str(each) for name, each in variables.items()})
        return launcher.detect()

    return with_only


def test_a_task_of_srun_counts_the_tasks_on_its_own_node(detect):
    assert detect(srun_task(9, **ON_THIRD_NODE)) == Placement(9, 1, 11, 3, is_by_srun=True)


@pytest.mark.parametrize(
    "variables",
    [
        pytest.param({"SLURM_PROCID": 0, "SLURM_LOCALID": 0, "SLURM_NTASKS": 4}, id="sbatch"),
        pytest.param(srun_task(0, STEP_ID=0xFFFFFFFA), id="salloc"),
        pytest.param(srun_task(0, STEP_NUM_TASKS=1), id="one task of a larger job"),
        pytest.param(srun_task(1) | {"WORLD_SIZE": 1}, id="told to run alone"),
        pytest.param(srun_task(1) | {"OMPI_COMM_WORLD_SIZE": 1}, id="mpirun -np 1"),
    ],
)
def test_a_lone_process_in_a_slurm_job_waits_for_no_others(detect, variables):
    assert detect(variables) is None


@pytest.mark.parametrize(("terminal", "is_launched"), [("/dev/pts/0", False), (None, True)])
def test_a_shell_from_srun_is_no_rank_but_the_tasks_started_from_it_are(
    detect, monkeypatch, terminal, is_launched
):
    monkeypatch.setattr(psutil.Process, "terminal", lambda _: terminal)
    assert bool(detect(srun_task(0, PTY_PORT=40405))) == is_launched


def test_torchrun_inside_srun_says_what_the_ranks_are(detect):
    assert detect(srun_task(0) | placed(1, 29500)) == Placement(1, 1, 2, 2)


@pytest.mark.parametrize(
    ("nodes", "first"),
    [("gpu[07-09,12],b", "gpu07"), ("a,gpu[1-2]", "a"), ("r[1-2]n[03,05]", "r1n03")],
)
def test_srun_ranks_meet_on_the_steps_first_node(detect, monkeypatch, nodes, first):
    monkeypatch.setattr(socket, "gethostbyname", lambda name: f"address of {name}")
    placement = detect(srun_task(9, STEP_NODELIST=nodes, **ON_THIRD_NODE))
    assert launcher.meeting(placement).address == f"address of {first}"


def test_each_step_and_each_secret_has_its_own_meeting(detect):
    same, *others = (
        launcher.meeting(detect(variables))
        for variables in (
            srun_task(0),
            srun_task(0, STEP_ID=1),
            srun_task(0) | {"ORCHESTRATOR_JOB_SECRET": "ours"},
        )
    )
    assert launcher.meeting(detect(srun_task(1))) == same
    assert all(other.key != same.key and other.port != same.port for other in others)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (placed(2, 29500), "RANK=2 must be less than WORLD_SIZE=2"),
        (placed(0, 29500) | {"MASTER_ADDR": "", "LOCAL_WORLD_SIZE": 1}, "MASTER_ADDR must name"),
        (srun_task(9, **ON_THIRD_NODE), "localhost is 127.0.0.1 here"),
    ],
)
def test_a_launchers_mistake_is_named(detect, variables, message):
    with pytest.raises(UsageError, match=message):
        launcher.meeting(detect(variables))


def test_each_machine_has_its_own_cards_local_ranks_and_temporary_folder():
    cards = {"a": ("a0", "a1"), "b": ("b0", "b1")}
    sites = [  # dealt out in turn, as by srun --distribution cyclic
        Site(card[0], card, cards[card[0]], f"/scratch-{card}") for card in ("a0", "b0", "a1", "b1")
    ]
    ranks = layout.places(sites, Path("/scratch-a0/7"), "", 0)
    assert [(each.local_number, each.local_size, each.card) for each in ranks] == [
        (number, 2, number) for number in (0, 0, 1, 1)
    ]
    assert [each.cards for each in ranks] == [cards["a"], cards["b"]] * 2
    assert [each.temporary for each in ranks] == ["/scratch-a0/7/tmp", "/scratch-b0/7/tmp"] * 2
