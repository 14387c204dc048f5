"""The package works away from this checkout, installed from a wheel or from a git URL."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest
from helpers.harness import ROOT, read_rows
from helpers.python_images import sources
from helpers.repositories import COARSE, ROW, commit, library, napping_project, write
from helpers.suite_runs import write_suite

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not importlib.util.find_spec("hatchling"), reason="hatchling is not installed"
    ),
    pytest.mark.xdist_group("installing"),
]

USE_OF_THE_API = """
import json, orchestrator

assert orchestrator.run(quick=True, device="cpu").rows == orchestrator.load("results.jsonl").rows
live = orchestrator.ab("HEAD", budget=0.01, threshold=50, device="cpu", output="results.jsonl")
stored = orchestrator.compare("results.jsonl", "results.jsonl")
ids = [[row["id"] for row in rows] for rows in (live.regressions, stored.rows)]
print(json.dumps([*orchestrator.__path__, *ids, list(live.to_pandas()["id"])]))
"""


def pip(command, *arguments):
    offline = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
    subprocess.run([sys.executable, "-m", "pip", command, *offline, *arguments], check=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Where the wheel is installed."""
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--wheel-dir", folder / "dist", sources(folder / "source"))
    pip("install", "--target", folder / "site-packages", *folder.glob("dist/*.whl"))
    return folder / "site-packages"


@pytest.fixture
def run(site, tmp_path):
    """Runs the installed `orchestrator` command, or Python, with the checkout out of reach."""
    others = [each for each in os.getenv("PYTHONPATH", "").split(os.pathsep) if each != str(ROOT)]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(site), *others]))}

    def run(*arguments, expect=0, program=site / "bin/orchestrator"):
        command = [program, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout.strip()

    return run


def test_an_installed_copy_measures_and_reports(site, run, tmp_path):
    run("--group", "latency", "--filter", "python_startup", "--quick")
    mine = f"""
        import orchestrator

        @benchmark
        def where(b):
            b.timed(lambda: orchestrator.__path__[0])
            b.reference(lambda: {str(site / "orchestrator")!r})
    """
    write_suite(tmp_path, mine=mine)
    run("-m", "orchestrator", "--quick", program=sys.executable)
    run("report", "results.jsonl", "--output", "report.html")

    ids = [row["id"] for row in read_rows(tmp_path / "results.jsonl")]
    assert ids == ["latency/python_startup/cold_start", "mine/where/steady"]
    assert (site / f"kernel_bench_orchestrator-{run('--version')}.dist-info").exists()
    assert (site / "orchestrator/py.typed").exists()
    assert (site / "orchestrator/profiles/nvidia-h200.yaml").exists()
    assert "mine/where/steady" in (tmp_path / "report.html").read_text()


def test_its_command_and_its_api_find_a_slowdown(site, run, tmp_path):
    napping_project(tmp_path)
    write(tmp_path, {"library.py": library(6)})
    (row,) = json.loads(run("ab", "HEAD", *COARSE, "--format=json", expect=1))["rows"]
    assert (row["id"], row["verdict"]) == (ROW, "regressed")

    printed = run("-c", USE_OF_THE_API, program=sys.executable)
    assert json.loads(printed) == [str(site / "orchestrator"), [ROW], [ROW], [ROW]]


def test_a_git_url_installs_the_same_files_as_the_wheel(site, tmp_path):
    def files(folder):
        found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path.relative_to(folder) for path in found}

    commit(sources(source := tmp_path / "source"), {})
    pip("install", "--no-compile", "--target", tmp_path / "site", f"git+{source.as_uri()}")
    assert files(tmp_path / "site") == files(site)
