"""A project on a local bare repository, and CI jobs that run the scripts in the shipped YAML."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import yaml
from stand_ins.github_server import PROJECT, serving

from helpers.harness import ROOT, STAND_INS, environment

ACTION = yaml.safe_load((ROOT / "ci/github/action.yml").read_text())
CHECKOUT = STAND_INS / "actions/checkout/checkout.sh"
PATIENT = "--threshold 50% --device cpu"  # where a slowdown must be found, however busy the machine
FLAGS = f"{PATIENT} --quick"
FORK = "stranger/project"
TOTAL = "lists/fold/function=total/steady"

BENCHMARKS = """
import os
import library
from orchestrator import benchmark

assert "GH_TOKEN" not in os.environ

@benchmark(params={"function": ["total", "largest"]}, samples=10, warmup=3)
def fold(b, function):
    numbers = list(range(2000))
    fold = getattr(library, function)

    @b.timed
    def folded():
        return fold(numbers)

    @b.reference
    def expected():
        return {"total": 1999000, "largest": 1999}[function]
"""
FINE = "total, largest = sum, max\n"
SLOW = "largest = max\ndef total(numbers):\n    return [sum(numbers) for _ in range(30)][0]\n"
WRONG = "total, largest = len, max\n"


def git(folder, *arguments):
    person = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    command = ["git", *person, "-C", str(folder), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class World:
    def __init__(self, folder):
        self.folder = folder
        self.origin, self.desk = folder / "origin é.git", folder / "desk"
        self.cloning = {"ORIGIN": self.origin}  # the variables of the stand-in's script
        self.services = folder / "services"
        self.services.mkdir()
        self.state_file = self.services / "github.json"
        self.save({"pulls": {}, "artifacts": []})
        git(folder, "init", "--bare", "--initial-branch=main", self.origin)
        git(folder, "clone", self.origin, self.desk)
        (self.desk / "benchgroups").mkdir()
        (self.desk / "benchgroups/lists.py").write_text(BENCHMARKS)
        (self.desk / ".gitignore").write_text("__pycache__\n")
        self.first = self.commit("Begin")

    def commit(self, message, library=FINE, branch="main", start=None):
        git(self.desk, "checkout", "-B", branch, *([start] if start else []))
        (self.desk / "library.py").write_text(library)
        git(self.desk, "add", ".")
        git(self.desk, "commit", "--allow-empty", "-m", message)
        git(self.desk, "push", "--force", "origin", branch)
        return git(self.desk, "rev-parse", "HEAD")

    def published(self, name="benchmarks"):
        """The commits that the history's branch has a run of."""
        if not git(self.origin, "branch", "--list", "benchmark-history"):
            return []
        files = git(self.origin, "ls-tree", "--name-only", f"benchmark-history:{name}").split()
        return sorted(file.split("-")[1] for file in files)

    def load(self):
        return json.loads(self.state_file.read_text())

    def save(self, state):
        self.state_file.write_text(json.dumps(state))

    def comments(self, number):
        return [each["body"] for each in self.load()["pulls"][str(number)]["comments"]]

    def checkout(self, commit):
        """As actions/checkout leaves it, by default one commit deep and on no branch."""
        folder = Path(tempfile.mkdtemp(prefix="job ", dir=self.folder))
        variables = environment(INPUT_REF=commit, **self.cloning)
        done = subprocess.run([CHECKOUT], cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return folder

    def push(self, commit, ref="refs/heads/main", event="push", **options):
        return self.on_github(self.checkout(commit), event, {}, ref=ref, **options)

    def open_pull_request(self, number, commit, source=PROJECT):
        state = self.load()
        pull = state["pulls"].setdefault(str(number), {"comments": []})
        repo = {"id": hash(source), "full_name": source, "owner": {"login": source.split("/")[0]}}
        label = f"{repo['owner']['login']}:topic-{number}"
        pull |= {"number": number, "head": {"sha": commit, "repo": repo, "label": label}}
        self.save(state)
        git(self.origin, "update-ref", f"refs/pull/{number}/head", commit)
        return pull["head"]

    def pull_request_event(self, number, commit, draft=False, source=PROJECT):
        head = self.open_pull_request(number, commit, source)
        request = {"number": number, "draft": draft, "head": head, "base": {"ref": "main"}}
        return {"number": number, "pull_request": request}

    def merge(self, commit, onto, message, ref, squash=False):
        """As GitHub makes one, with the pull request's files."""
        parents = ["-p", onto, *["-p", commit] * (not squash)]
        merged = git(self.origin, "commit-tree", f"{commit}^{{tree}}", *parents, "-m", message)
        git(self.origin, "update-ref", ref, merged)
        return merged

    def queue(self, message):
        """The merge queue of release/1, where the slow pull request 2 waits behind another."""
        tip = self.commit("Branch off", branch="release/1", start=self.first)
        own = self.commit(message, SLOW, branch="topic")
        self.open_pull_request(2, own)
        ahead = self.merge(tip, tip, "Reword (#1)", "refs/heads/ahead", squash=True)
        branch = f"gh-readonly-queue/release/1/pr-2-{ahead}"
        squashed = "Tune (#2)\n\n* An earlier commit [skip benchmarks]"
        head = self.merge(own, ahead, squashed, f"refs/heads/{branch}", squash=True)
        return SimpleNamespace(branch=branch, head=head, ahead=ahead, tip=tip)

    def pull_request(self, number, commit, draft=False, source=PROJECT, checkout=None, **options):
        options.setdefault("token", "write-token" if source == PROJECT else "read-token")
        return self.on_github(
            self.checkout(checkout or commit),
            options.pop("event", "pull_request"),
            self.pull_request_event(number, commit, draft, source),
            ref=f"refs/pull/{number}/merge",
            **options,
        )

    def workflow_run(self, number, commit, artifact, expired=False, **options):
        state = self.load()
        kept = {"id": 5, "name": "benchmarks", "size_in_bytes": 1000, "created_at": "2026-01-01"}
        state["artifacts"] = [kept | {"folder": str(artifact), "expired": expired}] * bool(artifact)
        self.save(state)
        run = {
            "id": 77,
            "event": "pull_request",
            "head_sha": commit,
            "head_branch": f"topic-{number}",
            "head_repository": state["pulls"][str(number)]["head"]["repo"],
            "html_url": f"https://github.invalid/{PROJECT}/actions/runs/77",
            "pull_requests": [],
        }
        nothing = Path(tempfile.mkdtemp(dir=self.folder))
        payload = {"workflow_run": run}
        return self.on_github(nothing, "workflow_run", payload, step="comment", **options)

    def on_github(self, folder, event, payload, ref="refs/heads/main", expect=0, env=(), **inputs):
        (step,) = (each for each in ACTION["runs"]["steps"] if each.get("id") == "ci")
        values = {f"inputs.{name}": each["default"] for name, each in ACTION["inputs"].items()}
        inputs = {"python": sys.executable, "flags": FLAGS, "token": "write-token"} | inputs
        values |= {f"inputs.{name.replace('_', '-')}": each for name, each in inputs.items()}
        values["github.repository"] = PROJECT
        files = Path(tempfile.mkdtemp(dir=self.folder))
        (files / "event").write_text(
            json.dumps(payload | {"repository": {"default_branch": "main"}})
        )
        variables = {
            **{
                name: values[re.fullmatch(r"\${{ (.*) }}", v)[1]] for name, v in step["env"].items()
            },
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": files / "event",
            "GITHUB_OUTPUT": files / "output",
            "GITHUB_STEP_SUMMARY": files / "summary",
            "GITHUB_REF": ref,
            "GITHUB_REPOSITORY": PROJECT,
            "GITHUB_RUN_ID": 77,
            "GITHUB_SERVER_URL": "https://github.invalid",
            **dict(env),
        }
        done = self._shell(step["run"], folder, variables, expect)
        for name in ("output", "summary"):
            (files / name).touch()
            setattr(done, name, (files / name).read_text())
        return done

    def on_buildkite(self, step, commit, expect=0, env=(), **settings):
        """`step` is one of a pipeline's, and `settings` are BUILDKITE_ variables."""
        settings = {"BRANCH": "main", "PULL_REQUEST": "false"} | settings
        variables = {f"BUILDKITE_{name}": value for name, value in settings.items()}
        variables |= {"BUILDKITE": "true", "BENCHMARK_FLAGS": FLAGS, **dict(env)}
        variables["BUILDKITE_REPO"] = f"git@github.invalid:{PROJECT}.git"
        lines = step["command"] if isinstance(step["command"], list) else [step["command"]]
        folder = self.checkout(commit)
        done = self._shell("\n".join(lines).replace("$$", "$"), folder, variables, expect)
        # As in the agent, * stops at a slash, and a folder that matches is not uploaded.
        paths = step["artifact_paths"]
        matches = map(folder.glob, paths if isinstance(paths, list) else [paths])
        for file in filter(Path.is_file, itertools.chain(*matches)):
            kept = self.services / "artifacts" / file.relative_to(folder)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, kept)
        return done

    def _shell(self, script, folder, variables, expect):
        # Whatever CI service runs these tests must not show through.
        inherited = {
            name: value
            for name, value in environment().items()
            if not name.startswith(("GITHUB_", "GH_", "BUILDKITE"))
        }
        programs = [STAND_INS, Path(sys.executable).parent, *os.get_exec_path()]
        variables |= {"PATH": os.pathsep.join(map(str, programs)), "SERVICES": self.services}
        with serving(self.state_file) as api_url:
            variables.setdefault("GITHUB_API_URL", api_url)
            variables["no_proxy"] = "127.0.0.1"
            done = subprocess.run(
                ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
                cwd=folder,
                env=inherited | {name: str(value) for name, value in variables.items()},
                capture_output=True,
                text=True,
                timeout=600,
            )
        assert done.returncode == expect, done.stdout + done.stderr
        done.artifact = folder / "benchmark-results/benchmarks"
        return done
