"""Plants faults in the shipped Triton kernels, and counts those that the gates refuse.

    python -m ci.measure.mutants [BENCHMARK...] [--device cpu]

Each mutant meets the default gate, then `error` against the original's, then --thorough. The sizes
leave partial blocks, or a wrong mask could not matter. A survivor that is listed in
equivalent_mutants.txt, with the reason, is not counted. Exits 1 if under 98% are caught.
"""

import argparse
import ast
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ci.measure import mutating
from ci.measure.shared import in_parallel
from orchestrator.analysis.verdicts import accuracy
from orchestrator.planning.project import SHIPPED_SUITE
from orchestrator.planning.selection import Selection
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.sampling.effort import GATES_ONLY
from orchestrator.workflows import run
from orchestrator.workflows.options import Scope

LEAST_CAUGHT, MUTANTS_A_JOB = 0.98, 12
CAUGHT = ("default gate", "error against the base", "--thorough")
EQUIVALENTS = Path(__file__).with_name("equivalent_mutants.txt")


class Subject(NamedTuple):
    file: str
    kernels: tuple[str, ...]
    sizes: dict[str, int]


SUBJECTS = {
    "softmax": Subject("operators/softmax.py", ("softmax_kernel",), {"rows": 64, "columns": 4000}),
    "fused_add_rms_norm": Subject(
        "operators/norms.py", ("rms_norm_kernel",), {"rows": 64, "hidden": 4000}
    ),
    "matmul": Subject("operators/matmul.py", ("matmul_kernel",), {"size": 1000}),
    "rope_neox": Subject("operators/rope.py", ("rotate_heads", "rope_kernel"), {"tokens": 167}),
    "average_pool": Subject(
        "operators/pooling.py", ("pool_kernel",), {"batch": 3, "edge": 29, "channels": 50}
    ),
    "scan": Subject("performance/scan.py", ("scan_kernel",), {"rows": 33, "columns": 1000}),
    "reduce_with_atomics": Subject(
        "performance/reductions.py", ("atomic_kernel",), {"rows": 1000, "columns": 1000}
    ),
    "transpose_tiled": Subject(
        "performance/transposes.py", ("transpose_kernel",), {"rows": 300, "columns": 500}
    ),
}


class Job(NamedTuple):
    benchmark: str
    mutants: list[mutating.Mutant]
    device: str


def source_of(module: ast.Module, benchmark: str, name: str) -> str:
    """With that one benchmark under a new name, and no baselines."""

    class Trimming(ast.NodeTransformer):
        def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST | None:
            decorators = [ast.unparse(each) for each in node.decorator_list]
            if any(each.startswith("benchmark") for each in decorators):
                if node.name != benchmark:
                    return None
                node.name = name
            return (
                None
                if decorators and decorators[0].startswith("b.baseline")
                else self.generic_visit(node)
            )

    return ast.unparse(Trimming().visit(ast.parse(ast.unparse(module))))


def outcomes(job: Job) -> list[tuple[str, str]]:
    """What became of each mutant, and any detail."""
    subject = SUBJECTS[job.benchmark]
    original = SHIPPED_SUITE / subject.file
    names = [f"mutant_{number}" for number in range(len(job.mutants))]
    modules = [ast.parse(original.read_text()), *(each.module for each in job.mutants)]
    with tempfile.TemporaryDirectory() as folder:
        group = Path(folder, "benchgroups", "mutants")
        group.mkdir(parents=True)
        for helper in original.parent.glob("_*.py"):
            shutil.copy(helper, group)
        (group / "_baselines.py").write_text(
            "def against_formula(b, formula):\n    b.reference(formula)\n"
        )
        for name, module in zip(["original", *names], modules, strict=True):
            (group / f"{name}.py").write_text(source_of(module, job.benchmark, name))

        def checked(chosen: list[str], thorough: bool) -> dict[str, Measurement]:
            sizes = {name: [str(size)] for name, size in subject.sizes.items()}
            conditions = Conditions(
                job.device, timeout=60, thorough=thorough, diagnostics=Path(folder)
            )
            scope = Scope(group.parent, Selection(filters=tuple(chosen), params=sizes), conditions)
            found = run.run(scope, GATES_ONLY, lambda _: None).measurements
            return {each.case.spec.name: each for each in found}

        usual = checked(["original", *names], thorough=False)
        if failure := usual["original"].failure:
            sys.exit(f"{job.benchmark} itself is refused: {failure}")
        found = {name: _by_default(usual["original"], usual[name]) for name in names}
        if survivors := [name for name in names if not found[name]]:
            for name, measurement in checked(survivors, thorough=True).items():
                found[name] = (CAUGHT[2], _cause(measurement)) if measurement.failure else None
    return [found[name] or ("survived", "") for name in names]


def _by_default(original: Measurement, mutant: Measurement) -> tuple[str, str] | None:
    if mutant.failure:
        is_invalid = re.search(
            "CompilationError|OutOfResources|during parsing", mutant.failure.cause
        )
        return "does not compile" if is_invalid else CAUGHT[0], _cause(mutant)
    digests = [
        [k["digest"] for k in each.latest.details.get("compiled", [])]
        for each in (original, mutant)
    ]
    if digests[0] == digests[1]:
        return "same machine code", ""
    errors = (dict(each.latest.check.errors or {}) for each in (original, mutant))
    return (CAUGHT[1], rise.text) if (rise := accuracy.rise(*errors)) else None


def _cause(measurement: Measurement) -> str:
    assert measurement.failure
    return (
        measurement.failure.faults[0].gate
        if measurement.failure.faults
        else measurement.failure.cause[:80]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", metavar="BENCHMARK", help=", ".join(SUBJECTS))
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    jobs = []
    for name in arguments.benchmarks or SUBJECTS:
        module = ast.parse((SHIPPED_SUITE / SUBJECTS[name].file).read_text())
        made = list(mutating.mutants(module, SUBJECTS[name].kernels))
        jobs += [
            Job(name, made[n : n + MUTANTS_A_JOB], arguments.device)
            for n in range(0, len(made), MUTANTS_A_JOB)
        ]

    equivalents = {line.partition("  # ")[0] for line in EQUIVALENTS.read_text().splitlines()}
    tally: Counter[str] = Counter()
    for job, found in zip(jobs, in_parallel.results(outcomes, jobs), strict=True):
        for mutant, (outcome, detail) in zip(job.mutants, found, strict=True):
            name = f"{job.benchmark}: {mutant.change}"
            outcome = "equivalent" if outcome == "survived" and name in equivalents else outcome
            tally[outcome] += 1
            print(f"{outcome}\t{mutant.kind}\t{name}\t{detail!r}", flush=True)
    caught = sum(tally[each] for each in CAUGHT)
    total = caught + tally["survived"]
    print(dict(tally))
    print(
        f"{caught} of {total} caught ({caught / total:.1%}), {tally[CAUGHT[0]]} by the default gate"
    )
    return int(caught < LEAST_CAUGHT * total)


if __name__ == "__main__":
    sys.exit(main())
