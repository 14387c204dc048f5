"""What the last job makes of its shards' verdicts."""

import pytest

from orchestrator.analysis.verdicts.verdict import Coverage, Judgement, Verdict
from orchestrator.errors import Error
from orchestrator.workflows.ci.joined_verdicts import joined

BROKEN = Verdict(id="g/a/steady", benchmark="a", verdict="inconclusive", code="broken_on_both")


def compared(group):
    return Verdict(id=f"{group}/b/steady", benchmark="b", verdict="unchanged", time="same")


def test_a_row_that_breaks_on_both_sides_passes_only_if_its_group_works_in_some_shard():
    assert joined([Judgement([BROKEN]), Judgement([compared("g")])]).exit_code == 0
    with pytest.raises(Error, match="no row of g could be compared"):
        joined([Judgement([BROKEN]), Judgement([compared("other")])])


def test_shards_that_all_had_nothing_do_not_pass():
    with pytest.raises(Error, match="nothing that was selected could run"):
        joined([Judgement([]), Judgement([])])


def test_code_is_unreached_only_if_no_shard_runs_it():
    first = Coverage(why="", skipped=("g/a/steady",), unreached=("f.py::a", "f.py::b"))
    second = Coverage(why="", unreached=("f.py::b", "f.py::c"))
    whole = joined([Judgement([], coverage=first), Judgement([], coverage=second)]).coverage
    assert (whole.skipped, whole.unreached) == (("g/a/steady",), ("f.py::b",))
