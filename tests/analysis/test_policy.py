"""The policy's table, on made-up findings."""

import itertools
import re
import typing

import pytest
from helpers.harness import ROOT

from orchestrator.analysis.verdicts import confirmation
from orchestrator.analysis.verdicts.finding import Breakage, Finding, Gap, Move, Moves, Time
from orchestrator.analysis.verdicts.policy import RULES, decide, decide_alone
from orchestrator.analysis.verdicts.verdict import Code, Failure, Judgement, Policy
from orchestrator.planning.option_values import ADVISORY_NAMES

pytestmark = pytest.mark.quick

MIB = 2**20
TIMES = {
    "slower": Time(direction="slower", ratio=1.5),
    "faster": Time(direction="faster", gain="clear", ratio=0.5),
    "faster, under the threshold": Time(direction="same", gain="clear", ratio=0.9),
    "same": Time(direction="same", ratio=1.0),
    "unclear": Time(direction="unclear", ratio=1.0),
    "perhaps faster": Time(direction="unclear", gain="possible", ratio=0.9),
    "no GPU": None,
}
GAINS = ("faster", "faster, under the threshold")
# With the code that each gets when nothing pays for it.
PRICES = {
    "allocations": (Move("allocations", 3, 5, ""), "count_rose"),
    "kernels": (Move("kernels", 1, 2, ""), "count_rose"),
    "spills": (Move("spill_bytes", 0, 8, ""), "count_rose"),
    "compilations": (Move("compilations", 1, 3, ""), "count_rose"),
    "a small share of memory": (Move("peak_bytes", 100 * MIB, 110 * MIB, ""), "count_rose"),
    "few bytes of memory": (Move("peak_bytes", 0, MIB, ""), "count_rose"),
    "host time": (Move("host", 65e-6, 77e-6, ""), "slower_host"),
}
HARMS = {
    "much memory": (Move("peak_bytes", 100 * MIB, 111 * MIB, ""), "more_memory"),
    "syncs": (Move("syncs", 0, 1, ""), "count_rose"),
    "graph breaks": (Move("graph_breaks", 0, 1, ""), "count_rose"),
    "error": (Move("error", 1e-7, 1e-3, ""), "less_accurate"),
    "check": (Move("check", 2, 0, ""), "lost_check"),
}
RISES = PRICES | HARMS
CRASH, OTHER_CRASH = Breakage("ValueError"), Breakage("KeyError")
WRONG = Breakage("result", is_gate=True, is_declared=True)
UNTIMEABLE = Breakage("memory growth", is_gate=True)


def row(time="same", *rises, name="g/f/n=1/steady", **fields):
    usual = {"time": TIMES[time], "moves": Moves(tuple(RISES[each][0] for each in rises))}
    if TIMES[time]:
        usual |= {"base_seconds": 1e-4, "new_seconds": 1e-4 * TIMES[time].ratio}
    else:
        usual["gap"] = "other_machine_code"
    return Finding(id=name, benchmark=name.split("/")[1], **usual | fields)


def uncompared(**fields):
    return Finding(id="g/f/n=2/steady", benchmark="f", **fields)


def outcome(finding, *others, **settings):
    verdict = decide([finding, *others], Policy(**settings))[0]
    return verdict.code, verdict.exit_code


def test_each_code_has_one_rule():
    assert sorted(rule.code for rule in RULES) == sorted(typing.get_args(Code))


def test_the_manual_has_the_same_rules_in_the_same_order():
    table = (ROOT / "docs/verdicts.md").read_text().partition("## The rules")[2]
    listed = [
        (code, int(exit_code) > 0)
        for codes, exit_code in re.findall(r"^\| (`.*?) \|.*\| (\d) \|$", table, re.M)
        for code in re.findall(r"\w+", codes)
    ]
    assert listed == [(rule.code, rule.fails) for rule in RULES]


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("slower", ("slower", 1)),
        ("faster", ("faster", 0)),
        ("faster, under the threshold", ("unchanged", 0)),
        ("same", ("unchanged", 0)),
        ("unclear", ("unclear", 0)),
        ("perhaps faster", ("unclear", 0)),
        ("no GPU", ("not_timed", 0)),
    ],
)
def test_the_time_alone(time, expected):
    assert outcome(row(time)) == expected


@pytest.mark.parametrize("rise", RISES)
@pytest.mark.parametrize("time", TIMES)
def test_only_a_clear_gain_pays_for_a_rise_and_never_for_a_harm(time, rise):
    if time == "slower":
        expected = "slower", 1
    elif time in GAINS and rise in PRICES:
        expected = "trade", 0
    else:
        expected = RISES[rise][1], 1
    assert outcome(row(time, rise)) == expected


def test_every_mix_of_rises_times_and_settings_fails_exactly_when_the_table_says():
    mixes = [mix for size in range(3) for mix in itertools.combinations(RISES, size)]
    settings = [(), *((name,) for name in ADVISORY_NAMES)]
    for time, mix, advisory in itertools.product(TIMES, mixes, settings):
        counted = [each for each in mix if RISES[each][0].quantity not in advisory]
        unpaid = [each for each in counted if each in HARMS or time not in GAINS]
        should_fail = (time == "slower" or bool(unpaid)) and advisory != ("all",)
        verdict = decide_alone(row(time, *mix), Policy(advisory=advisory))
        assert verdict.exit_code == should_fail, (time, mix, advisory)
        assert len(verdict.rises) == len(mix), "what rose is shown whether or not it fails"
        for excused in (
            decide_alone(row(time, *mix), Policy(accept=("f",), advisory=advisory)),
            decide_alone(row(time, *mix, baseline="torch"), Policy(advisory=advisory)),
        ):
            assert (excused.code, excused.fails) == (verdict.code, False)


def test_an_advisory_rise_is_shown_as_a_regression():
    verdict = decide_alone(row("same", "syncs"), Policy(advisory=("syncs",)))
    assert (verdict.verdict, verdict.code, verdict.fails) == ("regressed", "advisory", False)


@pytest.mark.parametrize(("host", "code"), [(45e-6, "trade"), (900e-6, "slower_host")])
def test_a_small_gain_on_the_device_does_not_pay_for_a_huge_host_time(host, code):
    assert outcome(row("faster", moves=Moves((Move("host", 20e-6, host, ""),))))[0] == code


def sweep(rise, *times):
    return [row(time, rise, name=f"g/f/n={n}/steady") for n, time in enumerate(times)]


@pytest.mark.parametrize(
    ("rise", "times", "expected"),
    [
        ("allocations", ("same", "faster", "faster"), ("trade_in_sweep", 0)),
        ("allocations", ("unclear", "faster", "faster"), ("unclear", 0)),
        ("allocations", ("same", "faster"), ("count_rose", 1)),
        ("allocations", ("slower", "faster", "faster"), ("slower", 1)),
        ("host time", ("same", "faster", "faster"), ("slower_host", 1)),
        ("syncs", ("same", "faster", "faster"), ("count_rose", 1)),
        ("much memory", ("same", "faster", "faster"), ("more_memory", 1)),
    ],
)
def test_a_count_is_paid_for_by_most_of_the_rows_where_it_rose(rise, times, expected):
    assert outcome(*sweep(rise, *times)) == expected


@pytest.mark.parametrize(
    "others",
    [
        [row("faster", name=f"g/f/n={n}/steady") for n in (2, 3)],
        [row("faster", "kernels", name=f"g/f/n={n}/steady") for n in (2, 3)],
        [row("faster", "allocations", name=f"g/other/n={n}/steady") for n in (2, 3)],
        [row("faster", "allocations", name=f"g/f/n={n}/steady@torch") for n in (2, 3)],
    ],
    ids=["without a price", "at another price", "of another benchmark", "of a competitor"],
)
def test_an_unrelated_gain_pays_for_nothing(others):
    assert outcome(row("same", "allocations"), *others) == ("count_rose", 1)


LIGER = "g/{}/hidden_size=4096/kernel_operation_mode={}/x=1024/steady"
LIGER_FORWARD = LIGER.format("default_forward_fn/call=forward_fn_setup_out", "forward")


@pytest.mark.parametrize(
    ("forward", "other", "is_of_script", "pays"),
    [
        ("g/norm/n=1/steady", "g/norm_backward/n=1/steady", False, True),
        ("g/norm_fwd/steady", "g/norm_fwd_bwd/steady", False, True),
        ("g/norm/direction=forward/steady", "g/norm/direction=backward/steady", False, True),
        ("g/norm/backward=False/steady", "g/norm/backward=True/steady", False, True),
        ("g/a.forward/steady", "g/a.backward/steady", True, True),
        (LIGER_FORWARD, LIGER.format("backward/call=y.backward_do", "backward"), True, True),
        (LIGER_FORWARD, LIGER.format("full", "full"), True, True),
        ("g/norm_bwd/steady", "g/norm_fwd/steady", False, False),
        ("g/norm_fwd/steady", "g/softmax_bwd/steady", False, False),
        ("g/norm/mode=fwd/steady", "g/softmax/mode=bwd/steady", False, False),
        ("g/norm_fwd/n=1/steady", "g/norm_bwd/n=2/steady", False, False),
        ("g/norm_fwd/steady", "other/norm_bwd/steady", False, False),
        ("g/norm_fwd/steady", "g/norm_bwd/steady@torch", False, False),
        ("g/attention/mask=causal/steady", "g/attention/mask=full/steady", False, False),
        ("g/forward/call=a.forward/steady", "g/backward/call=b.backward/steady", True, False),
    ],
)
def test_only_its_own_backward_pays_for_a_forward(forward, other, is_of_script, pays):
    risen = row("same", "allocations", name=forward, is_of_script=is_of_script)
    found = outcome(risen, row("faster", name=other, is_of_script=is_of_script))
    assert found == (("trade_for_backward", 0) if pays else ("count_rose", 1))


@pytest.mark.parametrize(
    ("forward", "rise", "backward", "code"),
    [
        ("same", "a small share of memory", "faster, under the threshold", "trade_for_backward"),
        ("same", "allocations", "perhaps faster", "count_rose"),
        ("slower", "allocations", "faster", "slower"),
        ("same", "much memory", "faster", "more_memory"),
        ("same", "host time", "faster", "slower_host"),
        ("same", "syncs", "faster", "count_rose"),
    ],
)
def test_a_backward_pays_for_counts_and_for_no_harm_to_inference(forward, rise, backward, code):
    assert outcome(row(forward, rise), row(backward, name="g/f_bwd/n=1/steady"))[0] == code


def test_a_backward_must_gain_more_than_its_forward_may_have_lost():
    forward = row("unclear", "allocations", new_seconds=2e-4)
    assert outcome(forward, row("faster", name="g/f_bwd/n=1/steady"))[0] == "count_rose"


def test_a_backward_that_two_forwards_could_claim_pays_for_neither():
    names = ("g/ours/mode=fwd/steady", "g/theirs/mode=fwd/steady", "g/grad/mode=bwd/steady")
    ours, theirs, backward = (
        row(*found, name=name, is_of_script=True)
        for name, found in zip(names, [("same", "allocations"), (), ("faster",)], strict=True)
    )
    assert outcome(ours, backward)[0] == "trade_for_backward"
    assert outcome(ours, theirs, backward)[0] == "count_rose"


@pytest.mark.parametrize(
    ("base", "new", "beside_others", "alone"),
    [
        (None, CRASH, ("broke", 3), ("broke", 3)),
        (None, WRONG, ("gate_failed", 3), ("gate_failed", 3)),
        (None, UNTIMEABLE, ("gate_failed", 3), ("gate_failed", 3)),
        (CRASH, None, ("mended", 0), ("mended", 0)),
        (WRONG, None, ("mended", 0), ("mended", 0)),
        (CRASH, CRASH, ("broken_on_both", 0), ("broke", 3)),
        (UNTIMEABLE, UNTIMEABLE, ("broken_on_both", 0), ("gate_failed", 3)),
        (OTHER_CRASH, CRASH, ("broke", 3), ("broke", 3)),
        (CRASH, WRONG, ("gate_failed", 3), ("gate_failed", 3)),
        (WRONG, WRONG, ("gate_failed", 3), ("gate_failed", 3)),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"advisory": ("all",)}, {"accept": ("*",)}], ids=str)
def test_blame_which_no_setting_changes(base, new, beside_others, alone, settings):
    broken = uncompared(base_breakage=base, new_breakage=new)
    assert outcome(broken, row(), **settings) == beside_others
    assert outcome(broken, row(name="elsewhere/f/steady"), **settings) == alone


def test_a_competitor_that_was_already_wrong_is_not_the_change_s_fault():
    broken = uncompared(base_breakage=WRONG, new_breakage=WRONG, baseline="torch")
    assert outcome(broken, row()) == ("broken_on_both", 0)


GAPS = {
    "changed_conditions": ("incomparable", 1),
    "other_conditions": ("not_compared", 0),
    "same_machine_code": ("same_machine_code", 0),
    "other_machine_code": ("not_timed", 0),
    "no_history": ("not_compared", 0),
    "budget": ("not_measured", 0),
    "skipped": ("not_compared", 0),
    "vanished": ("vanished", 3),
    "removed": ("removed", 0),
    "added": ("added", 0),
}


@pytest.mark.parametrize("gap", typing.get_args(Gap))
def test_a_gap_fails_only_if_the_change_made_it(gap):
    assert outcome(uncompared(gap=gap)) == GAPS[gap]
    assert outcome(uncompared(gap=gap), accept=("f",))[1] == 0
    assert outcome(uncompared(gap=gap), advisory=("all",))[1] == (3 if gap == "vanished" else 0)


def test_a_row_is_not_called_unchanged_while_its_host_time_is_in_doubt_or_missing():
    doubt = Moves(doubts=(PRICES["host time"][0],))
    assert outcome(row(moves=doubt)) == ("maybe_slower", 0)
    assert outcome(row(lacks_host_time=True)) == ("unclear", 0)
    assert outcome(row("faster", moves=doubt)) == ("faster", 0)
    assert outcome(row(moves=doubt), advisory=("host",)) == ("unchanged", 0)


def test_a_count_that_fell_is_an_improvement():
    assert outcome(row(moves=Moves(falls=(Move("kernels", 2, 1, ""),)))) == ("leaner", 0)


def test_the_worst_exit_code_is_the_command_s():
    slower, broke = decide([row("slower"), uncompared(new_breakage=CRASH)], Policy())
    blamed, excused = (Failure(id="g.py", summary="", message="", fails=f) for f in (True, False))
    judgements = [([], [excused]), ([slower], [excused]), ([slower, broke], []), ([], [blamed])]
    assert [Judgement(*each).exit_code for each in judgements] == [0, 1, 3, 3]


@pytest.mark.parametrize(
    ("stored", "live", "expected"),
    [
        (row("slower"), row("slower"), ("confirmed", 1)),
        (row("slower"), row("same"), ("cleared", 0)),
        (row("slower"), row("faster"), ("cleared", 0)),
        (row("slower"), row("unclear"), ("stands", 1)),
        (row("slower"), row("unclear", "kernels"), ("stands", 1)),
        (row("slower"), uncompared(gap="budget"), ("stands", 1)),
        (row("slower"), uncompared(base_breakage=CRASH), ("stands", 1)),
        (row("slower"), None, ("stands", 1)),
        (row("slower"), uncompared(new_breakage=CRASH), (None, 3)),
        (row("same", "allocations"), row("unclear"), ("cleared", 0)),
        (row("same", "host time"), row("same"), ("stands", 1)),
        (row("same", "host time"), row("same", new_host_seconds=1e-5), ("cleared", 0)),
    ],
)
def test_only_a_clear_second_measurement_clears_a_stored_regression(stored, live, expected):
    policy = Policy(advisory=("kernels",))
    settled = confirmation.settle(decide_alone(stored, policy), live and decide_alone(live, policy))
    assert (settled.confirmation, settled.exit_code) == expected


def test_a_stored_row_whose_count_rose_is_measured_again_with_its_whole_sweep():
    rows = [row("same", "compilations"), row(name="g/f/n=2/steady"), row(name="g/f_bwd/n=2/steady")]
    wanted = confirmation.needing_confirmation(decide([*rows, row(name="g/b/steady")], Policy()))
    assert [each.id for each in wanted] == [each.id for each in rows]
