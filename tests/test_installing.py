"""The package works away from this checkout, installed from a wheel or from a git URL."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest
from harness import COMMAND, ROOT, read_rows
from python_images import sources
from repositories import BRIEF, ROW, commit, library, napping_project, write
from suite_runs import write_suite

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("hatchling"), reason="hatchling is not installed"
)


def pip(command, *arguments):
    offline = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
    subprocess.run([sys.executable, "-m", "pip", command, *offline, *arguments], check=True)


def wheel(folder):
    pip("wheel", "--wheel-dir", folder / "dist", sources(folder))
    (built,) = folder.glob("dist/*.whl")
    return built


def git_url(folder):
    commit(sources(folder), {})
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("origin", [wheel, git_url])
def test_an_installed_copy_measures_reports_and_finds_a_slowdown(tmp_path, origin):
    site, project = tmp_path / "site-packages", tmp_path / "project"
    pip("install", "--target", site, origin(tmp_path / "source"))
    project.mkdir()
    others = [each for each in os.getenv("PYTHONPATH", "").split(os.pathsep) if each != str(ROOT)]

    def run(*arguments, cwd=project, expect=0):
        variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *others])}
        command = [*COMMAND, *arguments]
        done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout.strip()

    run("--group", "latency", "--filter", "python_startup", "--quick")
    mine = f"""
        import orchestrator

        @benchmark
        def where(b):
            b.timed(lambda: orchestrator.__path__[0])
            b.reference(lambda: {str(site / "orchestrator")!r})
    """
    write_suite(project, mine=mine)
    run("--quick")
    run("report", "results.jsonl", "--output", "report.html")

    ids = [row["id"] for row in read_rows(project / "results.jsonl")]
    assert ids == ["latency/python_startup/cold_start", "mine/where/steady"]
    assert (site / f"kernel_bench_orchestrator-{run('--version')}.dist-info").exists()
    assert (site / "orchestrator/py.typed").exists()
    assert (site / "orchestrator/profiles/nvidia-h200.yaml").exists()
    assert "mine/where/steady" in (project / "report.html").read_text()

    napping_project(napping := tmp_path / "napping")
    write(napping, {"library.py": library(20)})
    (row,) = json.loads(run("ab", "HEAD", *BRIEF, "--format=json", cwd=napping, expect=1))["rows"]
    assert (row["id"], row["verdict"]) == (ROW, "regressed")
