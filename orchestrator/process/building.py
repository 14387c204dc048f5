"""Runs the user's build command under a supervisor, so that nothing it starts outlives it."""

import contextlib
import os
import re
import select
import subprocess
import textwrap
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from orchestrator.errors import Error
from orchestrator.process import logs, signals
from orchestrator.process.local_worker import supervisor_command

_LINES_SHOWN = 15  # of a failed build's output, which usually ends with its error
_SIGN_OF_NO_MEMORY = re.compile(r"\bKilled\b|out of memory|Cannot allocate memory|bad_alloc")


class BuildFailed(Error):
    def __init__(self, message: str, may_lack_memory: bool = False) -> None:
        super().__init__(message)
        self.may_lack_memory = may_lack_memory


class Build(NamedTuple):
    command: str
    name: str  # of the side
    folder: Path
    variables: dict[str, str]
    log: Path


def run_together(builds: Sequence[Build]) -> Generator[tuple[int, BuildFailed | None], None, None]:
    """Runs the builds at the same time, and yields each one's index and failure as it ends.

    Closing the generator ends those that are still running.
    """
    with contextlib.ExitStack() as stack:
        with signals.postponed():
            running = {stack.enter_context(_started(each)): at for at, each in enumerate(builds)}
        while running:
            output = select.select([*running], [], [])[0][0]
            index = running.pop(output)
            yield index, _failure(builds[index], output.read().decode())


@contextlib.contextmanager
def _started(build: Build) -> Iterator[IO[bytes]]:
    """Starts a build, and yields the pipe on which its exit code comes."""
    lifeline, held_end = os.pipe()
    supervisor = supervisor_command(lifeline, build.log, os.sched_getaffinity(0))
    try:
        with subprocess.Popen(
            [*supervisor, "/bin/sh", "-c", build.command, "build"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            pass_fds=(lifeline,),
            cwd=build.folder,
            env=os.environ | build.variables,
            start_new_session=True,
        ) as process:
            try:
                assert process.stdout
                yield process.stdout
            finally:
                os.close(lifeline)
                os.close(held_end)
    finally:
        logs.redact(build.log)


def _failure(build: Build, exit_code: str) -> BuildFailed | None:
    if exit_code == "0":
        return None
    logs.redact(build.log)
    output = build.log.read_text(errors="replace")
    last_lines = [*output.splitlines()[-_LINES_SHOWN:], f"full log: {build.log}"]
    details = textwrap.indent("\n".join(last_lines), "  ")
    was_killed = exit_code in ("137", "-9")  # SIGKILL, as a shell and as Python report it
    may_lack_memory = was_killed or bool(_SIGN_OF_NO_MEMORY.search(output))
    message = f"the build of {build.name} exited with code {exit_code}\n{details}"
    return BuildFailed(message, may_lack_memory)
