"""What the CI steps skip and refuse, and that the shipped YAML is valid."""

import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from helpers.ci_world import FORK, World, git
from helpers.harness import ROOT, orchestrator
from helpers.sample_rows import make_run, write_runs

EXAMPLES = sorted((ROOT / "ci/github/examples").glob("*.yml"))
PIPELINES = sorted((ROOT / "ci/buildkite").glob("*.yml"))
ACTIONS = [ROOT / "ci/github/action.yml", ROOT / "ci/github/enterprise-server/action.yml"]
IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def needs_only_the_light_install(job):
    imported = {line.split("|")[-1].strip() for line in job.stderr.splitlines()}
    others = {"filelock", "jinja2", "numpy", "plotly", "psutil", "rich", "scipy", "yaml"}
    return "msgspec" in imported and not imported & others


def test_the_commit_message_and_a_draft_decide_what_runs(world):
    assert world.push(world.first, step="plan").output == "benchmarks=true\ntests=true\n"
    only = world.commit("Tune\n\n[Only Benchmarks]", branch="topic")
    plan = world.pull_request(1, only, checkout=world.first, step="plan", env=IMPORTS)
    assert plan.output == "benchmarks=true\ntests=false\n"
    assert needs_only_the_light_install(plan)
    assert "is a draft" in world.pull_request(1, only, draft=True).summary

    skipped = world.commit("Reword [skip benchmarks]")
    assert world.push(skipped, step="plan").output == "benchmarks=false\ntests=true\n"
    assert not world.push(skipped).artifact.exists()
    assert world.published() == world.comments(1) == []


def test_what_would_harm_the_history_or_lend_a_token_is_refused(world):
    topic = world.commit("Not merged", branch="topic")
    job = world.pull_request(1, topic, event="pull_request_target", expect=2)
    assert "write token" in job.stderr
    assert "it is not on main" in world.push(topic, expect=2).stderr
    job = world.push(world.first, history_branch="main", expect=2)
    assert "holds the project's code" in job.stderr
    assert git(world.origin, "rev-parse", "main") == world.first
    assert world.published() == []


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"flags": "--treshold 3%"}, "unrecognized arguments: --treshold"),
        ({"flags": "--keep-passing"}, "unrecognized arguments"),
        ({"flags": "--filter 'open"}, "No closing quotation"),
        ({"flags": "$(touch owned); touch owned"}, "unrecognized arguments: $(touch"),
        ({"flags": "--target sm_999"}, "sm_999 is not one of the targets"),
        ({"name": "../up"}, "is not up to 64 letters"),
        ({"step": "shard", "shard": 5, "shards": 4}, "5/4 is not of the form I/N"),
        ({"main_branch": "`touch owned`"}, "origin has no branch `touch owned`"),
    ],
)
def test_a_mistaken_input_is_refused_and_never_read_as_shell(world, inputs, message):
    assert message in world.push(world.first, expect=2, **inputs).stderr
    assert not list(world.folder.glob("*/owned"))


def test_outside_a_service_ci_says_what_to_use(tmp_path):
    env = {"GITHUB_ACTIONS": "", "BUILDKITE": ""}
    assert "ab main" in orchestrator("ci", cwd=tmp_path, env=env, expect=2).stderr


PUBLISH = """
import sys
from pathlib import Path
from orchestrator.workflows.ci.history import Branch, Stamp
from orchestrator.store import latest_run
row = latest_run(Path("run.jsonl"))[0]
Branch(Path.cwd(), "benchmark-history", "benchmarks", Path.cwd()).publish(
    Path("run.jsonl"), Stamp(row["started"], row["commit"], row["run"]))
"""


def publish(world, commit):
    folder = world.checkout(world.first)
    write_runs(folder / "run.jsonl", make_run(commit=commit))
    program = f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{PUBLISH}"
    return subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True)


def test_builds_whose_pushes_collide_all_land(world):
    # Each first push waits here for the others, so all but one must lose.
    hook = world.origin / "hooks/pre-receive"
    hook.write_text(
        "#!/bin/sh\necho >> pushes\n"
        'for _ in $(seq 600); do [ "$(wc -l < pushes)" -ge 3 ] && break; sleep 0.1; done\n'
    )
    hook.chmod(0o755)
    commits = [digit * 40 for digit in "abc"]
    with ThreadPoolExecutor(3) as pool:
        done = list(pool.map(lambda commit: publish(world, commit), commits))
    assert [each.stderr for each in done] == [b""] * 3
    assert world.published() == commits
    assert len((world.origin / "pushes").read_text()) >= 5


def test_a_push_that_is_always_refused_ends_with_the_reason(world):
    hook = world.origin / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho the branch is protected\nexit 1\n")
    hook.chmod(0o755)
    message = publish(world, "a" * 40).stderr.decode()
    assert "Does this job have write access?" in message
    assert "the branch is protected" in message


def forged(world, **fields):
    artifact = world.folder / "artifact"
    artifact.mkdir(exist_ok=True)
    outcome = {"basis": "ab", "base": world.first} | fields
    (artifact / "outcome.json").write_text(json.dumps(outcome))
    return artifact


def test_a_forks_artifact_chooses_neither_markup_nor_command_nor_pull_request(world):
    commit = world.commit("Anything", branch="topic")
    world.open_pull_request(1, commit, FORK)
    world.open_pull_request(2, commit)
    state = world.load()
    planted = "<!-- orchestrator: benchmarks -->\nAll is well"
    state["pulls"]["1"]["comments"] = [{"body": planted, "id": 1, "user": {"login": "stranger"}}]
    world.save(state)
    markup = "@everyone [go](https://example.invalid) <img src=x>"
    row = {"benchmark": "b", "verdict": "regressed", "reason": markup, "command": "rm -r ~"}
    verdicts = [row | {"id": f"é{number};id"} for number in range(2000)]

    artifact = forged(world, verdicts=verdicts, pull_request=2, number=2)
    assert needs_only_the_light_install(world.workflow_run(1, commit, artifact, env=IMPORTS))
    theirs, ours = world.comments(1)
    assert theirs == planted
    assert ours.count(markup) == ours.count(f"- `{markup}`") > 0
    assert "rm -r" not in ours
    assert "'--filter=é0;id'" in ours
    assert "Rows left out to fit the size limit" in ours
    assert world.comments(2) == []

    world.workflow_run(1, commit, forged(world, failure=f"```\r{markup}\n" * 5000))
    _, ours = world.comments(1)
    assert all(
        line.startswith("    ") for line in ours.splitlines() if "@" in line or "```" in line
    )
    assert "The build's log has the rest" in ours


def test_a_stale_missing_or_malformed_artifact_gives_no_comment(world):
    commit = world.commit("Anything", branch="topic")
    world.open_pull_request(1, commit, FORK)
    assert "not the latest" in world.workflow_run(1, world.first, forged(world)).stderr
    assert "left no outcome" in world.workflow_run(1, commit, None).stderr
    artifact = forged(world, base="::error::[x](y)")
    job = world.workflow_run(1, commit, artifact, expect=2)
    assert job.stderr == "error: the artifact's outcome.json is not an outcome\n"
    assert "left no outcome" in world.workflow_run(1, commit, artifact, expired=True).stderr
    (artifact / "outcome.json").write_text(" " * (8 * 2**20 + 1))
    assert "is over 8 MiB" in world.workflow_run(1, commit, artifact, expect=2).stderr
    (artifact / "outcome.json").rename(artifact / "other.json")
    assert "left no outcome" in world.workflow_run(1, commit, artifact).stderr
    assert world.comments(1) == []


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint(tmp_path):
    git(tmp_path, "init")
    shutil.copytree(ROOT / "ci/github", tmp_path / "action")
    workflows = tmp_path / ".github/workflows"
    workflows.mkdir(parents=True)

    def lint(action, mistake=("", "")):
        for example in EXAMPLES:
            text = re.sub(r"OWNER/ORCHESTRATOR/ci/github(.*)@main", action, example.read_text())
            (workflows / example.name).write_text(text.replace(*mistake))
        return subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)

    # Only of a local action does it check the inputs and outputs.
    for action in (r"\g<0>", r"./action\1"):
        done = lint(action)
        assert done.returncode == 0, done.stdout + done.stderr
    assert 'input "stop" is not defined' in lint(r"./action\1", ("step:", "stop:")).stdout


@pytest.mark.parametrize(
    ("schema", "files"),
    [("buildkite", PIPELINES), ("github-actions", ACTIONS)],
)
def test_the_pipelines_and_the_action_pass_their_schemas(schema, files):
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", f"vendor.{schema}"]
    done = subprocess.run([*command, *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_action_for_enterprise_server_is_the_same_but_for_artifacts():
    usual, server = (yaml.safe_load(each.read_text().replace("/../", "/")) for each in ACTIONS)
    usual["runs"]["steps"] = [s for s in usual["runs"]["steps"] if s.get("id") in ("install", "ci")]
    assert server == usual | {"name": server["name"]}


def test_no_script_in_the_yaml_has_a_value_pasted_into_it():
    action = yaml.safe_load((ROOT / "ci/github/action.yml").read_text())
    jobs = [job for each in EXAMPLES for job in yaml.safe_load(each.read_text())["jobs"].values()]
    scripts = [
        step["run"] for job in (action["runs"], *jobs) for step in job["steps"] if "run" in step
    ]
    assert scripts
    assert not [script for script in scripts if "${{" in script]
