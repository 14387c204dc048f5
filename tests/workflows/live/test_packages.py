"""Other releases of a package on one side, from an index that is a folder of wheels."""

import importlib.util
import json
import zipfile

import pytest
from helpers.harness import orchestrator
from helpers.repositories import BRIEF, COARSE, ROW, SUITE, commit, library, verdicts

pytestmark = pytest.mark.slow

RELEASES = {
    "1.0": library(1),
    "1.1": library(1),
    "1.2": "raise ImportError('a broken release')",
    "1.3": library(1),
    "2.0": library(6),
}


@pytest.fixture
def index(tmp_path):
    commit(tmp_path / "project", {"benchgroups/naps.py": SUITE.replace("library", "napping")})
    for version, source in RELEASES.items():
        information = f"napping-{version}.dist-info"
        with zipfile.ZipFile(tmp_path / f"napping-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("napping.py", source)
            metadata = f"Metadata-Version: 2.1\nName: napping\nVersion: {version}\n"
            wheel.writestr(f"{information}/METADATA", metadata)
            wheel.writestr(f"{information}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{information}/RECORD", "")
    return {"cwd": tmp_path / "project", "env": {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": tmp_path}}


def test_each_side_gets_its_release_and_the_environment_none(index):
    sides = ("--base-with", "napping==1.0", "--new-with", "napping==2.0")
    rows, _ = verdicts("ab", "HEAD", *sides, *COARSE, **index, expect=1)
    assert rows[ROW]["ratio"] > 2
    assert "version of napping: 1.0 -> 2.0" in rows[ROW]["explanations"]
    assert "napping==2.0" in rows[ROW]["command"]
    assert not importlib.util.find_spec("napping")


def test_a_release_that_does_not_exist_is_bad_input(index):
    done = orchestrator("ab", "HEAD", "--new-with", "napping==7", *BRIEF, **index, expect=2)
    assert "cannot install napping==7" in done.stderr


def test_bisect_steps_over_a_broken_release(index):
    search = ("bisect", "--package", "napping", "1.0", "2.0", "--filter", "nap", *COARSE)
    done = orchestrator(*search, "--format", "json", **index, expect=1)
    assert json.loads(done.stdout)["first_slow"] == "2.0"
    assert "a broken release" in done.stderr
