"""What a worker reports of a program that calls no timer, and so is timed where it stands."""

import re
from typing import Literal, NamedTuple

from orchestrator.protocol.details import Details, KernelDetail
from orchestrator.protocol.replies import Broken, Software
from orchestrator.protocol.scripts import ScriptCall

Kind = Literal["stretch", "test", "range", "step", "program"]

_TEST_CODE = re.compile(r"(^|/)(tests?|testing|unit_?tests?)/|(^|/)(conftest|test_.*|.*_test)\.py$")


def is_test_code(path: str) -> bool:
    """Whether a file belongs to a project's tests. `path` is relative to the project's root."""
    return bool(_TEST_CODE.search(path))


class Part(NamedTuple):
    """A part of the program that could be a row. Each list has a sample for each repeat."""

    kind: Kind
    call: ScriptCall  # names it, and pairs it with the other side's
    is_row: bool  # it does tensor work, and is neither set-up nor a shell around other parts
    is_selected: bool
    repeats: int
    on_device: bool
    work_seconds: list[float]  # of its kernels, or with none of its operators
    traced_seconds: list[float]  # by the wall clock, in the same repeats
    # By the wall clock, in the other repeats. Of a test, only the project's share.
    untraced_seconds: list[float]
    counts: dict[str, int]
    kernels: list[KernelDetail]
    digest: str  # of the project's files that it ran, and of the work that they launched
    details: Details = Details()
    traced_host_seconds: float = 0.0  # of one repeat, outside CUDA
    lines_digest: str = ""  # of the text of the project's lines that ran in that one
    lost_repeats: int = 0  # whose traces lacked records
    why_untimed: str = ""  # if its times would mean nothing
    test: str = ""  # pytest's id of the test that it is, or lies in
    test_inputs: str = ""  # a digest of what that test hands to the project's code
    test_failure: Broken | None = None
    test_skip: str = ""

    @property
    def is_only_compiled(self) -> bool:
        """Whether it launches a Triton kernel where there is no GPU."""
        return "compiled" in self.details


class Report(NamedTuple):
    """All that one run of a program has found."""

    parts: list[Part]
    software: Software
    finds_cupti_denied: bool = False  # it has found that CUPTI is denied, or held by another tool
    lacks_cupti: bool = False  # it was run with that knowledge

    @property
    def has_rows(self) -> bool:
        return any(each.is_row or not each.is_selected for each in self.parts)
