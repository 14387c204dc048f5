"""Reads what Slurm's srun tells each task of a job step."""

import os
import re

import psutil

# Those from which a library would take its rank.
VARIABLE_NAMES = ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
STEP_NAMES = ("SLURM_JOB_ID", "SLURM_STEP_ID")
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # a batch script and salloc's shell have ids above it


def numbers() -> list[str] | None:
    """Returns the rank, local rank, world size and local size, if srun started each task.

    sbatch and salloc set SLURM_PROCID and SLURM_NTASKS too, though they start one process.
    """
    step = os.environ.get("SLURM_STEP_ID", "")
    if not step.isdecimal() or int(step) >= _FIRST_SPECIAL_STEP:
        return None
    # The tasks of an srun typed in such a shell inherit the variable, but have no terminal.
    if "SLURM_PTY_PORT" in os.environ and psutil.Process().terminal():  # `srun --pty bash`
        return None
    return [*(os.environ.get(name, "") for name in VARIABLE_NAMES[:3]), _tasks_on_this_node()]


def first_host() -> str:
    """Returns the step's first node, from a list such as `gpu[07-09,12],login1`."""
    hosts = os.environ.get("SLURM_STEP_NODELIST", "")
    return re.sub(r"\[(\d+)[^]]*]", r"\1", hosts).partition(",")[0]


def _tasks_on_this_node() -> str:
    """Returns this node's number of tasks, from a list such as `4(x2),3`."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    counts = [tasks for tasks, nodes in runs for _ in range(int(nodes or 1))]
    by_node = {str(node): str(tasks) for node, tasks in enumerate(counts)}
    return by_node.get(os.environ.get("SLURM_NODEID", ""), "")
