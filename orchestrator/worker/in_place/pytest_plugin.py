"""Makes each test's own call a part, without its fixtures. It is imported once pytest has been."""

import contextlib
import inspect
import os
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

from orchestrator.protocol.cases import Setup
from orchestrator.protocol.replies import Broken
from orchestrator.worker import clock, user_code
from orchestrator.worker.compilers import launches
from orchestrator.worker.error_reports import describe
from orchestrator.worker.in_place import lines
from orchestrator.worker.in_place.observer import Observer
from orchestrator.worker.in_place.project_clock import ProjectClock
from orchestrator.worker.in_place.series import Series
from orchestrator.worker.in_place.sites import Call, Site
from orchestrator.worker.loading.params import text_of
from orchestrator.worker.reach import recorder
from orchestrator.worker.refusal import Refusal
from orchestrator.worker.scripts import naming
from orchestrator.worker.scripts.row_names import Name

Wrapper = Generator[None, Any, None]

# A test's warm calls stop at whichever comes first, so that a slow test is repeated only once.
_MOST_REPEATS = 9
_SECONDS_OF_REPEATS = 0.5
_LAST_LINES = 5  # of an error in collecting, which hold its place
_around = sys.modules["pytest"].hookimpl(hookwrapper=True, tryfirst=True)
_innermost = sys.modules["pytest"].hookimpl(hookwrapper=True, trylast=True)


@dataclass(eq=False)
class Test:
    """What is known of one test."""

    name: Name
    series: Series
    source: str  # a digest of its function
    is_run: bool = False
    entries: list[str] = field(default_factory=list)  # the shapes in each call of the project
    failure: Broken | None = None
    has_failed_to_launch: bool = False  # the error came from a Triton kernel's launch
    skip: str = ""
    warm_seconds: list[float] = field(default_factory=list)  # in the project's code


class Plugin:
    def __init__(
        self,
        observer: Observer,
        setup: Setup,
        repeats_tests: bool,
        is_wanted: Callable[[str, Name], bool],
        note_collected: Callable[[list[Any]], None],
        earlier_tests: dict[str, Test],
    ) -> None:
        """`note_collected` may turn the observer off, and the plugin then does nothing.

        `earlier_tests` are those of the sessions that this process has already run.
        """
        self._observer, self._setup, self._repeats_tests = observer, setup, repeats_tests
        self._is_wanted, self._note_collected = is_wanted, note_collected
        self.tests = earlier_tests
        self.fatal_error: BaseException | None = None  # that has stopped pytest

    @_around  # type: ignore[untyped-decorator]
    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        if getattr(config.option, "numprocesses", None):  # xdist's workers would not be seen
            config.option.numprocesses = 0
        self._observer.set_test("")
        self._observer.timeline.follow_lines(False)
        yield

    @_around  # type: ignore[untyped-decorator]
    def pytest_collection(self, session: Any) -> Wrapper:
        """Drops the paths that BASE lacks, so that a file new in NEW does not stop the others."""
        given = session.config.args
        found = [each for each in given if os.path.exists(each.partition("::")[0])]
        if found and self._setup.side.startswith("base") and not session.config.option.pyargs:
            given[:] = found
        yield

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed and not self.fatal_error:
            said = str(report.longrepr).strip().splitlines()[-_LAST_LINES:]
            cause = said[-1].removeprefix("E").strip()
            self.fatal_error = Refusal(
                "\n".join([f"pytest cannot load {report.nodeid}: {cause}", *said])
            )

    @_around  # type: ignore[untyped-decorator]
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> Wrapper:
        yield
        self._note_collected(items)
        if not self._observer.is_on:
            return
        config.option.maxfail = 0  # or the tests after a failure would seem to have vanished
        names = [_name(item, with_id=False) for item in items]
        alike = Counter(map(repr, names))
        for item, name in zip(items, names, strict=True):
            if alike[repr(name)] > 1:
                name = _name(item, with_id=True)
            lines.add_test_file(file := str(item.path))
            call = Call(file, (item.location[1] or 0) + 1, name.benchmark)
            site = Site((call,), name.labels, {}, item.nodeid, 0.0)
            self.tests[item.nodeid] = Test(name, Series(site), _source_digest(item))
        items[:] = [e for e in items if self._is_wanted(e.nodeid, self.tests[e.nodeid].name)]

    @_around  # type: ignore[untyped-decorator]
    def pytest_runtest_protocol(self, item: Any) -> Wrapper:
        if self._observer.is_on and item.nodeid in self.tests:
            self.tests[item.nodeid].is_run = True
            self._observer.take_turns(has_new_part=True)
        with self._recorded_as(item.nodeid):
            yield

    @_around  # type: ignore[untyped-decorator]
    def pytest_fixture_setup(self, fixturedef: Any) -> Wrapper:
        is_shared = fixturedef.scope != "function"
        with self._recorded_as(None) if is_shared else contextlib.nullcontext():
            yield

    def _recorded_as(self, test: str | None) -> contextlib.AbstractContextManager[None]:
        """Has what runs inside recorded as this test's, for --affected."""
        if recorder.current and self._observer.is_on:
            return recorder.current.in_test(test)
        return contextlib.nullcontext()

    @_innermost  # type: ignore[untyped-decorator]
    def pytest_runtest_call(self, item: Any) -> Wrapper:
        if not (self._observer.is_on and (test := self.tests.get(item.nodeid))):
            yield
            return
        with self._traced(test):
            outcome = yield
        if self._repeats_tests and not outcome.excinfo:
            # Its outcome stands, since a test need not pass a second time.
            with contextlib.suppress(Exception, sys.modules["pytest"].fail.Exception):
                self._repeat(test, item.runtest)

    @contextlib.contextmanager
    def _traced(self, test: Test) -> Iterator[None]:
        observer, timeline = self._observer, self._observer.timeline
        start, test.entries = timeline.moment(traces=True), []
        observer.set_test(test.series.site.test, test.entries)
        timeline.follow_lines(True)
        try:
            yield
        finally:
            timeline.follow_lines(False)
            observer.set_test("")
        test.series = Series(test.series.site)  # of a test that runs again, the last run
        test.series.add(timeline, (start, timeline.moment()), allows_gaps=True)

    def _repeat(self, test: Test, run: Callable[[], None]) -> None:
        """Takes the time of a test's warm calls, and then traces one more for its counts."""
        timeline, samples = self._observer.timeline, list[float]()
        timeline.moment(traces=False)
        stopwatch, began = ProjectClock(timeline.stopwatch), clock.monotonic()
        for _ in range(_MOST_REPEATS):
            samples.append(stopwatch.seconds_of(run))
            if clock.monotonic() >= began + _SECONDS_OF_REPEATS:
                break
        if torch := sys.modules.get("torch"):
            torch.manual_seed(0)  # since the sides may have made other numbers of repeats
        with self._traced(test):
            run()
        test.warm_seconds = samples

    @_around  # type: ignore[untyped-decorator]
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Wrapper:
        report = (yield).get_result()
        if not (self._observer.is_on and (test := self.tests.get(item.nodeid))):
            return
        if report.when == "setup":
            test.failure, test.skip = None, ""
        if report.skipped:
            is_expected = hasattr(report, "wasxfail")
            test.skip = "it is expected to fail" if is_expected else str(call.excinfo.value)
            test.skip = test.skip or "it skipped itself"
        elif report.failed and not call.excinfo:
            test.failure = test.failure or Broken(str(report.longrepr), "")
        elif report.failed and not test.failure:
            test.failure = describe(call.excinfo.value, self._setup, only_compiled=False)
            test.has_failed_to_launch = bool(launches.kernel_that_raised(call.excinfo.tb))
            if test.failure.is_device_fault:
                self.fatal_error = call.excinfo.value
                item.session.shouldstop = "the GPU has faulted"


def _name(item: Any, with_id: bool) -> Name:
    """Names a test's row by its parameters, since pytest only numbers those with no plain value."""
    owners = item.nodeid.partition("[")[0].split("::")
    file = os.path.splitext(user_code.short(str(item.path)))[0]
    labels: dict[str, Any] = {"file": file.replace(os.sep, ".")}
    if spec := getattr(item, "callspec", None):
        own = [naming.labels({name: value}) for name, value in spec.params.items()]
        labels = labels | {name: label for each in own for name, label in each.items()}
        if with_id or not all(own) or _has_custom_id(spec.id, spec.params, labels):
            labels["id"] = spec.id
    return Name(".".join(owners[1:]) or "test", labels)


def _has_custom_id(test_id: str, params: dict[str, Any], labels: dict[str, Any]) -> bool:
    """Whether the author has given this case a name of their own."""
    texts = [*map(text_of, labels.values()), *params]
    words = {word for text in texts for word in re.findall(r"[A-Za-z]+", text)}
    return not words.issuperset(re.findall(r"[A-Za-z]+", test_id))


def _source_digest(item: Any) -> str:
    code = getattr(inspect.unwrap(getattr(item, "function", _name)), "__code__", None)
    plain = [each for each in code.co_consts if type(each) in (int, str)] if code else []
    return f"{zlib.crc32(repr((code and code.co_code, plain)).encode()):08x}"
