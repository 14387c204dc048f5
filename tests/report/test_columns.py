"""Tables are plain text: aligned, and with every cell as it was given."""

import pytest
from helpers.harness import orchestrator

from orchestrator.report.columns import aligned_lines

pytestmark = pytest.mark.quick


def test_wide_and_combining_characters_take_the_room_that_a_terminal_gives_them():
    table = [("id", "time", "note"), ("行列", "1", ""), ("e\u0301", "20", "x")]
    assert aligned_lines(table, right_aligned=[1]) == [
        "id    time  note",
        "行列     1",
        "e\u0301       20  x",
    ]


def test_a_cell_is_never_wrapped_cut_or_read_as_markup(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    cells = ("[bold]a[/bold] [/] :smile: \\[x]", "long words " * 500 + "end")
    assert aligned_lines([cells]) == ["  ".join(cells)]


@pytest.mark.parametrize("command", ["run", "compare", "bisect"])
def test_help_imports_neither_rich_nor_filelock(tmp_path, command):
    done = orchestrator(command, "--help", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": 1})
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"rich", "filelock"}
