"""Drafts, merge queues, test merges, hosts and containers, as the services document them."""

import os
import re
import subprocess

import pytest
import yaml
from helpers.ci_world import FLAGS, FORK, SLOW, TOTAL, World, git
from helpers.harness import ROOT, orchestrator
from helpers.repositories import commit, write
from stand_ins.github_server import LOGIN, PROJECT, serving

from orchestrator.errors import Error
from orchestrator.workflows.ci import announcing, build, github_api
from orchestrator.workflows.ci.outcome import Outcome

ACCEPT = "Check more\n\n[accept benchmark */function=total/*] [only benchmarks]"
CI = {"command": 'python -m orchestrator ci --flags="$$BENCHMARK_FLAGS"', "artifact_paths": "none"}


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.fixture
def set_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "GH_", "BUILDKITE"))]:
        monkeypatch.delenv(name)
    return lambda **values: [monkeypatch.setenv(name, str(each)) for name, each in values.items()]


@pytest.fixture
def buildkite_build(world, set_variables, monkeypatch):
    def read(commit, **settings):
        set_variables(BUILDKITE="true", **{f"BUILDKITE_{k}": v for k, v in settings.items()})
        monkeypatch.chdir(world.checkout(commit))
        return build.current(None)

    return read


@pytest.mark.parametrize(
    ("triggers", "is_measured"),
    [
        ("on: { pull_request: { types: [opened, ready_for_review] } }", False),
        ("on: pull_request  # and not ready_for_review", True),
        (None, True),
    ],
)
def test_github_skips_a_draft_only_if_it_builds_it_again_when_ready(world, triggers, is_measured):
    write(world.desk, {".github/workflows/b.yml": triggers} if triggers else {})
    draft = world.commit("Begin something", branch="topic")
    env = {"GITHUB_WORKFLOW_REF": f"{PROJECT}/.github/workflows/b.yml@refs/pull/1/merge"}
    plan = world.pull_request(1, draft, draft=True, step="plan", env=env)
    assert plan.output == f"benchmarks={is_measured}\ntests=true\n".lower()


@pytest.mark.slow
def test_buildkite_measures_a_drafts_test_merge_and_comments_on_its_own_commit(world):
    slow = world.commit(ACCEPT, SLOW, branch="topic")
    tip = world.commit("Go on", start=world.first)
    world.open_pull_request(4, slow)
    merged = world.merge(slow, tip, f"Merge {slow} into {tip}", "refs/pull/4/merge")
    env = {"GH_TOKEN": "write-token", "BENCHMARK_FLAGS": f"{FLAGS} --filter {TOTAL}"}
    settings = {"PULL_REQUEST_DRAFT": "true", "PULL_REQUEST_USING_MERGE_REFSPEC": "true"}

    world.on_buildkite(CI, merged, env=env, PULL_REQUEST=4, COMMIT=slow, **settings)

    (comment,) = world.comments(4)
    assert "1 regressed (accepted)" in comment
    assert f"merge base, {tip[:10]}" in comment and f"at {slow[:10]}" in comment


def test_buildkite_tells_a_test_merge_from_a_merge_that_was_pushed(world, buildkite_build):
    own = world.commit("Tune", branch="topic")
    tip = world.commit("Go on", start=world.first)
    test_merge = world.merge(own, tip, f"Merge {own} into {tip}", "refs/pull/4/merge")
    pushed = world.merge(own, tip, "Merge branch 'main' into topic", "refs/heads/topic")
    # A plugin can check the merge out, and then no variable says so.
    assert buildkite_build(test_merge, PULL_REQUEST=4, COMMIT=own).commit == own
    # An old agent ignores the setting.
    settings = {"PULL_REQUEST_USING_MERGE_REFSPEC": "true"}
    assert buildkite_build(pushed, COMMIT=pushed, **settings).commit == pushed
    assert buildkite_build(test_merge, COMMIT="HEAD").commit == own


@pytest.mark.parametrize("is_merge_queue_build", [True, False])
def test_buildkites_queue_keeps_base_and_directives(world, buildkite_build, is_merge_queue_build):
    queue = world.queue(ACCEPT)
    named = {"MERGE_QUEUE_BASE_BRANCH": "release/1", "MERGE_QUEUE_BASE_COMMIT": queue.ahead}
    settings = named if is_merge_queue_build else {}  # or else a plain push of the queue's branch
    this = buildkite_build(queue.head, BRANCH=queue.branch, PULL_REQUEST="false", **settings)

    assert (this.base_branch, this.is_main, this.pull_request) == ("release/1", False, None)
    assert this.merge_base(queue.head) == (queue.ahead if is_merge_queue_build else queue.tip)
    assert build.directives(this) == (False, False, ["*/function=total/*"])


def test_a_queues_own_message_is_never_obeyed(world, buildkite_build, capsys):
    queue = world.queue("Tune")
    git(world.origin, "update-ref", "-d", "refs/pull/2/head")
    assert "[skip benchmarks]" in git(world.origin, "log", "-1", queue.head)
    assert not any(build.directives(buildkite_build(queue.head, BRANCH=queue.branch)))
    assert "cannot find the queued pull request's own commit" in capsys.readouterr().err


def test_buildkites_conditions_let_every_step_run_in_a_queue():
    pipelines = [yaml.safe_load(each.read_text()) for each in ROOT.glob("ci/buildkite/*.yml")]
    conditions = [step["if"] for pipeline in pipelines for step in pipeline["steps"]]
    assert conditions
    assert all(each.endswith("|| build.merge_queue.base_commit != null") for each in conditions)


@pytest.mark.parametrize(
    ("variables", "api", "token"),
    [
        ({"BUILDKITE_REPO": "git@github.com:o/p.git"}, "api.github.com", "cloud"),
        ({"BUILDKITE_REPO": "ssh://git@ssh.github.com:443/o/p.git"}, "api.github.com", "cloud"),
        ({"BUILDKITE_REPO": "https://x:y@acme.ghe.com/o/p"}, "api.acme.ghe.com", "cloud"),
        ({"BUILDKITE_REPO": "ssh://git@git.invalid:22/o/p.git"}, "git.invalid/api/v3", "server"),
        ({"BUILDKITE_REPO": "https://git.invalid:8443/o/p"}, "git.invalid:8443/api/v3", "server"),
        ({"BUILDKITE_REPO": "git@alias:x/y.git", "GH_REPO": "o/p"}, "api.github.com", "cloud"),
        ({"GH_REPO": "o/p", "GH_HOST": "git.invalid"}, "git.invalid/api/v3", "server"),
        ({"GH_REPO": "o/p", "GITHUB_API_URL": "https://a.invalid/v3"}, "a.invalid/v3", "cloud"),
    ],
)
def test_each_host_gets_its_own_api_and_token(set_variables, variables, api, token):
    set_variables(GH_TOKEN="cloud", GH_ENTERPRISE_TOKEN="server", **variables)
    assert github_api.from_environment() == github_api.GitHub(f"https://{api}", "o/p", token)


def test_a_token_for_github_com_goes_to_no_other_host(set_variables):
    set_variables(GH_TOKEN="cloud", BUILDKITE_REPO="git@notgithub.com:o/p.git")
    with pytest.raises(github_api.NoToken, match="GH_ENTERPRISE_TOKEN is not set"):
        github_api.from_environment()


def test_the_comment_is_found_beyond_the_first_page_and_left_once_stale(world, set_variables):
    set_variables(no_proxy="127.0.0.1")
    world.open_pull_request(1, world.first, FORK)
    marked = "<!-- orchestrator: benchmarks -->\nEarlier"
    others = [{"id": number, "body": marked, "user": None} for number in range(150)]
    state = world.load()
    state["pulls"]["1"]["comments"] = [
        *others,
        {"id": 999, "body": marked, "user": {"login": LOGIN}},
    ]
    world.save(state)
    outcome = Outcome(basis="ab", base=world.first)

    with serving(world.state_file) as api_url:
        github = github_api.GitHub(api_url, PROJECT, "write-token")
        announcing.comment(github, 1, world.first, "benchmarks", outcome, "Latest")
        announcing.comment(github, 1, "f" * 40, "benchmarks", outcome, "Stale")
        with pytest.raises(Error, match=r"HTTP 401 .*Bad credentials"):
            github_api.GitHub(api_url, PROJECT, "wrong").get("pulls/1")

    *untouched, own = world.comments(1)
    assert untouched == [marked] * 150
    assert own.endswith("Latest\n")


@pytest.fixture
def as_root_in_a_container(world):
    """Gives a folder to the runner's user, and returns the job's variables."""
    if os.geteuid():
        pytest.skip("only root can give a checkout to another user")

    def give_away(folder):
        subprocess.run(["chown", "--recursive", "1001", folder], check=True)
        return {"HOME": world.folder / "home", "GIT_CONFIG_NOSYSTEM": 1}

    return give_away


@pytest.mark.slow
def test_root_reads_the_runners_checkout_with_its_own_git_settings(world, as_root_in_a_container):
    commit(world.folder / "vendored", {"kernel.py": ""})
    allowed = ("-c", "protocol.file.allow=always")
    git(world.desk, *allowed, "submodule", "add", world.folder / "vendored")
    head = world.commit("Vendor a kernel")
    folder = world.checkout(head)
    git(folder, *allowed, "submodule", "update", "--init")
    git(folder, "remote", "set-url", "origin", "alias")
    settings = f'[url "{world.origin}"]\ninsteadOf = alias\n'
    write(world.folder, {"home/.gitconfig": settings})
    env = as_root_in_a_container(folder)

    job = world.on_github(folder, "push", {}, env=env, flags=f"{FLAGS} --filter {TOTAL}")
    assert "belongs to another user" in job.stderr
    assert world.published() == [head]
    assert (world.folder / "home/.gitconfig").read_text() == settings

    # With no history under this name, `ab` checks the submodule out too.
    options = {"name": "other", "flags": f"{FLAGS} --filter {TOTAL} --budget 0.01"}
    job = world.on_github(folder, "push", {}, "refs/heads/topic", env=env, **options)
    assert "Measured side by side" in job.summary and "submodule" not in job.stderr


def test_a_repository_above_the_jobs_folder_is_not_trusted(world, as_root_in_a_container):
    workspace = world.checkout(world.first) / "benchgroups"
    env = as_root_in_a_container(workspace.parent) | {"GITHUB_WORKSPACE": workspace}
    job = world.on_github(workspace, "push", {}, env=env, step="plan", expect=2)
    assert "dubious ownership" in job.stderr


def test_a_run_in_an_image_with_no_git_says_that_its_rows_have_no_commit(world):
    flags = (*FLAGS.split()[2:], "--filter", TOTAL)
    done = orchestrator("run", *flags, cwd=world.desk, env={"PATH": world.services})
    assert len(re.findall("git is not on the PATH, so rows will have no commit", done.stderr)) == 1


@pytest.fixture
def comment_through(world, set_variables, monkeypatch):
    """Comments while the API fails as planned. Returns the waits, which take no time here."""

    def comment(closing, **outages):
        waits = []
        monkeypatch.setattr("urllib3.util.retry.time.sleep", waits.append)
        world.save(world.load() | {"outages": outages})
        with serving(world.state_file) as api_url:
            github = github_api.GitHub(api_url, PROJECT, "write-token")
            outcome = Outcome(basis="ab", base=world.first)
            announcing.comment(github, 1, world.first, "benchmarks", outcome, closing)
        return waits

    set_variables(no_proxy="127.0.0.1")
    world.open_pull_request(1, world.first)
    return comment


@pytest.mark.parametrize("method", ["GET", "POST", "PATCH"])
@pytest.mark.parametrize("status", [502, None])
def test_a_passing_failure_does_not_leave_the_old_comment(world, comment_through, method, status):
    comment_through("Green")
    comment_through("Red", **{method: [{"status": status}] * 2})
    assert [each.split()[-1] for each in world.comments(1)] == ["Red"]


@pytest.mark.parametrize("status", [403, 429, 503])
def test_it_waits_as_long_as_github_asks_within_reason(comment_through, status):
    limits = [{"status": status, "retry_after": seconds} for seconds in (61, 3600)]
    assert comment_through("First", POST=limits) == [61, 120]


@pytest.mark.parametrize("is_after_the_work", [True, False])
def test_a_first_comment_is_made_once_whenever_the_failure_came(
    world, comment_through, is_after_the_work
):
    comment_through("First", POST=[{"status": 502, "is_after_the_work": is_after_the_work}])
    assert len(world.comments(1)) == 1


@pytest.mark.parametrize(("status", "tries"), [(502, 5), (403, 1)])
def test_a_lasting_failure_ends_with_its_status(world, comment_through, status, tries):
    with pytest.raises(Error, match=f"HTTP {status}"):
        comment_through("First", GET=[{"status": status}] * 9)
    assert len(world.load()["outages"]["GET"]) == 9 - tries


def test_a_password_in_the_repositorys_address_stays_out_of_the_apis(set_variables):
    address = "https://user:p@ss/word@git.invalid/o/p.git"
    set_variables(GH_ENTERPRISE_TOKEN="server", BUILDKITE_REPO=address)
    assert github_api.from_environment().api_url == "https://git.invalid/api/v3"


def test_buildkite_uploads_the_report_and_the_explanations(world):
    steps = [
        step
        for file in sorted((ROOT / "ci/buildkite").glob("*.yml"))
        for step in yaml.safe_load(file.read_text())["steps"]
        if re.search("orchestrator ci (?!shard)", str(step["command"]))
    ]
    assert len(steps) == 3
    for step in steps:
        folder = f"benchmark-results/{'no-gpu' if 'no-gpu' in step['command'] else 'benchmarks'}"
        files = [f"{folder}/report.html", f"{folder}/explanations/row/base/trace.json"]
        making = f"mkdir -p $(dirname {files[1]}) && touch {' '.join(files)}"
        world.on_buildkite(step | {"command": making}, world.first)
        for file in files:
            (world.services / "artifacts" / file).unlink()
