"""Runs a case under NVIDIA's compute-sanitizer, which sees every access outside an allocation."""

import os
import re
import shutil
import sysconfig
from pathlib import Path

from orchestrator.protocol.hazards import READ_OUT_OF_BOUNDS, WRITE_OUT_OF_BOUNDS, Hazard

MISSING = (
    "a read out of bounds would go unseen: compute-sanitizer is not installed. It comes with the "
    "CUDA toolkit, or with `pip install nvidia-cuda-sanitizer-api`"
)
# With torch's own allocator, tensors share large blocks, and an access outside one is inside that.
VARIABLES = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "CUDA_LAUNCH_BLOCKING": "1"}

_REPORT = re.compile(
    r"=+ Invalid (?P<what>__\w+__ (?P<access>\w+) of size \d+ bytes)\n"
    r"=+ +at (?:0x\w+ in (?:(?P<old_file>\S+):(?P<old_line>\d+):)?)?(?P<function>.+?)(?:\+0x\w+)?"
    r"(?: in (?P<file>\S+):(?P<line>\d+))?\n"
    r"=+ +by (?P<thread>thread .*)\n"
    r"(?:=+ +(?:Address|Access) .*\n(?:=+ +and is (?P<where>.*?)(?: at 0x\w+(?P<size>.*))?\n)?)?"
)


def find() -> str | None:
    """Returns the path of compute-sanitizer, from the PATH, a CUDA toolkit or NVIDIA's wheel."""
    toolkits = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    wheels = Path(sysconfig.get_path("purelib"), "nvidia").glob("**/compute-sanitizer")
    folders = [*os.get_exec_path(), *(f"{each}/bin" for each in toolkits if each)]
    found = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    return found or next((str(each) for each in wheels if each.is_file()), None)


def command(program: str) -> tuple[str, ...]:
    """Returns the start of a command line that runs a worker under the sanitizer.

    It reports to the worker's log, and the first fault also fails the worker's next call.
    """
    return (
        *(program, "--tool", "memcheck", "--padding", "4096", "--print-limit", "3"),
        *("--show-backtrace", "no", "--report-api-errors", "no"),
        *("--target-processes", "application-only"),
    )


def hazards(log: str) -> list[Hazard]:
    """Reads the accesses out of bounds from a worker's log, one for each kind and line."""
    found = {}
    for report in _REPORT.finditer(log):
        kind = READ_OUT_OF_BOUNDS if report["access"] == "read" else WRITE_OUT_OF_BOUNDS
        file, line = report["file"] or report["old_file"], report["line"] or report["old_line"]
        where = f", {report['where']}{report['size'] or ''}" if report["where"] else ""
        detail = f"a {report['what'].replace('_', '')} by {report['thread']}{where}"
        found[kind, line] = Hazard(kind, report["function"], file or "", int(line or 0), detail)
    return list(found.values())
