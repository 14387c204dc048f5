"""A script runs in a real copy of the project, and the user's own files stay as they are."""

import contextlib
import os
import random
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.repositories import BRIEF, DO_BENCH, commit, git, write

from orchestrator.errors import UsageError
from orchestrator.process.private_copy import mirror
from orchestrator.process.private_copy.copy import PrivateCopy

TIMED = f"\n{DO_BENCH}ms = do_bench(dict)\n"
LARGE = 2**25


def script(source, after=""):
    return textwrap.dedent(source) + TIMED + textwrap.dedent(after)


def contents(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and ".git" not in each.parts)
    return {str(each.relative_to(folder)): each.read_bytes() for each in files}


def sparse_file(path, size=LARGE):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(b"weights")
        file.truncate(size)


DESTRUCTIVE = script(
    """
    import os, shutil, sqlite3, subprocess, sys
    assert sorted(os.listdir("results")) == ["ignored.csv", "tracked.csv"]
    shutil.rmtree("results")
    os.mkdir("made")
    subprocess.run("echo lost > library.py; echo new > made/by_a_shell", shell=True, check=True)
    with sqlite3.connect("made/times.db") as database:
        database.execute("create table times (ms)")
    assert open("../kept.csv").read() == "1.5"
    """,
    """
    given = sys.argv[1], sys.argv[2].removeprefix("--out="), os.environ["OUT"]
    for path in ("../kept.csv", "PROJECT/quoted.csv", *given):
        print(ms, file=open(path, "w"))
    """,
)


@pytest.mark.parametrize(
    ("command", "is_in_git"),
    [("list", True), ("list", False), ("check", True), ("ab", True)],
)
def test_nothing_that_a_script_does_reaches_the_users_files(tmp_path, command, is_in_git):
    project = tmp_path / "project"
    files = {"bench.py": DESTRUCTIVE.replace("PROJECT", str(project)), ".gitignore": "ignored.*"}
    files |= {"library.py": "", "results/tracked.csv": "1", "results/ignored.csv": "2"}
    (commit if is_in_git else write)(project, files)
    write(tmp_path, {"kept.csv": "1.5", "project/results/tracked.csv": "uncommitted"})
    before = contents(tmp_path)
    words = f"bench.py {project}/library.py --out={project}/flag.csv"
    flags = ("HEAD", "--quick", "--threshold", "1000") if command == "ab" else ()
    variables = {"OUT": project / "variable.csv"}
    orchestrator(command, *flags, "--script", words, cwd=project, env=variables)
    assert contents(tmp_path) == before


def test_a_script_can_use_what_it_has_just_written(tmp_path):
    source = """
        import glob, importlib, mmap, os, subprocess, sys
        os.makedirs("out/deep")
        open("out/deep/generated.py", "w").write("VALUE = 7")
        assert glob.glob("out/*/*.py") == ["out/deep/generated.py"]
        assert subprocess.check_output(["cat", "out/deep/generated.py"]) == b"VALUE = 7"
        assert subprocess.check_output(["git", "log", "--format=%s"]) == b"Change\\n"
        os.chdir("out/deep")
        sys.path.insert(0, os.getcwd())
        assert importlib.import_module("generated").VALUE == 7
        with open("generated.py", "r+b") as file:
            assert mmap.mmap(file.fileno(), 0)[:5] == b"VALUE"
    """
    commit(tmp_path, {"bench.py": script(source)})
    assert (
        orchestrator("list", "--script", "bench.py", cwd=tmp_path).stdout == "bench/dict/steady\n"
    )
    assert git(tmp_path, "status", "--short") == ""


@pytest.mark.parametrize("command", [("check",), ("ab", "HEAD", *BRIEF[:2], "--threshold", "1000")])
def test_ignored_weights_are_read_in_place_until_the_script_writes_them(tmp_path, command):
    source = """
        import os, subprocess
        assert os.path.islink("data/weights.bin")
        assert open("data/weights.bin", "rb").read(7) == b"weights"
        subprocess.run("echo next > data/checkpoint.bin", shell=True, check=True)
        assert open("data/checkpoint.bin").read() == "next\\n"
    """
    commit(tmp_path, {"bench.py": script(source), ".gitignore": "data/"})
    sparse_file(tmp_path / "data/weights.bin", 2**35)
    sparse_file(tmp_path / "data/checkpoint.bin")
    orchestrator(*command, "--script", "bench.py", cwd=tmp_path)
    assert (tmp_path / "data/checkpoint.bin").stat().st_size == LARGE


def test_a_script_outside_the_project_keeps_its_own_folder_clean_too(tmp_path):
    source = "import helper, pathlib\npathlib.Path(__file__).with_name('old.csv').unlink()"
    write(tmp_path, {"tools/b.py": script(source), "tools/helper.py": "", "tools/old.csv": "1"})
    commit(tmp_path / "project", {"library.py": ""})
    orchestrator("list", "--script", tmp_path / "tools/b.py", cwd=tmp_path / "project")
    assert (tmp_path / "tools/old.csv").exists()


def test_a_failure_names_the_users_own_file(tmp_path):
    write(tmp_path, {"bench.py": "1 / 0"})
    done = orchestrator("list", "--script", "bench.py", cwd=tmp_path, expect=3)
    assert f'File "{tmp_path}/bench.py", line 1' in done.stderr


def test_a_row_from_a_subfolder_is_reproduced_from_anywhere(tmp_path):
    files = {"benchmarks/bench.py": script("open('sizes.txt')"), "benchmarks/sizes.txt": ""}
    commit(tmp_path, files)
    output = tmp_path / "results.jsonl"
    orchestrator("run", "--script", "bench.py", "--output", output, cwd=tmp_path / "benchmarks")
    assert read_rows(output)[0]["script_folder"] == "benchmarks"
    orchestrator("repro", output, "bench/dict/steady", cwd=tmp_path)


def test_a_generated_module_whose_data_changed_is_refused(tmp_path):
    library = "try:\n    from _table import SIZE\nexcept ImportError:\n    SIZE = 1\n"
    files = {"library.py": library, "sizes.csv": "1", ".gitignore": "_table.py"}
    commit(tmp_path, files | {"bench.py": script("import library")})
    write(tmp_path, {"sizes.csv": "2", "_table.py": "SIZE = 2"})
    done = orchestrator("ab", "HEAD", "--script", "bench.py", *BRIEF, cwd=tmp_path, expect=2)
    assert "_table" in done.stderr and "--build" in done.stderr


@pytest.mark.parametrize(("edited", "exit_code"), [("notes.md", 0), ("fast.c", 2)])
def test_an_ignored_library_serves_both_sides_unless_its_source_changed(
    tmp_path, edited, exit_code
):
    source = "import ctypes\nassert ctypes.CDLL('./libfast.so').fast() == 1"
    files = {"fast.c": "int fast(void) { return 1; }", "notes.md": "", ".gitignore": "*.so"}
    commit(tmp_path, files | {"bench.py": script(source)})
    write(tmp_path, {edited: files[edited] + "\n/* edited */"})
    subprocess.run(["cc", "-shared", "fast.c", "-o", "libfast.so"], cwd=tmp_path, check=True)
    flags = ("--script", "bench.py", "--budget", "0.01", "--threshold", "1000")
    assert "libfast.so" in orchestrator("ab", "HEAD", *flags, cwd=tmp_path, expect=exit_code).stderr


def test_scripts_share_a_copy_and_see_nothing_of_each_other(tmp_path):
    source = script(
        f"""
        import os
        assert open("data.txt").read() == "kept" and not os.path.exists("out.csv")
        open("data.txt", "w").close(), open("out.csv", "w").close()
        print(os.getcwd(), os.path.exists("../beside"), file=open("{tmp_path}/seen", "a"))
        """
    )
    files = {"a.py": source.replace("../beside", '..""/beside'), "c.py": source, "data.txt": "kept"}
    write(tmp_path / "project", files | {"b.py": files["a.py"], "../beside/file": ""})
    orchestrator("list", *(f"--script={name}.py" for name in "abc"), cwd=tmp_path / "project")
    first, second, third = map(str.split, (tmp_path / "seen").read_text().splitlines())
    assert first == second and first[1] == "False"
    assert third[0] != first[0] and third[1] == "True"  # only it names what lies beside


def test_a_script_that_is_linked_into_the_project_is_left_as_it_is(tmp_path):
    project, source = tmp_path / "project", script("open('PROJECT/out.csv', 'w')")
    source = source.replace("PROJECT", str(project))
    write(tmp_path, {"shared/bench.py": source, "project/pyproject.toml": ""})
    (project / "bench.py").symlink_to(tmp_path / "shared/bench.py")
    orchestrator("list", "--script", "bench.py", cwd=project)
    assert (tmp_path / "shared/bench.py").read_text() == source
    assert not (project / "out.csv").exists()


def described(folder):
    """Each entry's mode, with its text or where it leads. No link is followed."""
    paths = sorted(
        Path(parent, name) for parent, inner, files in os.walk(folder) for name in inner + files
    )
    return {
        each.relative_to(folder): (
            each.lstat().st_mode,
            each.readlink() if each.is_symlink() else each.is_file() and each.read_text(),
        )
        for each in paths
    }


def delete(path, _):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def replace_with_link(path, project):
    delete(path, project)
    path.symlink_to(project / "many")


def replace_with_folder(path, project):
    delete(path, project)
    write(path, {"1": "other"})


MISCHIEF = (
    delete,
    replace_with_link,
    replace_with_folder,
    lambda path, _: path.rename(path.with_name("renamed")),
    lambda path, _: path.is_symlink() or path.write_text("b"),
    lambda path, _: path.is_symlink() or path.chmod(0o500),
    lambda path, _: path.with_name("added").mkdir(),
)


class TestCopy:
    @pytest.fixture
    def copy(self, tmp_path):
        (tmp_path / "scratch").mkdir()
        write(
            tmp_path / "project", {"a.txt": "a", "env/pyvenv.cfg": "", "many/1": "", "many/2": ""}
        )
        made = PrivateCopy(tmp_path / "scratch", tmp_path / "project", None, True)
        yield made
        made.remove()

    def test_only_what_a_script_has_changed_is_made_again(self, copy):
        copy.refresh()
        made_at = (copy.folder / "many/1").stat().st_ctime_ns
        write(copy.folder, {"a.txt": "changed", "many/new.txt": ""})
        copy.refresh()
        assert (copy.folder / "a.txt").read_text() == "a"
        assert not (copy.folder / "many/new.txt").exists()
        assert (copy.folder / "many/1").stat().st_ctime_ns == made_at

    @pytest.mark.parametrize("seed", range(20))
    def test_whatever_a_script_does_is_undone_and_reaches_no_original(self, copy, tmp_path, seed):
        chance, project = random.Random(seed), tmp_path / "project"
        write(project, {"many/deep/3": "3", "many.txt": "m"})
        (project / "link").symlink_to("many")
        originals = described(project)
        copy.refresh()
        as_made = described(copy.folder)
        for _ in range(5):
            for _ in range(3):
                places = [copy.folder, *(copy.folder / each for each in described(copy.folder))]
                if copy.folder.is_symlink():  # it leads to the originals
                    break
                with contextlib.suppress(OSError):
                    chance.choice(MISCHIEF)(chance.choice(places), project)
            copy.refresh()
            assert described(copy.folder) == as_made
        assert described(project) == originals

    def test_a_link_into_the_project_leads_into_the_copy(self, copy, tmp_path):
        (tmp_path / "project/link").symlink_to(tmp_path / "project/a.txt")
        os.mkfifo(tmp_path / "project/pipe")
        copy.refresh()
        assert (copy.folder / "link").resolve() == copy.folder / "a.txt"
        assert (copy.folder / "env").readlink() == tmp_path / "project/env"

    def test_a_large_file_that_cannot_be_guarded_is_copied(self, copy, tmp_path):
        sparse_file(tmp_path / "project/log.bin")
        with (tmp_path / "project/log.bin").open("ab"):  # no lease is given beside a writer
            copy.refresh()
        assert not (copy.folder / "log.bin").is_symlink()

    def test_a_folder_past_the_limit_is_refused_and_never_linked(self, copy, monkeypatch):
        monkeypatch.setattr(mirror, "_MOST_UNTRACKED_ENTRIES", 1)
        with pytest.raises(UsageError, match=r"over 1 untracked files.* in .*/many\. "):
            copy.refresh()
        assert not (copy.folder / "many").exists()
