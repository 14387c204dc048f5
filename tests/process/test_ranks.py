"""Two real gloo ranks on loopback: started by us, torchrun, mpirun, and with srun's variables.

Each new pair of ranks imports torch, and a fault ends the pair. So each way of starting them has
one run, and the faults are shared out among those runs.
"""

import json
import re
import shutil
import signal
import socket
import sys

import psutil
import pytest
from helpers.harness import COMMAND, ROOT
from helpers.launchers import placed, srun_task
from helpers.sandboxes import HEALTHY, Sandbox, log_of, wait_until

from orchestrator.process.distributed.launcher import free_port

pytestmark = pytest.mark.slow

BENCHMARKS = """
import contextlib, functools, glob, json, os, socket, time
import psutil

pair = benchmark(ranks=2)

@pair
def sums(b):
    import torch, torch.distributed as dist
    x = b.input(torch.full((4,), b.rank + 1.0))
    seen = {name: os.environ[name] for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")}
    seen |= {name: os.environ[name] for name in ("LOCAL_WORLD_SIZE", "TRITON_CACHE_DIR")}
    with socket.socket(socket.AF_UNIX) as own, contextlib.chdir(os.environ["TMPDIR"]):
        own.bind(f"socket{b.rank}")  # as torch's symmetric memory does
        dist.barrier()
        seen["sockets"] = sorted(glob.glob("socket*"))
        dist.barrier()
        os.unlink(f"socket{b.rank}")  # the body may run again
    orchestrator = psutil.Process().parent().parent()
    seen["orchestrator"] = orchestrator.pid
    for name, process in (("meeting", orchestrator), ("group", psutil.Process())):
        seen[name] = [each.laddr for each in process.net_connections() if each.status == "LISTEN"]
    with open(f"rank{b.rank}.json", "w") as file:
        json.dump(seen, file)

    @b.timed(mutates=[x])
    def reduce():
        dist.all_reduce(x)
        return x

    b.reference(lambda: torch.full((4,), 3.0))

@pair
def uneven(b):
    b.timed(lambda: time.sleep(0.02) if b.rank else None)

@pair
def late_to_each_call(b):
    @b.before_each
    def arrive():
        time.sleep(0.01 * b.rank)
        with open(f"arrivals{b.rank}", "a") as arrivals:
            arrivals.write(".")

    @b.timed
    def call():
        if not b.rank and os.path.exists("arrivals1"):
            is_together = os.path.getsize("arrivals1") >= os.path.getsize("arrivals0")
            with open("together", "a") as together:
                together.write("." * is_together)

@pair
def wrong_on_one(b):
    b.timed(lambda: b.rank)
    b.reference(lambda: 0)

@benchmark(ranks=2, timeout=2)
def hangs(b):
    @b.timed
    def call():
        if b.rank:
            time.sleep(600)

@pair
def all_skip(b):
    b.skip("on every rank")

@benchmark(ranks=2, timeout=2)
def deadlocks(b):
    import torch, torch.distributed as dist
    dist.recv(torch.zeros(1), 1 - b.rank)

@pair
def skips(b):
    import torch.distributed as dist
    if b.rank:
        b.skip("no link here")
    dist.barrier()
    b.timed(lambda: 1)

@pair
def skips_late(b):
    b.timed(lambda: 1)
    b.baseline("other")(lambda: b.skip("too late") if b.rank else 1)

@pair
def dies(b):
    import torch.distributed as dist
    if b.rank:
        os.abort()
    dist.barrier()

@pair
def waits(b):
    open(f"waiting{b.rank}", "w").close()
    time.sleep(600)

@benchmark(ranks=2, measure="cold_start")
def starts(b):
    b.timed(functools.cache(lambda: time.sleep(0.2 * b.rank)))

@benchmark(ranks=3)
def three(b):
    b.timed(lambda: 1)

@benchmark
def alone(b):
    names = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_PROCID")
    b.timed(lambda: any(name in os.environ for name in names))
    b.reference(lambda: False)
"""

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
ADDRESS = "127.0.0.2"  # loopback, and not what would be chosen anyway


def mpirun():
    if not shutil.which("mpirun"):
        pytest.skip("needs Open MPI's mpirun (Debian: openmpi-bin)")
    here = ["--oversubscribe", "--bind-to", "none", "--mca", "oob_tcp_if_include", "lo"]
    return ["mpirun", "--allow-run-as-root", *here, "-np", "2", *COMMAND]


def only(*names):
    return [argument for name in names for argument in ("--filter", name)]


def name_of(benchmark, measure="steady"):
    return f"g/{benchmark}/ranks=2/{measure}"


def row_of(run, benchmark):
    (row,) = [row for row in run.rows if row["benchmark"] == benchmark]
    return row


def seen_by(run, rank):
    return json.loads((run.project / f"rank{rank}.json").read_text())


COMMON = only("sums", "alone")
JUDGED = only("uneven", "wrong_on_one")
COLLECTIVES = ["all_reduce", "all_gather", "broadcast"]


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("ours"), g=BENCHMARKS)
    faults = only("all_skip", "deadlocks", "skips", "skips_late", "dies")
    more = only("late_to_each_call", "starts")
    return sandbox.run(*COMMON, *JUDGED, *faults, *more, "--keep-passing", expect=3)


@pytest.fixture(scope="module")
def by_torchrun(tmp_path_factory):
    shipped = (ROOT / "benchgroups/collectives.py").read_text()  # in one group, to share its ranks
    sandbox = Sandbox(tmp_path_factory.mktemp("torchrun"), g=shipped + BENCHMARKS)
    command = [*TORCHRUN, "--standalone", "--local-addr", ADDRESS, "-m", "orchestrator"]
    more = [*only("hangs", *COLLECTIVES), "--param", "elements=1024"]
    # torchrun exits with 1 whatever the code of the rank that failed.
    return sandbox.run(*COMMON, *JUDGED, *more, "--keep-passing", command=command, expect=1)


@pytest.fixture(scope="module")
def by_mpirun(tmp_path_factory):
    """With no address, which it does not need on one machine."""
    sandbox = Sandbox(tmp_path_factory.mktemp("mpirun"), g=BENCHMARKS)
    return sandbox.run(*COMMON, *only("dies"), "--keep-passing", command=mpirun(), expect=3)


@pytest.fixture(scope="module")
def by_srun(tmp_path_factory):
    """Rank 1's orchestrator is stopped in the last benchmark that has ranks."""
    sandbox = Sandbox(tmp_path_factory.mktemp("srun"), g=BENCHMARKS)
    sandbox.port = free_port(ADDRESS)
    place = {"MASTER_ADDR": ADDRESS, "MASTER_PORT": sandbox.port}
    arguments = [*COMMON, *only("waits", "three"), "--keep-passing"]
    first, second = (sandbox.start(*arguments, env=srun_task(rank) | place) for rank in (0, 1))
    try:
        wait_until((sandbox.project / "waiting1").exists)
    finally:
        second.terminate()
    sandbox.stderr_of_rank_1 = sandbox.finish(second, expect=143).stderr
    return sandbox.finish(first, expect=3)


def sharing(fixture):
    return pytest.mark.xdist_group(f"ranks {fixture}")


def started(*ways):
    runs = [pytest.param(way, marks=sharing(way)) for way in ways]
    return pytest.mark.parametrize("run", runs, indirect=True)


@pytest.fixture
def run(request):
    return request.getfixturevalue(request.param)


@started("ours", "by_torchrun", "by_mpirun", "by_srun")
def test_ranks_form_one_group_and_write_one_set_of_rows(run):
    row = row_of(run, "sums")
    assert (row["id"], row["checked"]) == (name_of("sums"), "reference")
    assert (row["environment"]["ranks"], row["environment"]["backend"]) == (2, "gloo")
    assert row_of(run, "alone")["environment"]["ranks"] == 1
    assert {(each["run"], each["run_rows"]) for each in run.rows} == {(row["run"], len(run.rows))}
    assert len(re.findall(r"^id +median", run.stdout, re.M)) == 1
    for rank in (0, 1):
        seen = seen_by(run, rank)
        assert (seen["RANK"], seen["LOCAL_RANK"], seen["WORLD_SIZE"]) == (str(rank), str(rank), "2")
        assert all(address.startswith("127.") for address, _ in seen["group"] + seen["meeting"])
    assert run.leftovers() == []


@started("ours", "by_torchrun", "by_mpirun", "by_srun")
def test_ranks_on_one_machine_share_a_temporary_folder_but_no_cache(run):
    first, second = seen_by(run, 0), seen_by(run, 1)
    assert first["sockets"] == second["sockets"] == ["socket0", "socket1"]
    assert first["LOCAL_WORLD_SIZE"] == second["LOCAL_WORLD_SIZE"] == "2"
    assert first["TRITON_CACHE_DIR"] != second["TRITON_CACHE_DIR"]


@started("ours", "by_torchrun")
def test_a_sample_is_the_slowest_ranks_and_the_skew_is_recorded(run):
    row = row_of(run, "uneven")
    assert row["stats"]["min"] >= 0.02  # what rank 1 sleeps
    assert row["seconds"] / 2 < row["rank_skew_seconds"] <= row["stats"]["max"]
    assert "rank_skew_seconds" not in row_of(run, "alone")


@started("ours", "by_torchrun")
def test_a_gate_that_fails_on_one_rank_fails_the_row(run):
    assert "on rank 1" in run.failures[name_of("wrong_on_one")]
    assert name_of("wrong_on_one") not in run.ids


@started("by_torchrun")
def test_the_rank_that_hangs_is_named_and_not_the_one_that_waits_for_it(run):
    message = run.failures[name_of("hangs")]
    assert "rank 1: timed out after 2 s" in message
    assert "time.sleep(600)" in message


@started("ours", "by_mpirun")
def test_the_rank_that_dies_is_named_and_not_the_one_that_loses_it(run):
    message = run.failures[name_of("dies")]
    assert "rank 1: the worker was killed by SIGABRT" in message
    assert "os.abort()" in message
    assert "Aborted" in log_of(message).read_text()


@sharing("ours")
def test_no_rank_starts_a_timed_call_before_the_last_is_ready(ours):
    samples = row_of(ours, "late_to_each_call")["stats"]["count"]
    assert len((ours.project / "together").read_text()) >= samples


@sharing("ours")
def test_a_deadlock_shows_where_each_rank_was(ours):
    message = ours.failures[name_of("deadlocks")]
    assert "ranks 0, 1: timed out" in message
    assert message.count("dist.recv(") == 2


@sharing("ours")
def test_a_lone_skip_after_the_set_up_is_explained(ours):
    assert f"skipped: {name_of('skips_late')}@other: rank 1: too late" in ours.stdout
    assert "Call b.skip in the body" in ours.failures[name_of("skips_late")]


@sharing("ours")
def test_a_skip_on_one_rank_skips_the_row(ours):
    assert f"skipped: {name_of('skips')}: rank 1: no link here" in ours.stdout
    assert f"skipped: {name_of('all_skip')}: on every rank" in ours.stdout


@sharing("ours")
def test_a_start_with_ranks_includes_making_their_group(ours):
    row = row_of(ours, "starts")
    assert row["seconds"] >= 0.2  # what rank 1 sleeps
    assert any(phase.endswith("process_group") for phase in row["phases"])
    assert row["rank_skew_seconds"] > 0


@sharing("by_torchrun")
def test_torchrun_gives_each_rank_its_own_orchestrator_at_the_given_address(by_torchrun):
    first, second = seen_by(by_torchrun, 0), seen_by(by_torchrun, 1)
    assert first["orchestrator"] != second["orchestrator"]
    assert [address for address, _ in first["meeting"]] == [ADDRESS]
    assert "exitcode: 3" in by_torchrun.stderr


@sharing("by_torchrun")
def test_the_shipped_collectives_pass(by_torchrun):
    rows = [row_of(by_torchrun, name) for name in COLLECTIVES]
    assert all(row["checked"] == "reference" and row["throughput"] for row in rows)


@sharing("by_srun")
def test_ranks_meet_at_the_given_address_and_port(by_srun):
    first, second = seen_by(by_srun, 0), seen_by(by_srun, 1)
    assert first["orchestrator"] != second["orchestrator"]
    assert first["meeting"] == [[ADDRESS, by_srun.port]]
    assert ADDRESS in [address for address, _ in first["group"]]
    assert "needs 3 ranks, and the launcher started 2" in by_srun.stdout


@sharing("by_srun")
def test_a_rank_whose_orchestrator_is_stopped_is_named(by_srun):
    assert "rank 1: its orchestrator has gone" in by_srun.failures[name_of("waits")]
    assert "Traceback" not in by_srun.stderr_of_rank_1


def test_a_launched_run_that_passes_leaves_nothing(tmp_path):
    sandbox, port = Sandbox(tmp_path, g=HEALTHY), free_port("127.0.0.1")
    first, second = (sandbox.start(env=placed(rank, port)) for rank in (0, 1))
    assert sandbox.finish(first).finish(second).ids == ["g/healthy/steady"]
    assert sandbox.leftovers() + sandbox.diagnostics() == []


def test_srun_tasks_with_different_arguments_are_not_taken_for_one_run(tmp_path):
    sandbox, place = Sandbox(tmp_path, g=HEALTHY), {"MASTER_PORT": free_port("127.0.0.1")}
    first, second = (
        sandbox.start("--shard", f"{rank + 1}/2", env=srun_task(rank) | place) for rank in (0, 1)
    )
    assert "set WORLD_SIZE=1" in sandbox.finish(first, expect=2).stderr
    assert "rank 1: rank 0's orchestrator has gone" in sandbox.finish(second, expect=3).stderr


def test_the_other_ranks_end_when_rank_0_is_killed(tmp_path):
    source = "import time\nopen('waiting', 'w').close()\ntime.sleep(600)\n"
    sandbox, port = Sandbox(tmp_path, g=source), free_port("127.0.0.1")
    first = sandbox.start(env=placed(0, port))
    wait_until(lambda: psutil.Process(first.pid).net_connections())
    socket.create_connection(("127.0.0.1", port)).close()  # as a health check would
    second = sandbox.start(env=placed(1, port))
    wait_until((sandbox.project / "waiting").exists)
    first.kill()
    sandbox.finish(first, expect=-signal.SIGKILL)
    assert "rank 0's orchestrator has gone" in sandbox.finish(second, expect=3).stderr
    wait_until(lambda: not sandbox.processes())


def test_a_port_that_is_taken_is_named(tmp_path):
    sandbox = Sandbox(tmp_path, g=HEALTHY)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        sandbox.run(env=placed(0, port), expect=3)
    assert f"cannot listen at 127.0.0.1:{port}" in sandbox.stderr
    assert list(sandbox.temporary.iterdir()) == []


def test_a_launchers_mistake_is_bad_usage(tmp_path):
    env = placed(0, 70000)
    assert (
        "MASTER_PORT=70000 is not a port"
        in Sandbox(tmp_path, g=HEALTHY).run(env=env, expect=2).stderr
    )
