"""The manual's examples run as they are printed, and the shipped groups pass their gates."""

import argparse
import dataclasses
import importlib
import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from helpers.harness import ROOT, environment, orchestrator
from helpers.repositories import commit
from helpers.suite_runs import Run

import orchestrator as package
from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.api import keywords
from orchestrator.cli.commands.selecting import joined_modules
from orchestrator.cli.main import COMMANDS
from orchestrator.planning.project import SHIPPED_SUITE, groups

PAGES = [
    "README.md",
    "CONTRIBUTING.md",
    "CHANGELOG.md",
    *(f"docs/{p.name}" for p in sorted(ROOT.glob("docs/*.md"))),
]
# These two need no torch, so a pair of processes starts in a moment.
SCRIPT = """\
from triton.testing import do_bench

def total():
    return min(range({steps}))

print(do_bench(total))
"""
PLAIN_GROUP = """\
from orchestrator import benchmark

@benchmark
def total(b):
    b.timed(lambda: min(range({steps})))
"""
# The shipped groups, but for calibration, which has no row that runs without a GPU, and
# collectives, which the tests of ranks run.
CHECKED_GROUPS = ["applications", "hardware", "latency", "operators", "performance"]


def read(page):
    return (ROOT / page).read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.S | re.M)


def example_files(page):
    """A page's Python, by the file that each block's first line names, or else the first file."""
    files = {}
    for block in blocks(page, "python"):
        named = re.match(r"# (\S+\.py)\n", block)
        name = named[1] if named else next(iter(files))
        files[name] = files.get(name, "") + block + "\n\n"
    return files


def commands(page):
    """The arguments of each command that a page tells its reader to type."""
    lines = []
    for kind, text in re.findall(r"^```(sh|console)\n(.*?)^```", read(page), re.S | re.M):
        prompt = r"\$ " if kind == "console" else ""
        lines += re.findall(rf"^{prompt}(.*)", text.replace("\\\n", " "), re.M)
    typed = (re.match(r" *(?:python -m )?orchestrator (.*)", line) for line in lines)
    return [shlex.split(each[1], comments=True) for each in typed if each]


def parser_of(command):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    importlib.import_module(f"orchestrator.cli.commands.{command}_command").add_arguments(parser)
    return parser


def write(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
    return folder


def slowed_since_main(folder, name, template):
    commit(folder, {name: template.format(steps=1000)})
    subprocess.run(["git", "branch", "--move", "--force", "main"], cwd=folder, check=True)
    return write(folder, {name: template.format(steps=10_000)})


@pytest.mark.slow
def test_the_readme_opens_with_a_command_that_catches_a_slower_library_by_its_tests(tmp_path):
    arguments = commands("README.md")[0]
    test = "import layers, torch\ndef test_it():\n    layers.sines(torch.ones(100))\n"
    commit(tmp_path, {arguments[-1].split()[-1]: test})
    slowed_since_main(tmp_path, "layers.py", "def sines(x):\n    x.repeat({steps} * 3).sin()\n")
    assert "1 regressed" in orchestrator(*arguments, cwd=tmp_path, expect=1).stdout


@pytest.mark.slow
def test_the_readme_has_a_command_that_catches_a_slower_script(tmp_path):
    arguments = commands("README.md")[2]
    slowed_since_main(tmp_path, arguments[-1], SCRIPT)
    assert "1 regressed" in orchestrator(*arguments, cwd=tmp_path, expect=1).stdout


@pytest.mark.slow
def test_the_triton_example_runs_in_all_five_measures(tmp_path, device):
    write(tmp_path, example_files("docs/writing.md"))
    (measuring,) = (each for each in commands("docs/writing.md") if "vectors" in each)
    reporting = next(each for each in commands("docs/results.md") if each[0] == "report")
    run = Run(tmp_path, *measuring[1:], device=device)
    ours = {row["measure"]: row["checked"] for row in run.rows.values() if not row["baseline"]}
    first_four = ["cold_start", "warm_start", "compile", "launch"]
    if device == "cuda":
        assert ours == dict.fromkeys([*first_four, "steady"], "reference")
    else:
        assert ours == dict.fromkeys(first_four, "interpreter")
        assert "no GPU" in run.skips["vectors/vector_add/size=1048576/steady"]
    assert run.rows["vectors/vector_add/size=1048576/steady@torch"]["throughput"]["bytes"] > 0
    orchestrator(*reporting, cwd=tmp_path)
    assert (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_the_benchmarks_of_the_page_on_writing_pass_their_checks(tmp_path):
    write(tmp_path, example_files("docs/writing.md"))
    printed = orchestrator("check", "--group", "layers", cwd=tmp_path).stdout
    checked = dict(re.findall(r"^passed: layers/(\w+)/.*: checked by (\w+)", printed, re.M))
    referenced = dict.fromkeys(
        ["silu", "sine_backward", "softmax", "decay", "row_norm"], "reference"
    )
    assert checked == referenced | {"top_experts": "custom"}


@pytest.mark.slow
def test_the_pytest_example_fails_on_a_regression(tmp_path):
    slowed_since_main(tmp_path, "benchgroups/vectors.py", PLAIN_GROUP)
    source = blocks("docs/api.md", "python")[-1] + "test_nothing_got_slower()"
    done = subprocess.run(
        [sys.executable, "-c", source],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert "1 regressed" in done.stderr.partition("AssertionError")[2], done.stderr


@pytest.mark.slow
def test_the_worked_example_checks_every_layer_both_ways(tmp_path, device):
    if not importlib.util.find_spec("liger_kernel"):
        pytest.skip("liger-kernel is not installed")
    write(tmp_path, example_files("docs/writing.md"))
    run = Run(tmp_path, "--group", "liger", "--quick", "--measure", "launch", device=device)
    ours = [row for row in run.rows.values() if not row["baseline"]]
    assert len(ours) == 6 and len(run.rows) == 12
    assert {row["checked"] for row in ours} == {"reference" if device == "cuda" else "interpreter"}
    assert all(row["counts"]["registers"] for row in ours)


@pytest.mark.slow
def test_the_count_and_the_timer_that_contributing_adds_reach_a_row(tmp_path):
    shutil.copytree(ROOT / "orchestrator", tmp_path / "orchestrator")
    write(tmp_path, example_files("CONTRIBUTING.md"))
    entries = re.findall(r'Add `(".*?)` to `(\w+)`', read("CONTRIBUTING.md"))
    catalog = tmp_path / "orchestrator/protocol/catalog.py"
    source = catalog.read_text()
    for entry, table in entries:
        source = source.replace(f"\n{table} = {{", f"\n{table} = {{{entry},")
    catalog.write_text(source)
    group = PLAIN_GROUP.format(steps=1000).replace("@benchmark", '@benchmark(timer="cpu_time")')
    write(tmp_path, {"benchgroups/plain.py": group})
    done = orchestrator("run", "--quick", "--format", "json", cwd=tmp_path, new_interpreter=True)
    (row,) = json.loads(done.stdout)["rows"]
    assert row["timer"] == "cpu_time" and row["counts"]["new_threads"] == 0


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_paths_that_the_pages_on_the_code_name_exist(page):
    paths = re.findall(r"`(\w+/\w[\w/]*(?:\.py|/))`", read(page))
    folders = ROOT, ROOT / "orchestrator"
    missing = [path for path in paths if not any((each / path).exists() for each in folders)]
    assert paths and [path for path in missing if "NAME" not in path] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", read(page), flags=re.S | re.M)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert not anchor or anchor in anchors, f"{target}#{anchor}"


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_on_a_page_are_well_formed(page):
    for command, *arguments in commands(page):
        # Reading these would look for the environment, or make the folder.
        if not {"--base-python", "--cache"} & set(arguments):
            parser_of(command).parse_args(joined_modules(arguments))


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/([\w-]+\.md)\)", read("README.md").partition("## Manual")[2])
    assert set(listed) == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_pages_that_the_code_names_exist():
    code = "".join(file.read_text() for file in ROOT.glob("orchestrator/**/*.py"))
    named = set(re.findall(r"docs/[\w-]+\.md", code))
    assert named and named <= set(PAGES)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_names_every_flag(command):
    reference = read("docs/commands.md")
    assert f"| [`{command}`](" in reference
    flags = set(re.findall(r"\[(--[\w-]+)", parser_of(command).format_usage()))
    assert flags - set(re.findall(r"--[\w-]+", reference)) == set()


def test_the_reference_names_the_whole_python_api_and_every_key_of_a_verdict():
    kinds = keywords.RunKeywords, keywords.AbKeywords, keywords.CompareKeywords
    names = [*package.__all__, *(name for kind in kinds for name in kind.__annotations__)]
    assert [name for name in names if f"`{name}`" not in read("docs/api.md")] == []
    keys = (field.name for field in dataclasses.fields(Verdict))
    assert [key for key in keys if f"`{key}`" not in read("docs/commands.md")] == []


def check_on_one_core(folder, *arguments):
    """There "cores" means one thread, so that no case is checked twice."""
    cores = sorted(os.sched_getaffinity(0))
    core = cores[int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % len(cores)]
    return orchestrator(
        "check", *arguments, cwd=folder, preexec_fn=lambda: os.sched_setaffinity(0, [core])
    )


@pytest.mark.slow
def test_the_shipped_groups_that_are_not_checked_here_import(tmp_path):
    others = groups(SHIPPED_SUITE).keys() - CHECKED_GROUPS
    assert others == {"calibration", "collectives"}
    flags = (f"--group={group}" for group in others)
    listed = orchestrator("list", "--device", "cpu", *flags, cwd=tmp_path).stdout
    assert {line.partition("/")[0] for line in listed.splitlines()} == others


@pytest.mark.slow
@pytest.mark.parametrize("group", CHECKED_GROUPS)
def test_a_whole_shipped_group_passes_check(tmp_path, group, device):
    done = check_on_one_core(tmp_path, "--group", group, "--device", device)
    assert f"checked by {'interpreter' if device == 'cpu' else 'reference'}" in done.stdout
    assert re.search(rf"^passed: {group}/.*: checked by", done.stdout, re.M)
