"""Counts how the benchmark scripts of some projects take their times. It reads them and runs none.

    python -m ci.measure.timer_forms CLONE... [--list FORM]

A script is a file under a folder named `benchmark` or `benchmarks` that does something when it is
run, and that uses torch or Triton. Its form is the first of FORMS that it has, or that a helper of
its has. Timers that take a callable are recognised by the orchestrator's own table. The other forms
are timed by hand, and a reading of the clock counts even if it only times the set-up.
"""

import argparse
import ast
import functools
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.worker.script_timers import outline, table

FORMS = ("callable", "events", "profiler", "clock", "none")
_BY_HAND = {
    "events": re.compile(r"\.elapsed_time$"),
    "profiler": re.compile(r"^torch\.(autograd\.)?profiler\.profile|^cupti|proton\.start"),
    "clock": re.compile(r"^time\.(perf_counter|monotonic|time|process_time)(_ns)?$|^timeit\."),
}
# Only such files are followed into, since a library's own logging and tuning read clocks too.
_HELPER = re.compile(r"bench|testing|profil|timing|^torchao/utils|(^|/)test_utils")
_SET_UP = re.compile(r"(sys|os|logging|warnings|torch)\.|register")  # which helpers call too
_LONGEST_NAME = 12  # parts. Imports that lead in a circle would make a name grow for ever.


class Source(NamedTuple):
    tree: ast.Module
    imported: dict[str, list[str]]  # what each name stands for; "*" lists the starred modules
    defined: dict[str, ast.AST]
    timers: set[str]  # the copies that the table recognises


class Use(NamedTuple):
    form: str
    by: str  # the timer's name, or the function that times by hand


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._read = functools.cache(self._read_once)

    def scripts(self) -> Iterator[tuple[Path, set[Use]]]:
        for file in sorted(self.root.rglob("*.py")):
            if _is_a_benchmark(file.relative_to(self.root)) and (source := self._read(file)):
                uses = set(self._uses(file, source.tree, "", set()))
                runs = _does_something(source.tree) or Use("callable", "pytest-benchmark") in uses
                if runs and Use("torch", "") in uses:
                    yield file, uses

    def _read_once(self, file: Path) -> Source | None:
        try:
            tree = ast.parse(file.read_bytes())
            timers = table.copies_among(outline.functions_in(compile(tree, file, "exec")))
        except SyntaxError:
            print(f"this Python cannot read {file}")
            return None
        imported: dict[str, list[str]] = {}
        for name, meaning in _imports(tree, file.relative_to(self.root).parts[:-1]):
            imported.setdefault(name, []).append(meaning)
        defined: dict[str, ast.AST] = {}
        for node in tree.body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                defined[node.name] = node
            elif isinstance(node, ast.Assign):
                defined |= {ast.unparse(target): node for target in node.targets}
        return Source(tree, imported, defined, set(timers))

    def _uses(self, file: Path, node: ast.AST, owner: str, seen: set[object]) -> Iterator[Use]:
        if isinstance(node, ast.FunctionDef):
            owner = owner or f"{file.relative_to(self.root)}:{node.name}"
            if node.name.startswith("test") and "benchmark" in (a.arg for a in node.args.args):
                yield Use("callable", "pytest-benchmark")
        if isinstance(node, ast.Attribute | ast.Name):
            if re.fullmatch(r"[\w.]+", dotted := ast.unparse(node)):
                yield from self._follow(file, dotted, owner, seen)
            if _BY_HAND["events"].search(dotted):
                yield Use("events", owner)
        for child in ast.iter_child_nodes(node):
            yield from self._uses(file, child, owner, seen)

    def _follow(self, file: Path, dotted: str, owner: str, seen: set[object]) -> Iterator[Use]:
        """What a dotted name leads to, from inside a file."""
        if (file, dotted, owner) in seen or not (source := self._read(file)):
            return
        seen.add((file, dotted, owner))
        first, dot, rest = dotted.partition(".")
        if first in source.timers:
            yield Use("callable", first)
        elif first in source.defined and (file, first) not in seen:
            seen.add((file, first))
            if _HELPER.search(str(file.relative_to(self.root))):
                yield from self._uses(file, source.defined[first], "", seen)
        meanings = [each + dot + rest for each in source.imported.get(first, ())]
        if not (meanings or first in source.defined):
            starred = (f"{module}.{dotted}" for module in source.imported.get("*", ()))
            meanings = [each for each in starred if self._locate(file, each)]
        for meaning in meanings:
            if timer := _library_timer(meaning):
                yield Use("callable", timer)
            elif place := self._locate(file, meaning):
                yield from self._follow(*place, owner, seen)
            else:
                yield from (
                    Use(form, owner) for form, sign in _BY_HAND.items() if sign.search(meaning)
                )
                if meaning.startswith(("torch.", "triton.")):
                    yield Use("torch", "")

    def _locate(self, importer: Path, dotted: str) -> tuple[Path, str] | None:
        """The project's file that has a dotted name, and the rest of that name."""
        parts = dotted.split(".")
        folders = [self.root, self.root / "src", self.root / "python"]
        if _is_a_benchmark(importer.relative_to(self.root)):
            # A script's own folder is on its path, and scripts add those above it.
            above = [each for each in importer.parents if each.is_relative_to(self.root)]
            folders = [importer.parent, *folders, *above]
        for folder in folders if len(parts) <= _LONGEST_NAME else ():
            for length in range(len(parts) - 1, 0, -1):
                module = folder.joinpath(*parts[:length])
                for file in filter(
                    Path.is_file, (module / "__init__.py", module.with_suffix(".py"))
                ):
                    return file, ".".join(parts[length:])
        return None


def _is_a_benchmark(file: Path) -> bool:
    return not {"benchmark", "benchmarks"}.isdisjoint(file.parts[:-1])


def _library_timer(dotted: str) -> str | None:
    """Packages pass their timers on, so only the package and the timer's own name must agree."""
    package, *rest = dotted.split(".")
    for module, timers in table.LIBRARY_TIMERS.items():
        if module.partition(".")[0] == package:
            for name in {each.partition(".")[0] for each in timers} & set(rest):
                return f"{package}'s {name}"
    return None


def _imports(tree: ast.Module, package: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else ()
            module = ".".join(filter(None, (*start, node.module)))
            for alias in node.names:
                is_star = alias.name == "*"
                yield alias.asname or alias.name, module if is_star else f"{module}.{alias.name}"


def _does_something(tree: ast.Module) -> bool:
    """It has a main block, or it loops or calls at its top level. A helper only defines things."""
    for node in tree.body:
        if isinstance(node, ast.If) and "__main__" in ast.unparse(node.test):
            return True
        is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        if isinstance(node, ast.For | ast.With) or (
            is_call and not _SET_UP.match(ast.unparse(node))
        ):
            return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--list", choices=FORMS, help="also name the scripts of this form")
    given = parser.parse_args()
    warnings.simplefilter("ignore")  # of other projects' source

    counts: dict[str, Counter[str]] = {}
    timers: Counter[str] = Counter()
    helpers: Counter[str] = Counter()
    for project in map(Project, given.clones):
        name = project.root.name
        counts[name] = Counter()
        for file, uses in project.scripts():
            form = next((f for f in FORMS if any(use.form == f for use in uses)), "none")
            counts[name][form] += 1
            (timers if form == "callable" else helpers).update(
                {use.by for use in uses if use.form == form and use.by}
            )
            if form == given.list:
                print(file)
    counts["all"] = sum(counts.values(), Counter())

    print(f"{'':14}{'scripts':>9}" + "".join(f"{form:>12}" for form in FORMS))
    for name, count in counts.items():
        cells = (f"{count[form]} ({count[form] / max(count.total(), 1):.0%})" for form in FORMS)
        print(f"{name:14}{count.total():9}" + "".join(f"{cell:>12}" for cell in cells))
    print("\nScripts that use each recognised timer:")
    print("\n".join(f"{count:5}  {name}" for name, count in timers.most_common()))
    print("\nFunctions that time by hand for more than one of the other scripts:")
    print("\n".join(f"{count:5}  {name}" for name, count in helpers.most_common() if count > 1))


if __name__ == "__main__":
    main()
