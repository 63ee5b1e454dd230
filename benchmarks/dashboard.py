"""Building and opening the dashboard for 1,000 cases over 90 nights."""

import dataclasses
import datetime
import shutil
import time

from playwright.sync_api import sync_playwright

from benchmarks import scratch_suite, timed
from tests import stored_runs

CASES, NIGHTS = 1000, 90

if __name__ == "__main__":
    with scratch_suite() as suite, sync_playwright() as playwright:
        suite.entry("real")  # its record has the commands and samples of a real default run
        real = suite.case("real", "--benchmark", "--dispatch_benchmarks=All")
        results = [dataclasses.replace(real, id=f"m{n}", model=f"m{n}") for n in range(CASES)]
        for night in range(NIGHTS):
            day = datetime.date(2026, 1, 1) + datetime.timedelta(night)
            stored_runs.write(
                suite.root / f"runs/{day}_abc", results, started=f"{day}T02:00:00+00:00"
            )
        size = sum(path.stat().st_size for path in suite.root.glob("runs/*/*"))
        seconds, ran = timed(suite.finish, suite.start("report", "runs"))
        assert ran.status == 0, ran.output
        print(f"built from {size / 1e6:.0f} MB of results in {seconds:.1f} s")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.screenshot()  # so that the browser's own start is not counted
        for _ in range(3):
            page.goto("about:blank")
            start = time.perf_counter()
            page.goto((suite.root / "shark_site/index.html").as_uri())
            page.wait_for_selector("#grid a")
            page.screenshot()
            painted = time.perf_counter()
            page.locator("#latency .track").first.scroll_into_view_if_needed()
            page.screenshot()
            charted = time.perf_counter()
            page.locator("#latency .row a").first.click()
            page.wait_for_selector("#case svg circle")
            page.screenshot()
            print(
                f"first screen {painted - start:.2f} s; latency chart {charted - painted:.2f} s "
                f"more; a case with its charts {time.perf_counter() - charted:.2f} s more"
            )
        page.keyboard.press("Escape")
        page.get_by_text("Show every model").click()
        assert page.locator("#grid a").count() == CASES
