"""Which changes a file from outside a checkout would hide, for layouts of real projects."""

import json
import shutil
import subprocess

import pytest
from helpers.repositories import commit, library, write

from orchestrator.vcs.checkouts import Checkout, files_in
from orchestrator.workflows.live.import_guard.build_inputs import BuildInputs
from orchestrator.workflows.live.import_guard.changes import Changes
from orchestrator.workflows.live.import_guard.provenance import Provenance

pytestmark = pytest.mark.quick

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
C = "int nap(void) { return 1; }\n"
RECORD = {"site/naps-1.dist-info/RECORD": "naps/_C.so,,\nnaps/__init__.py,,\nnaps/made.py,,\n"}


class Layout:
    """Two checkouts beside a working tree called top. Other files are named from the parent."""

    def __init__(self, folder, files, edits, others):
        self.folder = folder
        commit(folder / "top", {".gitignore": "*.so\nmade.py\n_version.py\nenv\nclone"} | files)
        checkouts = []
        for name, contents in (("base", files), ("new", files | edits)):
            write(folder / name, contents)
            places = frozenset(file.relative_to(folder / name) for file in files_in(folder / name))
            checkouts.append(Checkout(folder / name, "abc123", places, {}, folder))
        write(folder, others)
        changes = Changes(*checkouts, [])
        self._provenance = Provenance(folder / "top", changes, BuildInputs(changes))

    def compile(self, source, output, *flags):
        (self.folder / output).parent.mkdir(parents=True, exist_ok=True)
        command = ["cc", "-shared", "-fPIC", "-nostdlib", *flags, source, "-o", output]
        subprocess.run(command, cwd=self.folder, check=True)

    def hidden(self, file, module=None, **packages):
        """None for a dependency."""
        packages = {name: self.folder / path for name, path in packages.items()}
        origin = self._provenance.of(self.folder / file, module, packages)
        return origin and sorted(map(str, origin.changed))


@pytest.mark.parametrize(
    "manifest",
    [
        {"pyproject.toml": '[project]\nname = "Naps"'},
        {"setup.cfg": "[metadata]\nname = naps"},
        {"setup.py": 'setup(ext_modules=[Extension(name="x")], name="naps")'},
        {"setup.py": "setup(name=NAME)"},
    ],
)
def test_an_installed_binary_is_the_projects_if_its_distribution_is(tmp_path, manifest):
    others = RECORD | {"site/naps/_C.so": ""}
    if "NAME" in str(manifest):
        url = json.dumps({"url": (tmp_path / "top").as_uri()})
        others["site/naps-1.dist-info/direct_url.json"] = url
    layout = Layout(tmp_path, manifest | {"a.cu": "1"}, {"a.cu": "2", "README.md": ""}, others)
    assert layout.hidden("site/naps/_C.so", "naps._C") == ["a.cu"]


def test_an_installed_binary_is_the_projects_if_the_package_around_it_is(tmp_path):
    files = {"python/naps/__init__.py": library(2), "a.cu": "1"}
    others = {"site/naps/__init__.py": library(2), "site/naps/_C.so": ""}
    layout = Layout(tmp_path, files, {"a.cu": "2"}, others)
    assert layout.hidden("site/naps/_C.so", "naps._C", naps="site/naps/__init__.py") == ["a.cu"]


@pytest.mark.parametrize(
    ("addition", "hidden"),
    [("[tool.ruff]\nx = 1", []), ("[tool.scikit-build]\nx = 1", ["pyproject.toml"])],
)
def test_only_the_build_settings_of_pyproject_feed_a_binary(tmp_path, addition, hidden):
    files, edits = {"pyproject.toml": ""}, {"pyproject.toml": addition}
    assert Layout(tmp_path, files, edits, {"top/_C.so": ""}).hidden("top/_C.so", "_C") == hidden


def test_a_vendored_projects_binary_is_made_only_from_its_own_folder(tmp_path):
    files = {"third_party/naps/setup.py": 'setup(name="naps")', "own.cu": "1"}
    layout = Layout(tmp_path, files, {"own.cu": "2"}, RECORD | {"site/naps/_C.so": ""})
    assert layout.hidden("site/naps/_C.so", "naps._C") == []


@needs_compiler
def test_a_downloaded_library_in_the_working_tree_is_a_dependency(tmp_path):
    layout = Layout(tmp_path, {"a.c": C}, {"a.c": C * 2}, {"blas.c": C.replace("nap", "gemm")})
    layout.compile("blas.c", "top/lib/libblas.so")
    assert layout.hidden("top/lib/libblas.so") is None


@needs_compiler
def test_a_stripped_library_is_known_by_its_mangled_functions(tmp_path):
    files = {"a.cpp": "namespace ops { int nap() { return 1; } }"}
    layout = Layout(tmp_path, files, {"a.cpp": ""}, {"x.c": C.replace("nap", "_ZN3ops3napEv")})
    layout.compile("x.c", "usr/libops.so", "-s")
    assert layout.hidden("usr/libops.so") == ["a.cpp"]


def test_an_environment_or_a_clone_in_the_working_tree_holds_dependencies(tmp_path):
    others = ("top/env/pyvenv.cfg", "top/env/x.so", "top/clone/.git/HEAD", "top/clone/x.so")
    layout = Layout(tmp_path, {"a.c": C}, {"a.c": ""}, dict.fromkeys(others, ""))
    assert layout.hidden("top/env/x.so", "x") is layout.hidden("top/clone/x.so", "x") is None


def test_a_generated_module_depends_on_its_generator_but_a_version_file_does_not(tmp_path):
    others = dict.fromkeys(("top/made.py", "top/_version.py"), library(2))
    layout = Layout(tmp_path, {"codegen.py": "1", "a.c": C}, {"codegen.py": "2", "a.c": ""}, others)
    assert layout.hidden("top/made.py", "made") == ["codegen.py"]
    assert layout.hidden("top/_version.py", "_version") == []


def test_a_copy_is_known_under_another_name(tmp_path):
    files, edits = {"lib/impl.py": library(2)}, {"lib/impl.py": library(8)}
    layout = Layout(tmp_path, files, edits, {"site/naps.py": library(2)})
    assert layout.hidden("site/naps.py", "naps") == ["lib/impl.py"]


def test_an_outdated_copy_hides_any_change_in_its_package(tmp_path):
    files = {"python/naps/__init__.py": "from .a import *", "python/naps/a.py": "1"}
    layout = Layout(
        tmp_path, files, {"python/naps/a.py": "2"}, {"site/naps/__init__.py": "OLD = 1"}
    )
    assert layout.hidden("site/naps/__init__.py", "naps") == ["python/naps/a.py"]


@needs_compiler
@pytest.mark.parametrize(
    ("source", "other_source", "hidden"),
    [
        ('\ufeff#include "time.h"', '#include "time.h"', ["time.h"]),
        ('#define HEADER "time.h"\n#include HEADER', "", ["time.h"]),
        ("// built with -include time.h", "", ["time.h"]),
        ("", '#include "time.h"', []),
    ],
    ids=["byte-order mark", "macro", "flag", "another binary's"],
)
def test_a_header_is_ruled_out_only_if_it_is_other_sources(tmp_path, source, other_source, hidden):
    files = {"a.c": f"{source}\n{C}", "other.c": other_source, "time.h": "#define T 1\n"}
    layout = Layout(tmp_path, files, {"time.h": "#define T 2\n"}, {})
    layout.compile("top/a.c", "top/libnap.so")
    assert layout.hidden("top/libnap.so") == hidden
