"""`profile` turns a device's measured rows into its ceilings."""

import os

import pytest
import yaml
from helpers.harness import ROOT, orchestrator, read_rows
from helpers.sample_rows import make_run, write_runs
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.analysis.roofline.profile import Ceiling, Hardware, Profile
from orchestrator.errors import UsageError
from orchestrator.formats import profile

H100 = "NVIDIA H100 80GB HBM3"
SHIPPED_NAMES = sorted(
    {path.stem for path in profile.SHIPPED.iterdir() if path.suffix in (".yaml", ".jsonl")}
)

FORMAT_1 = """\
format: 1
hardware: {device: cuda, name: Test GPU}
run: run-1
started: '2026-01-01T00:00:00Z'
ceilings:
- {name: dram_triad, unit: GB/s, measured: 3.0e3, datasheet: 4000, calibration: 0.75, row: a}
latencies:
- {level: l2, nanoseconds: 140.0, row: b}
"""


def card_run(card=H100, triad=3.0e12, **shared):
    def row(benchmark, params, baseline=None, **throughput):
        return {
            "benchmark": benchmark,
            "params": params,
            "baseline": baseline,
            "throughput": throughput,
        }

    return make_run(
        row("dram", {"operation": "triad"}, bytes=triad),
        row("dram", {"operation": "triad"}, "torch-native", bytes=2.0e12),
        row("working_set", {"kib": 4096}, bytes=6e12),
        row("shared_bandwidth", {}, elements=8e12),
        row("gemm_burst", {"precision": "bf16"}, flops=6e14),
        row("gemm_burst", {"precision": "bf16"}, "cublas", flops=7.916e14),
        row("gemm_sustained", {"precision": "bf16"}, "cublas", flops=6.5e14),
        row("cache_latency", {"level": "l2"}, elements=8e6),
        row("bank_conflicts", {"stride": 32}, elements=1e11),
        **{"group": "hardware", "environment": {"device": "cuda", "gpu": card}} | shared,
    )


def made_from(folder, *runs):
    write_runs(folder / "rows.jsonl", *runs)
    done = orchestrator("profile", "--from", "rows.jsonl", cwd=folder)
    document = yaml.safe_load(done.stdout)
    return document, {each["name"]: each for each in document["ceilings"]}, done.stderr


def test_each_ceiling_has_the_fastest_row_the_datasheet_figure_and_their_ratio(tmp_path):
    document, ceilings, _ = made_from(tmp_path, card_run())
    assert ceilings["bf16"] == {
        "name": "bf16",
        "unit": "GFLOP/s",
        "measured": 791_600,
        "datasheet": 989_500,
        "calibration": 0.8,
        "row": "hardware/gemm_burst/precision=bf16/steady@cublas",
    }
    assert (ceilings["dram_triad"]["measured"], ceilings["dram_triad"]["datasheet"]) == (3000, 3350)
    assert ceilings["bf16_sustained"]["measured"] == 650_000
    assert ceilings["shared_memory"]["measured"] == 32_000
    assert "datasheet" not in ceilings["working_set"]
    assert [(each["level"], each["nanoseconds"]) for each in document["latencies"]] == [("l2", 125)]


def test_a_card_with_no_datasheet_gets_measured_figures_only(tmp_path):
    _, ceilings, _ = made_from(tmp_path, card_run("NVIDIA H100 80GB HBM3 MIG 1g.10gb"))
    assert len(ceilings) == 5
    assert not any({"datasheet", "calibration"} & each.keys() for each in ceilings.values())


def test_the_newest_rows_of_the_newest_hardware_are_used(tmp_path):
    runs = [card_run("Old GPU"), card_run(triad=3.2e12), card_run(triad=2.9e12), make_run()]
    document, ceilings, messages = made_from(tmp_path, *runs)
    assert (document["hardware"]["name"], ceilings["dram_triad"]["measured"]) == (H100, 2900)
    assert "Old GPU" in messages


def test_the_csv_export_gives_the_same_profile_after_a_windows_editor(tmp_path):
    document, _, _ = made_from(tmp_path, card_run())
    exported = orchestrator("export", "rows.jsonl", cwd=tmp_path).stdout
    (tmp_path / "résultats 1.CSV").write_text(exported, "utf-8-sig", newline="\r\n")
    done = orchestrator("profile", "--from", "résultats 1.CSV", cwd=tmp_path)
    assert yaml.safe_load(done.stdout) == document


@pytest.mark.parametrize(
    "changes",
    [{"group": "operators"}, {"checked": "none"}, {"throughput": {}}, {"environment": {}}],
)
def test_rows_that_set_no_ceiling_are_refused_and_the_old_profile_stays(tmp_path, changes):
    write_runs(tmp_path / "rows.jsonl", card_run(**changes))
    (tmp_path / "p.yaml").write_text(FORMAT_1)
    arguments = ("profile", "--from", "rows.jsonl", "--output", "p.yaml")
    assert "no checked rows" in orchestrator(*arguments, cwd=tmp_path, expect=2).stderr
    assert (tmp_path / "p.yaml").read_text() == FORMAT_1


@pytest.mark.parametrize("output", ["rows.jsonl", "missing/p.yaml", "."])
def test_an_unfit_output_is_refused_before_anything_is_measured(tmp_path, output):
    before = write_runs(tmp_path / "rows.jsonl", card_run()).read_bytes()
    done = orchestrator("profile", "--output", output, cwd=tmp_path, expect=2)
    assert done.stderr.startswith("error: ")
    assert (tmp_path / "rows.jsonl").read_bytes() == before


@pytest.mark.slow
def test_it_measures_the_cpu_from_a_project_with_a_hardware_group_of_its_own(tmp_path):
    (tmp_path / "benchgroups").mkdir()
    (tmp_path / "benchgroups/hardware.py").write_text("raise SystemExit('the wrong suite')")
    orchestrator(
        *("profile", "--device", "cpu", "--quick", "--results", "r.jsonl", "--output", "p.yaml"),
        cwd=tmp_path,
        preexec_fn=lambda: os.sched_setaffinity(0, [max(os.sched_getaffinity(0))]),
    )
    rates = {row["id"]: row["throughput"] for row in read_rows(tmp_path / "r.jsonl")}
    ceilings = profile.read(tmp_path / "p.yaml").ceilings
    assert {each.name for each in ceilings} >= {"dram_triad", "working_set", "fp32"}
    for each in ceilings:
        assert [each.measured * 1e9] == pytest.approx(list(rates[each.row].values()), rel=1e-3)


@pytest.mark.parametrize("name", SHIPPED_NAMES)
def test_a_shipped_profile_is_what_its_rows_give(tmp_path, name):
    rows, shipped = profile.SHIPPED / f"{name}.jsonl", profile.SHIPPED / f"{name}.yaml"
    assert orchestrator("profile", "--from", rows, cwd=tmp_path).stdout == shipped.read_text()
    assert profile.shipped_for(read_rows(rows)[-1]) == profile.read(shipped)


def test_a_profile_of_format_1_opens_with_fields_that_it_does_not_know(tmp_path):
    (tmp_path / "p.yaml").write_text(FORMAT_1 + "\nowner: us\n", "utf-8-sig", newline="\r\n")
    opened = profile.read(tmp_path / "p.yaml")
    assert (opened.ceilings[0].measured, opened.latencies[0].nanoseconds) == (3000, 140)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not a profile"),
        ("a: 1\nb: [\n", "p.yaml:3"),
        (FORMAT_1 + "---\n" + FORMAT_1, "p.yaml:9"),
        (FORMAT_1 + FORMAT_1, "p.yaml:9: not a profile: format is given twice"),
        (FORMAT_1.replace("format: 1", "format: 2"), "Upgrade"),
        (FORMAT_1.replace("3.0e3", "0"), r"ceilings\[0\].measured"),
        (FORMAT_1.replace("3.0e3", ".nan"), r"ceilings\[0\].measured"),
    ],
)
def test_a_broken_profile_gets_a_message_with_the_cause(tmp_path, text, cause):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        profile.read(tmp_path / "p.yaml")


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(name=st.text(), measured=st.floats(1e-9, 1e20))
def test_any_profile_reads_back_as_it_was_written(tmp_path_factory, name, measured):
    path = tmp_path_factory.getbasetemp() / "round_trip.yaml"
    written = Profile(
        format=1,
        hardware=Hardware(device="cuda", name=name),
        run=name,
        started="2026-01-01T00:00:00Z",
        ceilings=(Ceiling(name="bf16", unit="GFLOP/s", measured=measured, row=name),),
    )
    profile.write(path, written)
    assert profile.read(path) == written


@pytest.mark.gpu
def test_the_whole_group_passes_its_gates_on_a_gpu(tmp_path):
    done = orchestrator("check", "--group", "hardware", cwd=tmp_path)
    assert "hardware/warp_specialisation/roles=split/steady: checked by reference" in done.stdout


@pytest.mark.slow
def test_a_kernel_that_drops_one_round_of_its_work_fails_its_gate(tmp_path):
    group = tmp_path / "benchgroups/hardware"
    group.mkdir(parents=True)
    source = (ROOT / "benchgroups/hardware/spills.py").read_text()
    (group / "spills.py").write_text(source.replace("range(rounds)", "range(rounds - 1)"))
    done = orchestrator("check", "--param", "registers=128", cwd=tmp_path, expect=3)
    assert "1 failed: hardware/register_spills" in done.stderr
