"""The shell commands that measure a row again, or profile it."""

import os
import re
import shlex
from pathlib import Path

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.protocol.cases import NCU_VARIABLE
from orchestrator.protocol.row import Row

PROGRAM = ("python", "-m", "orchestrator")
_LONGEST_KERNEL = 60  # characters of its name, which keep the command short


def reproducing_command(verdict: Verdict, base: Row, new: Row, results: Path) -> str:
    """Gives `ab` if git still has the code of both sides and it differs, and otherwise `repro`.

    `base` is the latest row of the base. The verdict's base commit is older than its commit if the
    row crept up over several runs. `results` is the file that holds `new`.
    """
    base_commit = verdict.base_commit
    base_is_lost = base["dirty"] and base["commit"] == base_commit
    is_same_code = base_commit == new["commit"] and not new["dirty"]
    if not base_commit or not new["commit"] or base_is_lost or is_same_code:
        return repro_command(new, results)
    # Uncommitted changes are only in the working tree, which ab takes when NEW is not named.
    revisions = [base_commit] if new["dirty"] else [base_commit, new["commit"]]
    words = ["ab", *revisions, "--filter", reproducing_filter(verdict)]
    if "source" in new and (suite := new["source"]["suite"]) and suite != "benchgroups":
        words += ["--suite", suite]
    if not (folder := new.get("script_folder")):
        if "script" in new:
            words.append(f"--script={new['script']}")
        return shlex.join([*PROGRAM, *words])
    file, *arguments = shlex.split(new["script"])
    file = file if file.startswith(("-m", "/")) else os.path.relpath(file, folder)
    words += [f"--script={shlex.join([file, *arguments])}"]
    return shlex.join(["env", "-C", folder, *PROGRAM, *words])


def reproducing_filter(verdict: Verdict) -> str:
    """Gives the --filter that shows a verdict again, which is mostly the row's id.

    Extra compilations show only across a sweep, so they need all the benchmark's rows.
    """
    if any(each.is_across_sweep for each in verdict.rises):
        return benchmark_filter(verdict.id)
    return verdict.id


def benchmark_filter(row_id: str) -> str:
    """Gives GROUP/BENCHMARK, which selects every row that this row's benchmark declares."""
    return "/".join(row_id.split("/")[:2])


def ncu_command(verdict: Verdict) -> str | None:
    """Gives a verdict's `ab` command with Nsight Compute set to profile its slower kernel."""
    variables, ab, rest = (verdict.command or "").partition(f"{shlex.join(PROGRAM)} ab ")
    kernel = verdict.slower_kernel or ""
    if not (ab and re.fullmatch(r"\w+", kernel, re.ASCII)):
        return None
    # A long name is kept only in part.
    name = f"regex:^{kernel[:_LONGEST_KERNEL]}" if len(kernel) > _LONGEST_KERNEL else kernel
    ncu = shlex.quote(f"ncu -k {name} --set full")
    return f"{variables}{NCU_VARIABLE}={ncu} {ab}{rest} --quick"


def repro_command(row: Row, results: Path) -> str:
    """Gives the `repro` command for a stored row.

    It names the row's run, because the file's latest run of that id may be another machine's.
    """
    names = [str(results), row["id"]]
    if any(name.startswith("-") for name in names):
        names.insert(0, "--")
    return shlex.join([*PROGRAM, "repro", f"--run={row['run']}", *names])
