"""Opens a report in headless Chromium that can reach no network. For tests and scripts."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a machine with no Chromium need not have playwright
    from playwright.sync_api import Browser, Page

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

_OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND",  # addresses as well as names
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]
_CHARTS_IN_SIGHT_ARE_DRAWN = """() => [...document.querySelectorAll(".chart")].every((node) => {
    const { top, bottom } = node.getBoundingClientRect();
    return top > innerHeight || bottom <= 0 || node.querySelector(".main-svg");
})"""


@contextmanager
def chromium() -> Iterator[Browser]:
    if not CHROMIUM:
        raise SystemExit("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)


def new_page(browser: Browser, width: int = 1440, height: int = 900, scale: float = 1) -> Page:
    return browser.new_page(
        viewport={"width": width, "height": height}, device_scale_factor=scale, offline=True
    )


def settle(page: Page) -> None:
    """Waits for the page to answer the last action, and to draw what is in sight."""
    page.evaluate("() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    page.wait_for_function(_CHARTS_IN_SIGHT_ARE_DRAWN)
