"""What the report says, and that its page works offline in a real browser."""

import json
import random
import re

import pytest
from harness import orchestrator
from sample_rows import as_lines, make_run, write_runs

from ci.browser import CHROMIUM, chromium, new_page, settle

pytestmark = pytest.mark.xdist_group("report")

VIEWS = ("history", "phases", "scaling", "baselines", "roofline", "distributions")
HOSTILE = (
    "</script><!--<img src=x onerror=window.owned=1>",
    '<a href="https://example.invalid">a</a><br>&lt; %{x} $x$ {{ 7 * 7 }} é"\'',
    "__proto__",
)
PROFILE = """
format: 1
hardware: {device: cpu, name: Test CPU, cores: 2}
run: r
started: "2026-01-01T00:00:00Z"
ceilings:
- {name: dram_copy, unit: GB/s, measured: 10, row: a}
- {name: fp32, unit: GFLOP/s, measured: 100, row: b}
"""


def history(name="add", axis="rows", rival="torch", phase="import", subject="Commit"):
    """Twenty runs. One row steps up at the eleventh, and another doubles in the last."""
    noise = random.Random(0)
    runs = []
    for number in range(20):
        start = 2.0 if number == 19 else 1.0
        rows = [
            {
                "benchmark": name,
                "measure": "cold_start",
                "seconds": start,
                "phases": {phase: start - 0.1, f"{phase}.{name}": 0.5, "setup": 0.1},
            }
        ]
        for size, own in ((10, 1e-3 if number < 10 else 1.5e-3), (100, 1e-2)):
            for tag, seconds in ((None, own), (rival, 3e-3), ("slow", 5e-2)):
                rows.append(
                    {
                        "benchmark": name,
                        "params": {axis: size, "kind": name},
                        "baseline": tag,
                        "seconds": seconds * noise.uniform(0.998, 1.002),
                        "throughput": {"bytes": 5e9, "flops": 1e7 * size},
                    }
                )
        started = f"2026-01-{number + 1:02}T00:00:00Z"
        commit = f"{number:02}" * 20
        runs.append(make_run(*rows, commit=commit, started=started, subject=f"{subject} {number}"))
    return runs


def content(folder, *arguments):
    orchestrator("report", *arguments, cwd=folder)
    page = (folder / "report.html").read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def test_the_verdicts_are_those_of_compare(tmp_path):
    write_runs(tmp_path / "h.jsonl", *history())
    compared = orchestrator(
        "compare", "h.jsonl", "h.jsonl", "--format=json", cwd=tmp_path, expect=1
    )
    expected = {r["id"]: (r["verdict"], r["ratio"]) for r in json.loads(compared.stdout)["rows"]}
    rows = content(tmp_path, "h.jsonl")["rows"]
    assert {r["id"]: (r["verdict"]["outcome"], r["verdict"]["ratio"]) for r in rows} == expected


def test_files_and_folders_are_joined_by_time_and_machines_are_kept_apart(tmp_path):
    runs = history()
    gpu = {"device": "cuda", "gpu": "Test GPU"}
    other = make_run(runs[0][0], environment=gpu, started="2026-02-01T00:00:00Z")
    (tmp_path / "more runs").mkdir()
    write_runs(tmp_path / "more runs/a.jsonl", other)
    write_runs(tmp_path / "more runs/b.jsonl", *runs[::2])
    saved_again = b"\xef\xbb\xbf" + as_lines(runs[0], *runs[1::2]).replace(b"\n", b"\r\n\r\n")
    (tmp_path / "odd.jsonl").write_bytes(saved_again)

    found = content(tmp_path, "odd.jsonl", "more runs")
    assert [run["started"] for run in found["runs"]] == [r[0]["started"] for r in (*runs, other)]
    starts = {r["machine"]: r for r in found["rows"] if r["measure"] == "cold_start"}
    assert starts["Test CPU"]["seconds"] == [1.0] * 19 + [2.0]
    assert starts["Test CPU"]["verdict"]["outcome"] == "regressed"
    assert starts["Test GPU"]["seconds"] == [1.0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.jsonl"], "cannot read absent.jsonl"),
        (["empty"], "there is no whole run in empty"),
        (["h.jsonl", "notes.txt"], "notes.txt:1: expected a row of JSON"),
        (["h.jsonl", "--profile", "notes.txt"], "notes.txt is not a profile"),
        (["empty", "--output", "h.jsonl"], "will not replace h.jsonl"),
        (["h.jsonl", "--output", "absent/r.html"], "cannot write absent/r.html"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(tmp_path, arguments, message):
    before = write_runs(tmp_path / "h.jsonl", make_run()).read_bytes()
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("some notes\n")
    (tmp_path / "report.html").write_text("the last report")
    assert message in orchestrator("report", *arguments, cwd=tmp_path, expect=2).stderr
    assert (tmp_path / "h.jsonl").read_bytes() == before
    assert (tmp_path / "report.html").read_text() == "the last report"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    pytest.importorskip("playwright")
    with chromium() as started:
        yield started


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report of these runs. It must raise no error and make no request."""
    page, faults = new_page(browser, height=1500), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: faults.append(message.text))
    page.on(
        "request", lambda request: request.is_navigation_request() or faults.append(request.url)
    )

    def open_report(runs, *arguments):
        write_runs(tmp_path / "h.jsonl", *runs)
        (tmp_path / "p.yaml").write_text(PROFILE)
        orchestrator("report", "h.jsonl", *arguments, cwd=tmp_path)
        page.goto((tmp_path / "report.html").as_uri())
        settle(page)
        return page

    yield open_report
    page.close()
    assert faults == []


def view(page, name):
    page.click(f"#tabs [name={name}]")
    page.wait_for_selector(f"#tabs [name={name}][aria-current=true]")
    settle(page)
    return page.locator("main").text_content()


def traces(page, kind):
    return page.locator(f".chart.{kind}").first.evaluate("(node) => node.data")


def wait_for_rows(page, count):
    page.wait_for_function("(n) => document.querySelectorAll('.row').length === n", arg=count)


def test_each_view_draws_what_was_measured(opened):
    page = opened(history(), "--profile", "p.yaml")
    assert page.inner_text(".tile.regressed").split() == ["1", "regressed"]
    assert "Commit 19" in page.inner_text("#latest")
    assert "time rose 100.0%" in page.inner_text(".story")
    assert f"ab {'18' * 20} {'19' * 20} --filter" in page.inner_text(".story pre")
    assert traces(page, "parts")[0]["x"] == [1.9, 0.5, 0.1]

    page.click(".row[title='operators/add/rows=10/kind=add/steady']")
    settle(page)
    low, high, times, *_ = traces(page, "history")
    assert len(times["y"]) == 20
    assert low["y"][-1] < times["y"][-1] < high["y"][-1] < 1.1 * low["y"][-1]
    assert times["y"][10] > high["y"][high["x"].index(10)]
    assert re.search(r"\+(49|50)\.\d%.*09090909\.\.10101010 Commit 10", page.inner_text(".steps"))
    assert len(traces(page, "samples")) == 3

    view(page, "phases")
    assert {bar["name"]: bar["x"] for bar in traces(page, "phases")} == {
        "import": [1.9],
        "setup": [0.1],
    }
    view(page, "scaling")
    lines = {line["name"]: line for line in traces(page, "scaling")}
    assert lines["code under test"]["x"] == lines["torch"]["x"] == [10, 100]
    assert lines["code under test"]["y"] == pytest.approx([1.5e-3, 1e-2], rel=0.01)
    assert re.search(r"(1\.99|2\.0\d)× faster.*3\.3\d× slower", view(page, "baselines"))  # noqa: RUF001
    assert [bar["name"] for bar in traces(page, "baselines")] == ["torch"]
    assert "50% of memory (dram)" in view(page, "roofline")
    points, *_, memory, arithmetic = traces(page, "roofline")
    assert sorted(points["x"]) == [0.02, 0.2]
    assert (
        (memory["x"][1], memory["y"][1]) == (10, 1e11) == (arithmetic["x"][0], arithmetic["y"][0])
    )
    view(page, "distributions")
    assert page.locator(".distributions path.box").count() == 7

    # A bar is a link to its row, and Back returns.
    view(page, "phases")
    page.locator(".phases .bars .point").first.click(force=True)
    page.wait_for_selector("#detail .parts")
    page.go_back()
    page.wait_for_selector(".chart.phases")


def test_rows_are_searched_filtered_and_linked_to(opened):
    page = opened(history())
    page.keyboard.type("/ROWS=100 -@slow")
    wait_for_rows(page, 2)
    page.locator(".row").first.press("ArrowDown")
    chosen = page.inner_text(".row[aria-current=true]")
    assert chosen == page.locator(".row").last.inner_text()
    page.reload()
    wait_for_rows(page, 2)
    assert page.inner_text(".row[aria-current=true]") == chosen

    page.fill("#search", "add*=10/")
    wait_for_rows(page, 3)
    page.fill("#search", "(no such [row")
    page.wait_for_selector("text=No row matches")
    page.fill("#search", "")
    page.select_option("#measure", "steady")
    wait_for_rows(page, 6)
    page.select_option("#measure", "")
    wait_for_rows(page, 7)
    page.click(".tile.regressed")
    wait_for_rows(page, 1)


def test_names_parameters_and_commit_subjects_stay_text(opened):
    script, markup, key = HOSTILE
    runs = history(name=script, axis=markup[:30], rival=markup[:30], phase=key, subject=markup)
    page = opened(runs, "--title", script, "--profile", "p.yaml")
    assert page.title() == page.inner_text("h1") == page.inner_text("#detail h2") == script
    assert markup in page.inner_text("#latest")
    page.locator(".history .nsewdrag").hover(force=True)
    assert markup in page.wait_for_selector(".history .hovertext").text_content()
    for name in VIEWS:
        assert script[:20] in view(page, name)
        assert page.locator("body img, .chart text a, body a[href^=http]").count() == 0
    view(page, "scaling")
    assert markup[:30] in page.locator(".legendtext").all_text_contents()
    assert page.text_content(".xtitle") == markup[:30]
    assert page.evaluate("window.owned") is None


def test_one_run_of_bare_rows_opens_and_says_what_is_missing(opened):
    rows = [{"seconds": 0.0}, {"seconds": 0.0, "baseline": "x"}, {"benchmark": "b", "samples": []}]
    page = opened([make_run(*rows, commit=None, environment={})])
    assert page.locator(".row").count() == 3
    for name in ("phases", "scaling", "roofline", "distributions"):
        view(page, name)
        assert page.locator(".empty").count() == 1
    assert "NaN" not in view(page, "baselines") + view(page, "history")
