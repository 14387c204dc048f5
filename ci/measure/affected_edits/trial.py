"""Sets what the analysis selects for an edit beside what the edit is seen to change."""

import json
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ci.measure.affected_edits import editing
from ci.measure.shared import commands, planting
from orchestrator.analysis.reach.trace import Trace
from orchestrator.workflows.affected import records
from orchestrator.workflows.affected.states import Tree

ROWS = (
    *("softmax", "rms_norm", "relu_squared", "layer_norm", "fused_add_rms_norm", "poly_norm"),
    *("kl_div", "tvd"),
)
_SUITE = """\
import calls
from orchestrator import benchmark


@benchmark(params={{"name": {}}})
def layer(b, name):
    b.timed(calls.set_up(name))
"""


class Result(NamedTuple):
    edit: str
    changed: set[str]
    selected: set[str]


def try_edits(folder: Path, rows: Sequence[str], count: int, seed: int) -> Iterator[Result]:
    project, chance = folder / "project", random.Random(seed)
    traces = _recorded(project, rows, folder / "cache")
    tree = Tree(project)
    base = tree.state_of(None)
    imported = sorted({f for each in traces.values() for f in each.files if f.startswith("src/")})
    run = sorted(
        {f for each in traces.values() for f, _ in each.ran | each.at_import} & {*imported}
    )
    variables = {"PYTHONPATH": str(commands.ROOT), "TRITON_CACHE_DIR": str(folder / "triton")}
    with subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("observer.py"), project, *rows],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | variables | {"CUDA_VISIBLE_DEVICES": ""},
        text=True,
    ) as observer:

        def observe() -> dict[str, str]:
            assert observer.stdout
            print(file=observer.stdin, flush=True)
            digests: dict[str, str] = json.loads(observer.stdout.readline())
            return digests

        usual = observe()
        if usual != observe() or any(
            each.startswith(("raised", "died")) for each in usual.values()
        ):
            raise RuntimeError(f"the rows do not run, or not the same way twice: {usual}")
        while count:
            file = project / (name := chance.choice(run if chance.random() < 0.8 else imported))
            if not (edit := editing.edited(source := file.read_bytes(), chance)):
                continue
            file.write_bytes(edit[0])
            now, change = observe(), tree.change(base, tree.state_of(None))
            file.write_bytes(source)
            selected = {row for row, trace in traces.items() if change.reason_to_measure(trace)}
            changed = {row for row in rows if now[row] != usual[row]}
            # An import that fails is found by whichever row is measured to try it.
            has_tried = any(map(change.may_break_import_of, traces.values()))
            if has_tried and all(each.startswith("raised") for each in now.values()):
                selected = changed
            yield Result(f"{name}:{edit[1]}", changed, selected)
            count -= 1


def _recorded(project: Path, rows: Sequence[str], cache: Path) -> dict[str, Trace]:
    spec = find_spec("liger_kernel")
    assert spec and spec.origin, "Liger-Kernel is not installed"
    no_bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(spec.origin).parent, project / "src/liger_kernel", ignore=no_bytecode)
    calls = Path(__file__).with_name("calls.py").read_text()
    planting.commit(project, {"calls.py": calls, "benchgroups/liger.py": _SUITE.format([*rows])})
    flags = ("--quick", "--device=cpu", f"--cache={cache}", f"--output={cache}.jsonl")
    done, _ = commands.timed(project, "run", *flags)
    kept = [each for path in cache.glob("reach/*") for each in records.read(path)]
    if not kept or None in kept[0].rows.values():
        raise RuntimeError(f"not every row left a record:\n{done.stderr}")
    names = {row_id.split("/")[2].removeprefix("name="): at for row_id, at in kept[0].rows.items()}
    return {name: kept[0].traces[place or 0] for name, place in names.items()}
