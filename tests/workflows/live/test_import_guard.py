"""Each side of a comparison runs its own code, or the command exits 2 and says how to mend it."""

import os
import shutil
import subprocess
import sysconfig

import pytest
from helpers.ci_world import FINE, World
from helpers.harness import ROOT, orchestrator
from helpers.repositories import (
    BRIEF,
    ROW,
    SUITE,
    bare_environment,
    commit,
    library,
    ratio,
    site_packages,
    verdicts,
    write,
)
from helpers.sample_rows import make_run, write_runs

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler"),
]

# Declared by hand, since Python.h may not be installed and takes longer to compile than the rest.
EXTENSION = """\
int usleep(unsigned);
void *PyLong_FromLong(long), *PyModule_Create2(void *, int);
static void *nap(void *self, void *none) { usleep(MICROSECONDS); return PyLong_FromLong(1); }
static struct { char *name; void *call; int flags; char *doc; } methods[2] = {{"nap", nap, 4}};
static struct { long head[5]; char *name, *doc; long size; void *methods, *rest[4]; }
    module = {{1}, "_fast", 0, -1, methods};
void *PyInit__fast(void) { return PyModule_Create2(&module, 3); }
"""
PLAIN_C = "int usleep(unsigned);\nint nap(void) { usleep(MICROSECONDS); return 1; }\n"
FAST = f"_fast{sysconfig.get_config_var('EXT_SUFFIX')}"
WITH_FALLBACK = f"{library(2)}\ntry:\n    from ._fast import nap\nexcept ImportError:\n    pass\n"
# What setuptools installs for `pip install -e`: it finds what sys.path does not have.
EDITABLE_FINDER = """\
import sys
from importlib.machinery import PathFinder

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name.partition(".")[0] == "library":
            return PathFinder.find_spec(name, [FOLDER + "/library" * ("." in name)])

sys.meta_path.append(Finder)
"""


def c_source(milliseconds, template=EXTENSION):
    return template.replace("MICROSECONDS", str(1000 * milliseconds))


def compiling(source, output):
    return f"cc -shared -fPIC -nostdlib {source} -o {output}"


def shell(command, cwd):
    subprocess.run(command, shell=True, cwd=cwd, check=True)


def begin(folder, files):
    return commit(folder, {".gitignore": "*.so", "benchgroups/naps.py": SUITE} | files)


def in_environment(folder, files):
    python = bare_environment(folder, files)
    return ("--base-python", python, "--new-python", python)


def distribution(name, *files):
    return {f"{name}-1.dist-info/RECORD": "".join(f"{file},,\n" for file in files)}


def search_path(folder):
    return {"PYTHONPATH": f"{ROOT}{os.pathsep}{folder}"}


def refusal(*arguments, cwd, **options):
    return orchestrator("ab", "HEAD", *arguments, *BRIEF, cwd=cwd, expect=2, **options).stderr


@pytest.fixture
def project(tmp_path):
    return tmp_path / "project"


def test_an_ignored_extension_of_an_editable_package_serves_until_it_changes(tmp_path, project):
    files = {"library/__init__.py": "from ._fast import nap", "csrc/time.h": "#define T 2000\n"}
    source = '#include "time.h"\n' + EXTENSION.replace("MICROSECONDS", "T")
    begin(project, files | {"csrc/ext.c": source, "csrc/other.c": c_source(2, PLAIN_C)})
    shell(build := compiling("csrc/ext.c", f"library/{FAST}"), project)
    finder = {"__editable___finder.py": EDITABLE_FINDER.replace("FOLDER", repr(str(project)))}
    flags = in_environment(tmp_path / "env", finder | {"e.pth": "import __editable___finder"})

    twice = "from . import _fast\nnap = lambda: [_fast.nap() for _ in range(4)][0]"
    write(project, {"library/__init__.py": twice, "csrc/other.c": c_source(3, PLAIN_C)})
    assert ratio("HEAD", *flags, cwd=project) > 2

    write(project, files | {"csrc/time.h": "#define T 8000\n"})
    said = refusal(*flags, cwd=project)
    assert "library._fast" in said and "csrc/time.h" in said and "--build" in said
    assert ratio("HEAD", *flags, "--build", build, cwd=project) > 2


@pytest.mark.parametrize("has_record", [True, False])
def test_an_installed_top_level_extension_serves_until_it_changes(tmp_path, project, has_record):
    files = {"library.py": "from _fast import nap", "setup.py": 'setup(name="fast-naps")'}
    begin(project, files | {"native/ext.c": c_source(2)})
    flags = in_environment(tmp_path / "env", distribution("fast_naps", FAST) if has_record else {})
    shell(compiling("-s native/ext.c", site_packages(tmp_path / "env") / FAST), project)
    write(project, {"README.md": "Naps", "library.py": "from _fast import nap  # changed"})
    assert 0.5 < ratio("HEAD", *flags, cwd=project) < 2

    write(project, {"native/ext.c": c_source(8)})
    assert "--build" in refusal(*flags, cwd=project)
    assert ratio("HEAD", *flags, "--build", compiling("native/ext.c", FAST), cwd=project) > 2


def test_a_third_partys_package_is_shared_though_its_names_are_the_projects(tmp_path, project):
    own = {"library.py": "from other._fast import nap\nimport utils", "csrc/ext.c": c_source(2)}
    begin(project, own | {"scripts/utils.py": "OURS = 1"})
    record = distribution("other", "utils.py", f"other/{FAST}")
    theirs = {"other/theirs.c": c_source(2), "utils.py": "THEIRS = 1"}
    flags = in_environment(tmp_path / "env", record | theirs)
    shell(compiling("theirs.c", FAST), site_packages(tmp_path / "env") / "other")
    write(project, {"csrc/ext.c": c_source(8), "scripts/utils.py": "OURS = 2"})
    assert 0.5 < ratio("HEAD", *flags, cwd=project) < 2


def test_an_installed_namespace_package_is_refused_and_the_advice_works(tmp_path, project):
    files = {"acme/kernels/naps.py": library(2)}
    own = {f"python/{name}": text for name, text in files.items()}
    begin(project, own | {"library.py": "from acme.kernels.naps import nap"})
    flags = in_environment(tmp_path / "env", files | distribution("acme_kernels", *files))
    write(project, {"python/acme/kernels/naps.py": library(8)})
    assert "PYTHONPATH=python" in refusal(*flags, cwd=project)

    done = verdicts(
        "ab", "HEAD", *flags, *BRIEF, cwd=project, env=search_path("python"), expect=None
    )
    assert done[0][ROW]["ratio"] > 2


def test_the_printed_command_keeps_pythonpath(project):
    begin(project, {"python/library.py": library(2)})
    write(project, {"python/library.py": library(8)})
    flags = ("--threshold", "50", "--device", "cpu")
    rows, _ = verdicts("ab", "HEAD", *flags, cwd=project, env=search_path("python"), expect=1)
    # The orchestrator itself is found through PYTHONPATH here, which the command must not undo.
    expected = 'PYTHONPATH=python:"$PYTHONPATH" python -m orchestrator ab '
    assert rows[ROW]["command"].startswith(expected)


def test_an_editable_package_hides_a_change_to_the_files_that_it_reads(tmp_path, project):
    reading = "float(open(__file__.replace('library.py', 'nap.txt')).read())"
    begin(project, {"python/library.py": library(2).replace("0.002", reading)})
    commit(project, {"python/nap.txt": "0.002"})
    write(project, {"python/nap.txt": "0.008"})
    flags = in_environment(tmp_path / "env", {"project.pth": str(project / "python")})
    assert "python/nap.txt" in refusal(*flags, cwd=project)


@pytest.mark.parametrize("found", ["installed", "editable", "nowhere"])
def test_a_lent_suite_that_imports_a_renamed_module_is_refused(tmp_path, project, found):
    begin(project, {"old.py": library(2), "benchgroups/naps.py": SUITE.replace("library", "old")})
    (project / "old.py").unlink()
    write(project, {"library.py": library(8), "benchgroups/naps.py": SUITE})
    files = {"installed": {"library.py": library(8)}, "editable": {"e.pth": str(project)}}
    flags = (*in_environment(tmp_path / "env", files.get(found, {})), "--same-suite")
    assert "Leave out --same-suite" in refusal(*flags, cwd=project)


def test_a_lent_suite_finds_each_sides_code_from_its_own_file(project):
    suite = f"import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/../lib')\n{SUITE}"
    begin(project, {"lib/library.py": library(2), "benchgroups/naps.py": suite})
    write(project, {"lib/library.py": library(8)})
    assert ratio("HEAD", "--same-suite", cwd=project) > 2


def test_a_module_that_moved_into_the_lent_suite_is_refused(project):
    begin(project, {"old.py": library(2), "benchgroups/naps.py": SUITE.replace("library", "old")})
    (project / "old.py").unlink()
    suite = SUITE.replace("library", "_moved")
    write(project, {"benchgroups/_moved.py": library(8), "benchgroups/naps.py": suite})
    assert "not its own old.py" in refusal("--same-suite", cwd=project)


def test_an_absolute_path_into_the_working_tree_is_refused(project):
    suite = f"import sys\nsys.path.insert(0, {str(project)!r})\n{SUITE}"
    begin(project, {"library.py": library(2), "benchgroups/naps.py": suite})
    write(project, {"library.py": library(8)})
    assert "__file__" in refusal(cwd=project)


def linked_project(project, target):
    write(project, {"library/__init__.py": "from .sub import nap"})
    write(target, {"__init__.py": library(2)})
    (project / "library/sub").symlink_to(target)
    begin(project, {})
    write(target, {"__init__.py": library(8)})


def test_an_absolute_symlink_leads_to_each_sides_own_subpackage(project):
    linked_project(project, project / "kernels")
    assert ratio("HEAD", cwd=project) > 2


def test_a_symlink_out_of_the_repository_is_refused_if_nothing_else_differs(tmp_path, project):
    linked_project(project, tmp_path / "kernels")
    assert "move it into the repository" in refusal(cwd=project)

    write(project, {"library/__init__.py": "from .sub import nap  # changed"})
    assert "not measured" in orchestrator("ab", "HEAD", *BRIEF, cwd=project).stderr


def fallback_project(project):
    """Its second commit slows an extension that the package can do without."""
    files = {"library/__init__.py": WITH_FALLBACK, "library/_fast.c": c_source(2)}
    commits = begin(project, files), commit(project, {"library/_fast.c": c_source(8)})
    return *commits, compiling("library/_fast.c", f"library/{FAST}")


def test_an_extension_with_a_fallback_must_be_built_once_it_changes(project):
    base, _, build = fallback_project(project)
    flags = (base, *BRIEF)
    assert "not been built" in orchestrator("ab", *flags, cwd=project, expect=2).stderr
    shell(build, project)
    assert "in the working tree" in orchestrator("ab", *flags, cwd=project, expect=2).stderr
    done = orchestrator("ab", *flags, "--build", "true", cwd=project, expect=2)
    assert "did not make it" in done.stderr
    assert ratio(base, "--build", build, cwd=project) > 2


def test_an_unchanged_extension_is_measured_and_not_its_fallback(project):
    shell(fallback_project(project)[2], project)
    write(project, {"library/__init__.py": f"{WITH_FALLBACK}else:\n    nap = lambda: 1\n"})
    rows, done = verdicts("ab", "HEAD", *BRIEF, cwd=project)
    assert rows[ROW]["base_seconds"] > 0.008 and rows[ROW]["ratio"] < 0.5
    assert "sources do not differ" in done.stderr


def test_a_generated_module_with_a_fallback_must_be_built_once_it_changes(project):
    files = {"library/__init__.py": WITH_FALLBACK, "library/_fast.py.in": library(2)}
    begin(project, files | {".gitignore": "_fast.py"})
    write(project, {"library/_fast.py.in": library(8)})
    shell(build := "cp library/_fast.py.in library/_fast.py", project)
    assert "--build" in refusal(cwd=project)
    assert ratio("HEAD", "--build", build, cwd=project) > 2


LOADERS = {
    "except": "try:\n    nap = CDLL(here + '/libnap.so').nap\nexcept OSError:\n    pass",
    "exists": "if os.path.exists(path := here + '/libnap.so'):\n    nap = CDLL(path).nap",
    "glob": "for path in glob.glob(here + '/*.so'):\n    nap = CDLL(path).nap",
    "absolute": "nap = CDLL(PROJECT + '/libnap.so').nap",
    "linker": "nap = CDLL('libnap.so').nap",
    "bare": "try:\n    nap = CDLL('libnap.so').nap\nexcept OSError:\n    pass",
}


@pytest.mark.parametrize("loader", LOADERS)
def test_a_changed_library_that_ctypes_loads_must_be_built(project, loader):
    head = f"import glob, os\nfrom ctypes import CDLL\nPROJECT = {str(project)!r}\n"
    module = f"{head}here = os.path.dirname(__file__)\n{library(2)}\n{LOADERS[loader]}"
    begin(project, {"library.py": module, "csrc/sleep.c": c_source(2, PLAIN_C)})
    write(project, {"csrc/sleep.c": c_source(8, PLAIN_C)})
    shell(build := compiling("csrc/sleep.c", "libnap.so"), project)
    env = {"LD_LIBRARY_PATH": project} if loader == "linker" else {}
    said = refusal(cwd=project, env=env)
    assert "libnap.so" in said and "--build" in said
    if loader == "linker":
        assert ratio("HEAD", "--build", build, cwd=project, env=env) > 2


def test_a_ctypes_fallback_is_measured_with_a_warning_until_its_caller_changes(project):
    module = f"import os\nfrom ctypes import CDLL\nhere = os.path.dirname(__file__)\n{library(2)}"
    module += LOADERS["except"]
    begin(project, {"library.py": module, "sleep.c": c_source(2, PLAIN_C)})
    shell(compiling("sleep.c", "libnap.so"), project)
    write(project, {"other.py": ""})
    assert "ran without it" in orchestrator("ab", "HEAD", *BRIEF, cwd=project).stderr
    write(project, {"library.py": f"{module}\nelse:\n    SLOWER = True"})
    assert "differ in library.py" in refusal(cwd=project)


def test_a_start_sample_notices_a_fallback_too(project):
    base, _, _ = fallback_project(project)
    suite = SUITE.replace("@benchmark", "@benchmark(measure='warm_start')")
    write(project, {"benchgroups/naps.py": suite})
    done = orchestrator("ab", base, "--same-suite", *BRIEF, cwd=project, expect=2)
    assert "library._fast" in done.stderr


def test_no_hook_is_in_place_while_calls_are_timed(project):
    timed = "import os, sys, time\nPLAIN = type(len)\n\ndef nap():\n"
    timed += "    last = sys.meta_path[-1].__module__\n"
    timed += "    hooked = type(os.stat) is not PLAIN or last.startswith('orchestrator')\n"
    begin(
        project, {"library.py": f"{timed}    time.sleep(0.02 if hooked else 0.001)\n    return 1"}
    )
    rows, _ = verdicts("ab", "HEAD", *BRIEF, cwd=project, expect=None)
    assert rows[ROW]["base_seconds"] < 0.01


def test_bisect_refuses_too_and_finds_the_commit_with_a_build(project):
    good, bad, build = fallback_project(project)
    command = ("bisect", good, bad, "--filter", ROW, "--threshold", "50", "--device", "cpu")
    assert "--build" in orchestrator(*command, cwd=project, expect=2).stderr
    assert bad[:7] in orchestrator(*command, "--build", build, cwd=project, expect=1).stdout


def test_confirming_does_not_clear_a_suspect_on_the_wrong_code(tmp_path, project):
    base, new, _ = fallback_project(project)

    def run(seconds, at):
        return make_run({"benchmark": "nap"}, group="naps", seconds=seconds, commit=at)

    path = write_runs(
        tmp_path / "runs.jsonl", *(run(0.002, base) for _ in range(6)), run(0.008, new)
    )
    done = orchestrator("compare", path, path, "--confirm", *BRIEF, cwd=project, expect=1)
    assert "stands" in done.stderr and "--build" in done.stderr

    path = write_runs(tmp_path / "two.jsonl", run(0.002, base), run(0.0024, new))
    done = orchestrator("compare", path, path, "--confirm", "--device=cpu", cwd=project, expect=2)
    assert "--build" in done.stderr


def test_ci_fails_a_pull_request_whose_extension_was_not_built(tmp_path):
    world = World(tmp_path)
    write(world.desk, {"_fast.c": c_source(2)})
    optional = f"{FINE}try:\n    import _fast\nexcept ImportError:\n    pass\n"
    world.commit("Add an extension", optional)
    write(world.desk, {"_fast.c": c_source(8)})
    world.pull_request(1, world.commit("Slow it", optional, branch="topic"), expect=2)
    assert "Add --build" in world.comments(1)[0]


def test_two_environments_each_load_their_own_extension_unless_one_copy_hides_it(tmp_path, project):
    begin(project, {"library.py": "from _fast import nap", "ext.c": c_source(2)})
    flags = []
    for side, milliseconds in (("base", 2), ("new", 8)):
        python = bare_environment(tmp_path / side, {"ext.c": c_source(milliseconds)})
        shell(compiling("ext.c", FAST), site_packages(python))
        flags += [f"--{side}-python", python]
    write(project, {"ext.c": c_source(8)})
    assert ratio(*flags, cwd=project) > 2
    assert ratio("HEAD", *flags, cwd=project) > 2

    shell(compiling("ext.c", FAST), project)
    assert "_fast" in orchestrator("ab", *flags, *BRIEF, cwd=project, expect=2).stderr
