"""The action's install, by the real pip, beside an index of newer releases of what is measured."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from helpers.ci_world import World
from helpers.python_images import NGC, image, offline_index, origins, sources
from helpers.repositories import site_packages

pytestmark = pytest.mark.slow

ROCM = {"torch": ("2.11.0+rocm7.1", "torch"), "triton-rocm": ("3.6.0", "triton")}
NIGHTLY = {"torch": ("2.11.0.dev20260101+cu130", "torch"), "triton": ("3.6.0rc1", "triton")}
OLD_NUMPY = {"numpy": ("1.26.4", "numpy")}


@pytest.fixture(scope="module")
def action(tmp_path_factory):
    folder = tmp_path_factory.mktemp("action")
    return sources(folder / "source"), offline_index(folder / "index")


def install(action, environment, *options):
    source, index = action
    command = [environment / "bin/python", source / "ci/github/install.py", *options]
    done = subprocess.run(command, env=index, cwd=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert list(environment.glob("lib/*/site-packages/orchestrator/__main__.py"))


@pytest.mark.parametrize(
    ("installed", "added"),
    [
        (ROCM | OLD_NUMPY, {}),
        (NIGHTLY, {"numpy": "numpy 2.4.6"}),
        ({"triton": ("3.5.0+git1234", "triton")}, {"numpy": "numpy 2.4.6"}),
        ({}, {"torch": "torch 2.13.0", "triton": "triton 3.7.1", "numpy": "numpy 2.4.6"}),
    ],
    ids=["rocm", "nightly", "triton alone", "bare"],
)
def test_it_adds_what_is_missing_and_replaces_nothing(tmp_path, action, installed, added):
    environment = image(tmp_path, installed, without=("numpy", "scipy", "pandas"))
    before = origins(environment)
    install(action, environment)
    assert origins(environment) == before | added


def test_a_plain_install_would_replace_them(tmp_path, action):
    """So the index does tempt pip."""
    source, index = action
    environment = image(tmp_path, NGC)
    command = [environment / "bin/python", "-m", "pip", "install", "--dry-run", source]
    assert "torch-2.13.0 triton-3.7.1" in subprocess.check_output(command, env=index, text=True)


def test_the_light_install_brings_no_torch_and_can_plan(tmp_path, action):
    heavy = ("numpy", "scipy", "pandas", "plotly", "psutil", "jinja2", "yaml", "filelock")
    environment = image(tmp_path / "image", {}, without=heavy)
    install(action, environment, "--light")
    assert origins(environment) == {}
    world = World(tmp_path)
    options = {"python": environment / "bin/python", "env": {"PYTHONPATH": ""}}
    assert world.push(world.first, step="plan", **options).output.startswith("benchmarks=true")


def test_it_installs_into_a_python_that_the_system_manages(tmp_path, action):
    """This interpreter, given a copy of its standard library with the marker that Debian's has."""
    source, index = action
    real = Path(sysconfig.get_path("stdlib"))
    library = tmp_path / "system" / real.relative_to(sys.base_prefix)
    library.mkdir(parents=True)
    for entry in real.iterdir():
        if entry.name not in ("site-packages", "EXTERNALLY-MANAGED"):
            (library / entry.name).symlink_to(entry)
    (library / "EXTERNALLY-MANAGED").write_text("[externally-managed]\nError=Use apt.\n")
    packages = site_packages(image(tmp_path, NGC))
    variables = index | {
        "HOME": str(tmp_path / "home"),
        "PYTHONHOME": str(tmp_path / "system"),
        "PYTHONPATH": f"{packages}:{tmp_path / 'others'}",
    }

    def python(*arguments):
        command = [Path(sys.executable).resolve(), *arguments]
        return subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)

    assert "externally-managed" in python("-m", "pip", "install", "--no-deps", source).stderr
    done = python(source / "ci/github/install.py")
    assert done.returncode == 0, done.stderr
    assert python("-m", "orchestrator", "--version").returncode == 0
    assert not list(library.rglob("orchestrator"))
