"""The variables that launchers give their processes."""


def placed(rank, port):
    """What any launcher sets. With no launcher, nothing else ends a rank that is left alone."""
    numbers = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2}
    return numbers | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}


def srun_task(rank, **changes):
    """Of `srun --nodes 1 --ntasks 2`."""
    variables = {
        "JOB_ID": 77,
        "STEP_ID": 0,
        "PROCID": rank,
        "LOCALID": rank,
        "NODEID": 0,
        "NTASKS": 2,
        "STEP_NUM_TASKS": 2,
        "STEP_TASKS_PER_NODE": 2,
        "STEP_NODELIST": "localhost",
    }
    return {f"SLURM_{name}": str(value) for name, value in (variables | changes).items()}
