"""Machines that cannot be had: stand-ins for NVIDIA's libraries, /proc/cpuinfo and ROCm's sysfs."""

import ctypes
import json
import subprocess
import sys
import types
from unittest import mock

import pynvml
import pytest
from helpers.harness import ROOT, STAND_INS
from helpers.launchers import placed
from helpers.sample_rows import make_row
from helpers.sandboxes import Sandbox, mounted

from orchestrator.analysis.verdicts.comparability import conditions, why_not_comparable
from orchestrator.errors import UsageError
from orchestrator.hardware import amd, cpu_name, gpu, machine
from orchestrator.planning import option_values
from orchestrator.process import environment
from orchestrator.process.distributed.launcher import free_port
from orchestrator.protocol.catalog import DEVICES, DeviceEntry
from orchestrator.store.migration import migrated
from orchestrator.workflows import doctor


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drivers")
    for age in ("OLD", "NEW"):
        (folder / age).mkdir()
        library, source = (
            folder / age / "libcuda.so.1",
            STAND_INS / "nvidia_driver.c",
        )
        subprocess.run(["gcc", "-shared", "-fPIC", f"-D{age}", source, "-o", library], check=True)
        library.with_name("libnvidia-ml.so.1").symlink_to(library)
    return folder


@pytest.fixture
def install(drivers, monkeypatch):
    """Puts a driver under the real probe and the real pynvml."""

    def driver(age="NEW", **variables):
        for name, value in ({"LD_LIBRARY_PATH": drivers / age, "CARDS": "0"} | variables).items():
            monkeypatch.setenv(name, str(value))
        library = ctypes.CDLL(drivers / age / "libnvidia-ml.so.1")
        monkeypatch.setattr(pynvml, "nvmlLib", library)
        monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})

    return driver


def row_on(run="run-0", **environment):
    return migrated(make_row(run=run, environment=environment))


def row_on_card():
    return row_on(**gpu.choose("cuda", print).description())


def test_a_whole_card_keeps_the_name_that_stored_rows_have(install):
    install()
    assert why_not_comparable(row_on(gpu="Card"), row_on_card()) is None


@pytest.mark.parametrize("cuda_name", ["Card MIG {0}g.{0}0gb", "Card"])
def test_mig_slices_are_the_same_hardware_only_at_the_same_size(install, cuda_name):
    rows = []
    for size, card in ((1, "0"), (1, "1"), (3, "0")):
        install(SLICE=size, CARDS=card, CARD_NAME=cuda_name.format(size))
        rows.append(row_on_card())
    small, small_elsewhere, large = rows
    assert why_not_comparable(small, small_elsewhere) is None
    for other in (large, row_on(gpu="Card"), row_on(gpu="Card (MIG)")):
        assert "gpu differs" in why_not_comparable(other, small)


def test_a_slice_has_its_own_memory_and_processes_and_its_cards_clock(install):
    install(SLICE=2)
    card = gpu.choose("cuda", print)
    assert card.query("MemoryInfo").free == card.description()["gpu_memory"] == 20 * 2**30
    assert (card.process_count(), card.clocks().sm_mhz) == (0, 1500)


@pytest.mark.parametrize("age", ["OLD", "NEW"])
def test_throttling_is_read_from_a_driver_with_either_call(install, age):
    install(age)
    assert gpu.choose("cuda", print).clocks() == (1500, ("power cap",))


def test_throttling_is_read_with_bindings_that_have_dropped_the_old_call(install, monkeypatch):
    install()
    monkeypatch.delattr(pynvml, "nvmlDeviceGetCurrentClocksThrottleReasons", raising=False)
    assert gpu.choose("cuda", print).clocks().throttled == ("power cap",)


@pytest.mark.parametrize("missing", ["library", "bindings"])
def test_a_jetson_is_used_without_nvml_and_says_what_is_lost(install, monkeypatch, missing):
    install(NO_NVML=1, INTEGRATED=1, CARD_NAME="Orin")
    if missing == "bindings":
        monkeypatch.setitem(sys.modules, "pynvml", None)
    said = []
    card = gpu.choose("auto", said.append)
    assert "NVML cannot be used" in said[0]
    name = "Orin (16 SMs, 64 GiB)"
    assert card.description() == {"gpu": name, "gpu_memory": 61 * 2**30, "clocks": {}}
    assert (card.clocks(), card.process_count(), card.query("MemoryInfo")) == (None, None, None)
    assert [finding.level for finding in doctor._gpus()] == [doctor.FINE, doctor.NOISY]


@pytest.mark.parametrize(
    ("machine_has", "device", "index"),
    [
        ({"CARDS": "012"}, "cuda:2", "2"),
        ({"CARDS": "012", "FASTEST": "201"}, "cuda:0", "2"),
        ({"CARDS": "012", "CUDA_VISIBLE_DEVICES": "2,1"}, "cuda:1", "1"),
        ({"CARDS": "012", "FASTEST": "201", "CUDA_VISIBLE_DEVICES": "1"}, "cuda", "0"),
        ({"CARDS": "012", "CUDA_VISIBLE_DEVICES": "GPU-02020202"}, "cuda", "2"),
        ({"CARDS": "35"}, "cuda:1", "1"),  # as in a container
        ({"CARDS": "3", "SLICE": 1}, "cuda", "0"),
    ],
)
def test_a_worker_gets_the_chosen_card_by_its_index_on_the_bus(
    install, tmp_path, monkeypatch, machine_has, device, index
):
    install(**machine_has)
    chosen = gpu.choose(device, print)
    variables = environment.for_worker(1, tmp_path, [chosen.uuid], False)
    assert variables["CUDA_VISIBLE_DEVICES"] == index
    monkeypatch.setattr("os.environ", variables)
    assert [card.uuid for card in gpu.visible()[0]] == [chosen.uuid]


@pytest.mark.parametrize(("cards", "probes"), [("3", 1), ("35", 2)])
def test_cuda_is_started_twice_only_to_learn_an_order(install, monkeypatch, cards, probes):
    install(CARDS=cards)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with mock.patch("subprocess.run", wraps=subprocess.run) as run:
        chosen = gpu.choose("cuda", print)
        for _ in range(3):
            assert gpu.visibility("cuda", [chosen.uuid])["CUDA_VISIBLE_DEVICES"] == "0"
    assert run.call_count == probes


def test_a_mig_slice_that_no_index_selects_keeps_its_uuid(install, tmp_path):
    install(CARDS="0", SLICE=1, CUDA_VISIBLE_DEVICES="MIG-17171717")
    chosen = gpu.choose("cuda", print)
    variables = environment.for_worker(1, tmp_path, [chosen.uuid], False)
    assert variables["CUDA_VISIBLE_DEVICES"] == chosen.uuid


def test_doctor_says_when_torch_cannot_use_the_card(install, tmp_path):
    install(ORCHESTRATOR_LOCK_DIR=tmp_path, PYTHONPATH=f"{tmp_path}:{ROOT}")
    (tmp_path / "torch.py").write_text("raise ImportError('libcudnn.so.9 is missing')")
    (finding,) = doctor._tracing()
    assert finding.level == doctor.UNFIT
    assert "libcudnn.so.9 is missing" in finding.what
    with gpu.choose("cuda", print).reserved(print):
        assert "was not tried" in next(doctor._tracing()).what


def arm_cpuinfo(*cores, model=""):
    """As c_show in the kernel's arch/arm64/kernel/cpuinfo.c prints it."""
    return "".join(
        f"processor\t: {number}\n{model}BogoMIPS\t: 50.00\nFeatures\t: fp asimd\n"
        f"CPU implementer\t: {maker}\nCPU architecture: 8\nCPU variant\t: 0x0\n"
        f"CPU part\t: {part}\nCPU revision\t: 1\n\n"
        for number, (maker, part) in enumerate(cores)
    )


@pytest.mark.parametrize(
    ("cpuinfo", "name"),
    [
        (arm_cpuinfo(("0x41", "0xd4f")), "Arm Neoverse-V2 r0p1"),
        (arm_cpuinfo(("0xc0", "0xac3")), "Arm implementer 0xc0 part 0xac3 r0p1"),
        (
            arm_cpuinfo(("0x41", "0xd42"), model="model name\t: ARMv8 Processor rev 1 (v8l)\n"),
            "Arm Cortex-A78AE r0p1",
        ),
        ("processor\t: 0\ncpu family\t: 25\nmodel name\t: AMD EPYC 7763\n\n", "AMD EPYC 7763"),
        ("processor\t: 0\ncpu\t\t: POWER9\n\ntimebase\t: 512000000\n", "POWER9"),
    ],
)
def test_a_row_names_the_cpus_model(tmp_path, monkeypatch, cpuinfo, name):
    (tmp_path / "cpuinfo").write_text(cpuinfo)
    monkeypatch.setattr(machine, "_CPUINFO", tmp_path / "cpuinfo")
    assert machine.description()["cpu"] == name


def test_of_big_and_little_cores_those_that_the_run_may_use_are_named():
    cpuinfo = arm_cpuinfo(("0x41", "0xd87"), ("0x41", "0xd85"))
    assert cpu_name.kinds(cpuinfo, {0, 1}) == ["Arm Cortex-A725 r0p1", "Arm Cortex-X925 r0p1"]
    assert cpu_name.kinds(cpuinfo, {1}) == ["Arm Cortex-X925 r0p1"]


@pytest.mark.parametrize("cpu", ["aarch64", "ARMv8 Processor rev 1 (v8l)"])
def test_stored_rows_that_name_no_cpu_model_are_compared_only_on_one_host(cpu):
    first, later, elsewhere = (row_on(run, cpu=cpu, host=host) for run, host in ("1a", "2a", "3b"))
    assert why_not_comparable(first, later) is None
    assert "the CPU's model was not recorded" in why_not_comparable(first, elsewhere)
    assert conditions(first) == conditions(later) != conditions(elsewhere)


def test_stored_rows_that_name_no_slice_are_not_compared_between_runs():
    first, later = (row_on(run, gpu="Card (MIG)", host="a") for run in "12")
    assert "the MIG slice's size was not recorded" in why_not_comparable(first, later)
    assert conditions(first) != conditions(later)


@pytest.fixture
def with_amd_card(install, tmp_path, monkeypatch):
    install(CARDS="")
    for node, version in enumerate((0, 90010)):
        (tmp_path / str(node)).mkdir()
        (tmp_path / f"{node}/properties").write_text(
            f"simd_count 4\ngfx_target_version {version}\n"
        )
    monkeypatch.setattr(amd, "_NODES", tmp_path)
    monkeypatch.setattr(amd, "_DRIVER", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    (tmp_path / "torch/lib").mkdir(parents=True)
    (tmp_path / "torch/__init__.py").touch()
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.syspath_prepend(tmp_path)


def test_an_amd_card_is_named_and_with_rocms_torch_the_cpu_must_be_asked_for(
    with_amd_card, tmp_path, monkeypatch
):
    said = []
    assert gpu.choose("auto", said.append) is None
    assert "AMD GPU (gfx90a) is not supported" in said[0]

    (tmp_path / "torch/lib/libtorch_hip.so").touch()
    with pytest.raises(UsageError, match=r"gfx90a.*Pass --device cpu"):
        gpu.choose("auto", print)
    assert [finding.level for finding in doctor._gpus()] == [doctor.UNFIT]
    assert gpu.choose("cpu", print) is gpu.choose("auto", print, runs_code=False) is None
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "")
    assert gpu.choose("auto", print) is None


def test_a_new_device_takes_a_module_and_an_entry(install, tmp_path, monkeypatch):
    install(CARDS="")
    card = gpu.Gpu()
    card.device, card.uuid = "xpu", "X-0"
    module = types.ModuleType("xpu")
    module.find, module.VISIBILITY_VARIABLE = lambda: ([card], ""), "XPUS"
    monkeypatch.setitem(sys.modules, "orchestrator.hardware.xpu", module)
    monkeypatch.setitem(DEVICES, "xpu", DeviceEntry("xccl", hardware="xpu"))
    assert gpu.choose(option_values.device("xpu:0"), print) is gpu.choose("auto", print) is card
    variables = environment.for_worker(1, tmp_path, ["X-0"], False, "xpu")
    assert (variables["XPUS"], variables["CUDA_VISIBLE_DEVICES"]) == ("X-0", "")


# The worker's torch is a stand-in too: it has no collectives, and keeps the current card.
ON_CARDS = """
import json, os, sys, types
from orchestrator.worker.runtime import Runtime

Runtime.join_ranks = lambda self: None

@benchmark(ranks=2)
def picks(b):
    current = [0]
    cuda = types.SimpleNamespace(
        is_available=lambda: True,
        synchronize=lambda: None,
        set_device=current.append,
        current_device=lambda: current[-1],
    )
    sys.modules["torch"] = types.SimpleNamespace(cuda=cuda, device=lambda *parts: parts)
    device = b.device
    del sys.modules["torch"]
    seen = [os.environ["CUDA_VISIBLE_DEVICES"], int(os.environ["LOCAL_RANK"]), *device]
    with open(f"rank{b.rank}.json", "w") as file:
        json.dump(seen, file)
    b.skip("seen")
"""
BOTH = [["0,1", rank, "cuda", rank] for rank in (0, 1)]
ON_THE_CPU = [["", rank, "cpu"] for rank in (0, 1)]


@pytest.fixture
def ranks_on(drivers, tmp_path):
    def run(device, *cards_of_each_process):
        """With one process there is no launcher. The sandbox has the output of rank 0."""
        sandbox, port = Sandbox(tmp_path, g=ON_CARDS), free_port("127.0.0.1")
        shared = {"LD_LIBRARY_PATH": drivers / "NEW", "ORCHESTRATOR_LOCK_DIR": tmp_path}
        is_launched = len(cards_of_each_process) > 1
        processes = [
            sandbox.start(
                *("--device", device),
                env=shared | {"CARDS": cards} | (placed(rank, port) if is_launched else {}),
            )
            for rank, cards in enumerate(cards_of_each_process)
        ]
        for process in reversed(processes):
            sandbox.stdout, sandbox.stderr = process.communicate(timeout=120)
        sandbox.exit_code = processes[0].returncode
        files = sorted(sandbox.project.glob("rank*.json"))
        sandbox.seen = [json.loads(file.read_text()) for file in files]
        return sandbox

    return run


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        pytest.param(["01"], BOTH, id="ours"),
        pytest.param(["01", "01"], BOTH, id="launched"),
        pytest.param(["0", "1"], [["0", 0, "cuda", 0]] * 2, id="confined"),
    ],
)
def test_local_rank_and_the_bodys_device_are_both_the_ranks_own_card(ranks_on, cards, expected):
    run = ranks_on("auto", *cards)
    assert run.seen == expected, run.stderr
    assert "on the CPU" not in run.stderr


@pytest.mark.parametrize(
    ("cards", "why"),
    [(["0"], "rank 1 has no GPU"), (["0", "0"], "rank 1 has no GPU but rank 0's")],
)
def test_ranks_that_fall_to_the_cpu_say_so_and_name_the_one_with_no_card(ranks_on, cards, why):
    run = ranks_on("auto", *cards)
    assert run.seen == ON_THE_CPU, run.stderr
    assert run.stderr.count(f"benchmarks with 2 ranks run on the CPU, because {why}\n") == 1


def test_ranks_that_were_told_to_use_cards_are_skipped_if_there_are_too_few(ranks_on):
    run = ranks_on("cuda", "0")
    assert run.seen == []
    assert "for each of its 2 ranks, and rank 1 has no GPU" in run.stdout + run.stderr


def test_rank_0_reports_why_another_rank_could_not_start(ranks_on):
    run = ranks_on("cuda", "0", "")
    assert run.exit_code == 2
    assert "rank 1: --device cuda needs a GPU, but CUDA sees no GPU" in run.stderr


def test_a_rank_in_a_container_of_its_own_says_that_it_cannot_share_a_tmpdir(tmp_path):
    sandbox, port = Sandbox(tmp_path, g=ON_CARDS), free_port("127.0.0.1")
    second = sandbox.start(env=placed(1, port), through=mounted(sandbox.temporary, "size=1g"))
    sandbox.start(env=placed(0, port)).communicate(timeout=120)
    assert "rank 1: warning: it cannot share a TMPDIR" in sandbox.finish(second).stderr
    assert json.loads((sandbox.project / "rank1.json").read_text()) == ON_THE_CPU[1]
