"""The shipped action and example workflows, run by `act` with no Docker and no network."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml
from helpers.ci_world import FLAGS, PROJECT, SLOW, TOTAL, World, git
from helpers.harness import ROOT, STAND_INS
from helpers.python_images import NGC, image, offline_index, origins, sources

pytestmark = pytest.mark.slow

ACTION = "OWNER/ORCHESTRATOR/"
IS_ROOT = os.geteuid() == 0
# As it starts, act looks for a route to a public address, and no setting stops that.
NO_NETWORK = ["unshare", "--net", *["--map-root-user"] * (not IS_ROOT)]
PORT = 8000  # nothing else is in that namespace


@pytest.fixture
def world(tmp_path):
    if not shutil.which("act"):
        pytest.skip("act is not installed")
    if subprocess.run([*NO_NETWORK, "true"], capture_output=True).returncode:
        pytest.skip("act is run only with no network, and `unshare --net` is not permitted")
    sources(tmp_path / "action")
    return World(tmp_path)


def example(name, **inputs):
    workflow = yaml.safe_load((ROOT / "ci/github/examples" / name).read_text())
    workflow["on"] = workflow.pop(True)  # as YAML 1.1 reads that word
    for job in workflow["jobs"].values():
        job["runs-on"] = "here"
        for step in job["steps"]:
            if step.get("uses", "").startswith(ACTION):
                step["with"] |= inputs
    return workflow


def act(world, workflow, event, payload, server="https://github.com", expect=0, **variables):
    folder = world.folder
    (folder / "workflow.yml").write_text(json.dumps(workflow))
    repository = {"default_branch": "main", "full_name": PROJECT}
    (folder / "event.json").write_text(json.dumps(payload | {"repository": repository}))
    variables |= {
        "GITHUB_API_URL": f"http://127.0.0.1:{PORT}/api/v3",
        "GITHUB_SERVER_URL": server,
        "GITHUB_REPOSITORY": PROJECT,
        "ORIGIN": world.origin,
        "SERVICES": world.services,
        "RUNNER_UID": 1001 if IS_ROOT else "",
    }
    used = ("checkout@v6", "setup-python@v6", "upload-artifact@v7", "download-artifact@v7")
    if server != "https://github.com":
        used = ("checkout@v4", "upload-artifact@v3-node20", "download-artifact@v3-node20")
    local = {f"actions/{each}": STAND_INS / "actions" / each.split("@")[0] for each in used}
    local["OWNER/ORCHESTRATOR@main"] = folder / "action"
    command = [
        *(*NO_NETWORK, sys.executable, STAND_INS / "offline.py", world.state_file, PORT),
        *(
            "act",
            event,
            "--workflows",
            folder / "workflow.yml",
            "--eventpath",
            folder / "event.json",
        ),
        *("--platform", "here=-self-hosted", "--container-daemon-socket", "-"),
        *("--action-offline-mode", "--no-cache-server", "--no-skip-checkout"),
        *("--secret", "GITHUB_TOKEN=write-token"),
        *(f"--local-repository={name}={place}" for name, place in local.items()),
        *(f"--env={name}={value}" for name, value in variables.items()),
    ]
    settings = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder / "home"),
        "ACT_DISABLE_VERSION_CHECK": "1",
        "DOCKER_HOST": f"unix://{folder}/no-docker",
        "GIT_CONFIG_NOSYSTEM": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    done = subprocess.run(
        list(map(str, command)),
        cwd=world.desk,
        env=settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert done.returncode == expect, done.stdout
    return done.stdout


def test_as_root_in_a_gpu_image_it_installs_judges_and_comments(world):
    environment = image(world.folder / "image", NGC)
    before = origins(environment)
    slow = world.commit("Slow down", SLOW, branch="topic")
    workflow = example("no-gpu.yml", flags=f"{FLAGS} --filter {TOTAL}")
    payload = world.pull_request_event(3, slow)
    index = offline_index(world.folder / "index")

    log = act(
        world,
        workflow,
        "pull_request",
        payload,
        expect=1,
        PYTHON_FOLDER=environment / "bin",
        **index,
    )

    (comment,) = world.comments(3)
    assert f"**regressed** `{TOTAL}`" in comment
    assert ("belongs to another user" in log) == IS_ROOT
    assert origins(environment) == before
    assert (world.services / "artifacts/no-gpu/outcome.json").exists()


@pytest.mark.parametrize(
    ("name", "server"),
    [("shards.yml", "https://github.com"), ("enterprise.yml", "https://git.example.invalid")],
)
def test_shards_are_joined_and_published_though_one_has_nothing_to_measure(world, name, server):
    inputs = {"install": "false", "python": sys.executable, "flags": f"{FLAGS} --filter {TOTAL}"}
    workflow = example(name, **inputs)
    workflow["jobs"]["shard"]["strategy"]["matrix"]["shard"] = [1, 2]
    (step,) = (each for each in workflow["jobs"]["shard"]["steps"] if ACTION in each["uses"])
    step["with"]["shards"] = 2  # act leaves strategy.job-total empty
    payload = {"ref": "refs/heads/main", "after": world.first, "deleted": False}

    log = act(world, workflow, "push", payload, server, PYTHONPATH=ROOT, PYTHON_FOLDER=world.folder)

    assert "shard 2/2 has nothing to measure" in log
    assert world.published() == [world.first]
    row = json.loads(
        git(world.origin, "show", "--format=", "benchmark-history").splitlines()[-1][1:]
    )
    assert (row["commit"], row["dirty"]) == (world.first, False)
    assert (world.services / "artifacts/benchmarks/report.html").exists()


def test_a_merge_queue_keeps_its_base_and_the_pull_requests_acceptance(world):
    queue = world.queue("Check more [only benchmarks]\n\n[accept benchmark */function=total/*]")
    inputs = {"install": "false", "python": sys.executable, "flags": f"{FLAGS} --filter {TOTAL}"}
    workflow = example("gpu.yml", **inputs)
    workflow["jobs"]["tests"]["steps"] = [{"run": 'touch "$SERVICES/tested"'}]
    ref = f"refs/heads/{queue.branch}"
    group = {"base_ref": "refs/heads/release/1", "base_sha": queue.ahead}
    payload = {"merge_group": group | {"head_ref": ref, "head_sha": queue.head}}
    variables = {"GITHUB_REF": ref, "SHA_REF": queue.head, "PYTHON_FOLDER": world.folder}

    log = act(world, workflow, "merge_group", payload, PYTHONPATH=ROOT, **variables)

    assert "1 regressed (accepted)" in log
    assert f"merge base, {queue.ahead[:10]}" in log
    assert (world.services / "tested").exists()
    assert world.published() == []
