"""The report in a browser."""

import polars as pl
import pytest

import forescore
from forescore.formats.directory import get_output_tables

MARKUP_NAME = '</script><img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def report_url(tmp_path_factory):
    tournament = forescore.simulate(teams=20, lay=6, series=3, binary=4).tournament
    winner = forescore.leaderboard(tournament).filter(pl.col("rank") == 1)["forecaster"][0]
    replaced = {"forecaster": winner, "title": tournament.questions["title"][0], "cohort": "lay"}
    tables = {
        name: table.with_columns(
            pl.col(column).cast(pl.String).replace({value: MARKUP_NAME})
            for column, value in replaced.items()
            if column in table
        )
        for name, table in get_output_tables(tournament).items()
    }
    path = tmp_path_factory.mktemp("report") / "report.html"
    forescore.write_report(
        forescore.Tournament(**tables, rules=tournament.rules.dump_non_defaults() | {"name": MARKUP_NAME}), path
    )
    return path.as_uri()


@pytest.fixture
def page(browser, report_url):
    """The report on a phone west of Greenwich. Any error, refusal by the policy or request fails the test."""
    page = browser.new_page(viewport={"width": 375, "height": 700}, timezone_id="America/Los_Angeles")
    errors = []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda request: request.url != report_url and errors.append(request.url))
    page.goto(report_url)
    yield page
    page.close()
    assert not errors


def test_charts_render_lazily_and_all_print(page):
    assert page.locator(".chart-view svg").count() < page.locator(".chart-view").count()
    page.evaluate(
        "addEventListener('afterprint', () => { window.printed = document.querySelectorAll('.chart-view svg').length })"
    )
    page.pdf()
    assert page.evaluate("window.printed") == page.locator(".chart-view").count()
    assert page.locator("img").count() == 0
    assert page.locator("figure:has(.chart-key)").count() > 0
    assert page.locator("figure:has(.chart-key) .role-legend").count() == 0
    # A mark whose column is missing is drawn with no colour at all.
    assert page.locator(".role-mark:is(.mark-symbol, .mark-rect) > path:not([fill]):not([stroke])").count() == 0
    assert page.locator(".chart-view:not(:has(.role-mark > *))").count() == 0


def test_markup_in_names_is_escaped_and_page_fits_a_phone(page):
    assert page.locator("h1").text_content() == MARKUP_NAME
    leaders = page.locator("figure.chart").first
    leaders.scroll_into_view_if_needed()
    leaders.locator(".mark-symbol path").first.hover()
    assert MARKUP_NAME in page.locator(".chart-tip").text_content()
    leaders.locator("summary").click()
    leaders.locator("td", has_text=MARKUP_NAME).wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_table_search_shows_a_collapsed_row(page):
    table = page.locator(".table.collapsed").first
    last_row = table.locator("tbody tr").last
    assert last_row.is_hidden()
    table.locator("input").fill(last_row.locator("td").nth(1).text_content().upper())
    assert last_row.is_visible()
    assert table.locator("tbody tr:visible").count() == 1
