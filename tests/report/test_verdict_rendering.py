"""A verdict is read at a glance, a user's text stays text, and markdown keeps to a size limit."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from orchestrator.analysis.verdicts.finding import Move
from orchestrator.analysis.verdicts.verdict import Failure, Judgement, Verdict
from orchestrator.report.progress import Progress
from orchestrator.report.verdicts.markdown import as_markdown
from orchestrator.report.verdicts.renderers import RENDERERS
from orchestrator.report.verdicts.wording import what_moved
from orchestrator.runner.events import VisitBegun, VisitsPlanned

pytestmark = pytest.mark.quick

hostile = st.lists(
    st.sampled_from([*"`*_|#-&~1. aé", "<b>", "[x](y)", "</details>", "```", "&amp;"]),
    min_size=1,
).map(lambda parts: "".join(parts).strip() or "a")
FOR_PEOPLE = pytest.mark.parametrize("form", ["table", "markdown"])


def verdict(name, outcome="regressed", **fields):
    usual = {"fails": True, "code": "slower", "time": "slower"} if outcome == "regressed" else {}
    return Verdict(id=name, benchmark=name, verdict=outcome, **usual | fields)


def rendered(form, *verdicts, failures=()):
    return RENDERERS[form](Judgement(verdicts, failures))


def shown_text(markdown):
    """What a reader sees in each cell, item or block. Markup that crept in would be missing."""
    return [
        "".join(c.content for c in token.children if c.type in ("text", "code_inline"))
        if token.children
        else token.content.strip()
        for token in MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
        if token.type in ("inline", "fence", "code_block")
    ]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(hostile)
def test_markdown_shows_a_users_text_as_it_is(text):
    rows = [verdict("first", reason=text, command=text), verdict(text, "improved", reason=text)]
    failure = Failure(id="g.py", summary=text, message=text)
    shown = shown_text(rendered("markdown", *rows, failures=[failure]))
    assert shown.count(text) >= 3 and f"improved {text}" in shown


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(hostile.filter(lambda text: "/" not in text))
def test_a_parameter_s_value_stays_text_in_its_cell(text):
    rows = [verdict(f"g/f/n={each}/steady") for each in (text, "other")]
    assert text in shown_text(rendered("markdown", *rows))


def test_a_mention_is_set_as_code():
    assert "- `ping @team`" in rendered("markdown", verdict("a", reason="ping @team"))


def test_the_table_spells_out_escapes_and_leaves_brackets_alone():
    text = rendered("table", verdict("[red]a[/red]\x1b[2J", reason="one\ntwo"))
    assert r"[red]a[/red]\x1b[2J" in text
    assert r"one\ntwo" in text


def test_a_live_verdict_shows_its_interval_in_every_format():
    row = verdict("a", ratio=1.03, interval=(1.02, 1.045))
    assert "+2.0% to +4.5%" in rendered("table", row)
    assert "+2.0% to +4.5%" in rendered("markdown", row)
    assert json.loads(rendered("json", row))["rows"][0]["interval"] == [1.02, 1.045]


def test_markdown_drops_the_least_important_rows_to_fit_and_says_so():
    rows = [verdict(f"é{n}", "unchanged") for n in range(300)] + [verdict("slow", command="run it")]
    text = as_markdown(Judgement(rows), max_bytes=2000)
    assert 1900 < len(text.encode()) <= 2000
    assert "1 regressed, 300 unchanged" in text
    assert "run it" in text
    assert text.endswith(
        f"</details>\n\nRows left out to fit the size limit: {300 - text.count('é')}.\n"
    )


ALLOCATIONS, MEMORY = Move("allocations", 3, 5, ""), Move("peak_bytes", 100e6, 106e6, "")


@pytest.mark.parametrize(
    ("time", "ratio", "rises", "expected"),
    [
        ("faster", 0.42, (ALLOCATIONS, MEMORY), "58% faster; 2 more allocations, 6% more memory"),
        ("faster", 0.038, (Move("peak_bytes", 2e3, 134e3, ""),), "26x faster; 132 kB more memory"),
        ("slower", 1.031, (), "3.1% slower"),
        ("same", 1.0, (Move("error", 1e-7, 3e-3, ""),), "error 1e-07 -> 0.003"),
        ("same", 1.0, (Move("host", 65e-6, 77e-6, ""),), "18% more host time"),
        ("same", 1.0, (Move("host", 18e-6, 299e-6, ""),), "17x the host time"),
        ("unclear", 0.98, (Move("kernels", 1, 2, ""),), "-2.0%; 1 more kernel"),
    ],
)
def test_a_row_is_labelled_with_the_figures_that_moved(time, ratio, rises, expected):
    assert what_moved(verdict("a", time=time, ratio=ratio, rises=rises)) == expected


def sweep():
    def slower(n):
        return verdict(
            f"script/norm/dtype=bf16/n={n}/steady",
            ratio=1 + n / 10_000,
            reason=f"time rose {n / 100}% over 1 process pair",
            explanations=(f"kernel k at lib.py:3: {n} us -> {2 * n} us; n lost its divisibility",),
            command=f"ab --filter n={n}",
        )

    calm = [verdict(f"script/norm/dtype=fp32/n={n}/steady", "unchanged") for n in range(7)]
    return [*calm, *map(slower, (1024, 4096, 512))]


@FOR_PEOPLE
def test_a_sweep_is_one_block_that_says_what_is_shared_once(form):
    text = rendered(form, *sweep())
    assert "ailed: 3 rows got slower" in text.splitlines()[0]
    for once in ("script/norm", "dtype=bf16", "lost its divisibility", "time rose", "ab --filter"):
        assert text.count(once) == 1, once
    assert "n=4096 and 2 more: kernel k" in text
    assert "also 7 unchanged" in text and "fp32" not in text
    assert text.index("512") < text.index("1024") < text.index("4096")


@FOR_PEOPLE
def test_a_cause_that_two_benchmarks_share_is_given_under_the_first(form):
    causes = {"f": ("kernel k1: 5 us -> 9 us",), "g": ("kernel k1: 7 us -> 8 us", "kernel k2: new")}
    text = rendered(form, *(verdict(f"s/{n}/steady", explanations=causes[n]) for n in causes))
    assert (text.count("kernel k1"), text.count("kernel k2")) == (1, 1)
    assert "1 cause as in s/f" in text


def test_many_added_benchmarks_are_only_counted_in_the_table():
    added = [verdict(f"g/new{n}/steady", "added", code="added") for n in range(9)]
    assert "g/new7/steady" in rendered("table", *added[:8])
    text = rendered("table", verdict("g/old/steady"), *added)
    assert "regressed: g/old/steady" in text
    assert "9 benchmarks have added rows" in text
    assert "g/new" not in text


def test_markdown_has_no_empty_column():
    lines = [line for line in rendered("markdown", *sweep()).splitlines() if line.startswith("|")]
    assert lines[0] == "| n | change |"


@FOR_PEOPLE
def test_an_error_that_many_rows_share_is_said_once(form):
    ids = [f"g/f/n={n}/steady" for n in range(5)]
    rows = [verdict(name, "inconclusive", code="broke", fails=True) for name in ids]
    errors = [f"TypeError: no argument {n}" for n in range(5)]
    failures = [
        Failure(id=name, side="new", summary=error, message=error)
        for name, error in zip(ids, errors, strict=True)
    ]
    text = rendered(form, *rows, failures=failures)
    assert "ailed: 5 rows broke" in text.splitlines()[0]
    assert text.count("TypeError") == 1 and "(5 failures alike) on new" in text
    assert "all 5 rows" in text and "n=3" not in text


@FOR_PEOPLE
def test_the_headline_counts_what_was_not_timed_checked_or_traced(form):
    rows = [
        verdict("a", "inconclusive", code="not_timed"),
        verdict("b", "unchanged", code="same_machine_code", checked="none"),
        verdict("c", "unchanged", code="unchanged", checked="none", untraced=True),
    ]
    outcome, tally, *_ = filter(None, rendered(form, *rows).splitlines())
    assert outcome.lower().endswith("passed")
    assert tally.startswith(
        "1 not timed, 1 unchanged (not timed), 1 unchanged; 2 not checked; 1 timed without CUPTI"
    )


def test_progress_claims_no_total_that_is_not_known(capsys):
    progress = Progress()
    for event in (VisitsPlanned(0), VisitBegun("a", 1), VisitBegun("b", 1), VisitBegun("a", 2)):
        progress(event)
    shown = [line.partition("] ")[2] for line in capsys.readouterr().err.splitlines()]
    assert shown == ["row 1: a (process 1)", "row 2: b (process 1)", "row 1 of 2: a (process 2)"]
