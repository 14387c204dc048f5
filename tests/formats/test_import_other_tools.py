"""Small made-up files in the formats of other benchmark tools."""

import csv
import io
import json
import os
import re
from datetime import datetime

import orjson
import pytest
from helpers.harness import orchestrator, read_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from orchestrator.errors import UsageError
from orchestrator.formats.detection import imported_runs
from orchestrator.formats.importers.source import Options, Source
from orchestrator.formats.importers.units import named_in
from orchestrator.store import fault

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def runs_of(content, **options):
    text = content if isinstance(content, str) else json.dumps(content, indent=2)
    return imported_runs(Source(text, "add.csv", datetime(2026, 1, 1), Options(**options)))


def times_of(content, **options):
    (run,) = runs_of(content, **options)
    return {row["id"]: row["seconds"] for row in run}


def resaved(text, delimiter=",", change=lambda cell: cell, arrange=lambda lines: lines):
    lines = [[change(cell) for cell in line] for line in csv.reader(io.StringIO(text))]
    output = io.StringIO()
    csv.writer(output, delimiter=delimiter).writerows(arrange(lines))
    return output.getvalue()


def decimal_comma(cell):
    return cell.replace(".", ",") if re.fullmatch(r"\d+\.\d+", cell) else cell


SWEEP = """\
N,dtype,Triton (Time (ms)),Torch (Time (ms))
1024.000000,fp16,0.012288,0.015361
2048.000000,fp16,0.022528,1.028672
"""
BARE = "size,Triton,Torch\n4096.000000,12.000000,8.000000\n8192.000000,76.800002,24.000003\n"


def test_a_sweep_gives_a_row_for_each_point_of_each_line():
    assert times_of(SWEEP) == approx(
        {
            "add/add/N=1024/dtype=fp16/line=Triton/steady": 12.288e-6,
            "add/add/N=1024/dtype=fp16/line=Torch/steady": 15.361e-6,
            "add/add/N=2048/dtype=fp16/line=Triton/steady": 22.528e-6,
            "add/add/N=2048/dtype=fp16/line=Torch/steady": 1028.672e-6,
        }
    )


def test_a_baseline_shares_the_id_of_the_line_under_test():
    ((ours, theirs, *_),) = runs_of(SWEEP, baseline=("Torch",), name="sum", commit="abc")
    assert (ours["id"], ours["baseline"]) == ("sum/sum/N=1024/dtype=fp16/steady", None)
    assert (theirs["id"], theirs["baseline"]) == (ours["id"] + "@Torch", "Torch")
    assert ours["commit"] == "abc"


@pytest.mark.parametrize(
    ("unit", "work", "seconds", "throughput"),
    [
        ("us", None, 12e-6, {}),
        ("GB/s", "3 * 4 * size", 49152 / 12e9, {"bytes": 12e9}),
        ("GiB/s", "size", 4096 / (12 * 2**30), {"bytes": 12 * 2**30}),
        ("TFLOPS", "2*size**3", 2 * 4096**3 / 12e12, {"flops": 12e12}),
    ],
)
def test_the_given_unit_and_work_give_the_time(unit, work, seconds, throughput):
    row = runs_of(BARE, unit=unit, work=work)[0][0]
    assert row["id"] == "add/add/size=4096/line=Triton/steady"
    assert (row["seconds"], row["throughput"]) == (approx(seconds), approx(throughput))


@pytest.mark.parametrize(
    ("label", "unit"),
    [
        ("Execution Time (ms)", "ms"),
        ("latency [µs]", "µs"),
        ("min time, us", "us"),
        ("GB / s", "GB/s"),
        ("TFLOP/s", "TFLOP/s"),
        ("tokens/s", None),
        ("tokens per second", None),
        ("ms or GB/s", None),
        ("100 ms", None),
        ("speedup", None),
    ],
)
def test_a_label_gives_a_unit_only_if_it_names_exactly_one(label, unit):
    assert named_in(label) == unit


def test_a_point_that_has_no_time_is_skipped_with_a_warning(capsys):
    assert len(times_of(SWEEP.replace("0.015361", "").replace("1.028672", "inf"))) == 2
    assert "skipped 2 value(s) of 'Torch'" in capsys.readouterr().err


def test_a_wrong_label_is_overruled_with_a_warning(capsys):
    assert min(times_of(SWEEP, unit="s").values()) == 0.012288
    assert "in s, as --unit says" in capsys.readouterr().err


DROPOUT = "N,p,Triton\n1024.000000,0.100000,0.012288\n"


def test_the_parameters_can_be_named():
    times = times_of(DROPOUT, unit="s", params="N, p")
    assert times == {"add/add/N=1024/p=0.1/line=Triton/steady": 0.012288}


LIGER = """\
kernel_name,kernel_provider,kernel_operation_mode,metric_name,metric_unit,x_name,x_label,x_value,\
y_value_50,y_value_20,y_value_80,extra_benchmark_config_str,gpu_name,timestamp,liger_version
norm,liger,full,speed,ms,H,width,64,0.25,0.2,0.3,"{""M"": 8}",Card A,2026-02-01 10:00:00,0.1.0
norm,torch,full,speed,ms,H,width,64,1.5,1.4,1.6,"{""M"": 8}",Card A,2026-02-01 10:00:05,0.1.0
norm,liger_fast,,speed,us,H,width,64,7.5,7.0,8.0,null,Card B,2026-01-01 10:00:00,0.1.0
norm,liger,full,memory,MB,H,width,64,32.5,32.5,32.5,"{""M"": 8}",Card A,2026-02-01 10:01:00,0.1.0
"""


def test_ligers_file_gives_a_run_for_each_card_and_its_competitors_as_baselines(capsys):
    (other,), (ours, theirs) = runs_of(LIGER)
    assert (ours["id"], ours["seconds"]) == ("norm/norm/M=8/H=64/operation=full/steady", 0.25e-3)
    assert (theirs["id"], theirs["seconds"]) == (ours["id"] + "@torch", 1.5e-3)
    assert (other["id"], other["seconds"]) == ("norm/norm/H=64/provider=liger_fast/steady", 7.5e-6)
    assert ours["environment"] == {"gpu": "Card A", "versions": {"liger_kernel": "0.1.0"}}
    assert ours["started"] == "2026-02-01T10:00:00Z"
    assert "1 value(s) of 'memory'" in capsys.readouterr().err


def test_two_joined_copies_of_ligers_file_give_the_old_runs_and_the_new():
    later = LIGER.replace("02-01", "03-01").replace("0.25", "0.5")
    *old, new = runs_of(LIGER + later)
    assert old == runs_of(LIGER)
    assert new[0]["seconds"] == 0.5e-3


SAVED = {
    "tabs": lambda text: resaved(text, "\t"),
    "decimal commas": lambda text: resaved(text, ";", decimal_comma),
    "decimal commas, quoted": lambda text: resaved(text, ",", decimal_comma),
    "a title": lambda text: resaved(text, arrange=lambda lines: [["Times"], [], *lines, ["", ""]]),
    "pandas' index": lambda text: "".join(
        f"{at or ''},{line}" for at, line in enumerate(text.splitlines(keepends=True))
    ),
    "columns moved": lambda text: resaved(text, arrange=lambda lines: [x[::-1] for x in lines]),
    "joined to itself": lambda text: text + "\ufeff" + text,
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("text", [SWEEP, LIGER], ids=["perf_report", "Liger"])
def test_a_csv_as_people_save_it_reads_as_the_clean_one(text, how):
    def by_id(runs):
        return [{row["id"]: row for row in run} for run in runs]

    assert by_id(runs_of(SAVED[how](text))) == by_id(runs_of(text))


def state(device=0, **values):
    summaries = [
        {"tag": "nv/" + tag.replace("__", "/"), "data": [named("value", "float64", value)]}
        for tag, value in values.items()
    ]
    axes = [named("N", "int64", 256), named("T", "string", "16")]
    return {"device": device, "axis_values": axes, "summaries": summaries, "is_skipped": False}


def named(name, kind, value):
    return {"name": name, "type": kind, "value": str(value)}


def nvbench(*states, major=1):
    return {
        "meta": {"version": {"json": {"major": major}, "nvbench": {"git_sha": "its own"}}},
        "devices": [{"id": 0, "name": "Card A"}, {"id": 1, "name": "Card B"}],
        "benchmarks": [{"name": "copy", "states": list(states)}],
    }


NVBENCH = nvbench(
    state(
        cold__time__cpu__mean=9e-5,
        cold__time__gpu__mean=5e-5,
        cold__time__gpu__median=4e-5,
        cold__bw__global__bytes_per_second=2e10,
        batch__time__gpu__mean=3e-5,
    ),
    state() | {"summaries": None, "is_skipped": True, "skip_reason": "too large"},
)


def test_nvbench_gives_the_gpus_cold_median_and_its_batch_time(capsys):
    ((cold, batch),) = runs_of(NVBENCH)
    assert (cold["seconds"], batch["seconds"]) == (4e-5, 3e-5)
    assert (cold["params"], cold["work"]) == ({"N": 256, "T": "16"}, approx({"bytes": 1e6}))
    assert cold["environment"] == {"device": "cuda", "cache": "cold", "gpu": "Card A"}
    assert (batch["params"]["timing"], batch["environment"]["cache"]) == ("batch", "warm")
    assert cold["commit"] is None
    assert "too large" in capsys.readouterr().err


def test_nvbench_keeps_cards_apart_and_reads_a_time_on_the_cpu():
    file = nvbench(state(0, cold__time__gpu__mean=1), state(1, cpu_only__time__cpu__mean=2))
    assert times_of(file) == {
        "nvbench/copy/device=0/N=256/T=16/steady": 1,
        "nvbench/copy/device=1/N=256/T=16/steady": 2,
    }


def entry(name, real_time, statistic=None, **more):
    names = {"name": f"{name}_{statistic}", "aggregate_name": statistic} if statistic else {}
    times = {"real_time": real_time, "cpu_time": real_time / 10, "time_unit": "us"}
    return {"name": name, "run_name": name, **times, **names, **more}


GOOGLE = {
    "context": {"date": "2026-02-01T10:00:00+02:00", "host_name": "lab"},
    "benchmarks": [
        *(entry("copy/8", time, bytes_per_second=8e7 / time) for time in (2, 3, 7)),
        entry("copy/8", 4, "mean"),
        entry("copy/8", 0.4, "cv"),
        entry("sort/manual_time", 6, "mean", time_unit="ms"),
        entry("sort/manual_time", 5, "median", time_unit="ms", items_per_second=1000),
        {"name": "copy_BigO", "run_name": "copy", "aggregate_name": "BigO", "time_unit": "ns"},
        entry("broken", 0, error_occurred=True, error_message="no card"),
    ],
}


def test_google_benchmark_gives_the_median_real_time_and_none_of_its_statistics(capsys):
    ((copy, sort),) = runs_of(GOOGLE)
    assert (copy["id"], copy["samples"]) == ("google_benchmark/copy/8/steady", [[2e-6, 3e-6, 7e-6]])
    assert (copy["seconds"], sort["seconds"]) == (3e-6, 5e-3)
    # The first rate is per second of CPU time, and the second per second of real time.
    assert (copy["work"], sort["work"]) == (approx({"bytes": 8}), approx({"elements": 5}))
    assert copy["started"] == "2026-02-01T08:00:00Z"
    assert capsys.readouterr().err == "warning: add.csv: skipped 1 value(s) of 'broken': no card\n"


def pytest_file(commit="abc", **stats):
    return {
        "machine_info": {"node": "lab", "cpu": {"brand_raw": "A CPU"}},
        "commit_info": {"id": commit, "dirty": True},
        "benchmarks": [{"fullname": "t.py::test_a[1]", "stats": {"iterations": 10, **stats}}],
        "datetime": "2026-02-01T10:00:00.5+00:00",
    }


PYTEST = pytest_file(median=2e-6, data=[1e-6, 2e-6, 9e-6])


def test_pytest_benchmark_gives_its_samples_and_its_commit():
    ((row,),) = runs_of(PYTEST)
    assert (row["seconds"], row["samples"]) == (2e-6, [[1e-6, 2e-6, 9e-6]])
    assert (row["benchmark"], row["commit"], row["dirty"]) == ("t.py::test_a[1]", "abc", True)
    ((saved,),) = runs_of(pytest_file("unversioned", median=4e-6))
    assert (saved["seconds"], saved["commit"]) == (4e-6, None)


def test_very_many_samples_are_thinned_and_their_statistics_kept():
    ((row,),) = runs_of(pytest_file(median=2500, data=list(range(1, 5000))))
    assert (row["seconds"], row["stats"]["count"], len(row["samples"][0])) == (2500, 4999, 1000)


UNITLESS = {"context": {}, "benchmarks": [{"name": "a", "real_time": 5}]}
REFUSED = {
    "'Triton' does not give a unit. Give it with --unit": (BARE, {}),
    "'Triton ()' does not give a unit": ("N,Triton (),Torch ()\n1,2,3\n", {}),
    "a has no time_unit. Give it with --unit": (UNITLESS, {}),
    "add.csv:2: nothing is in the column metric_unit": (LIGER.replace(",ms,", ",,"), {}),
    "--unit furlongs is not a unit": (BARE, {"unit": "furlongs"}),
    "is a rate, and a row needs a time. Give the bytes": (SWEEP.replace("ms", "GB/s"), {}),
    "is in ms already": (SWEEP, {"work": "N"}),
    "no parameter sise. Did you mean size?": (BARE, {"unit": "GB/s", "work": "sise"}),
    "may hold only numbers": (BARE, {"unit": "GB/s", "work": "len(size)"}),
    "and not positive": (BARE, {"unit": "GB/s", "work": "size-size"}),
    "range error": (BARE, {"unit": "GB/s", "work": "9**9**9"}),
    "Name them, as in --params": (DROPOUT, {"unit": "ms"}),
    "parameters: Torch, Triton, size": (SAVED["columns moved"](BARE), {"unit": "ms"}),
    "has no column M": (DROPOUT, {"params": "M"}),
    "has no line torch. Did you mean Torch?": (SWEEP, {"baseline": ("torch",)}),
    "which is 1.25 or 1250": ("N;A (ms)\n8;1.250\n", {}),
    "--unit does not apply to add.csv: it is NVBench's": (NVBENCH, {"unit": "ms"}),
    "version 2 of NVBench's JSON": (nvbench(major=2), {}),
    "add.csv:2: timestamp is '01/02/2026": (LIGER.replace("2026-02-01", "01/02/2026"), {}),
    "no line names the columns kernel_provider": (LIGER.upper(), {}),
    "not as pytest-benchmark writes it": (pytest_file(median="fast"), {}),
    "add.csv:1:1: not valid JSON": ("Running ./bench\n" + json.dumps(GOOGLE, indent=2), {}),
    "is a results file already": ({"run_rows": 1}, {}),
    "is empty": ("\n", {}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_that_leaves_something_open_is_refused_with_the_cause(cause):
    content, options = REFUSED[cause]
    with pytest.raises(UsageError, match=re.escape(cause)):
        runs_of(content, **options)


def test_a_rate_too_large_for_a_number_is_left_out():
    file = nvbench(
        state(cold__time__gpu__mean=1, cold__time__gpu__median=1e-320, cold__bw__item_rate=1)
    )
    assert runs_of(file)[0][0]["throughput"] == {}


def test_the_given_unit_stands_in_for_a_missing_one():
    assert times_of(UNITLESS, unit="ms") == {"google_benchmark/a/steady": 5e-3}


def test_the_command_asks_for_the_unit_adds_a_file_once_and_its_runs_can_be_compared(tmp_path):
    def run_import(*flags, expect=0):
        arguments = ("import", "add.csv", "--output", "out.jsonl", *flags)
        return orchestrator(*arguments, cwd=tmp_path, expect=expect).stderr

    (sheet := tmp_path / "add.csv").write_text(BARE)
    assert "--unit" in run_import(expect=2)
    assert not (tmp_path / "out.jsonl").exists()
    flags = ("--unit", "GB/s", "--work", "12*size", "--baseline", "Torch", "--params", "size")
    os.utime(sheet, (0, 1767225600))
    run_import(*flags)
    sheet.touch()
    assert "it had 1 already" in run_import(*flags)
    assert {row["started"] for row in read_rows(tmp_path / "out.jsonl")} == {"2026-01-01T00:00:00Z"}
    sheet.write_text(BARE.replace("76.8", "16.8"))
    run_import(*flags)
    done = orchestrator("compare", "out.jsonl", "out.jsonl", cwd=tmp_path, expect=1)
    assert "size=8192" in done.stdout


@seeded
@given(st.lists(st.floats(1e-3, 1e6), min_size=1, max_size=4), st.sampled_from(["s", "ms", "us"]))
def test_any_times_that_perf_report_prints_come_back(values, unit):
    lines = [f"{at:.6f},{value:.6f}\n" for at, value in enumerate(values)]
    per_second = {"s": 1, "ms": 1e3, "us": 1e6}[unit]
    times = times_of(f"N,Ours ({unit})\n" + "".join(lines))
    assert [time * per_second for time in times.values()] == approx(values, abs=1e-6)


FILES = [SWEEP, LIGER, *map(json.dumps, (NVBENCH, GOOGLE, PYTEST))]
JUNK = ["", "0", "-1", "1e999", "1e-320", "9" * 400, "NaN", "null", "[]", "{}", '"', ",", "\n", "é"]


@settings(seeded, max_examples=400)
@given(st.sampled_from(FILES), st.sampled_from(JUNK), st.integers(0, 500))
def test_a_damaged_file_gives_valid_rows_or_a_message(text, junk, at):
    tokens = re.split(r"([,:\n\[\]{}] ?)", text)
    tokens[at % len(tokens)] = junk
    try:
        runs = runs_of("".join(tokens))
    except UsageError as error:
        assert "add.csv" in str(error)
    else:
        rows = [orjson.loads(orjson.dumps(row)) for run in runs for row in run]
        assert not any(map(fault, rows))
        assert all(row["seconds"] > 0 for row in rows)


def test_a_size_in_full_width_digits_is_that_number():
    plain = "N,Triton\n4096.0,8.5\n"
    typed = plain.replace("4096.0", "\uff14\uff10\uff19\uff16\uff0e\uff10")
    assert times_of(typed, unit="us") == times_of(plain, unit="us")


def test_columns_that_seem_to_have_been_reversed_are_not_guessed():
    with pytest.raises(UsageError, match="--params"):
        times_of("Torch,Triton,N\n9.1,8.5,4096.0\n18.0,17.25,8192.0\n", unit="us")
