"""The report's page, offline in a real browser."""

import re

import pytest
from helpers import report_browser
from helpers.report_browser import (
    CPU,
    DESKTOP,
    GPU,
    PHONE,
    choose_machine,
    entry,
    facts,
    lines,
    poor_contrasts,
    traces,
    view,
    wait_for_rows,
)
from helpers.report_histories import KERNELS, LONG_NAME, commit, history
from helpers.sample_rows import make_run

from ci.browser import settle

shared_reports, reports = report_browser.shared_reports, report_browser.reports
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]

VIEWS = ("history", "recent", "phases", "scaling", "baselines", "roofline", "distributions")
HOSTILE = (
    "</script><!--<img src=x onerror=window.owned=1>",
    '<a href="https://example.invalid">a</a><br>&lt; %{x} $x$ {{ 7 * 7 }} é"\'',
    "__proto__",
)


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_each_view_draws_what_was_measured(reports):
    page = reports.visit("one machine")
    assert page.inner_text(".tile.regressed").split() == ["1", "regressed"]
    assert "Commit 19" in page.inner_text("#latest")
    assert "time rose 100.0%" in page.inner_text(".story")
    assert f"ab {'18' * 20} {'19' * 20} --filter" in page.inner_text(".command pre")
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


def test_rows_are_searched_filtered_and_linked_to(reports):
    page = reports.visit("one machine")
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


def test_names_parameters_and_commit_subjects_stay_text(reports):
    script, markup, key = HOSTILE
    runs = history(name=script, axis=markup[:30], rival=markup[:30], phase=key, subject=markup)
    page = reports.open(runs, "--title", script)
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


def test_one_run_of_bare_rows_opens_and_says_what_is_missing(reports):
    page = reports.visit("bare")
    assert page.locator(".row").count() == 3
    for name in ("recent", "phases", "roofline", "distributions"):
        view(page, name)
        assert page.locator(".empty").count() == 1
    assert "NaN" not in view(page, "baselines") + view(page, "history")


def test_scaling_says_why_it_is_empty(reports):
    page = reports.visit("two machines", view="scaling", q="cached")
    assert page.inner_text("main").startswith("Nothing varies among these rows.")


def test_on_a_phone_a_chosen_row_shows_its_chart_and_the_list_returns_to_it(reports):
    page = reports.visit("two machines", PHONE)
    row = entry(page, f"operators/{LONG_NAME}/size=1024/steady")
    assert row.locator(".name").inner_text().split()[:2] == [LONG_NAME, "size=1024"]
    is_cut = "(nodes) => nodes.some((node) => node.scrollWidth > node.clientWidth)"
    assert not row.locator(".name, .name > *").evaluate_all(is_cut)

    row.click()
    page.wait_for_selector(".opened .history .main-svg")
    box = page.locator(".chart.history").bounding_box()
    assert 0 <= box["y"] <= PHONE["height"] - box["height"]
    assert not scrolls_sideways(page)

    page.click(".back")
    row.wait_for()
    assert 0 <= row.bounding_box()["y"] < PHONE["height"]


def test_on_a_phone_no_view_scrolls_sideways_or_cuts_a_name(reports):
    page = reports.visit("two machines", PHONE, row="operators/scan/steady", machine=GPU)
    assert page.is_visible(".kernels") and not scrolls_sideways(page)
    page = reports.visit("two machines", PHONE, machine="", q="-size=1 -size=2 -size=3 -size=4")
    for name in VIEWS:
        view(page, name)
        assert not scrolls_sideways(page), name
    names = lines(page, ".names a")
    assert f"{LONG_NAME} · size=512" in names


def test_the_list_is_one_stop_for_the_keyboard(reports):
    page = reports.visit("two machines")
    page.focus("#elsewhere button")
    for key, name in (("Tab", "softmax"), ("ArrowDown", "sort"), ("End", "start")):
        page.keyboard.press(key)
        assert page.inner_text(".row:focus b") == page.inner_text("#detail h2") == name
    page.keyboard.press("Home")
    page.keyboard.press("Tab")
    assert page.inner_text("#detail:focus h2") == "softmax"
    page.keyboard.press("Shift+Tab")
    assert page.inner_text(".row:focus b") == "softmax"


def test_recent_changes_of_all_rows_come_with_their_commit_ranges(reports):
    page = reports.visit("two machines", view="recent")
    assert {
        card.locator("h2").inner_text(): card.locator("a").all_inner_texts()
        for card in page.locator(".card").all()
    } == {"18181818..19191919": ["softmax", "sort"], "09090909..10101010": ["scan"]}
    assert lines(page, ".moves tr")[0].startswith("+100.0% 20.0 µs → 40.0 µs softmax regressed")

    page.click(".moves a")
    assert "it came in 18181818..19191919" in page.inner_text(".story")


def test_an_unchanged_row_has_the_command_that_measures_it_again(reports):
    page = reports.visit("two machines", row="operators/tied/steady")
    assert page.inner_text(".badge").startswith("unchanged")
    assert re.fullmatch(
        r"python -m orchestrator repro --run=run-\d+ h\.jsonl operators/tied/steady",
        page.inner_text(".command pre"),
    )


def test_another_machine_shows_the_same_row_or_says_that_it_is_absent(reports):
    page = reports.visit("two machines")
    choose_machine(page, GPU)  # while the first row is shown, without having been chosen
    assert page.inner_text("#detail h2") == "softmax"
    assert f"not measured on {GPU}" in page.inner_text(".absent")
    assert lines(page, ".places a") == [CPU]

    entry(page, "operators/scan/steady").click()
    for machine, time in ((CPU, "1.50 ms"), ("", "1.50 ms"), (GPU, "10.0 µs"), ("", "10.0 µs")):
        choose_machine(page, machine)
        assert lines(page, "#detail h2, .headline > div") == ["scan", time]


def test_with_all_machines_each_row_and_card_names_its_own(reports):
    page = reports.visit("two machines", machine="", q="scan")
    assert set(lines(page, ".row .name > :last-child")) == {CPU, GPU}
    page = reports.visit("two machines", machine="", view="baselines")
    assert [title.partition(": ")[2] for title in lines(page, "h2")] == [CPU, CPU, GPU, GPU]


def test_rows_on_another_machine_are_said_to_be_hidden(reports):
    page = reports.visit("two machines")
    assert page.inner_text("#elsewhere").startswith(f"4 rows on {GPU} are hidden. 1 regressed")
    shown = page.locator(".row").count()
    page.click("#elsewhere button")
    wait_for_rows(page, shown + 4)
    assert page.is_hidden("#elsewhere")


def test_a_group_that_the_latest_run_left_out_is_not_measured_rather_than_removed(reports):
    page = reports.visit("two machines", row="latency/start/steady")
    assert page.inner_text(".badge") == "not measured"
    assert "last measured on 2026-01-19" in page.inner_text(".story")
    assert page.locator(".row.unmeasured b").all_text_contents() == ["start"]
    assert page.locator(".row.removed b").all_text_contents() == ["dropped"]


def test_a_row_level_with_its_baseline_is_a_tie(reports):
    page = reports.visit("two machines", view="baselines")
    assert "wins 1, ties 1 and loses 1" in page.inner_text("main")
    assert "tied tie 5.00 µs 5.01 µs" in lines(page, ".implementations tr")


def test_the_roofline_holds_a_cached_row_to_the_cache_and_omits_a_compile(reports):
    page = reports.visit("two machines", view="roofline")
    assert page.locator(".shares .annotation-text").all_text_contents() == ["80% of memory (cache)"]
    assert lines(page, ".names a") == ["cached"]
    points, ceiling, _ = traces(page, "roofline")
    assert (points["y"], ceiling["name"]) == ([1e10], "cache: 100 GB/s")


def test_a_chart_of_one_bar_keeps_its_axis(reports):
    page = reports.visit("two machines", view="roofline")
    chart, tick = (
        page.locator(each).first.bounding_box() for each in (".shares", ".shares .xtick")
    )
    assert tick["y"] + tick["height"] <= chart["y"] + chart["height"]


def test_a_view_opens_at_its_top(reports):
    page = reports.visit("two machines", DESKTOP | {"height": 400}, view="distributions")
    assert page.evaluate("scrollTo(0, 200), scrollY") == 200
    view(page, "baselines")
    assert page.evaluate("scrollY") == 0
    assert page.evaluate("scrollTo(0, 200), scrollY") == 200  # so it was not merely too short


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_that_wcag_asks_for(reports, scheme):
    states = [{"q": "fillfunctor", "machine": GPU}, {"view": "recent"}, {"view": "baselines"}]
    for state in states:
        page = reports.visit("two machines", scheme=scheme, **state)
        assert poor_contrasts(page) == []
    # A badge is tinted by its verdict, so it is tried with each.
    page = reports.visit("two machines", scheme=scheme)
    for verdict in ("regressed", "improved", "inconclusive", "added", "unchanged"):
        page.eval_on_selector_all(
            ".headline, .story, .tile, .row[aria-current=true]",
            "(nodes, name) => nodes.forEach((n) => n.classList.replace(n.classList[1], name))",
            verdict,
        )
        assert poor_contrasts(page) == []
    page.eval_on_selector("h1", "(node) => (node.style.color = 'gray')")
    assert poor_contrasts(page) == ["Benchmarks"]
    page.eval_on_selector("h1", "(node) => (node.style.color = '')")


def test_microseconds_have_one_spelling(reports):
    page = reports.visit("two machines", row="operators/tied/steady")
    assert "a stall of 12.0 µs" in page.inner_text(".story")
    assert "µs" in page.locator(".history .ytick").first.text_content()
    assert set(re.findall(r"\d ?([uµμ]s)", page.text_content("main"))) == {"µs"}


def test_a_row_shows_its_error_over_time_its_counts_and_its_kernels(reports):
    page = reports.visit("two machines", row="operators/scan/steady", machine=GPU)
    assert traces(page, "errors")[0]["y"] == [None] * 5 + [1e-4] * 10 + [2.5e-3] * 5
    expected = {"error": "2.5e-3", "peak memory": "3.00 MiB", "syncs": "0", "graph breaks": "2"}
    assert facts(page).items() >= expected.items()
    assert lines(page, ".kernels tr") == [
        "share time calls grid block registers shared memory occupancy digest",
        KERNELS[0]["name"],
        "100.0% 4.50 µs 2 128×1×1 256×1×1 32 0 B 50% not recorded",  # noqa: RUF001
        "<img src=x>",
        f"{'not recorded ' * 2}1 {'not recorded ' * 3}48.0 KiB not recorded 01234567",
        "unrun",
        " ".join(["not recorded"] * 9),
    ]

    page = reports.visit("two machines", row="operators/scan/steady@torch", machine=GPU)
    assert page.locator(".errors .ytick").all_text_contents() == ["0"]


def test_each_baseline_has_its_error_and_peak_memory_beside_its_time(reports):
    page = reports.visit("two machines", view="baselines", machine=GPU)
    assert lines(page, ".implementations td")[2:] == [
        "10.0 µs error 2.5e-3 peak 3.00 MiB",
        "30.0 µs error not recorded peak not recorded",
        "20.0 µs error 0 peak 0 B",
    ]


def test_a_figure_that_was_not_recorded_says_so(reports):
    page = reports.visit("two machines", row="operators/scan/steady@plain", machine=GPU)
    assert {facts(page)[name] for name in ("error", "peak memory", "host time")} == {"not recorded"}
    assert "graph breaks" in facts(page)["counts not recorded"]
    assert page.inner_text(".kernel-summary") == "Its kernels were not recorded."

    page = reports.visit("two machines", row="operators/scan/steady", machine=GPU)
    assert "It was not recorded in 5 other runs." in page.inner_text("#detail")
    assert "graph breaks" not in facts(page)["counts not recorded"]

    # A CPU has no kernels, and no host time apart from its time.
    page = reports.visit("two machines", row="operators/scan/steady", machine=CPU)
    assert "host time" not in facts(page) and not page.locator(".kernel-summary").count()


def test_phases_say_when_their_parts_overlap(reports):
    page = reports.visit("training step", row="operators/start/cold_start")
    overlap = "The parts of first_call overlap: they add up to 4.00 s, within 3.00 s."
    assert lines(page, ".overlap") == [overlap]
    assert overlap in view(page, "phases")

    page = reports.visit("one machine")
    assert page.locator(".parts").count() and not page.locator(".overlap").count()


def test_a_row_timed_in_place_shows_its_largest_kernels_with_their_share_and_place(reports):
    page = reports.visit("training step", row="operators/step/steady")
    assert page.inner_text(".kernel-summary").startswith(
        "200 kernels took 20.1 ms: backward 15.1 ms (75%), forward 5.05 ms (25%)."
    )
    assert lines(page, ".kernels tr:visible")[:4] == [
        "share time calls",
        "layer200_gemm backward · model.py:200",
        "1.0% 200 µs 4",
        "layer199_gemm backward · model.py:199",
    ]
    assert page.locator(".kernels .title:visible").count() == 12
    page.click("text=188 smaller kernels")
    assert lines(page, ".kernels .title:visible")[199] == "layer1_gemm forward · model.py:1"


def test_host_time_is_shown_with_its_history_and_beside_a_baselines(reports):
    page = reports.visit("training step", row="operators/step/steady")
    assert page.inner_text(".headline p") == "host 30.0 ms"
    assert facts(page)["host time"] == (
        "30.0 ms (29.0 ms to 32.0 ms in 3 processes), longer than the device takes"
    )
    assert traces(page, "host")[0]["y"] == [None] * 2 + [0.03] * 6
    view(page, "baselines")
    assert lines(page, ".implementations td")[2:] == [
        "20.1 ms host 30.0 ms",
        "25.0 ms host 2.00 ms",
    ]


def test_search_finds_a_kernel_and_shows_it(reports):
    page = reports.visit("training step")
    page.fill("#search", "LAYER7_")
    wait_for_rows(page, 1)
    assert page.inner_text(".row .found") == "kernel: layer7_gemm"
    assert lines(page, "#detail mark:visible") == ["layer7_gemm"]  # though it is among the smallest

    page.fill("#search", "reduce_kernel -native")  # which only its kernel's name holds
    page.wait_for_selector("#detail h2:text-is('named')")
    assert lines(page, "#detail mark:visible") == ["at::native::reduce_kernel"]


def test_the_commands_measure_the_run_and_the_code_that_regressed(reports):
    def run(name, number, seconds, **shared):
        return make_run({"benchmark": name}, seconds=seconds, commit=commit(number), **shared)

    one, other, third = ({"environment": {"cpu": name, "device": "cpu"}} for name in "ABC")
    slow = run("same", 1, 3.0, **one)
    runs = [run("same", 1, 1.0, **one), slow, run("same", 1, 1.0, **other)]
    page = reports.open(
        [*runs, run("dirty", 1, 1.0, **third), run("dirty", 2, 3.0, dirty=True, **third)]
    )
    assert lines(page, ".command pre")[0].endswith(
        f"ab {commit(1)} --filter operators/dirty/steady"
    )
    assert "your working tree must still hold them" in page.inner_text("#detail")
    choose_machine(page, "A")
    entry(page, "operators/same/steady").click()
    assert page.inner_text(".badge").startswith("regressed")
    assert lines(page, ".command pre") == [
        f"python -m orchestrator repro --run={slow[0]['run']} h.jsonl operators/same/steady"
    ]


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize("name", ["roofline", "phases", "baselines", "distributions"])
def test_the_charts_of_one_list_share_one_scale(reports, name, size):
    page = reports.visit("many bars", size, view=name)
    ticks = []
    for chart in page.locator(".chart:not(.roofline)").all():
        chart.scroll_into_view_if_needed()
        chart.locator(".xtick").first.wait_for()
        ticks.append(
            [(t.text_content(), t.bounding_box()["x"]) for t in chart.locator(".xtick").all()]
        )
    assert len(ticks) > 1 and len(ticks[0]) > 1
    assert all(each == ticks[0] for each in ticks)


def test_each_bar_is_level_with_its_name_and_shorter_than_the_one_before(reports):
    page = reports.visit("many bars", DESKTOP | {"height": 2600}, view="roofline")
    bars, names = (
        [each.bounding_box() for each in page.locator(selector).all()]
        for selector in (".shares .point path", ".names a")
    )
    widths = [bar["width"] for bar in bars]
    assert len(bars) == 47 and widths == sorted(widths, reverse=True)
    for bar, name in zip(bars, names, strict=True):
        assert bar["y"] + bar["height"] / 2 == pytest.approx(name["y"] + name["height"] / 2, abs=3)


def test_the_roofline_says_which_rows_it_leaves_out_and_why(reports):
    page = reports.visit("many bars", view="roofline")
    assert re.match(
        "It draws 6 of 47 rows, because .*: only bytes are counted for 41.",
        page.inner_text(".card p"),
    )
    page.click("text=Not on the roofline: 94 rows")
    assert "op3 @torch it counts neither bytes nor flops" in lines(page, "tr:visible")
