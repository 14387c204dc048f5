"""The report's address, Back, zoom and focus, offline in a real browser."""

import random
from itertools import pairwise

import pytest
from helpers import report_browser
from helpers.report_browser import (
    CPU,
    DESKTOP,
    GPU,
    LAPTOP,
    PHONE,
    entry,
    lines,
    view,
)
from helpers.report_histories import LONG_NAME

from ci.browser import settle

shared_reports, reports = report_browser.shared_reports, report_browser.reports
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]

_ON_SCREEN = """() => {
    const texts = (selector) => [...document.querySelectorAll(selector)]
        .filter((node) => node.checkVisibility()).map((node) => node.textContent);
    return [
        [...document.querySelectorAll("input, select")].map((node) => node.value),
        texts("[aria-current=true], [aria-pressed=true], #latest, .row, main h2, main p, main a"),
    ];
}"""
_IS_UNDER_TOOLBAR = """() => document.activeElement.getBoundingClientRect().top
    < document.querySelector(".toolbar").getBoundingClientRect().bottom - 1"""


def assert_that_its_link_opens_the_same(page, colleague):
    """`colleague` is another page of the same report. It is loaded anew, with no memory."""
    colleague.goto("about:blank")
    colleague.goto(page.url)
    assert colleague.evaluate(_ON_SCREEN) == page.evaluate(_ON_SCREEN), page.url


def search(page, words):
    page.fill("#search", words)
    page.wait_for_function(
        "(words) => (new URLSearchParams(location.hash.slice(1)).get('q') ?? '') === words",
        arg=words,
    )


def drag_across(page, kind, start, end):
    """`start` and `end` are shares of the plot's width, and of its height."""
    plot = page.locator(f".{kind} .nsewdrag").first
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + start * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], box["y"] + end * box["height"], steps=4)
    page.mouse.up()


def ticks(page, selector):
    return page.locator(selector).all_text_contents()


@pytest.fixture(scope="module")
def colleague(shared_reports):
    return shared_reports.blank_page()


@pytest.mark.parametrize("control", ["search", "menu", "tile"])
def test_after_a_filter_is_cleared_the_link_opens_the_row_on_screen(reports, colleague, control):
    page = reports.visit("two machines")
    first = page.inner_text("#detail h2")
    for is_on in (True, False):
        if control == "search":
            search(page, "tied" if is_on else "")
        elif control == "menu":
            page.select_option("#measure", "compile" if is_on else "")
        else:
            page.click(".tile.improved")
        settle(page)
    assert page.inner_text("#detail h2") != first
    colleague.set_viewport_size(DESKTOP)
    assert_that_its_link_opens_the_same(page, colleague)


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_whatever_is_done_the_link_opens_what_is_shown(reports, colleague, size):
    page, draw = reports.visit("two machines", size), random.Random(1)
    colleague.set_viewport_size(size)

    def click_any(selector):
        if found := page.locator(selector).filter(visible=True).all():
            draw.choice(found).click()

    def toggle_search():
        words = draw.choice(["tied", "@torch", "fillfunctor"])
        search(page, "" if page.input_value("#search") else words)

    actions = [
        toggle_search,
        toggle_search,
        lambda: page.select_option("#measure", draw.choice(["", "steady"])),
        lambda: page.select_option("#machine", draw.choice(["", CPU, GPU])),
        lambda: click_any(".tile.regressed, .tile[aria-pressed=true]"),
        lambda: click_any("#tabs [name=history], #tabs [name=baselines], #tabs [name=recent]"),
        lambda: click_any(".row, .back, main a"),
    ]
    for _ in range(2):
        for action in draw.sample(actions, len(actions)):
            action()
            assert_that_its_link_opens_the_same(page, colleague)


def test_a_held_arrow_key_opens_the_row_that_it_ends_on(reports):
    page = reports.visit("two machines")
    page.focus(".row[aria-current=true]")
    for _ in range(4):
        page.keyboard.down("ArrowDown")
    assert page.locator(".row").nth(1).get_attribute("aria-current") == "true"
    page.keyboard.up("ArrowDown")
    assert page.locator(".row").nth(4).get_attribute("aria-current") == "true"


def test_a_link_opens_its_own_row_though_the_search_hides_it(reports):
    page = reports.visit("two machines", view="baselines", q="@torch", group="operators")
    page.click(".implementations a:text-is('tied')")
    assert page.inner_text("#detail h2") == "tied"
    assert (page.input_value("#search"), page.input_value("#group")) == ("", "operators")
    page.go_back()
    page.wait_for_selector(".implementations")
    assert page.input_value("#search") == "@torch"


def test_back_and_forward_return_to_the_readers_place(reports):
    page = reports.visit("many bars", LAPTOP, view="roofline")
    page.click("text=Not on the roofline")
    link = page.locator("details a:text-is('op30 @torch')")
    link.scroll_into_view_if_needed()
    settle(page)
    before = link.bounding_box()
    assert page.evaluate("scrollY") > 2000
    link.click()
    page.wait_for_selector("#detail h2:text-is('op30 @torch')")

    page.evaluate("document.querySelector('.list').scrollTop = 1234; scrollTo(0, 150)")
    view(page, "phases")
    page.go_back()
    page.wait_for_selector("#detail")
    assert page.evaluate("[document.querySelector('.list').scrollTop, scrollY]") == [1234, 150]

    page.go_back()
    link.wait_for()
    settle(page)
    assert link.bounding_box() == before
    assert page.inner_text(":focus") == "op30 @torch"
    for action in (page.go_forward, page.reload):
        action()
        page.wait_for_selector("#detail")
        assert page.evaluate("[document.querySelector('.list').scrollTop, scrollY]") == [1234, 150]


def test_on_a_phone_back_returns_to_the_same_part_of_the_list(reports):
    page = reports.visit("two machines", PHONE)
    row = entry(page, f"operators/{LONG_NAME}/size=1024/steady")
    row.scroll_into_view_if_needed()
    before = row.bounding_box()
    row.click()
    page.wait_for_selector(".opened")
    page.go_back()
    row.wait_for()
    assert row.bounding_box() == before


def test_earlier_ranges_stay_shown_after_back(reports):
    page = reports.visit("many steps", LAPTOP, view="recent")
    page.click("text=Show 2 earlier ranges")
    assert page.inner_text(":focus") == "b1"
    page.click("a:text-is('b0')")
    page.go_back()
    page.wait_for_selector("a:text-is('b0'):focus")


def test_the_labels_of_a_history_do_not_overlap_in_a_small_window(reports):
    page = reports.visit("two machines", DESKTOP | {"width": 1000})
    boxes = [each.bounding_box() for each in page.locator(".history .xtick").all()]
    assert len(boxes) > 2
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(boxes))


def test_a_zoomed_history_keeps_its_labels_and_is_in_the_link(reports, colleague):
    page = reports.visit("two machines", row="operators/scan/steady", machine=GPU)
    whole = ticks(page, ".history .xtick")
    drag_across(page, "history", 0.278, 0.318)  # between two labels, and around no run
    page.wait_for_function("() => document.querySelectorAll('.history .xtick').length === 2")
    zoomed = ["050505052026-01-06", "060606062026-01-07"]
    assert ticks(page, ".history .xtick") == ticks(page, ".errors .xtick") == zoomed

    colleague.set_viewport_size(DESKTOP)
    assert_that_its_link_opens_the_same(page, colleague)
    settle(colleague)
    assert ticks(colleague, ".history .xtick") == zoomed
    colleague.locator(".history .nsewdrag").dblclick(force=True, delay=20)
    colleague.wait_for_function("() => !location.hash.includes('zoom')")
    page.click("text=Show all runs")
    for each in (page, colleague):
        settle(each)
        assert ticks(each, ".history .xtick") == whole


@pytest.mark.parametrize("name", ["scaling", "roofline"])
def test_a_zoom_leaves_labels_on_a_logarithmic_axis(reports, name):
    page = reports.visit("one machine", view=name)
    labels = f".{name} :is(.xtick, .ytick)"
    whole = ticks(page, labels)
    drag_across(page, name, 0.41, 0.48)
    page.wait_for_function(
        "(kind) => document.querySelector(`.${kind}`).layout.yaxis.tickmode === 'auto'", arg=name
    )
    settle(page)
    for axis in ("xtick", "ytick"):
        assert len(set(ticks(page, f".{name} .{axis}"))) > 1
    page.locator(f".{name} [data-title='Reset axes']").click()
    settle(page)
    assert ticks(page, labels) == whole


@pytest.mark.parametrize("name", ["roofline", "phases", "baselines", "distributions"])
def test_the_keyboard_opens_a_bar(reports, name):
    page = reports.visit("many bars", LAPTOP, view=name, q="op4")
    page.focus("#measure")
    for _ in range(8):  # past a scatter's own controls
        page.keyboard.press("Tab")
        if page.locator(".names a:focus").count():
            break
    page.keyboard.press("Tab")
    chosen = lines(page, ".names a:focus")[0].split(" · ")[0]
    page.keyboard.press("Enter")
    assert page.inner_text("#detail h2") == chosen


def test_the_keyboard_opens_a_point(reports):
    page = reports.visit("one machine", view="scaling")
    page.press("summary", "Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.inner_text("#detail h2 + p").startswith("rows=10,")


def test_the_focus_never_hides_under_the_toolbar(reports):
    page = reports.visit("many bars", LAPTOP, view="baselines")
    page.locator(".implementations a").last.focus()
    for _ in range(45):
        page.keyboard.press("Shift+Tab")
        assert not page.evaluate(_IS_UNDER_TOOLBAR)

    # Nor does the page move for a control of the toolbar itself.
    top = page.evaluate("scrollY")
    page.keyboard.press("/")
    assert page.evaluate("scrollY") == top > 0
