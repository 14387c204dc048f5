"""The report of rows that a real GPU gave, in a real browser."""

import re

import pytest
from helpers import report_browser
from helpers.harness import INPUTS, read_rows
from helpers.report_browser import entry, facts, lines

shared_reports, reports = report_browser.shared_reports, report_browser.reports
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]

GPU_RUN = INPUTS / "gpu-run.jsonl"
_UNITS = {
    "ns": 1e-9,
    "µs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "B": 1,
    "KiB": 2**10,
    "MiB": 2**20,
    "GiB": 2**30,
}


def amount(text):
    """The first figure of the text, in seconds or bytes."""
    number, unit = re.search(r"([\d.]+) (\w+)", text).groups()
    return float(number) * _UNITS[unit]


def test_the_page_shows_kernels_peak_memory_error_and_host_time(reports):
    stored = read_rows(GPU_RUN)
    page = reports.open([stored])
    rows = [row for row in stored if row["measure"] == "steady" and "error" in row]
    assert any(row["counts"]["peak_bytes"] for row in rows)
    for row in rows:
        entry(page, row["id"]).click()
        shown = facts(page)
        assert float(shown["error"]) == pytest.approx(row["error"], rel=0.05)
        assert amount(shown["peak memory"]) == pytest.approx(row["counts"]["peak_bytes"], rel=0.01)
        assert amount(shown["host time"]) == pytest.approx(row["host_seconds"], rel=0.01)

        largest = max(row["kernel_details"], key=lambda kernel: kernel["seconds"] or 0)
        assert page.locator(".kernels .title").count() == len(row["kernel_details"])
        assert page.text_content(".kernels .title code") == largest["name"]
        time = lines(page, ".kernels .title + tr td")[1]
        assert amount(time) == pytest.approx(largest["seconds"], rel=0.01)
        assert f"repro --run={row['run']} " in page.inner_text(".command pre")
