"""Writes what --explain asks for: for each changed row, diffs of its kernels and both traces."""

import difflib
import shutil
from collections.abc import Callable
from pathlib import Path

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.binaries import sass
from orchestrator.binaries.elf import Unreadable
from orchestrator.errors import UsageError
from orchestrator.protocol.ids import folder_name
from orchestrator.report.verdicts import wording
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.measurement import Measurement
from orchestrator.workflows.live import native_code

_KINDS = (".ttir", ".ttgir", ".ptx", ".amdgcn", ".sass")


def ensure_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None


def write(
    parent: Path,
    verdicts: list[Verdict],
    case_runs: list[CaseRun],
    artifacts: tuple[Path, Path],
    say: Callable[[str], None],
) -> None:
    """Writes a folder under `parent` for each changed row. `artifacts` are BASE's and NEW's."""
    changed = {each.id: each for each in verdicts if wording.is_notable(each)}
    written = 0
    for case_run in (each for each in case_runs if len(each.sides) == 2):
        for new in (
            each for each in case_run.measurements(case_run.sides[1]) if each.id in changed
        ):
            names = (folder_name(case_run.cases[side].id, new.tag) for side in case_run.sides)
            base_folder, new_folder = (
                side / name for side, name in zip(artifacts, names, strict=True)
            )
            _add_native_code(case_run, new, base_folder, new_folder)
            _write_row(parent / new_folder.name, changed[new.id], base_folder, new_folder)
            written += 1
    if written:
        say(f"the diffs and traces of {written} changed row(s) are in {parent}")


def _add_native_code(case_run: CaseRun, new: Measurement, *folders: Path) -> None:
    for base in (each for each in case_run.measurements(case_run.sides[0]) if each.tag == new.tag):
        for name, *listings in native_code.listings((base, new)):
            for folder, listing in zip(folders, listings, strict=True):
                ensure_writable(folder)
                (folder / name).write_text(listing, "utf-8")


def _write_row(folder: Path, verdict: Verdict, base: Path, new: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # an earlier command's
    ensure_writable(folder)
    heading = f"{verdict.id}: {wording.label(verdict)} {wording.change(verdict.ratio)}"
    (folder / "verdict.txt").write_text("\n".join([heading, *wording.story(verdict), ""]), "utf-8")
    for role, side in (("base", base), ("new", new)):
        _disassemble(side)
        if (trace := side / "trace.json").is_file():
            shutil.copy(trace, folder / f"{role}.trace.json")
    for name in sorted(
        {file.name for side in (base, new) for file in side.glob("*") if file.suffix in _KINDS}
    ):
        before, after = (_lines(side / name) for side in (base, new))
        if diff := "".join(difflib.unified_diff(before, after, f"base/{name}", f"new/{name}")):
            (folder / f"{name}.diff").write_text(diff, "utf-8")


def _lines(file: Path) -> list[str]:
    return file.read_text("utf-8").splitlines(keepends=True) if file.is_file() else []


def _disassemble(side: Path) -> None:
    for cubin in side.glob("*.cubin"):
        try:
            text = sass.comparable(
                sass.disassembled(cubin.read_bytes(), (side / "tools").read_text())
            )
        except Unreadable as why:
            text = f"{why}\n"
        cubin.with_suffix(".sass").write_text(text, "utf-8")
