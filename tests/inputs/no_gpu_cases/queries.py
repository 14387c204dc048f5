"""What an ordinary benchmark's libraries learn of the device, for any target."""

import sys

import pytest
import torch
import triton
import triton.language as tl

from orchestrator.protocol.targets import TARGETS
from orchestrator.worker.compilers import resources
from orchestrator.worker.no_gpu import card_queries

TARGET = TARGETS[sys.argv[2]]


def case_triton_and_torch_describe_one_card():
    figures = triton.runtime.driver.active.utils.get_device_properties(0)
    card = torch.cuda.get_device_properties(torch.empty(1).device)
    assert figures["multiprocessor_count"] == card.multi_processor_count == TARGET.multiprocessors
    assert figures["max_shared_mem"] == card.shared_memory_per_block_optin
    assert figures["warpSize"] == triton.runtime.driver.active.get_current_target().warp_size
    assert torch.cuda.get_device_name(0) == card.name == TARGET.card
    assert torch.cuda.get_device_capability() == (card.major, card.minor)
    assert bool(torch.version.hip) == TARGET.is_amd
    with torch.cuda.device(torch.empty(1).device):
        assert torch.cuda.current_device() < torch.cuda.device_count()


def case_a_performance_model_gets_the_published_rates_or_the_reason():
    if TARGET.is_amd:
        with pytest.raises(KeyError, match="mem_clock_rate is not known"):
            triton.testing.get_dram_gbps()
        return
    assert triton.testing.get_dram_gbps() == pytest.approx(3350, rel=0.01)
    (mhz,) = triton.testing.nvsmi(["clocks.max.sm"])
    assert 1000 * mhz == torch.cuda.get_device_properties().clock_rate
    assert triton.testing.get_max_simd_tflops(torch.float32, 1000 * mhz) == pytest.approx(
        33.5, 0.01
    )


def case_no_gpu_is_available_and_torch_sees_none():
    assert not torch.cuda.is_available()
    assert torch.cuda.get_rng_state_all() == []  # one for each device that torch counts


def case_a_loaded_kernel_has_the_figures_that_the_tools_give():
    @triton.jit
    def hungry(x):
        at = tl.arange(0, 4096)
        tl.store(x + at, tl.cumsum(tl.load(x + at), 0))

    limit = {"waves_per_eu": 8} if TARGET.is_amd else {"maxnreg": 24}
    kernel = hungry[(1,)](torch.empty(4096), num_warps=1, **limit)
    figures = kernel.n_regs, 4 * kernel.n_spills
    assert figures == resources.registers_and_spills(None, kernel.asm) and all(figures)


def case_a_target_with_no_figures_compiles_and_says_so_when_asked():
    figures = card_queries.for_triton("gfx1201")
    assert figures["max_shared_mem"] > 0
    with pytest.raises(RuntimeError, match="no figures for --target gfx1201"):
        figures["multiprocessor_count"]
