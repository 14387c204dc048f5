"""Runs the user's build command under a supervisor, so that nothing it starts outlives it."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from orchestrator.errors import Error
from orchestrator.process import logs

_LINES_SHOWN = 15


class BuildFailed(Error):
    pass


def build(command: str, name: str, folder: Path, variables: dict[str, str], log: Path) -> None:
    lifeline, held_end = os.pipe()
    cores = ",".join(map(str, os.sched_getaffinity(0)))
    supervisor = [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py"))]
    with subprocess.Popen(
        [*supervisor, str(lifeline), str(log), cores, "/bin/sh", "-c", command, "build"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        pass_fds=(lifeline,),
        cwd=folder,
        env=os.environ | variables,
        start_new_session=True,
    ) as process:
        try:
            assert process.stdout
            exit_code = process.stdout.read().decode()
        finally:
            os.close(lifeline)
            os.close(held_end)
    logs.redact(log)
    if exit_code != "0":
        last_lines = log.read_text(errors="replace").splitlines()[-_LINES_SHOWN:]
        details = textwrap.indent("\n".join([*last_lines, f"full log: {log}"]), "  ")
        raise BuildFailed(f"the build of {name} exited with code {exit_code}\n{details}")
