"""Where a row stands under its device's ceilings, and when its counts cannot be true."""

import pytest
from helpers.harness import read_rows
from helpers.sample_rows import make_row

from orchestrator.analysis.roofline.placement import cell, place
from orchestrator.analysis.roofline.profile import Ceiling, Hardware, Profile
from orchestrator.formats.profile import SHIPPED, shipped_for

pytestmark = pytest.mark.quick


def profile_of(hardware, *ceilings):
    return Profile(format=1, hardware=hardware, run="r", started="2026", ceilings=ceilings)


def memory(name, measured, **rest):
    return Ceiling(name=name, unit="GB/s", measured=measured, row="", **rest)


def arithmetic(name, measured, **rest):
    return Ceiling(name=name, unit="GFLOP/s", measured=measured, row="", **rest)


CARD = profile_of(
    Hardware(device="cuda", name="Test GPU"),
    memory("dram_copy", 2900, datasheet=3350),
    memory("dram_triad", 3000, datasheet=3350),
    memory("working_set", 6000, kib=4096),
    arithmetic("fp32", 50e3, datasheet=67e3),
    arithmetic("tf32", 400e3, datasheet=494e3),
    arithmetic("bf16", 800e3, datasheet=989e3),
    arithmetic("bf16_sustained", 650e3, datasheet=989e3),
)
PROCESSOR = profile_of(
    Hardware(device="cpu", name="Test CPU", cores=2),
    memory("dram_triad", 10, threads=1),
    memory("working_set", 50, threads=1, kib=256),
    memory("working_set", 40, threads=1, kib=4096),
    memory("working_set", 10, threads=1, kib=65536),
    arithmetic("fp32", 80, threads=1),
    memory("dram_triad", 20, threads=2),
)


def on_card(dtype=None, gpu="Test GPU", cache="cold", **throughput):
    environment = {"device": "cuda", "gpu": gpu, "cache": cache}
    params = {"dtype": dtype} if dtype else {}
    return place(make_row(params=params, throughput=throughput, environment=environment), CARD)


def on_processor(seconds, threads=1, cores=2, dtype="float32", **throughput):
    environment = {"device": "cpu", "cpu": "Test CPU", "cores": cores, "threads": threads}
    fields = {"seconds": seconds, "params": {"dtype": dtype}, "throughput": throughput}
    return place(make_row(environment=environment, **fields), PROCESSOR)


def test_a_norm_is_bound_by_memory_and_a_large_product_by_arithmetic():
    norm = on_card("bfloat16", bytes=2.4e12, flops=1.2e12)
    assert (norm.bound, norm.share, norm.intensity, norm.warning) == ("memory", 0.8, 0.5, None)
    assert cell(norm) == "80% of memory (dram)"
    assert cell(on_card("bfloat16", bytes=4e11, flops=6e14)) == "75% of arithmetic (bf16)"


@pytest.mark.parametrize(
    ("dtype", "flops", "ceiling"),
    [
        ("float32", 4e13, "fp32"),
        ("float32", 2e14, "tf32"),
        (None, 4e13, "fp32"),
        (None, 6e14, "bf16"),
    ],
)
def test_a_row_gets_the_slowest_units_that_can_reach_its_rate(dtype, flops, ceiling):
    placed = on_card(dtype, flops=flops)
    assert (placed.arithmetic.name, placed.warning, placed.intensity) == (ceiling, None, None)


def test_a_rate_between_the_measured_ceiling_and_the_datasheet_is_not_flagged():
    placed = on_card(bytes=3.3e12)
    assert (placed.share, placed.warning) == (1.1, None)


def test_more_bytes_than_dram_can_move_from_a_cold_cache_are_a_wrong_count():
    placed = on_card(bytes=5e12)
    assert "a wrong count or a warm cache" in placed.warning
    assert cell(placed) == "167% of memory (dram), unreachable"


@pytest.mark.parametrize(
    ("seconds", "rate", "text"),
    [
        (1e-6, 1.5e12, "25% of memory (cache)"),  # its data fits
        (1e-3, 4.5e12, "75% of memory (cache)"),  # it reads the same data many times
        (1e-3, 1.5e12, "50% of memory (dram)"),
        (1e-3, 1.2e13, "200% of memory (cache), unreachable"),
    ],
)
def test_a_warm_gpu_row_that_the_cache_serves_is_held_to_the_cache(seconds, rate, text):
    environment = {"device": "cuda", "gpu": "Test GPU", "cache": "warm"}
    row = make_row(seconds=seconds, throughput={"bytes": rate}, environment=environment)
    assert cell(place(row, CARD)) == text


def test_with_no_cache_in_the_profile_a_fast_warm_row_is_told_to_use_a_cold_one():
    environment = {"device": "cuda", "gpu": "Test GPU", "cache": "warm"}
    row = make_row(throughput={"bytes": 5e12}, environment=environment)
    assert 'cache="cold"' in place(row, profile_of(CARD.hardware, CARD.ceilings[0])).warning


def test_the_shipped_rows_are_all_reachable_under_their_own_profiles():
    rows = [row for path in SHIPPED.glob("*.jsonl") for row in read_rows(path)]
    cells = {row["id"]: cell(place(row, shipped_for(row))) for row in rows}
    assert cells["hardware/working_set/kib=4096/read_mib=2048/steady"] == "100% of memory (cache)"
    assert not [row for row in rows if "unreachable" in cell(place(row, shipped_for(row)))]


@pytest.mark.parametrize(
    "fields", [{"kernel_names": []}, {"measure": "compile"}, {"timer": "compile-only"}]
)
def test_work_that_the_card_did_not_do_is_not_placed(fields):
    environment = {"device": "cuda", "gpu": "Test GPU"}
    assert place(make_row(throughput={"bytes": 1e9}, environment=environment), CARD)
    assert not place(make_row(throughput={"bytes": 1e9}, environment=environment, **fields), CARD)


def test_more_flops_than_the_card_can_do_are_a_wrong_count():
    assert "a wrong count. Check flops" in on_card("float32", flops=6e14).warning


def test_other_hardware_and_rows_with_no_bytes_or_flops_are_not_placed():
    assert on_card(gpu="Another GPU", bytes=1e12) is None
    assert on_processor(1.0, cores=64, bytes=1e9) is None
    assert on_card(elements=1e9) is None
    assert cell(on_card()) == ""


def test_a_cpu_row_is_held_to_the_cache_that_its_data_fits_and_to_its_threads():
    assert cell(on_processor(2e-5, bytes=25e9)) == "50% of memory (256 KiB set)"
    assert cell(on_processor(4e-4, bytes=20e9)) == "50% of memory (4096 KiB set)"
    assert cell(on_processor(1.0, bytes=5e9)) == "50% of memory (dram)"
    assert cell(on_processor(1.0, bytes=40e9)) == "80% of memory (cache)"
    assert cell(on_processor(1.0, threads=2, bytes=5e9)) == "25% of memory (dram)"


def test_a_type_with_no_ceiling_of_its_own_is_never_called_unreachable():
    assert on_processor(1.0, dtype="bfloat16", flops=8e11).warning is None
    assert on_processor(1.0, dtype="float32", flops=8e11).warning
