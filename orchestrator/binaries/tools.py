"""Runs the programs that read machine code: NVIDIA's, which Triton's wheel ships, and objdump."""

import importlib.machinery
import os
import shutil
import subprocess

from orchestrator.binaries.elf import Unreadable

_MOST_SECONDS = 60


def folder_in_triton() -> str:
    """Empty if this environment has no Triton. It is not imported."""
    spec = importlib.machinery.PathFinder.find_spec("triton")
    places = (spec.submodule_search_locations or ()) if spec else ()
    return next((os.path.join(each, "backends", "nvidia", "bin") for each in places), "")


def output(name: str, *arguments: str, folder: str = "", cwd: str | None = None) -> str:
    """Tries the one in `folder` and then the one on the PATH, which may know a newer format."""
    copies = [each for each in (shutil.which(name, path=folder), shutil.which(name)) if each]
    why = "is not installed"
    for program in copies:
        try:
            done = subprocess.run(
                [program, *arguments], capture_output=True, cwd=cwd, timeout=_MOST_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            why = f"failed: {error.strerror}" if isinstance(error, OSError) else "took too long"
            continue
        if not done.returncode:
            return done.stdout.decode(errors="replace")
        last_words = done.stderr.decode(errors="replace").strip().rpartition(": ")[2][:80]
        why = f"failed: {last_words or f'exit code {done.returncode}'}"
    raise Unreadable(f"{name} {why}")
