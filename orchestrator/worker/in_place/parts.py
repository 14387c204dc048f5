"""Turns what the observer saw into named parts, and says which of them could be rows.

A name never depends on what was traced, so that a process which traces nothing has the same ones.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from statistics import median
from typing import TYPE_CHECKING

from orchestrator.protocol.cases import Setup
from orchestrator.protocol.programs import Kind, Part
from orchestrator.protocol.scripts import ScriptCall
from orchestrator.worker import no_gpu
from orchestrator.worker.compilers.kernel_facts import Launch
from orchestrator.worker.compilers.unsteady_work import COMPILATIONS, TUNINGS
from orchestrator.worker.in_place import part_names, summary
from orchestrator.worker.in_place.lines import is_of_tests
from orchestrator.worker.in_place.observer import FEWEST_REPEATS, Observer, Stretch
from orchestrator.worker.in_place.series import Series
from orchestrator.worker.in_place.sites import Call, Site
from orchestrator.worker.in_place.tally import Source, Tally
from orchestrator.worker.loading.params import text_of
from orchestrator.worker.scripts import callers, naming
from orchestrator.worker.scripts.row_names import Name, RowNames

if TYPE_CHECKING:
    from orchestrator.worker.in_place.pytest_plugin import Test

# Loops that do less than this share of a program's other work do not stand for it, so are no rows.
_LEAST_SHARE_OF_LOOPS = 0.25
_LEAST_SHARE_OF_A_LOOP = 0.05  # of the busiest loop's work; a lighter loop is only housekeeping
_LEAST_SECONDS_WITH_NO_TENSORS = 1e-4  # a shorter stretch is a time stamp, and no benchmark
_COUNTS_OF_MEMORY = ("allocations", "peak_bytes")
_NO_GPU = "needs a GPU: its kernels were compiled and not run, or its tensors only stood in"
_SIGN_OF_NO_GPU = re.compile(r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs are available")


class PartMaker:
    def __init__(self, observer: Observer, names: RowNames, setup: Setup) -> None:
        self._observer, self._names, self._setup = observer, names, setup
        self._families: Counter[str] = Counter()
        self._has_faked_tensors = no_gpu.has_faked_tensors
        self.launches: dict[tuple[Kind, str], list[Launch]] = {}  # of each part, by its id
        self._set_up_only: set[str] = set()  # the ids of parts that only make or move tensors

    def of_program(self, whole: Series) -> Iterator[Part]:
        """Yields the stretches, ranges and steps of a program, and then the whole of it."""
        steps, program = self._steps(), self._whole(whole)
        if self._lies_outside_its_loops(steps):
            steps = {series: part._replace(is_row=False) for series, part in steps.items()}
        repeating = [series for series, part in steps.items() if part.is_row]
        stretches = {
            series: part
            for each in self._observer.stretches.values()
            for series, part in self._stretch(each)
        }
        if not (program.is_row or any(each.is_row for each in stretches.values())):
            stretches = {s: p._replace(is_row=_takes_time(p)) for s, p in stretches.items()}
        ranges = {
            series: self._part("range", Name(naming.slug(name), site.labels), series)
            for (name, site), series in self._observer.ranges.items()
        }
        yield from self._without_surroundings(stretches, repeating)
        yield from self._without_surroundings(ranges, repeating)
        yield from steps.values()
        # The repeats that were not traced are missing from it.
        is_complete = all(series.is_all_traced for series in steps if steps[series].work_seconds)
        yield program._replace(is_row=program.is_row and (is_complete or not repeating))

    def of_tests(self, tests: Mapping[str, "Test"]) -> Iterator[Part]:
        """Yields a part for each test, and one for each stretch that a test times by hand."""
        for test_id, test in tests.items():
            part = self._part("test", test.name, test.series, is_counted=summary.of_the_project)
            kernels = [*part.kernels, *part.details.get("compiled", ())]
            launches_itself = any(is_of_tests(each["place"].partition(":")[0]) for each in kernels)
            inputs = [*sorted(test.entries), test.source if launches_itself else ""]
            part = part._replace(
                test=test_id, test_inputs=summary.digest(inputs), untraced_seconds=test.warm_seconds
            )
            if not test.is_run:
                yield part._replace(is_row=False, is_selected=False)
            elif test.skip or (test.failure and _SIGN_OF_NO_GPU.search(test.failure.message)):
                yield part._replace(is_row=False, test_skip=test.skip or "it needs a GPU")
            elif test.failure and part.why_untimed and not test.has_failed_to_launch:
                yield part._replace(counts={})  # what it asserted was never computed
            elif test.failure:
                yield part._replace(is_row=True, test_failure=test.failure)
            else:
                yield part
        for stretch in self._observer.stretches.values():
            site = stretch.whole.site
            if site.test in tests and is_of_tests(site.stack[-1].file):
                timed, label = part_names.what_is_timed(site.stack, stretch.end_stack)
                name = tests[site.test].name
                own = {k: v for k, v in site.labels.items() if k not in ("test", *name.labels)}
                call = "+".join([timed, *map(text_of, own.values())])
                name = name.with_label("call", call)
                yield self._part("stretch", name, stretch.whole, label)._replace(test=site.test)

    def _stretch(self, stretch: Stretch) -> Iterator[tuple[Series, Part]]:
        """Yields a stretch's parts.

        A loop in it gives the samples, and other work is another part.
        """
        site = stretch.whole.site
        timed, label = part_names.what_is_timed(site.stack, stretch.end_stack)
        name = part_names.of_stretch(timed, site)
        if self._is_a_warm_up_call(site):
            return
        if not stretch.loop:
            yield stretch.whole, self._part("stretch", name, stretch.whole, label)
            return
        yield stretch.loop, self._part("stretch", name, stretch.loop, label)
        name = name.with_label("part", "outside_the_loop")
        rest = self._part("stretch", name, stretch.rest, label)
        yield stretch.rest, rest._replace(is_row=self._does_work(rest) and not rest.why_untimed)

    def _is_a_warm_up_call(self, site: Site) -> bool:
        """Whether a timing helper is called here to warm up, and elsewhere for the real figure."""

        def is_warm_up(site: Site) -> bool:
            return any(map(part_names.is_warm_up, site.stack))

        alike = (
            other
            for other, _ in self._observer.stretches
            if (other.stack[-1], other.labels) == (site.stack[-1], site.labels)
        )
        return is_warm_up(site) and not all(map(is_warm_up, alike))

    def _without_surroundings(
        self, parts: dict[Series, Part], steps: list[Series]
    ) -> Iterator[Part]:
        """Yields the parts. One that runs once is no row if it sets up or encloses what repeats."""
        repeated = [s for s, part in parts.items() if part.is_row and s.repeats >= FEWEST_REPEATS]
        rests = {each.rest for each in self._observer.stretches.values()}
        for series, part in parts.items():
            sets_up = any(series.first < each.first for each in repeated)
            encloses = any(series.first < each.first and each.last < series.last for each in steps)
            is_kept = (
                series.repeats >= FEWEST_REPEATS or series in rests or not (sets_up or encloses)
            )
            yield part._replace(is_row=part.is_row and is_kept)

    def _steps(self) -> dict[Series, Part]:
        """Returns the steps of the optimizers, or else the repeats of the outermost loops."""
        observer = self._observer
        found = [each for each in observer.steps.values() if each.repeats >= FEWEST_REPEATS - 1]
        if not found:
            long = [each for each in observer.loops.values() if each.repeats >= FEWEST_REPEATS]
            found = [each for each in long if not {*observer.outer_loops[each]} & {*long}]
            found = [each for each in found if not part_names.is_warm_up(each.site.stack[-1])]
        steps = {
            series: self._part(
                "step",
                Name("step", series.site.labels),
                series,
                part_names.label_of_loop(series.site.stack[-1])
                if series.site in observer.loops
                else "",
                summary.without_transfers,
            )
            for series in found
        }
        work: dict[Call | None, float] = defaultdict(float)  # of each loop, over all its sweep
        for series, part in steps.items():
            work[_place(series)] += _all_work(part) if self._does_work(part) else 0.0
        least = _LEAST_SHARE_OF_A_LOOP * max(work.values(), default=0.0)
        return {
            series: part._replace(is_row=self._does_work(part) and work[_place(series)] >= least)
            for series, part in steps.items()
        }

    def _whole(self, whole: Series) -> Part:
        tallies = [self._observer.timeline.whole]
        return self._part(
            "program", Name("program", {}), whole, "", summary.without_transfers, tallies
        )

    def _lies_outside_its_loops(self, steps: dict[Series, Part]) -> bool:
        """Whether the program's loops are short, and most of its work lies outside them."""
        rows = [series for series, part in steps.items() if part.is_row]
        if any(each.site in self._observer.steps or not each.is_all_traced for each in rows):
            return False
        in_loops = sum(_all_work(steps[each]) for each in rows)
        lines = {
            source.line for each in rows for one in each.traced for source in one.tally.amounts
        }

        def is_other_work(source: Source) -> bool:
            """Leaves out the loops' own lines, whose slow cold call is only their warm-up."""
            return source.line not in lines and summary.without_set_up(source)

        others = summary.summarise([self._observer.timeline.whole], is_other_work).seconds
        return in_loops < _LEAST_SHARE_OF_LOOPS * sum(others)

    def _does_work(self, part: Part) -> bool:
        return part.is_row and (part.call.id not in self._set_up_only or bool(part.why_untimed))

    def _part(
        self,
        kind: Kind,
        name: Name,
        series: Series,
        label: str = "",
        is_counted: summary.Filter = summary.everything,
        tallies: list[Tally] | None = None,
    ) -> Part:
        """Makes a part from a series. `tallies` replace those of its traced repeats, if given."""
        family = f"{kind} {self._names.row_id(name)}"
        self._families[family] += 1
        name = name.numbered(self._families[family])
        traced = series.traced
        tallies = tallies or [each.tally for each in traced]
        complete = [each for each in tallies if not each.lost_records]
        # Repeats that have lost records still show what kind of work it is, but give no figures.
        seen = summary.summarise(tallies, is_counted)
        found = summary.summarise(complete, is_counted)
        why_untimed = _NO_GPU if self._has_faked_tensors or series.totals.unrun_launches else ""
        if seen.only_sets_up:
            self._set_up_only.add(self._names.row_id(name))
        lost, counts = len(tallies) - len(complete), found.counts
        if not self._observer.timeline.knows_memory:
            counts = {n: count for n, count in counts.items() if n not in _COUNTS_OF_MEMORY}
        if why_untimed:
            counts = counts | {"kernels": len(found.launches)}
        call = self._script_call(name, series, label, family)
        self.launches[kind, call.id] = found.launches
        return Part(
            kind=kind,
            call=call,
            is_row=bool(seen.seconds or seen.launches or lost or why_untimed),
            is_selected=self._names.is_selected(name),
            repeats=series.repeats,
            on_device=seen.on_device or bool(lost),
            work_seconds=found.seconds,
            traced_seconds=[each.seconds for each in traced],
            untraced_seconds=series.untraced,
            counts=counts
            | {COMPILATIONS: series.totals.compilations, TUNINGS: series.totals.tunings},
            kernels=found.kernels,
            digest=found.digest if any(each.files for each in complete) else "",
            details=found.details,
            traced_host_seconds=found.host_seconds,
            lines_digest=found.lines_digest,
            lost_repeats=lost,
            why_untimed=why_untimed,
        )

    def _script_call(self, name: Name, series: Series, label: str, family: str) -> ScriptCall:
        stack = series.site.stack
        own = callers.own_files(None, self._setup.project)
        return ScriptCall(
            id=self._names.row_id(name),
            tag=None,
            benchmark=name.benchmark,
            point=name.point,
            line=next((each.line for each in reversed(stack) if each.file == stack[0].file), 1),
            label=label,
            family=family,
            sources=tuple(sorted({*own, *(each.file for each in stack)})),
        )


def _takes_time(part: Part) -> bool:
    """Whether a stretch that uses no tensors takes long enough to be a row."""
    seconds = part.untraced_seconds or part.traced_seconds or [0.0]
    return median(seconds) >= _LEAST_SECONDS_WITH_NO_TENSORS and "part" not in part.call.point.texts


def _place(series: Series) -> Call | None:
    return series.site.stack[-1] if series.site.stack else None


def _all_work(part: Part) -> float:
    """Estimates the seconds of work in all of a part's repeats."""
    return median(part.work_seconds or [0.0]) * part.repeats
