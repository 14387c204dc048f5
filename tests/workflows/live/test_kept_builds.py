"""--build: both sides at once, BASE's kept, NEW's incremental, and never a stale or damaged one."""

import json
import subprocess

import pytest
from helpers.harness import COMMAND, environment, orchestrator
from helpers.repositories import BRIEF, ROW, SUITE, commit, verdicts, write

# As with setuptools, nothing says that the objects depend on the header.
MAKEFILE = """\
libnap.so: nap.o other.o
\tcc -shared -o $@ $^
%.o: %.c
\techo $< >> $(LOG)
\tcc -fPIC -c $<
"""
FILES = {
    "Makefile": MAKEFILE,
    "answer.h": "#define ANSWER 1\n",
    "nap.c": '#include <unistd.h>\n#include "answer.h"\nint nap() {usleep(2000); return ANSWER;}\n',
    "other.c": "int other() { return 2; }\n",
    "library.py": "import ctypes\nnap = ctypes.CDLL(__file__[:-10] + 'libnap.so').nap\n",
    "benchgroups/naps.py": SUITE,
}
CLEAN = ["nap.c", "other.c"]


class Project:
    def __init__(self, folder):
        self.folder, self.cache, self.log = folder / "p", folder / "cache", folder / "compiled"
        self.flags = ["--build", f"make LOG={self.log}", "--cache", str(self.cache)]
        commit(self.folder, FILES)

    def compiled(self):
        found = sorted(self.log.read_text().split()) if self.log.exists() else []
        self.log.unlink(missing_ok=True)
        return found

    def compiled_after(self, files, expect=0, **options):
        write(self.folder, files)
        words = ("ab", "HEAD", *BRIEF, *self.flags)
        assert ROW in verdicts(*words, cwd=self.folder, expect=expect, **options)[0]
        return self.compiled()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_kept_build_compiles_only_what_an_edit_reaches(project):
    assert project.compiled_after({}) == sorted(2 * CLEAN)
    assert project.compiled_after({}) == []
    assert project.compiled_after({"other.c": "int other() { return 3; }\n"}) == ["other.c"]
    assert project.compiled_after({"answer.h": "#define ANSWER 2\n"}, expect=3) == ["nap.c"]
    assert not any(each.is_dir() for each in project.cache.glob("builds/*/*/.git"))


@pytest.mark.slow
def test_a_damaged_build_or_one_of_other_conditions_is_made_again(project):
    project.compiled_after({})
    (library,) = project.cache.glob("builds/*/base0/libnap.so")
    library.write_bytes(library.read_bytes()[::-1])
    library.with_name("library.py").write_text("raise SystemExit")
    assert project.compiled_after({}) == CLEAN

    library.with_name("library.py").write_text("raise SystemExit")
    library.with_name("ctypes.py").write_text("raise SystemExit")
    assert project.compiled_after({}) == []
    assert project.compiled_after({"Makefile": MAKEFILE + "# flags\n"}) == CLEAN
    assert project.compiled_after({}, env={"CFLAGS": "-O1"}) == sorted(2 * CLEAN)


def test_a_build_that_overlooks_an_edit_is_made_again_from_nothing(project):
    project.flags[1] = "test -f libnap.so || cc -shared -fPIC -o libnap.so nap.c"
    project.compiled_after({})
    project.compiled_after({"answer.h": "#define ANSWER 2\n"}, expect=3)


def test_the_sides_are_built_at_the_same_time(project, tmp_path):
    (met := tmp_path / "met").mkdir()
    meet = f"touch {met}/$$; for _ in $(seq 300); do [ $(ls {met} | wc -l) = 2 ] && exec make"
    project.flags = ["--build", f"{meet} LOG={project.log}; sleep 0.1; done; exit 1"]
    assert project.compiled_after({}) == sorted(2 * CLEAN)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("import os\nprint(", "bench.py:2: SyntaxError"),
        ("import library, no_such_package", "imports no_such_package, which is not installed"),
        ("import library, libnap", None),  # the Makefile makes a file of that name
    ],
)
def test_a_script_that_no_build_could_mend_fails_first(project, script, said):
    write(project.folder, {"bench.py": script})
    words = ("ab", "HEAD", "--script=bench.py", "--build", f"touch {project.log}; exit 1")
    done = orchestrator(*words, cwd=project.folder, expect=3)
    assert (said or "the build of") in done.stderr
    assert project.log.exists() == (said is None)


@pytest.mark.slow
def test_watch_builds_only_what_a_save_reaches(project):
    words = ["watch", "--device=cpu", "--threshold=50", "--format=json", *project.flags[:2]]
    with subprocess.Popen(
        [*COMMAND, *words], cwd=project.folder, env=environment(), stdout=subprocess.PIPE, text=True
    ) as watcher:

        def after(files):
            write(project.folder, files)
            return json.loads(watcher.stdout.readline())["exit_code"], project.compiled()

        try:
            assert after({}) == (0, sorted(2 * CLEAN))
            assert after({"other.c": "int other() {"}) == (3, ["other.c"])
            assert after({"other.c": "int other() { return 3; }"}) == (0, ["other.c"])
            assert after({"answer.h": "#define ANSWER 2\n"}) == (3, ["nap.c"])
        finally:
            watcher.terminate()
