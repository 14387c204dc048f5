"""A project with a temporary folder of its own, by which all that a run leaves can be found."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from helpers.harness import COMMAND, environment, orchestrator, read_rows
from helpers.suite_runs import write_suite

_FLAGS = ("--device", "cpu", "--quick")
HEALTHY = """
@benchmark
def healthy(b):
    b.timed(lambda: 1)
    b.reference(lambda: 1)
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def log_of(message):
    return Path(re.search(r"full log: (.*)", message)[1])


class Sandbox:
    def __init__(self, folder, **groups):
        self.project = write_suite(folder / "my projét in use", **groups)
        self.output = self.project / "results.jsonl"
        self.temporary = folder / "tmp"
        self.temporary.mkdir()

    def start(self, *arguments, through=(), command=COMMAND, env=None, **options):
        """`through` is a command that runs ours."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(
            [*map(str, (*through, *command, *_FLAGS, *arguments))],
            cwd=self.project,
            env=environment(TMPDIR=self.temporary, **(env or {})),
            text=True,
            **options,
        )

    def run(self, *arguments, expect=0, **options):
        if options:
            return self.finish(self.start(*arguments, **options), expect)
        variables = {"TMPDIR": self.temporary}
        done = orchestrator(*_FLAGS, *arguments, cwd=self.project, env=variables, expect=expect)
        self.stdout, self.stderr = done.stdout, done.stderr
        return self

    def finish(self, process, expect=0):
        try:
            self.stdout, self.stderr = process.communicate(timeout=300)
        finally:
            process.kill()
        assert process.returncode == expect, self.stderr
        return self

    @property
    def rows(self):
        return read_rows(self.output) if self.output.exists() else []

    @property
    def ids(self):
        return [row["id"] for row in self.rows]

    @property
    def failures(self):
        return dict(re.findall(r"^FAILED (\S+)\n((?:(?:  .*)?\n)+)", self.stderr, re.M))

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if Path(process.environ().get("TMPDIR", "")).is_relative_to(self.temporary):
                    found.append(process)
        return found

    def scratch(self):
        return list(self.temporary.glob("orchestrator-scratch-*"))

    def diagnostics(self):
        return list(self.temporary.glob("orchestrator-diagnostics-*"))

    def leftovers(self):
        return self.processes() + self.scratch()


def mounted(folder, options, script='exec "$@"'):
    """A command that runs a script, and by default ours, where only it sees a tmpfs at `folder`."""
    folder.mkdir(exist_ok=True)
    shell = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f'mount -t tmpfs -o {options} tmpfs "$0"'
    if subprocess.run([*shell, mount, folder], capture_output=True).returncode:
        pytest.skip("this machine does not allow a mount in a namespace")
    return [*shell, f"{mount} && {script}", folder]
