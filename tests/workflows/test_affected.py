"""--affected in real commands: what is skipped, what is said, and which record holds."""

import json
import subprocess
import time

import pytest
from helpers.harness import COMMAND, environment, orchestrator
from helpers.repositories import BRIEF, COARSE, commit, git, write

import orchestrator as api

LIBRARY = """\
import os
import time

PAUSE = 0.002


def short():
    time.sleep(PAUSE)
    return 1


def other():
    return spare() if os.environ.get("LIBRARY_BACKEND") else time.sleep(0.002) or 2


def spare():
    return 2
"""
SUITE = """\
import library
from orchestrator import benchmark


@benchmark(params={"name": ["short", "other"]})
def nap(b, name):
    b.timed(getattr(library, name))
    b.reference(lambda: 1 if name == "short" else 2)
"""
# A timer of its own spares these tests the import of Triton.
SCRIPT = """\
import os
import library

with open(os.environ["STARTS"], "a") as log:
    log.write(os.path.basename(__file__) + "\\n")

def own_timer(call):
    return call()

{}
"""
SHORT, OTHER = (f"naps/nap/name={name}/steady" for name in ("short", "other"))
SLOWER = LIBRARY.replace("time.sleep(PAUSE)", "time.sleep(10 * PAUSE)")


@pytest.fixture
def project(tmp_path):
    commit(tmp_path / "p", {"library.py": LIBRARY, "benchgroups/naps.py": SUITE, "README.md": "A"})
    return tmp_path / "p"


def record(project, *flags, **options):
    orchestrator("run", "--quick", "--device=cpu", "--cache=.kept", *flags, cwd=project, **options)


def affected(project, *flags, expect=0, **options):
    # On a busy machine, the two pairs of a brief comparison may leave a slowdown unclear.
    effort = COARSE if expect == 1 else BRIEF
    words = ("ab", "HEAD", "--affected", "--cache=.kept", *effort, "--format=json", *flags)
    found = json.loads(orchestrator(*words, cwd=project, expect=expect, **options).stdout)
    return [each["id"] for each in found["rows"]], found


def test_only_the_row_that_a_change_reaches_is_measured_and_the_rest_is_said(project):
    record(project)
    write(project, {"library.py": SLOWER.replace("return 2\n", "return 1 + 1\n")})

    rows, found = affected(project, expect=1)
    assert (rows, found["unaffected"], found["unreached"]) == (
        [SHORT],
        [OTHER],
        ["library.py::spare"],
    )

    write(project, {"library.py": LIBRARY.replace("return 2\n", "return 1 + 1\n")})
    table = orchestrator("ab", "HEAD", "--affected", "--cache=.kept", *BRIEF, cwd=project).stdout
    assert "Skipped 2 rows: the change to library.py does not reach them.\n" in table
    assert "does not cover it:\n  library.py::spare" in table


def test_with_no_record_every_row_is_measured_and_that_leaves_one(project):
    write(project, {"library.py": SLOWER})
    rows, found = affected(project, expect=1)
    assert rows == [SHORT, OTHER]
    assert "no record" in found["affected_reason"]
    assert affected(project, expect=1)[0] == [SHORT]


def test_a_record_holds_only_for_the_rows_that_nothing_has_reached_since(project):
    record(project)
    rerouted = LIBRARY.replace("time.sleep(0.002) or 2", "time.sleep(0.002) or spare()")
    write(project, {"library.py": rerouted})
    git(project, "commit", "-am", "Call spare")
    write(project, {"library.py": rerouted.replace("    return 2\n", "    return 3\n")})

    rows, found = affected(project, expect=3)
    assert (rows, found["unaffected"]) == ([OTHER], [SHORT])


def test_a_damaged_record_and_one_of_other_settings_are_not_used(project):
    record(project)
    write(project, {"library.py": LIBRARY.replace("    return 2\n", "    return 3\n")})
    assert affected(project)[0] == []
    assert affected(project, env={"LIBRARY_BACKEND": "spare"}, expect=3)[0] == [SHORT, OTHER]

    for file in project.glob(".kept/reach/*"):
        file.write_bytes(file.read_bytes()[:-9])
    assert affected(project)[0] == [SHORT, OTHER]


def test_a_data_file_reaches_every_row(project):
    record(project)
    write(project, {"table.json": "{}"})
    rows, found = affected(project)
    assert (rows, found["affected_reason"]) == ([SHORT, OTHER], "any row may depend on table.json")


def test_a_change_to_documents_passes_with_no_record_and_no_device(project):
    write(project, {"README.md": "B", "docs/picture.png": "", "library.py": LIBRARY + "# end\n"})
    done = orchestrator("ab", "HEAD", "--affected", "--device=cuda", cwd=project)
    assert "Skipped every row: only documents or comments changed." in done.stdout


def test_a_row_that_was_already_broken_is_not_blamed_for_being_alone(project):
    broken = "\n\n@benchmark\ndef broken(b):\n    b.timed(lambda: 1 / 0)\n"
    commit(project, {"benchgroups/naps.py": SUITE + broken})
    record(project, expect=3)
    write(project, {"library.py": LIBRARY.replace("    return 2\n", "    return 3\n")})
    assert [each["code"] for each in affected(project)[1]["rows"]] == ["broken_on_both"]


def test_a_record_of_an_installed_copy_does_not_hide_a_change(tmp_path):
    project, installed = tmp_path / "p", tmp_path / "site-packages"
    commit(project, {"python/library.py": LIBRARY, "benchgroups/naps.py": SUITE})
    write(installed, {"library.py": LIBRARY})
    variables = {"PYTHONPATH": f"{installed}:{environment()['PYTHONPATH']}"}
    record(project, env=variables)
    write(project, {"python/library.py": SLOWER})
    words = ("ab", "HEAD", "--affected", "--cache=.kept", *BRIEF)
    assert "same code" in orchestrator(*words, cwd=project, env=variables, expect=2).stderr


def test_a_script_starts_only_if_the_change_reaches_it(tmp_path):
    project, starts = tmp_path / "p", tmp_path / "starts"
    scripts = {
        "both.py": "own_timer(library.other)\nown_timer(library.short)",
        "lone.py": "own_timer(library.other)",
        "tail.py": "own_timer(library.other)\nassert library.spare() == 2",
    }
    settings = f'[tool.orchestrator]\nscripts = {[*scripts]}\ntimers = ["__main__.own_timer"]\n'
    files = {name: SCRIPT.format(calls) for name, calls in scripts.items()}
    commit(project, files | {"library.py": LIBRARY, "pyproject.toml": settings})
    record(project, env={"STARTS": starts})

    def after(library, expect, *flags):
        starts.write_text("")
        write(project, {"library.py": library})
        rows, _ = affected(project, *flags, env={"STARTS": starts}, expect=expect)
        return rows, set(starts.read_text().split())

    assert after(SLOWER, 1) == (["both/short/steady"], {"both.py"})
    assert after(SLOWER, 0, "--filter=other") == ([], set())
    # What a script runs after its last row can still break it, and so can any import.
    assert after(LIBRARY.replace("    return 2\n", "    return 3\n"), 3)[1] == {"tail.py"}
    assert len(after(LIBRARY + "UNUSED = 1 / 0\n", 3)[1]) == 1


def test_the_api_has_the_same_keyword(project, monkeypatch):
    monkeypatch.chdir(project)
    common = {"cache": ".kept", "device": "cpu", "progress": False}
    api.run(quick=True, output=None, **common)
    write(project, {"library.py": LIBRARY.replace("    return 2\n", "    return 3\n")})
    found = api.ab("HEAD", affected=True, **common)
    assert found.passed
    assert (found.rows, found.unaffected, found.unreached) == (
        [],
        [SHORT, OTHER],
        ["library.py::spare"],
    )


def test_watch_keeps_its_own_record(project):
    words = ["watch", "--affected", "--device=cpu", "--threshold=50", "--format=json"]
    with subprocess.Popen(
        [*COMMAND, *words], cwd=project, env=environment(), stdout=subprocess.PIPE, text=True
    ) as watcher:

        def rows_after(library):
            time.sleep(0.1)
            write(project, {"library.py": library})
            return [each["id"] for each in json.loads(watcher.stdout.readline())["rows"]]

        try:
            assert json.loads(watcher.stdout.readline())["rows"] == []
            assert rows_after(SLOWER) == [SHORT, OTHER]
            assert rows_after(SLOWER.replace("10 *", "9 *")) == [SHORT]
            assert rows_after(LIBRARY.replace("0.002) or", "0.003) or")) == [OTHER]
        finally:
            watcher.terminate()


@pytest.mark.slow
def test_a_program_that_is_timed_in_place_is_always_measured(tmp_path):
    loop = "for _ in range(20):\n    start = time.perf_counter()\n    library.short()\n"
    program = f"import time, library\n{loop}    print(time.perf_counter() - start)\n"
    commit(tmp_path, {"library.py": LIBRARY, "steps.py": program})
    record(tmp_path, "--script=steps.py")
    write(tmp_path, {"library.py": SLOWER})
    rows, found = affected(tmp_path, "--script=steps.py", expect=1)
    assert rows
    assert (found["unaffected"], found["unreached"]) == ([], [])
