"""What the last job makes of its shards' verdicts."""

import pytest

from orchestrator.analysis.verdicts.finding import Finding, Move, Moves, Time
from orchestrator.analysis.verdicts.kernel_variants import KernelVariants
from orchestrator.analysis.verdicts.policy import decide
from orchestrator.analysis.verdicts.verdict import Coverage, Judgement, Policy, Verdict
from orchestrator.errors import Error
from orchestrator.workflows.ci import joined_verdicts

BROKEN = Verdict(id="g/a/steady", benchmark="a", verdict="inconclusive", code="broken_on_both")


def joined(parts):
    return joined_verdicts.joined(parts, Policy())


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


@pytest.mark.parametrize(
    ("gains", "alone", "together"),
    [
        ((["none"], ["clear", "clear"]), [1, 0], 0),
        ((["none", "clear", "clear"], ["none", "none", "none"]), [0, 1], 1),
    ],
)
def test_a_count_is_judged_over_the_whole_sweep_however_it_was_dealt(gains, alone, together):
    rise = Moves((Move("allocations", 1, 2, ""),))
    shards = [
        [
            Finding(
                id=f"g/f/shard={shard}/n={n}/steady",
                benchmark="f",
                time=Time(direction="same", gain=gain),
                moves=rise,
            )
            for n, gain in enumerate(of_shard)
        ]
        for shard, of_shard in enumerate(gains)
    ]
    parts = [Judgement(decide(each, Policy()), findings=each) for each in shards]
    assert [each.exit_code for each in parts] == alone
    assert joined(parts).exit_code == together
    assert joined(parts).verdicts == decide([*shards[0], *shards[1]], Policy())


def compiled_for(n, *, base, new):
    variants = KernelVariants("k", *(frozenset({frozenset({("N", v)})}) for v in (base, new)))
    level = Time(direction="same")
    return Finding(id=f"g/f/n={n}/steady", benchmark="f", time=level, variants=(variants,))


@pytest.mark.parametrize(
    ("before", "after", "alone", "together"),
    [
        (["a", "a"], ["a", "b"], [0, 0], 1),
        (["aa", "bc"], ["ab", "bb"], [1, 0], 0),
    ],
    ids=["no shard sees two lengths", "another shard saves more than this one adds"],
)
def test_compilations_are_counted_over_all_shards(before, after, alone, together):
    shards = [
        [
            compiled_for(f"{shard}.{n}", base=base, new=new)
            for n, (base, new) in enumerate(zip(before[shard], after[shard], strict=True))
        ]
        for shard in (0, 1)
    ]
    parts = [Judgement(decide(each, Policy()), findings=each) for each in shards]
    assert [each.exit_code for each in parts] == alone
    assert joined(parts).exit_code == together
