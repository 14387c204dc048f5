"""Breaks each decision of the loop in a copy of the source, and names a test that then fails.

python -m ci.measure.broken_decisions [WORD]

With WORD, only the decisions that hold it. Exits with 1 if the tests miss one, or if its text is no
longer in the source.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Break(NamedTuple):
    decision: str
    file: str  # in orchestrator/
    text: str
    replacement: str


_TURNS, _SAMPLER = "runner/sampling/turns.py", "runner/sampling/sampler.py"
_PACING, _REPEATED = "runner/sampling/pacing.py", "runner/measures/repeated.py"
_SCHEDULE, _COMPARISON = "workflows/live/verdict_schedule.py", "workflows/live/comparison.py"
_JUDGE, _FACTORY = "workflows/live/pair_judge.py", "runner/workers/factory.py"
_CHOICES = "worker/compilers/autotune_choices.py"

BREAKS = [
    Break("the sides alternate", "runner/case_run.py", "-1 if self.passes % 2 else 1", "1"),
    Break("turns go A B B A", _TURNS, "active.reverse()", "pass"),
    Break("both sides get the same blocks", _TURNS, "sampler.calls = calls", "pass"),
    Break("a tight row stops", _TURNS, "high - low <= effort.tightness * (high + low)", "False"),
    Break("rare stalls are looked for", _TURNS, "return max(missing, 0)", "return 0"),
    Break("a throttled turn is taken again", _PACING, "return False", "return True"),
    Break("a heavy kernel rests", _PACING, "busy_seconds > _HEAVY_TURN_SECONDS", "False"),
    Break("warm-up waits for turns to agree", _SAMPLER, "< _STABLE_WITHIN", "< math.inf"),
    Break("brief calls go in blocks", _SAMPLER, "if self._method.in_blocks:", "if False:"),
    Break("a lossy trace is taken again", "runner/client.py", "range(_TRACE_ATTEMPTS)", "[0]"),
    Break("a failed gate stops the row", "runner/client.py", "if faults:", "if False:"),
    Break("missing evidence fails", "gates/judge.py", "if missing and", "if False and"),
    Break("a spoiled worker is replaced", _REPEATED, "fault.spoils_worker", "False"),
    Break("each pass has new processes", "runner/loop.py", "self._pool.end_pass()", "pass"),
    Break("doubtful rows go first", "runner/loop.py", "-schedule.doubt(each)", "0"),
    Break("a pair has its own hash seed", _FACTORY, " + passes_ahead + 1", " + 1"),
    Break(
        "nothing imports beside a sample",
        "runner/measures/base.py",
        "self._pool.wait_for_imports()",
        "pass",
    ),
    Break(
        "both sides are timed on one core",
        "runner/measures/base.py",
        "worker.move_to(worker.launch.cores)",
        "pass",
    ),
    Break(
        "a cold start has empty caches",
        "runner/measures/first_call.py",
        "self._caches.discard(caches)",
        "pass",
    ),
    Break("a clear row stops", _SCHEDULE, "self._settled.add((case_run, tag))", "pass"),
    Break("a change is flagged only at a look", _SCHEDULE, " and count in looks", ""),
    Break("a count that varies is taken again", _SCHEDULE, "(tag) and varies", "(tag) and False"),
    Break("the budget is a promise", _COMPARISON, "raise _BudgetSpent", "pass"),
    Break("groups share the budget", _COMPARISON, " * len(group) / left", ""),
    Break("rows share the error rate", _SCHEDULE, "pair, self.claims)", "pair, 1)"),
    Break("the same code needs fewer pairs", _JUDGE, "=is_same and", "=False and"),
    Break("device time needs fewer pairs", _JUDGE, " or _is_kernel_time(self", " and (self"),
    Break("a later pass is light", _REPEATED, "each.record.result_digest", "None"),
    Break(
        "a light pass needs the same digest",
        "worker/checks/checker.py",
        " and values.digest(result) == checked_digest",
        "",
    ),
    Break("a side tunes once", _CHOICES, "_write(setup.own_choices, identity, choice)", "pass"),
    Break(
        "the same machine code shares a choice",
        _FACTORY,
        'self._scratch / "choices"',
        'caches / "shared"',
    ),
    Break(
        "other machine code is tuned apart",
        _CHOICES,
        "machine_code.digest(each.asm)",
        "0",
    ),
]


def failing_test(copy: Path) -> str | None:
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--exitfirst", "--quiet", "--tb=no", "tests/runner/loop"],
        cwd=copy,
        env=os.environ | {"PYTHONPATH": str(copy), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    failed = re.search(r"^FAILED \S+::(\w+)", done.stdout, re.MULTILINE)
    if done.returncode and not failed:
        sys.exit(done.stdout + done.stderr)
    return failed[1] if failed else None


def outcome(copy: Path, broken: Break) -> str:
    file = copy / "orchestrator" / broken.file
    source = file.read_text()
    if broken.text not in source:
        return f"STALE: {broken.file} no longer has {broken.text!r}"
    try:
        _write(file, source.replace(broken.text, broken.replacement))
        return failing_test(copy) or "MISSED"
    finally:
        _write(file, source)


def _write(file: Path, source: str) -> None:
    """Bytecode goes by size and whole seconds, which two versions can share."""
    compile(source, file, "exec")
    file.write_text(source)
    for cached in file.parent.glob(f"__pycache__/{file.stem}.*"):
        cached.unlink()


def main(word: str = "") -> int:
    chosen, caught = [each for each in BREAKS if word in each.decision], 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for part in ("orchestrator", "tests"):
            shutil.copytree(ROOT / part, copy / part)
        shutil.copy(ROOT / "pyproject.toml", copy)
        if failed := failing_test(copy):
            sys.exit(f"{failed} fails with nothing broken")
        for each in chosen:
            print(f"{each.decision:<40}{(found := outcome(copy, each))}", flush=True)
            caught += found.startswith("test_")
    print(f"{caught} of {len(chosen)} caught")
    return int(not chosen or caught < len(chosen))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
