"""Runs the programs that read machine code: NVIDIA's, which Triton's wheel ships, and objdump."""

import importlib.machinery
import os
import shutil
import subprocess

from orchestrator.binaries.elf import Unreadable

_TIMEOUT_SECONDS = 60  # the longest job, objdump on 8 MB of code, takes about 8 s


def folder_in_triton() -> str:
    """Finds the folder of NVIDIA's tools without importing Triton. It is empty with no Triton."""
    spec = importlib.machinery.PathFinder.find_spec("triton")
    places = (spec.submodule_search_locations or ()) if spec else ()
    return next((os.path.join(each, "backends", "nvidia", "bin") for each in places), "")


def output(name: str, *arguments: str, folder: str = "", cwd: str | None = None) -> str:
    """Runs a tool and returns what it printed, or raises `Unreadable`.

    It tries the copy in `folder`, and then the one on the PATH, which may know a newer format.
    """
    copies = [each for each in (shutil.which(name, path=folder), shutil.which(name)) if each]
    why = "is not installed"
    for program in copies:
        try:
            done = subprocess.run(
                [program, *arguments], capture_output=True, cwd=cwd, timeout=_TIMEOUT_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            why = f"failed: {error.strerror}" if isinstance(error, OSError) else "took too long"
            continue
        if not done.returncode:
            return done.stdout.decode(errors="replace")
        complaint = done.stderr.decode(errors="replace").strip().rpartition(": ")[2][:80]
        why = f"failed: {complaint or f'exit code {done.returncode}'}"
    raise Unreadable(f"{name} {why}")
