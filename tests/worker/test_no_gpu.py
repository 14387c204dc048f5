"""The stand-ins for a GPU. The cases are in inputs/no_gpu_cases/, a process for each file."""

import functools
import subprocess
import sys

import pytest
from helpers import in_worker
from helpers.harness import environment
from helpers.stack_versions import AMD_LINKER, skip_outside

from orchestrator.protocol.targets import SPEEDS, TARGETS

LOADING = "a_loaded_kernel_has_the_figures_that_the_tools_give"
# The cases that need what only some versions have.
VERSIONS = {
    "waiting_for_the_launch_before_does_nothing": ("triton", "3.5"),
    "a_block_pointer_needs_its_boundary_check": ("triton", "3.4", "3.9"),
    "an_fp8_product_with_scales_by_the_block_has_its_shape": ("torch", "2.9"),
    "large_floats_get_their_layout_and_no_values_but_integers_are_computed": ("torch", "2.9"),
}


def cases_of(file):
    """They stay on one of pytest's workers, since each worker would run the whole file."""
    together = pytest.mark.xdist_group(f"no gpu {file}")
    cases = [pytest.param(name, marks=together) for name in in_worker.names(file)]
    return pytest.mark.parametrize("case", cases)


@pytest.fixture(scope="module")
def failure(tmp_path_factory):
    outcomes = functools.cache(in_worker.outcomes)
    cache = tmp_path_factory.mktemp("triton")

    def of(file, case, **options):
        if case in VERSIONS:
            skip_outside(*VERSIONS[case])
        if options.get("target", "").startswith("gfx") and case == LOADING:
            skip_outside(*AMD_LINKER)
        return outcomes(file, cache, **options)[case]

    return of


@cases_of("language.py")
def test_the_interpreter_computes_as_a_gpu_does(failure, case):
    assert not (found := failure("language.py", case, interprets=True)), found


@cases_of("memory.py")
def test_the_interpreter_finds_hazards_and_only_those(failure, case):
    assert not (found := failure("memory.py", case, interprets=True)), found


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
@cases_of("queries.py")
def test_device_queries_are_answered_for_the_target(failure, case, target):
    assert not (found := failure("queries.py", case, target=target)), found


@cases_of("script.py")
def test_a_script_for_a_gpu_runs_on_the_cpu(failure, case):
    assert not (found := failure("script.py", case)), found


@pytest.mark.parametrize(
    ("name", "kibibytes", "capability"),
    [
        ("sm_75", 64, (7, 5)),
        ("sm_90", 227, (9, 0)),
        ("sm_121", 99, (12, 1)),
        ("gfx90a", 64, (9, 0)),
        ("gfx950", 160, (9, 5)),
        ("gfx1100", 64, (11, 0)),
    ],
)
def test_a_target_has_its_makers_figures(name, kibibytes, capability):
    assert TARGETS[name].shared_bytes_per_block == kibibytes * 1024
    assert TARGETS[name].capability == capability


@pytest.mark.parametrize(
    ("name", "gigabytes"),
    [("sm_70", 900), ("sm_75", 320), ("sm_80", 2039), ("sm_89", 1008), ("sm_100", 7700)],
)
def test_a_target_s_memory_clock_and_bus_give_its_published_bandwidth(name, gigabytes):
    _, mhz, bits = SPEEDS[name]
    assert 2 * mhz * bits / 8000 == pytest.approx(gigabytes, rel=0.01)


def test_a_start_without_torch_loads_no_more_of_the_harness():
    code = """
import sys
from orchestrator.worker import no_gpu
from orchestrator.worker.loading import imports
imports.watch(".")
before = set(sys.modules)
no_gpu.watch("sm_90")
assert set(sys.modules) == before
import triton
print(no_gpu.installed, [m for m in sys.modules.keys() - before if m.startswith(("orch", "torch"))])
"""
    shown = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True)
    assert shown == "True []\n"
