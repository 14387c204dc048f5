"""A mistyped output loses no file, a hostile input is bad usage, and a crash is never a verdict."""

import json
import tracemalloc

import pytest
from helpers.harness import ROOT, orchestrator
from helpers.sample_rows import as_lines, make_row, make_run, write_runs
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.cli import main
from orchestrator.formats import csv_export
from orchestrator.store.rules import TOO_DEEP, is_too_deep

PROFILE_ROWS = ROOT / "orchestrator/profiles/nvidia-h200.jsonl"
EXPORTS = ("csv", "modular", "github", "junit", "sweep", "sweep-markdown", "sweep-csv")
COMMANDS = {name: ("export", "results.jsonl", "--format", name) for name in EXPORTS} | {
    "profile": ("profile", "--from", PROFILE_ROWS),
    "report": ("report", "results.jsonl"),
    "merge": ("merge", "results.jsonl"),
    "import": ("import", "results.csv"),
    "run": ("run",),
}
REPLACING = [*EXPORTS, "profile", "report"]
OTHER_FILES = {
    "lib.py": "def add(x, y):\n    return x + y\n",
    "Makefile": "all:\n\tcc add.c\n",
    "README.md": "# Kernels\n",
    "requirements.txt": "torch\n",
    "package.json": '{\n  "name": "kernels"\n}\n',
    "pom.xml": "<project></project>\n",
    "environment.yml": "name: kernels\ndependencies:\n  - torch\n",
    "index.html": "<!doctype html>\n<title>Kernels</title>\n",
    "weights.csv": "\0\1\2",
}


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs one in this process, which is quick enough for every pair of command and file."""
    write_runs(tmp_path / "results.jsonl", run := make_run({"params": {"rows": 8}}))
    (tmp_path / "results.csv").write_text("".join(csv_export.render(run)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.disable", lambda: None)
    return lambda *words: (main.main(list(map(str, words))), capfd.readouterr().err)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_command_writes_into_a_file_of_another_kind(command, tmp_path, name):
    for file, content in OTHER_FILES.items():
        (tmp_path / file).write_text(content)
        exit_code, said = command(*COMMANDS[name], "--output", file)
        assert (exit_code, (tmp_path / file).read_text()) == (2, content), file
        assert said.startswith("error: will not") and file in said


def test_a_link_is_judged_by_the_file_that_it_leads_to(command, tmp_path):
    (tmp_path / "lib.py").write_text("x = 1\n")
    (tmp_path / "out.csv").symlink_to("lib.py")
    assert command(*COMMANDS["csv"], "--output", "out.csv")[0] == 2


@pytest.mark.parametrize("name", REPLACING)
def test_a_command_replaces_an_empty_file_and_its_own_output_under_any_name(
    command, tmp_path, name
):
    (tmp_path / "out").touch()
    for _ in range(2):
        assert command(*COMMANDS[name], "--output", "out")[0] == 0
    assert (tmp_path / "out").stat().st_size


@pytest.mark.parametrize("depth", [300, 900, 100_000])
@pytest.mark.parametrize("field", ["params", "environment", "unknown"])
def test_deep_nesting_in_a_results_file_is_bad_usage(command, tmp_path, field, depth):
    row = make_row()
    row[field] = row.get(field, {}) | {"deep": "HERE"}
    line = as_lines([row]).replace(b'"HERE"', b"[" * depth + b"]" * depth)
    (tmp_path / "deep.jsonl").write_bytes(line)
    for words in (
        *(("export", "deep.jsonl", "--format", name) for name in EXPORTS),
        ("compare", "results.jsonl", "deep.jsonl"),
        ("report", "deep.jsonl"),
        ("merge", "deep.jsonl", "--output", "out.jsonl"),
        ("repro", "deep.jsonl", row["id"]),
    ):
        assert command(*words) == (2, f"error: deep.jsonl:1: {TOO_DEEP}\n"), words


def test_the_deepest_row_that_is_read_can_be_exported_and_reported(command, tmp_path):
    deep = json.loads("[" * 198 + "]" * 198)
    write_runs(tmp_path / "deep.jsonl", make_run({"params": {"deep": deep}}))
    for name in EXPORTS:
        assert command("export", "deep.jsonl", "--format", name)[0] == 0
    assert command("report", "deep.jsonl")[0] == 0


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ("{a = ", "}")])
def test_deep_nesting_in_pyproject_is_bad_usage(command, tmp_path, opening, closing):
    (tmp_path / "pyproject.toml").write_text(f"deep = {opening * 5000}1{closing * 5000}\n")
    for words in (("list",), ("compare", "results.jsonl", "results.jsonl")):
        exit_code, said = command(*words)
        assert exit_code == 2 and "pyproject.toml: its lists or tables are nested" in said


def test_a_pyproject_that_powershell_wrote_is_refused_with_the_cure(command, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.orchestrator]\r\n", "utf-16")
    exit_code, said = command("compare", "results.jsonl", "results.jsonl")
    assert exit_code == 2 and "pyproject.toml: not UTF-8 text. Save the file as UTF-8." in said


@pytest.mark.parametrize("text", ["a\nb", "a\r\n\n# b", "a|\u2028b"])
def test_a_line_break_in_a_parameter_stays_in_its_row_of_a_sweep(command, tmp_path, text):
    write_runs(tmp_path / "sweep.jsonl", make_run({"benchmark": text, "params": {text: text}}))
    assert command("export", "sweep.jsonl", "--format=sweep-markdown", "--output=out")[0] == 0
    _title, _, *table = (tmp_path / "out").read_text().splitlines()
    assert [line.replace(r"\|", "").count("|") for line in table] == [3, 3, 3]


def test_deep_nesting_in_a_csv_is_bad_usage(command, tmp_path):
    text = "".join(csv_export.render([make_row(params={"deep": "HERE"}, id="a/b/steady")]))
    (tmp_path / "deep.csv").write_text(text.replace("HERE", "[" * 300 + "]" * 300))
    exit_code, said = command("import", "deep.csv", "--output", "out.jsonl")
    assert exit_code == 2 and "deep.csv:2: params.deep" in said


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(195, 205), st.text('[]{}"\\a', max_size=8))
def test_brackets_in_texts_do_not_count_as_nesting(depth, text):
    value = text * 100
    for _ in range(depth):
        value = [text, value]
    assert is_too_deep(json.dumps(value).encode()) == (depth > 200)


def test_an_internal_error_exits_3_with_its_traceback(command, monkeypatch):
    monkeypatch.setattr("orchestrator.store.holds_results", lambda _: 1 / 0)
    exit_code, said = command(*COMMANDS["csv"], "--output", "out.csv")
    assert exit_code == 3
    assert "ZeroDivisionError" in said and "the orchestrator itself failed" in said


def test_a_dependency_that_cannot_be_imported_is_not_a_regression(tmp_path):
    (tmp_path / "msgspec.py").write_text("raise ImportError('built for another Python')")
    done = orchestrator(
        "compare", "a.jsonl", "b.jsonl", cwd=tmp_path, expect=3, new_interpreter=True
    )
    assert "built for another Python" in done.stderr


def test_the_memory_that_import_takes_does_not_grow_with_the_csv(command, tmp_path):
    def peak(rows):
        run = make_run(*({"params": {"n": n}, "notes": ["x" * 4000]} for n in range(rows)))
        (tmp_path / "big.csv").write_text("".join(csv_export.render(run)))
        tracemalloc.start()
        try:
            assert command("import", "big.csv", "--output", f"{rows}.jsonl")[0] == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orchestrator.store.spool._MOST_IN_MEMORY", 10)
        peak(1)  # or the first would pay for the imports, unless an earlier test had
        assert peak(900) - peak(300) < 600 * 1000  # of the 4,000 bytes and more in each row


def test_a_csv_is_imported_from_a_pipe(command, tmp_path):
    text = (tmp_path / "results.csv").read_text()
    orchestrator("import", "/dev/stdin", "--output", "out.jsonl", cwd=tmp_path, input=text)
    assert (tmp_path / "out.jsonl").read_text().count("\n") == 1


def test_a_bad_line_far_into_a_csv_is_named_and_adds_nothing(command, tmp_path):
    rows = make_run(*({"params": {"n": n}, "notes": ["x" * 4000]} for n in range(300)))
    (tmp_path / "big.csv").write_bytes("".join(csv_export.render(rows)).encode() + b"caf\xe9\n")
    before = (tmp_path / "results.jsonl").read_bytes()
    exit_code, said = command("import", "big.csv", "--output", "results.jsonl")
    assert exit_code == 2 and "big.csv:302: not UTF-8" in said
    assert (tmp_path / "results.jsonl").read_bytes() == before


@pytest.mark.slow
def test_the_shipped_rows_that_have_no_tensors_are_not_told_to_redraw_them(tmp_path):
    names = ("python_startup", "byte_compile_triton", "import_triton")
    filters = [f"--filter=latency/{name}/*" for name in names]
    done = orchestrator("run", "--quick", "--device", "cpu", *filters, cwd=tmp_path)
    assert done.stdout.count("reference") == 3
    assert "redrawn" not in done.stdout + done.stderr
