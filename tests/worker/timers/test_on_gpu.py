"""Timers and faults on a real GPU. Lengths come from the GPU's own clock, not from the host's."""

import shutil
import subprocess

import pytest
from helpers.harness import COMMAND, ROOT, environment, orchestrator
from helpers.suite_runs import Run, copy_suite, write_suite

from orchestrator.hardware import gpu

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]


@pytest.fixture(scope="module")
def timing(tmp_path_factory):
    project = copy_suite(tmp_path_factory.mktemp("timing"), "gpu")
    shutil.copy(ROOT / "benchgroups/calibration.py", project / "calibration.py")
    return Run(project, "--group", "timing", "--quick", "--keep-passing", device="cuda", expect=3)


def row_of(run, name):
    assert f"timing/{name}/steady" in run.rows, run.stderr
    return run.rows[f"timing/{name}/steady"]


@pytest.mark.parametrize("cache", ["cold", "warm"])
@pytest.mark.parametrize("timer", ["cupti", "events", "graph", "wall"])
def test_each_timer_and_cache_can_be_chosen(timing, timer, cache):
    row = row_of(timing, f"{timer}_{cache}")
    assert (row["timer"], row["environment"]["cache"]) == (timer, cache)
    assert row["kernel_names"] == ["spin_kernel"]
    assert 100e-6 <= row["seconds"] < 300e-6


@pytest.mark.parametrize(
    "name", ["on_another_thread", "behind_python", "heavy_prelude", "behind_given"]
)
def test_device_time_is_the_kernel_and_nothing_else(timing, name):
    assert 100e-6 <= row_of(timing, name)["seconds"] < 105e-6


def test_overlapping_kernels_count_once(timing):
    row = row_of(timing, "overlapping_streams")
    assert row["counts"]["kernels"] == 2
    assert 1000e-6 <= row["seconds"] < 1600e-6


def test_a_copy_is_device_work(timing):
    row = row_of(timing, "copy_only")
    assert (row["timer"], row["counts"]["kernels"]) == ("cupti", 0)
    assert row["kernel_names"][0].startswith("Memcpy DtoD")


def test_a_cold_l2_is_slower_than_a_warm_one(timing):
    assert row_of(timing, "in_cold_l2")["seconds"] > 1.1 * row_of(timing, "in_warm_l2")["seconds"]


def test_a_row_says_when_the_host_is_the_limit(timing):
    row = row_of(timing, "behind_python")
    assert row["host_bound"]
    assert row["wall_seconds"] >= 1e-3


@pytest.mark.parametrize(("python_us", "is_host_bound"), [(500, False), (2000, True)])
def test_a_call_clocked_singly_is_host_bound_only_if_issuing_it_is_slow(
    timing, python_us, is_host_bound
):
    row = row_of(timing, f"clocked_singly/python_us={python_us}")
    assert row["host_bound"] == is_host_bound
    assert row["wall_seconds"] >= 1e-3 + python_us / 1e6


def test_a_row_records_the_card(timing):
    described = row_of(timing, "cupti_cold")["environment"]
    assert 0 < described["clocks"]["sm_mhz"] <= described["clocks"]["max_sm_mhz"]
    assert {"gpu", "driver", "target", "throttled", "other_gpu_processes"} <= described.keys()


def test_no_timer_falls_back_silently(timing):
    row = row_of(timing, "host_only")
    assert (row["timer"], row["counts"]["allocations"]) == ("wall", 1)
    assert "does no work on the GPU" in row["notes"][0]
    assert "gate:     timer" in timing.failures["timing/host_only_under_cupti/steady"]
    assert "cannot capture" in timing.failures["timing/cannot_be_captured/steady"]
    assert "given= makes new ones" in timing.failures["timing/given_to_a_graph/steady"]


@pytest.mark.parametrize("timer", ["graph", "events"])
def test_work_on_another_stream_is_timed_or_refused(timing, timer):
    name = f"{timer}_with_a_side_stream"
    assert 200e-6 <= row_of(timing, f"{name}/is_joined=True")["seconds"] < 400e-6
    assert "unfinished work" in timing.failures[f"timing/{name}/is_joined=False/steady"]


def test_a_kernel_that_is_launched_after_the_call_is_refused(timing):
    assert "unfinished work" in timing.failures["timing/launched_late/steady"]


def test_a_stall_on_the_device_shows_in_the_mean(timing):
    row = row_of(timing, "stalls_on_the_device")
    assert row["seconds"] < 25e-6 < 38e-6 < row["mean_seconds"] < 45e-6


def test_a_graph_replay_is_checked(timing):
    assert "on a graph replay" in timing.failures["timing/stale_replay/steady"]


def test_the_kernels_that_ran_must_match_the_declared_pattern(timing):
    assert "found:    spin_kernel" in timing.failures["timing/wrong_kernel_name/steady"]


@pytest.mark.xdist_group("gpu faults")
def test_faults_on_the_gpu_leave_later_benchmarks_unharmed(tmp_path):
    arguments = ("--group", "faults", "--quick", "--keep-passing")
    run = Run(copy_suite(tmp_path, "gpu"), *arguments, device="cuda", expect=3)
    assert "illegal memory access" in run.failures["faults/illegal_access/steady"]
    assert "out of memory" in run.failures["faults/out_of_memory/steady"]
    assert "invalid device ordinal" in run.failures["faults/wrong_index/steady"]
    assert set(run.rows) == {"faults/after_illegal_access/steady", "faults/after_the_rest/steady"}


def test_a_gpu_that_is_not_there_is_bad_usage(tmp_path):
    done = orchestrator("--device", "cuda:99", cwd=tmp_path, expect=2)
    assert "there is no GPU cuda:99. This machine has: cuda:0" in done.stderr


def test_a_second_orchestrator_queues_for_the_gpu_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_LOCK_DIR", str(tmp_path))
    write_suite(tmp_path, plain="@benchmark\ndef one(b):\n    b.timed(lambda: 1)\n")
    with gpu.choose("cuda", print).reserved(print):
        second = subprocess.Popen(
            [*COMMAND, "--quick"],
            cwd=tmp_path,
            env=environment(),
            stderr=subprocess.PIPE,
            text=True,
        )
        assert "waiting for the GPU" in second.stderr.readline()
        assert not (tmp_path / "results.jsonl").exists()
    second.communicate()
    assert second.returncode == 0


def test_doctor_describes_the_card(tmp_path):
    assert "cuda:0 is NVIDIA" in orchestrator("doctor", cwd=tmp_path).stdout


BY_INDEX = """
import os, pynvml, torch

@benchmark
def one(b):
    x = b.randn(4)
    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByIndex(int(os.environ["CUDA_VISIBLE_DEVICES"]))  # as vLLM
    assert str(torch.cuda.get_device_properties().uuid) in pynvml.nvmlDeviceGetUUID(card)
    b.timed(lambda: x + 1)
"""


def test_a_library_can_read_the_workers_card_as_an_index_of_nvmls(tmp_path):
    by_uuid = {"CUDA_VISIBLE_DEVICES": gpu.choose("cuda", print).uuid}
    assert Run(write_suite(tmp_path, indexed=BY_INDEX), "--quick", device="cuda", env=by_uuid).rows
