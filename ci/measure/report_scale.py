"""Times the report of a made-up history of 200 rows over 500 runs, and its page in Chromium.

    python -m ci.measure.report_scale

Exits 1 if a target is missed.
"""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import CDPSession, Page

from ci.browser import chromium, new_page, settle
from ci.measure.shared import commands
from ci.measure.shared.made_up_rows import append_runs, made_up_row
from orchestrator.protocol.row import Row

ROWS, RUNS, TRIES = 200, 500, 3
MOST_SECONDS_TO_WRITE, MOST_SECONDS_TO_OPEN, MOST_SECONDS_TO_ANSWER = 15.0, 2.0, 1.0
VIEWS = ("recent", "phases", "scaling", "baselines", "roofline", "distributions", "history")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the page's own thread, which a busy machine inflates far less


def row(number: int) -> Row:
    """Ten benchmarks of five sizes, each with a cold start, a steady row and two baselines."""
    made = made_up_row(number, sample_count=10)
    name, size = f"kernel_{number // 20}", 2 ** (number // 4 % 5)
    made["benchmark"], made["params"] = name, {"rows": size}
    made["baseline"] = (None, None, "torch", "other")[number % 4]
    made["id"] = f"operators/{name}/rows={size}/{made['measure']}@{made['baseline']}"
    made["throughput"]["flops"] = 1e9 * size
    return made


def cost_until_drawn(page: Page, tools: CDPSession, action: Callable[[], object]) -> Cost:
    def cpu_seconds() -> float:
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return next(float(each["value"]) for each in metrics if each["name"] == "TaskDuration")

    cpu_before, started = cpu_seconds(), time.perf_counter()
    action()
    settle(page)
    return Cost(time.perf_counter() - started, cpu_seconds() - cpu_before)


def search(page: Page) -> None:
    page.fill("#search", "kernel_3")
    page.wait_for_function("() => document.querySelectorAll('.row').length === 20")


def visit(page: Page, report: Path) -> dict[str, Cost]:
    actions: dict[str, Callable[[], object]] = {
        "open": partial(page.goto, report.as_uri()),
        "choose a row": page.locator(".row").nth(5).click,
        **{f"show {name}": partial(page.click, f"#tabs [name={name}]") for name in VIEWS},
        "search": partial(search, page),
    }
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    return {name: cost_until_drawn(page, tools, action) for name, action in actions.items()}


def main() -> int:
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        history, report = Path(folder, "history.jsonl"), Path(folder, "report.html")
        append_runs(history, list(map(row, range(ROWS))), range(RUNS))
        writing = commands.cost_of("report", f"--output={report}", history)
        print(" of rows to ".join(f"{p.stat().st_size / 1e6:.1f} MB" for p in (history, report)))
        print(
            f"write: {writing.seconds:.1f} s ({writing.cpu_seconds:.1f} s of CPU),"
            f" {writing.megabytes:.0f} MB"
        )
        with chromium() as browser:
            visits = []
            for _ in range(TRIES):
                with new_page(browser) as page:
                    visits.append(visit(page, report))
    costs = {name: sorted(each[name] for each in visits)[TRIES // 2] for name in visits[0]}
    for name, cost in costs.items():
        print(f"{name}: {cost.seconds:.2f} s ({cost.cpu_seconds:.2f} s of CPU)")
    return int(
        writing.seconds > MOST_SECONDS_TO_WRITE
        or costs.pop("open").seconds > MOST_SECONDS_TO_OPEN
        or max(costs.values()).seconds > MOST_SECONDS_TO_ANSWER
    )


if __name__ == "__main__":
    sys.exit(main())
