"""The package works away from this checkout, installed from a wheel or from a git URL."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest
from harness import COMMAND, ROOT, read_rows
from repositories import commit
from suite_runs import write_suite

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("hatchling"), reason="hatchling is not installed"
)


def pip(command, *arguments):
    offline = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
    subprocess.run([sys.executable, "-m", "pip", command, *offline, *arguments], check=True)


def sources(folder):
    for package in ("orchestrator", "benchgroups"):
        shutil.copytree(ROOT / package, folder / package)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, folder)
    return folder


def wheel(folder):
    pip("wheel", "--wheel-dir", folder / "dist", sources(folder))
    (built,) = folder.glob("dist/*.whl")
    return built


def git_url(folder):
    commit(sources(folder), {})
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("origin", [wheel, git_url])
def test_an_installed_copy_runs_its_own_suite_and_a_users(tmp_path, origin):
    site, project = tmp_path / "site-packages", tmp_path / "project"
    pip("install", "--target", site, origin(tmp_path / "source"))
    project.mkdir()
    others = [each for each in os.getenv("PYTHONPATH", "").split(os.pathsep) if each != str(ROOT)]

    def run(*arguments):
        variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *others])}
        command = [*COMMAND, *arguments]
        return subprocess.check_output(command, cwd=project, env=variables, text=True).strip()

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
