"""How host times and a sweep's compiled variants become findings."""

import pytest
from helpers.sample_rows import make_row, neighbours_with

from orchestrator.analysis.paired import priors
from orchestrator.analysis.verdicts import host_time
from orchestrator.analysis.verdicts.finding import Finding, Time
from orchestrator.analysis.verdicts.host_time import Pairing
from orchestrator.analysis.verdicts.kernel_variants import kernel_variants
from orchestrator.analysis.verdicts.policy import decide
from orchestrator.analysis.verdicts.verdict import Policy

pytestmark = pytest.mark.quick


def on_host(microseconds, device=2, timer="cupti"):
    seconds = [each * 1e-6 for each in microseconds]
    return make_row(
        timer=timer, seconds=device * 1e-6, host_seconds=seconds[0], process_host_seconds=seconds
    )


def kind(moves):
    return next((name for name, found in moves._asdict().items() if found), None)


@pytest.mark.parametrize(
    ("base", "new", "pairing", "expected"),
    [
        ([65], [66], Pairing(24), None),
        ([65], [77], Pairing(24), "doubts"),
        ([65, 65], [77, 76], Pairing(24), "rises"),
        ([65], [77], Pairing(is_provisional=True), "rises"),
        ([65, 65], [77, 64], Pairing(24), "doubts"),
        ([65] * 4, [77, 64, 65, 66], Pairing(24), None),
        ([65] * 2, [72] * 2, Pairing(24), "doubts"),
        ([65] * 4, [72] * 4, Pairing(24), "rises"),
        ([65] * 4, [71] * 4, Pairing(24), None),
        ([20], [300], Pairing(100), "rises"),
        ([528], [821], Pairing(24), "doubts"),
        ([5] * 4, [6.5] * 4, Pairing(), None),
        ([77], [65], Pairing(), "falls"),
        ([65], [77], Pairing(is_same_code=True), None),
        ([20], [300], Pairing(is_same_code=True), "doubts"),
        ([20] * 3, [300] * 3, Pairing(is_same_code=True), "rises"),
        ([65] * 2, [77] * 2, Pairing(took_turns=False), None),
        ([65], [105], Pairing(took_turns=False), "doubts"),
        ([20], [300], Pairing(took_turns=False), "rises"),
    ],
)
def test_host_time_side_by_side(base, new, pairing, expected):
    assert kind(host_time.side_by_side(on_host(base), on_host(new), 0.01, pairing)) == expected


@pytest.mark.parametrize(
    ("new", "options", "threshold", "expected"),
    [
        (80, {"device": 500}, 0.01, None),
        (600, {"device": 500}, 0.01, "rises"),
        (56, {}, 0.5, None),
        (56, {"device": 0, "timer": "compile-only"}, 0.01, None),
        (80, {"device": 0, "timer": "compile-only"}, 0.01, "rises"),
    ],
)
def test_host_time_counts_only_where_it_can_be_felt(new, options, threshold, expected):
    rows = on_host([40] * 4, **options), on_host([new] * 4, **options)
    assert kind(host_time.side_by_side(*rows, threshold, Pairing())) == expected


@pytest.mark.parametrize(("new", "expected"), [(42, None), (50, "doubts"), (300, "rises")])
def test_between_stored_runs_a_moderate_rise_is_only_a_suspicion(new, expected):
    assert kind(host_time.since(on_host([40]), on_host([new]), 0.01)) == expected


def test_rows_whose_code_is_the_same_show_how_noisy_the_host_is():
    rows = on_host([65] * 2), on_host([76] * 2)
    for noise, expected in ((0.005, "rises"), (0.06, "doubts")):
        prior = priors.of_host_beside(
            neighbours_with([[noise], [-noise], [noise]]), priors.Neighbours()
        )
        assert kind(host_time.side_by_side(*rows, 0.01, Pairing(24, prior=prior))) == expected


def launching(name="k", n="i32", tuned=None, **constexprs):
    kernel = {"name": name, "arguments": {"x": "*fp32", "n": n}, "constexprs": constexprs}
    autotune = {"autotune": {name: f"{tuned}: {constexprs[tuned]}, num_warps: 4"}} if tuned else {}
    return make_row(kernel_details=[kernel], **autotune)


def judged(base, new, faster=()):
    """Rows that are in both lists are compared. Any more of NEW's were added."""
    ids = [f"g/f/n={n}/steady" for n in range(len(new))]
    findings = [
        Finding(
            id=name,
            benchmark="f",
            time=Time(direction="faster", gain="clear") if n in faster else Time(direction="same"),
            variants=kernel_variants(base[n], new[n]) if n < len(base) else (),
        )
        for n, name in enumerate(ids)
    ]
    return decide(findings, Policy())


def codes(*arguments, **options):
    return [each.code for each in judged(*arguments, **options)]


@pytest.mark.parametrize("name", ["k", "renamed"])
def test_a_kernel_that_is_compiled_for_each_length_fails_and_names_the_argument(name):
    verdicts = judged([launching(D="8")] * 3, [launching(name, D="8", tokens=t) for t in "357"])
    assert [each.code for each in verdicts] == ["unchanged", "count_rose", "count_rose"]
    assert "rose from 1 to 3, one for each value of tokens (3; 5; 7)" in verdicts[1].reason


def test_an_argument_that_is_specialised_again_is_named_too():
    verdicts = judged([launching()] * 2, [launching(), launching(n="i32, divisible by 16")])
    assert "value of n (i32; i32, divisible by 16)" in verdicts[1].reason


@pytest.mark.parametrize(
    ("base", "new"),
    [
        ([launching(tuned="B", B="64")] * 3, [launching(tuned="B", B=b) for b in "124"]),
        ([launching(B=b) for b in "12"], [launching(B=b) for b in "1248"]),
        ([launching(B=b) for b in "112"], [launching(B=b) for b in "488"]),
        ([launching(B=b) for b in "124"], [launching(B=b, FLAG="True") for b in "124"]),
    ],
    ids=["the autotuner's choices", "added sizes", "as many as before", "a constant flag"],
)
def test_these_are_no_extra_compilations(base, new):
    assert set(codes(base, new)) == {"unchanged"}


def test_a_second_variant_that_makes_its_rows_faster_is_their_price_alone():
    new = [launching(LARGE=str(n < 2)) for n in range(5)]
    assert codes([launching()] * 5, new, faster=[0]) == ["trade", *["unchanged"] * 4]


def test_a_kernel_may_gain_an_integer_that_triton_specialises():
    def with_groups(specialisation):
        row = launching()
        row["kernel_details"][0]["arguments"]["groups"] = specialisation
        return row

    new = [with_groups(each) for each in ("the constant 1", "i32", "i32, divisible by 16")]
    assert codes([launching()] * 3, new) == ["unchanged"] * 3
