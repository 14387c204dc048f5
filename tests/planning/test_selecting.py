"""Which suite, groups and cases a command takes, and what `list`, `check` and `doctor` print."""

import re
import shlex
import subprocess

import pytest
from helpers.harness import orchestrator
from helpers.suite_runs import HEADER, Run, write_suite

TRIVIAL = "@benchmark\ndef f(b):\n    b.timed(int)\n"
SWEEPS = """
import enum
Mode = enum.Enum("Mode", "FAST SLOW")

@benchmark(params={"n": [1, 2]}, measure=["steady", "launch"])
def add(b, n):
    b.timed(lambda: n)
    b.reference(lambda: n)
    b.baseline("other")(lambda: n)

@benchmark(params={"shape": [(2, 3)], "on": [True], "mode": [Mode.FAST]})
def shaped(b, shape, on, mode):
    b.timed(int)
"""


def listed(project, *arguments, **options):
    done = orchestrator("list", "--device", "cpu", *arguments, cwd=project, **options)
    return done.stdout.splitlines()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


@pytest.fixture
def sweeps(tmp_path):
    return write_suite(tmp_path, math=SWEEPS, other=TRIVIAL)


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_flag_wins_over_pyproject_which_wins_over_benchgroups(tmp_path, mark, newline):
    for folder in ("flagged", "configured", "benchgroups"):
        source = mark + (HEADER + TRIVIAL).replace("\n", newline)
        write(tmp_path / folder / f"in_{folder}.py", source)
    assert listed(tmp_path) == ["in_benchgroups/f/steady"]
    write(tmp_path / "pyproject.toml", f'{mark}[tool.orchestrator]{newline}suite = "configured"')
    assert listed(tmp_path) == listed(tmp_path / "flagged") == ["in_configured/f/steady"]
    assert listed(tmp_path, "--suite", "flagged") == ["in_flagged/f/steady"]


def test_the_shipped_suite_is_the_last_resort(tmp_path):
    done = orchestrator("list", "--group", "latncy", cwd=tmp_path, expect=2)
    assert "using the shipped suite" in done.stderr
    assert "Did you mean latency?" in done.stderr


def test_a_filter_may_spell_out_what_an_id_encodes(tmp_path):
    write_suite(tmp_path, g=TRIVIAL + TRIVIAL.replace("f(b)", "größe(b)"))
    assert listed(tmp_path, "--filter", "g/größe") == ["g/gr%C3%B6%C3%9Fe/steady"]


def test_a_group_with_no_benchmark_is_named(tmp_path):
    write_suite(tmp_path, bare="def f(b): pass", other=TRIVIAL)
    messages = orchestrator("list", cwd=tmp_path).stderr
    assert re.findall("the group (.*) has no function under @benchmark", messages) == ["bare"]
    assert "shipped suite" not in messages


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tool.orchestrator\n", "line 1"),
        ("[tool.orchestrator]\nsuit = 'x'", "Did you mean suite?"),
        ("[tool.orchestrator]\nsuite = 3", "in quotes"),
        ("[tool.orchestrator]\nsuite = 'gone'", "gone is not a folder"),
        ("tool = 3", "must be a table"),
        ("[tool.orchestator]\nsuite = 'x'", "[tool.orchestator] is not read"),
        ("[tools.orchestrator]\nsuite = 'x'", "Did you mean [tool.orchestrator]?"),
        ("[orchestrator]\nthreshold = 5", "Did you mean [tool.orchestrator]?"),
        ("[tool.Orchestrator]\nthreshold = 5", "Did you mean [tool.orchestrator]?"),
    ],
)
def test_a_bad_pyproject_is_named_with_the_cause(tmp_path, text, cause):
    write(tmp_path / "pyproject.toml", text)
    message = orchestrator("list", cwd=tmp_path, expect=2).stderr
    assert "pyproject.toml" in message
    assert cause in message


def test_other_tools_settings_are_left_alone(tmp_path):
    write_suite(tmp_path, g=TRIVIAL)
    text = "[tool.orchestrate]\nagents = 3\n[tool.cibuildwheel]\nbuild = 'cp312-*'"
    write(tmp_path / "pyproject.toml", text)
    assert listed(tmp_path)


@pytest.mark.parametrize("has_initialiser", [False, True])
def test_a_users_benchgroups_wins_over_the_installed_one(tmp_path, has_initialiser):
    write_suite(tmp_path, latency__mine="from benchgroups.latency._kernels import OURS\n" + TRIVIAL)
    write(tmp_path / "benchgroups/latency/_kernels.py", "OURS = 1")
    if has_initialiser:
        write(tmp_path / "benchgroups/__init__.py", "")
    assert listed(tmp_path) == ["latency/f/steady"]


def test_a_benchmark_imports_its_project_and_neighbours_under_any_path(tmp_path):
    project = tmp_path / "mon projet é"
    imports = "import settings, in_src, _shared, _near, json\nfrom . import _near\njson.dumps\n"
    write_suite(project, **{"données 1__a b": imports + TRIVIAL, "json": TRIVIAL})
    write(project / "settings.py", "")
    write(project / "src/in_src/__init__.py", "")
    write(project / "benchgroups/_shared.py", "")
    write(project / "benchgroups/données 1/_near.py", "")
    write(project / "benchgroups/_helpers/never.py", "raise AssertionError")
    run = Run(project, "--quick")
    assert [row["group"] for row in run.rows.values()] == ["données 1", "json"]


def test_only_selected_groups_are_imported_and_never_by_the_parent(tmp_path):
    says_who = "import sys\nassert sys.argv[0].endswith('boot.py')\n"
    write_suite(tmp_path, good=says_who + TRIVIAL, bad="raise ValueError('imported')")
    assert listed(tmp_path, "--group", "good") == ["good/f/steady"]
    assert listed(tmp_path, "--filter", "good/*") == ["good/f/steady"]
    assert listed(tmp_path, expect=3) == ["good/f/steady"]


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        ("--group other.py", "other/f/steady"),
        ("--filter add --measure launch", "math/add/n=1/launch math/add/n=2/launch"),
        ("--filter math/add/n=2", "math/add/n=2/launch math/add/n=2/steady"),
        ("--filter *n=1/st* --filter f", "math/add/n=1/steady other/f/steady"),
        ("--filter add --measure steady --param n=7,8", "math/add/n=7/steady math/add/n=8/steady"),
        (
            "--filter shaped --param shape=4x5x6 --param on=false --param mode=SLOW",
            "math/shaped/shape=4x5x6/on=False/mode=SLOW/steady",
        ),
    ],
)
def test_flags_select_cases(sweeps, arguments, ids):
    assert listed(sweeps, *arguments.split()) == ids.split()


def test_a_value_need_not_suit_a_benchmark_that_was_not_selected(sweeps):
    named = "@benchmark(params={'n': ['small']})\ndef named(b, n):\n    b.timed(int)"
    write_suite(sweeps, other=named)
    assert listed(sweeps, "--filter", "named", "--param", "n=big") == ["other/named/n=big/steady"]


def test_shards_share_out_every_case_once(sweeps):
    shards = [listed(sweeps, "--shard", f"{number}/3") for number in (1, 2, 3)]
    assert list(map(len, shards)) == [2, 2, 2]
    assert sorted(each for shard in shards for each in shard) == sorted(listed(sweeps))


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("lst", "Did you mean list?"),
        ("--group maths", "Did you mean math?"),
        ("--filter shapd", "Did you mean shaped?"),
        ("--filter add@othr --device cpu", "Did you mean other?"),
        ("--shard 9/9", "more shards than"),
        ("--measure stedy", "Did you mean steady?"),
        ("--measure compile", "Their measures are: launch, steady"),
        ("--param shap=1", "Did you mean shape?"),
        ("--param n=many", "values are like: 1, 2"),
        ("--param n", "NAME=V1,V2"),
        ("--shard 0/2", "from 1 to N"),
        ("--device gpu", "cuda:N"),
        ("--target h100", "sm_90"),
        ("--timeout 0", "positive"),
        ("--seed 99999999999999999999", "18 digits"),
        ("--max-memory 8", "8G"),
        ("--suite nowhere", "not a folder"),
    ],
)
def test_a_mistype_exits_2_with_a_hint(sweeps, arguments, hint):
    assert hint in orchestrator(*arguments.split(), cwd=sweeps, expect=2).stderr
    assert not (sweeps / "results.jsonl").exists()


def test_odd_strings_reach_the_body_and_the_row_but_ids_are_safe_in_a_shell(tmp_path):
    odd = ["a b", "$(x);'\"", "é/@=*", "", "~[red]\n", "%20"]
    source = f"""
        @benchmark(params={{"s": {odd!r}}})
        def f(b, s):
            assert s in {odd!r}
            b.timed(int)
    """
    rows = Run(write_suite(tmp_path, g=source), "--quick").rows
    assert [row["params"]["s"] for row in rows.values()] == odd
    assert [shlex.quote(name) for name in rows] == list(rows)
    assert listed(tmp_path, "--filter", list(rows)[2]) == [list(rows)[2]]


def test_a_row_names_the_projects_commit_and_no_secret(tmp_path):
    def git(*arguments):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True)

    def revision():
        run = Run(tmp_path, "--quick", env={"TRITON_TOKEN": "s3cret", "OMP_KEY": "s3cret"})
        assert "s3cret" not in run.output.read_text()
        return run.rows["g/f/steady"]["commit"], run.rows["g/f/steady"]["dirty"]

    write_suite(tmp_path, g=TRIVIAL)
    assert revision() == (None, False)
    git("init", "-q")
    git("remote", "add", "origin", "https://me:s3cret@example.invalid/x.git")
    git("add", "benchgroups")
    git("commit", "-qm", "First")
    head = git("rev-parse", "HEAD").strip()
    assert revision() == (head, False)
    write_suite(tmp_path, g=TRIVIAL + "# edited")
    assert revision() == (head, True)


def test_list_runs_no_body_and_shows_skips(tmp_path):
    source = "@benchmark\ndef f(b): 1 / 0\n@benchmark(needs='gpu')\ndef g(b): pass"
    lines = listed(write_suite(tmp_path, g=source))
    assert lines == ["g/f/steady", "g/g/steady  (skipped: needs a GPU)"]


def test_check_runs_the_gates_and_writes_nothing(sweeps):
    passed = orchestrator("check", "--device", "cpu", cwd=sweeps).stdout
    assert "passed: math/add/n=1/steady@other: checked by reference" in passed
    assert "passed: other/f/steady: result not checked" in passed
    write_suite(sweeps, other=TRIVIAL + "    b.reference(lambda: 1)")
    arguments = ("--device", "cpu", "--diagnostics", sweeps / "logs")
    assert "FAILED other/f/steady" in orchestrator("check", *arguments, cwd=sweeps, expect=3).stderr
    assert not list(sweeps.glob("*.jsonl"))


def test_doctor_gives_each_finding_its_fix(tmp_path):
    variables = {"TRITON_INTERPRET": "1", "CXX": "no-such-compiler"}
    report = orchestrator("doctor", cwd=tmp_path, env=variables).stdout
    assert re.search(r"^ok +torch \d", report, re.M)
    assert re.search(r"^noisy +TRITON_INTERPRET .*\n +fix: unset TRITON_INTERPRET", report, re.M)
    assert re.search(r"^unfit +no C\+\+ compiler", report, re.M)
    assert len(re.findall(r"^(noisy|unfit)", report, re.M)) == report.count(" fix: ")
