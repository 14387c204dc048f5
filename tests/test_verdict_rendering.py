"""A user's text stays text in every format, and markdown keeps to a size limit."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.report.verdicts import RENDERERS
from orchestrator.report.verdicts_markdown import as_markdown

hostile = st.lists(
    st.sampled_from([*"`*_|#-&~1. aé", "<b>", "[x](y)", "</details>", "```", "&amp;"]),
    min_size=1,
).map(lambda parts: "".join(parts).strip() or "a")


def verdict(name, outcome="regressed", **fields):
    return Verdict(id=name, benchmark=name, verdict=outcome, **fields)


def shown_text(markdown):
    """What a reader sees in each cell, item or block. Markup that crept in would be missing."""
    return [
        "".join(c.content for c in token.children if c.type in ("text", "code_inline"))
        if token.children
        else token.content.strip()
        for token in MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
        if token.type in ("inline", "fence")
    ]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(hostile)
def test_markdown_shows_a_users_text_as_it_is(text):
    rows = [verdict("a", reason=text, command=text), verdict(text, "improved", reason=text)]
    assert shown_text(as_markdown(rows)).count(text) >= 4


def test_a_mention_is_set_as_code():
    assert "- `ping @team`" in as_markdown([verdict("a", reason="ping @team")])


def test_the_table_spells_out_escapes_and_leaves_brackets_alone():
    text = RENDERERS["table"]([verdict("[red]a[/red]\x1b[2J", reason="one\ntwo")])
    assert r"[red]a[/red]\x1b[2J" in text
    assert r"one\ntwo" in text


def test_a_live_verdict_shows_its_interval_in_every_format():
    rows = [verdict("a", ratio=1.03, interval=(1.02, 1.045))]
    assert "+2.0% to +4.5%" in RENDERERS["table"](rows)
    assert "interval +2.0% to +4.5%" in RENDERERS["markdown"](rows)
    assert json.loads(RENDERERS["json"](rows))["rows"][0]["interval"] == [1.02, 1.045]


def test_markdown_drops_the_least_important_rows_to_fit_and_says_so():
    rows = [verdict(f"é{n}", "unchanged") for n in range(300)] + [verdict("slow", command="run it")]
    text = as_markdown(rows, max_bytes=2000)
    assert 1900 < len(text.encode()) <= 2000
    assert "1 regressed, 300 unchanged" in text
    assert "run it" in text
    assert text.endswith(
        f"</details>\n\nRows left out to fit the size limit: {300 - text.count('é')}.\n"
    )
