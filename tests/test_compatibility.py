"""What a release stored or accepted still works. Files in released/ are added to, never changed."""

from pathlib import Path

import pytest
from harness import orchestrator, read_rows
from repositories import verdicts

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("stored", sorted(RELEASED.glob("results-*.jsonl")), ids=lambda p: p.stem)
def test_stored_results_open_whole(tmp_path, stored):
    rows = read_rows(stored)
    (tmp_path / "rows.csv").write_text(orchestrator("export", stored, cwd=tmp_path).stdout)
    orchestrator("import", "rows.csv", "--output", "again.jsonl", cwd=tmp_path)
    for again, row in zip(read_rows(tmp_path / "again.jsonl"), rows, strict=True):
        assert again | {"samples": row["samples"]} == row  # a CSV has no samples

    judged, _ = verdicts("compare", stored, "again.jsonl", cwd=tmp_path)
    assert rows[-1]["id"] in judged
    orchestrator("report", stored, "--output", "report.html", cwd=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert [row["id"] for row in rows if row["id"] not in page] == []


@pytest.mark.parametrize(
    "line", (RELEASED / "flags.txt").read_text().splitlines(), ids=lambda line: line.split()[0]
)
def test_a_command_keeps_its_flags(tmp_path, line):
    command, *flags = line.split()
    assert set(flags) <= set(orchestrator(command, "--help", cwd=tmp_path).stdout.split())
