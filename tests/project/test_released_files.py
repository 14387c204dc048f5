"""What a release stored or accepted still works. Files in released/ are added to, never changed."""

import inspect
import re
import typing

import pytest
from helpers.harness import ROOT, orchestrator, read_rows
from helpers.repositories import verdicts

import orchestrator as package
from orchestrator.cli import main as cli

pytestmark = pytest.mark.quick

RELEASED = ROOT / "tests/released"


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


def released_names(pattern):
    """Each line has a command, a function or a class, and then the names that it takes or has."""
    names = {}
    for path in sorted(RELEASED.glob(pattern)):
        for owner, *own in map(str.split, path.read_text().splitlines()):
            names.setdefault(owner, set()).update(own)
    return names


FLAGS, API_NAMES = released_names("flags*.txt"), released_names("api*.txt")


def flags_of(command, capsys):
    with pytest.raises(SystemExit):
        cli.main([command, "--help"])
    lines = capsys.readouterr().out.splitlines()
    return {flag for line in lines for flag in re.findall(r"^  (?:-\w, )?(--[\w-]+)", line)}


def names_of(owner):
    found = package if owner == "orchestrator" else getattr(package, owner)
    if inspect.isfunction(found):
        keywords = typing.get_args(found.__annotations__.get("keywords"))
        return {*inspect.signature(found).parameters}.union(*(k.__annotations__ for k in keywords))
    return set(dir(found([]) if owner in ("Results", "Verdicts") else found))


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags(capsys, command):
    assert FLAGS[command] <= flags_of(command, capsys)


@pytest.mark.parametrize("owner", API_NAMES)
def test_the_api_keeps_its_names(owner):
    assert API_NAMES[owner] <= names_of(owner)
