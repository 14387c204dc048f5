"""Pull requests in the clones that actions/checkout leaves, of a host that asks for a token."""

import shutil
from urllib.parse import quote

import pytest
from helpers.ci_world import FINE, FLAGS, SLOW, TOTAL, World
from helpers.repositories import commit, git, write
from stand_ins.git_host import AUTHORIZATION, TOKEN, hosting

from orchestrator.vcs import checkouts

ONE_ROW = f"{FLAGS} --filter {TOTAL}"
LFS_SETTINGS = """
[filter "lfs"]
clean = git-lfs clean -- %f
smudge = git-lfs smudge -- %f
process = git-lfs filter-process
required = true
"""
needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")


@pytest.fixture
def world(tmp_path, monkeypatch):
    """As on a hosted runner, git-lfs is set up for every repository."""
    write(tmp_path, {"gitconfig": LFS_SETTINGS})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_TERMINAL_PROMPT", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with hosting(tmp_path) as host:
        made = World(tmp_path)
        made.host = host
        header = f'[http "{host.url}/"]\nextraheader = AUTHORIZATION: {AUTHORIZATION}\n'
        write(tmp_path, {"credentials": header})
        made.cloning = {
            "ORIGIN": f"{host.url}/{quote(made.origin.name)}",
            "CREDENTIALS": tmp_path / "credentials",
        }
        yield made


def with_lfs(world, files):
    git(world.desk, "lfs", "install", "--local")
    write(world.desk, {".gitattributes": "*.bin filter=lfs -text\n"} | files)


def add_submodule(world, name, files, path=None):
    """By a relative address, as on one host. Returns its first commit."""
    first = commit(world.folder / name, files)
    git(world.desk, "submodule", "add", f"../{name}", path or name)
    return first


def bump(world, name, files):
    latest = commit(world.folder / name, files)
    git(world.desk / name, "pull", "origin", "main")
    return latest


def base_of(world, head, **inputs):
    """A checkout of the pull request's parent, made from the job's clone, which must not change."""
    world.cloning |= {f"INPUT_{name.upper()}": value for name, value in inputs.items()}
    clone, folder = world.checkout(head), world.folder / "base"
    git(clone, "fetch", "--no-recurse-submodules", "--depth=2", "origin", head)
    before, world.said = git_files(clone), []
    world.host.requests.clear()
    checkouts.check_out(clone, git(clone, "rev-parse", "HEAD~1"), folder, world.said.append)
    assert git_files(clone) == before
    assert git(folder, "status", "--porcelain") == ""  # or its rows would be marked dirty
    return folder


def git_files(clone):
    """git-lfs keeps a cache of its own."""
    files = (each for each in (clone / ".git").rglob("*") if each.is_file())
    return {each: each.read_bytes() for each in files if "lfs" not in each.relative_to(clone).parts}


def regresses(world, head, **inputs):
    world.cloning |= {f"INPUT_{name.upper()}": value for name, value in inputs.items()}
    world.pull_request(1, head, flags=ONE_ROW, expect=1)
    return f"**regressed** `{TOTAL}`" in world.comments(1)[0]


@needs_lfs
def test_a_pull_request_is_judged_beside_an_lfs_file_that_was_not_downloaded(world):
    with_lfs(world, {"weights.bin": "heavy"})
    world.commit("Add weights")
    assert regresses(world, world.commit("Slow down", SLOW, branch="topic"))
    assert not [each for each in world.host.requests if "/lfs/" in each]


@needs_lfs
@pytest.mark.parametrize("lfs", ["true", "false"])
def test_the_base_has_its_own_lfs_files_if_the_job_has_any(world, lfs):
    with_lfs(world, {"same.bin": "same", "edited.bin": "old", "gone é.bin": "gone", "0.bin": ""})
    world.commit("Add weights")
    write(world.desk, {"edited.bin": "new"})
    (world.desk / "gone é.bin").unlink()
    base = base_of(world, world.commit("Retrain"), lfs=lfs)
    texts = [(base / f"{name}.bin").read_text() for name in ("same", "edited", "gone é")]
    if lfs == "true":
        assert texts == ["same", "old", "gone"]
    else:
        assert all(text.startswith("version https://git-lfs") for text in texts)


@needs_lfs
def test_only_the_lfs_files_that_the_job_pulled_are_downloaded(world):
    with_lfs(world, {"small.bin": "old", "huge.bin": "huge"})
    first = world.commit("Add weights")
    write(world.desk, {"small.bin": "new"})
    clone = world.checkout(world.commit("Retrain"))
    git(clone, "fetch", "--unshallow")
    git(clone, "lfs", "pull", "--include=small.bin")
    checkouts.check_out(clone, first, world.folder / "base", print)
    assert (world.folder / "base/small.bin").read_text() == "old"
    assert (world.folder / "base/huge.bin").read_text() == (clone / "huge.bin").read_text()


def test_a_pull_request_that_bumps_a_submodule_is_judged(world):
    add_submodule(world, "vendor", {"fold.py": FINE})
    world.commit("Vendor it", "from vendor.fold import *")
    bump(world, "vendor", {"fold.py": SLOW})
    head = world.commit("Bump it", "from vendor.fold import *", branch="topic")
    assert regresses(world, head, submodules="true")


def test_a_bumped_submodule_inside_a_bumped_submodule_is_fetched(world):
    commit(world.folder / "inner", {"version": "1"})
    commit(world.folder / "outer", {"README": ""})
    git(world.folder / "outer", "submodule", "add", "../inner", "inner")
    add_submodule(world, "outer", {})
    world.commit("Vendor it")
    commit(world.folder / "inner", {"version": "2"})
    git(world.folder / "outer/inner", "pull", "origin", "main")
    bump(world, "outer", {})
    base = base_of(world, world.commit("Bump it"), submodules="recursive")
    assert (base / "outer/inner/version").read_text() == "1"


def test_a_submodule_that_was_pointed_at_another_repository_is_fetched_from_its_old_one(world):
    add_submodule(world, "vendor", {"version": "upstream"})
    world.commit("Vendor it")
    forked = commit(world.folder / "fork", {"version": "fork"})
    git(world.desk, "submodule", "set-url", "vendor", "../fork")
    git(world.desk / "vendor", "fetch", "origin")
    git(world.desk / "vendor", "checkout", forked)
    base = base_of(world, world.commit("Use a fork"), submodules="true")
    assert (base / "vendor/version").read_text() == "upstream"


@pytest.mark.parametrize("is_hosted", [True, False])
def test_a_submodule_that_the_pull_request_removes_is_fetched_for_the_base(world, is_hosted):
    add_submodule(world, "vendor", {"version": "1"})
    world.commit("Vendor it")
    git(world.desk, "rm", "vendor")
    if not is_hosted:
        shutil.rmtree(world.folder / "vendor")
    base = base_of(world, world.commit("Drop it"), submodules="true")
    assert (base / "vendor/version").exists() == is_hosted
    assert ("cannot be fetched" in world.said[-1]) != is_hosted


def test_a_submodule_that_the_job_did_not_clone_is_not_fetched(world):
    add_submodule(world, "vendor", {"version": "1"})
    world.commit("Vendor it")
    base_of(world, world.commit("Reword"))
    assert "has not been cloned" in world.said[0]
    assert world.host.requests == []


def test_a_commit_that_the_submodules_host_has_lost_is_named_with_gits_reason(world):
    lost = add_submodule(world, "vendor", {"version": "1"})
    world.commit("Vendor it")
    shutil.rmtree(world.folder / "vendor")
    rewritten = commit(world.folder / "vendor", {"version": "2"})
    git(world.desk / "vendor", "fetch", "origin")
    git(world.desk / "vendor", "checkout", rewritten)
    with pytest.raises(checkouts.CheckoutFailed, match=f"vendor lacks {lost[:10]}.*not our ref"):
        base_of(world, world.commit("Bump it"), submodules="true")


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_gives_the_base_its_own_files_in_one_request(world, kind):
    names = [f"deep/er/{number}.txt" for number in range(20)]
    write(world.desk, {name: f"old {name}" for name in names})
    world.commit("Add files")
    write(world.desk, {name: f"new {name}" for name in names})
    base = base_of(world, world.commit("Edit them"), filter=kind)
    assert [(base / name).read_text() for name in names] == [f"old {name}" for name in names]
    assert len(world.host.requests) < 10


def test_what_a_sparse_checkout_leaves_out_is_not_fetched_but_what_has_moved_is(world):
    write(world.desk, {"data/huge.txt": "old", "before/kernel.py": "kernel"})
    huge = git(world.desk, "hash-object", "data/huge.txt")
    add_submodule(world, "vendor", {"version": "1"}, "data/vendor")
    world.commit("Add data")
    git(world.desk, "mv", "before", "after")
    write(world.desk, {"data/huge.txt": "new"})
    base = base_of(world, world.commit("Move it"), sparse="benchgroups after")
    assert (base / "before/kernel.py").read_text() == "kernel"
    assert not (base / "data").exists() and world.said == []
    assert huge not in git(base, "cat-file", "--batch-check", "--batch-all-objects")


@pytest.mark.slow
def test_sparse_jobs_publish_a_history_and_judge_a_pull_request_against_it(world):
    write(world.desk, {"data/huge.txt": "data"})
    world.cloning["INPUT_SPARSE"] = "benchgroups"
    commits = [world.commit(f"Reword {number}") for number in range(2)]
    for each in commits:
        world.push(each, flags=ONE_ROW)
    assert world.published() == sorted(commits)
    assert regresses(world, world.commit("Slow down", SLOW, branch="topic"))


@pytest.mark.parametrize("user", ["", "someone:"])
def test_a_remotes_credentials_are_never_shown(world, user):
    """With no password git asks for one, and names the address that it is for."""
    head = world.commit("Reword", branch="topic")
    folder, secret = world.checkout(head), f"{TOKEN}-that-expired"
    address = world.cloning["ORIGIN"].replace("//", f"//{user}{secret}@")
    git(folder, "remote", "set-url", "origin", address)
    write(world.folder, {"credentials": ""})
    done = world.on_github(folder, "pull_request", world.pull_request_event(1, head), expect=2)
    assert "127.0.0.1" in done.stderr
    kept = [each.read_text() for each in done.artifact.rglob("*") if each.is_file()]
    assert secret not in "".join(
        [done.stdout, done.stderr, done.summary, *kept, *world.comments(1)]
    )


@pytest.mark.parametrize("change", [("rm", "vendor"), ("mv", "vendor", "elsewhere")])
def test_a_submodule_that_was_moved_or_removed_here_needs_no_host(world, change):
    add_submodule(world, "vendor", {"version": "1"})
    before = world.commit("Vendor it")
    git(world.desk, *change)
    shutil.rmtree(world.folder / "vendor")
    checkouts.check_out(world.desk, before, world.folder / "base", print)
    assert (world.folder / "base/vendor/version").read_text() == "1"
