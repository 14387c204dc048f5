"""Writes reports with the real command, and drives their pages."""

from urllib.parse import urlencode

import pytest

from ci.browser import CHROMIUM, chromium, new_page, settle
from helpers.harness import orchestrator
from helpers.report_histories import (
    PROFILE,
    bare,
    history,
    many_bars,
    many_steps,
    training_step,
    two_machines,
)
from helpers.sample_rows import write_runs

DESKTOP, PHONE = {"width": 1440, "height": 1500}, {"width": 390, "height": 844}
LAPTOP = {"width": 1280, "height": 600}
CPU, GPU = "Test CPU", "Test GPU on Host CPU"
_HISTORIES = {
    "one machine": history,
    "two machines": two_machines,
    "bare": bare,
    "many bars": many_bars,
    "many steps": many_steps,
    "training step": training_step,
}

# Setting an unchanged address fires no event, so the page is told. It goes by way of another view,
# so that nothing is left of the last test's.
_GO_TO = """(address) => {
    document.activeElement.blur();
    for (const each of ["#view=recent&q=nothing", address]) {
        history.replaceState(null, "", each);
        dispatchEvent(new Event("hashchange"));
    }
}"""

# WCAG 2's ratio, of each text against the backgrounds of its ancestors, blended on a canvas.
_POOR_CONTRASTS = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminanceWith = (colour) => {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
            byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (node) => {
        if (node.parentElement) behind(node.parentElement);
        return luminanceWith(getComputedStyle(node).backgroundColor);
    };
    const isText = (node) => node.nodeType === Node.TEXT_NODE && node.data.trim();
    return [...document.body.querySelectorAll("*")]
        .filter((node) => node.checkVisibility())
        .filter((node) => node.placeholder || [...node.childNodes].some(isText))
        .filter((node) => {
            const style = getComputedStyle(node, node.placeholder && "::placeholder");
            const back = behind(node);
            const ratio = luminanceWith(node.ownerSVGElement ? style.fill : style.color) / back;
            return Math.max(ratio, 1 / ratio) < 4.5;
        })
        .map((node) => node.placeholder || node.textContent);
}"""


class Reports:
    """Keeps one open page for each history, since starting Plotly takes most of a test's time."""

    def __init__(self, browser, folders):
        self.faults = []
        self._browser, self._folders, self._pages = browser, folders, {}

    def open(self, runs, *arguments):
        folder = self._folders.mktemp("report")
        write_runs(folder / "h.jsonl", *runs)
        (folder / "p.yaml").write_text(PROFILE)
        orchestrator("report", "h.jsonl", "--profile", "p.yaml", *arguments, cwd=folder)
        page = self.blank_page()
        page.goto((folder / "report.html").as_uri())
        settle(page)
        return page

    def blank_page(self):
        page, note = new_page(self._browser, **DESKTOP), self.faults.append
        page.on("pageerror", lambda error: note(error.stack))
        page.on("console", lambda message: note(message.text))
        page.on("request", lambda request: request.is_navigation_request() or note(request.url))
        return page

    def visit(self, name, size=DESKTOP, scheme="light", **state):
        if name not in self._pages:
            self._pages[name] = self.open(_HISTORIES[name]())
        page = self._pages[name]
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        page.evaluate("() => new Promise(requestAnimationFrame)")  # the page answers both by then
        page.evaluate(_GO_TO, f"#{urlencode(state)}")
        settle(page)
        return page


@pytest.fixture(scope="module")
def shared_reports(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    pytest.importorskip("playwright")
    with chromium() as browser:
        yield Reports(browser, tmp_path_factory)


@pytest.fixture
def reports(shared_reports):
    """No page may raise an error or make a request."""
    shared_reports.faults.clear()
    yield shared_reports
    assert shared_reports.faults == []


def entry(page, name):
    return page.locator(f".row[title='{name}']")


def wait_for_rows(page, count):
    page.wait_for_function("(n) => document.querySelectorAll('.row').length === n", arg=count)


def choose_machine(page, machine):
    page.select_option("#machine", machine)
    page.wait_for_selector(f"#latest:has-text('{machine or 'all machines'}')")


def lines(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def facts(page):
    """Those under the open row's "Latest reading"."""
    return dict(zip(lines(page, "#detail > dl dt"), lines(page, "#detail > dl dd"), strict=True))


def view(page, name):
    page.click(f"#tabs [name={name}]")
    page.wait_for_selector(f"#tabs [name={name}][aria-current=true]")
    settle(page)
    return page.locator("main").text_content()


def traces(page, kind):
    return page.locator(f".chart.{kind}").first.evaluate("(node) => node.data")


def poor_contrasts(page):
    """The texts that fall short of WCAG's level AA."""
    return page.evaluate(_POOR_CONTRASTS)
