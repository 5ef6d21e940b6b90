"""The report as a whole process: its time against that of `forescore score`, its size, and how soon it opens.

    python benchmarks/report.py [--screenshot docs/images/report.png]

A page is open once it has loaded and, scrolled to its first chart, has drawn that. Needs Chromium.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
TOURNAMENTS = {
    "Forecasting Collaborative": ("import", "collaborative", DATA / "collaborative"),
    "ACX 2023": ("import", "wide", "--percent", DATA / "acx-2023"),
    "M4 hourly": ("import", "m4", DATA / "m4-hourly"),
    "Demo (simulated)": ("demo",),
}


def measure_command(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "forescore", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def measure_page_load(browser: Browser, report: Path) -> float:
    with browser.new_page() as page:
        start = time.perf_counter()
        page.goto(report.as_uri())
        page.locator("figure.chart").first.scroll_into_view_if_needed()
        page.wait_for_selector("figure.chart[data-drawn]")
        return time.perf_counter() - start


def save_screenshot(browser: Browser, temporary_directory: Path, image: str) -> None:
    measure_command("demo", temporary_directory / "demo")
    with browser.new_page(viewport={"width": 1320, "height": 920}) as page:
        page.goto(f"{(temporary_directory / 'demo/report.html').as_uri()}#what-was-forecast-and-what-happened")
        page.wait_for_selector("section:target figure.chart[data-drawn]")
        page.evaluate("scrollBy(0, 2)")
        page.screenshot(path=image)


def print_timings(browser: Browser, temporary_directory: Path) -> None:
    print("| Tournament | Report, s | Times `forescore score` | Charts | MB | Opens in, s |\n|---|--:|--:|--:|--:|--:|")
    for index, (name, arguments) in enumerate(TOURNAMENTS.items()):
        directory, report = temporary_directory / str(index), temporary_directory / f"{index}.html"
        measure_command(*arguments, directory)
        score_seconds, report_seconds = (
            measure_command("score", directory),
            measure_command("report", directory, "-o", report),
        )
        html = report.read_bytes()
        chart_count = html.count(b'<figure class="chart">')
        print(
            f"| {name} | {report_seconds:.1f} | {report_seconds / score_seconds:.1f} | {chart_count} "
            f"| {len(html) / 1e6:.1f} | {measure_page_load(browser, report):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        match sys.argv[1:]:
            case ["--screenshot", image]:
                save_screenshot(chromium, Path(name), image)
            case _:
                print_timings(chromium, Path(name))
