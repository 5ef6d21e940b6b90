"""A two-round tournament from the first link to the export, in Chromium, against `forescore serve`."""

import io
import re
import subprocess
import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest
from playwright.sync_api import expect
from polars.testing import assert_frame_equal

from forescore.wording import format_number
from tests.site.browser import BrowserSession, run_server
from tests.support import require_program

YEAR = datetime.now(UTC).year + 1
# Mood moves by 1 a month and prices by 2, which are then the scales of MASE.
HISTORY = "Month;Mood;Prices\n" + "".join(f"2020-{m:02};{5 + m % 2},0;{100 + 2 * m}\n" for m in range(1, 9))
RAIN = "Will it rain on the parade?"


def fill_workbook(workbook, numbers, directory):
    """Put numbers in the workbook's cells, then have LibreOffice open it and save it as its own."""
    draft = directory / "typed.xlsx"
    with zipfile.ZipFile(workbook) as source, zipfile.ZipFile(draft, "w") as target:
        for name in source.namelist():
            content = source.read(name).decode()
            for cell, value in numbers.items() if name == "xl/worksheets/sheet1.xml" else ():
                content, match_count = re.subn(f'(<c r="{cell}" s="\\d+")/>', f"\\1><v>{value}</v></c>", content)
                assert match_count == 1
            target.writestr(name, content)
    profile = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
    command = [
        require_program("soffice"),
        profile,
        "--headless",
        "--convert-to",
        "xlsx",
        "--outdir",
        directory / "saved",
        draft,
    ]
    subprocess.run(command, check=True, capture_output=True, timeout=300)
    saved = zipfile.ZipFile(directory / "saved" / draft.name)
    assert b"LibreOffice" in saved.read("docProps/app.xml") and "xl/charts/chart1.xml" in saved.namelist()
    return saved.filename


def upload_observations(organiser, text, expected_text):
    organiser.follow_links("Organise", "Questions and data", "Add outcomes or history")
    organiser.get_field("Or choose a spreadsheet").set_input_files(
        {"name": "data.csv", "mimeType": "text/csv", "buffer": text.encode()}
    )
    organiser.click_button("Preview", "Check before adding")
    expect(organiser.page.locator(".chart-view svg").first).to_be_visible()
    organiser.click_button("Add these values", expected_text)


def open_round(organiser, fields, expected_text):
    organiser.fill_fields({"Deadline (America/Toronto)": f"{YEAR}-06-15T23:59"} | fields)
    organiser.click_button("Review and open", expected_text)
    organiser.click_button("Open round", "is open")
    return organiser.page.url


def create_tournament(organiser, site):
    organiser.page.goto(site.first_link)
    organiser.create_account("Organiser")
    organiser.follow_links("New tournament")
    organiser.fill_fields({"Name": "Spring trial"})
    organiser.get_field("Time zone").select_option("America/Toronto")
    organiser.click_button("Create tournament", "Getting started")


def configure_study(organiser):
    upload_observations(organiser, HISTORY, "16 values added")
    organiser.follow_links("Paste or upload questions")
    organiser.page.locator("textarea").fill(RAIN)
    organiser.page.reload()
    organiser.click_button("Preview", RAIN)  # the draft survived the reload
    organiser.click_button("Add only", "Added 1 question")
    organiser.follow_links("Questionnaires")
    organiser.click_button("Add the ready set", "How confident are you")
    organiser.follow_links("Teams")
    organiser.fill_fields({"Consent text": "We study your forecasts."})
    organiser.click_button("Save")
    join_url = organiser.get_field("Link for teams").input_value()
    organiser.follow_links("Lay cohort")
    organiser.fill_fields({"Take lay participants": True, "Completion code": "C0DE"})
    organiser.click_button("Save")
    return join_url, organiser.get_field("Link for lay participants").input_value()


def join_tournament(session, link, name):
    session.page.goto(link)
    session.follow_links("Create an account")
    session.create_account(name)
    session.fill_fields({"Team name": name, "I have read the text above, and I agree.": True})
    session.click_button("Create the team", f"Welcome, {name}")


def complete_study(lay, link):
    lay.page.goto(link + "panel-7")
    lay.fill_fields({"I have read the text above, and I agree.": True})
    lay.click_button("Start")
    for _ in range(3):
        assert not lay.find_accessibility_violations()
        if lay.page.locator(".plot").count():
            lay.draw_stroke((0.05, 0.5), (0.95, 0.3))
        else:
            lay.fill_fields({"Chance of yes": "50"})
        lay.click_button("Continue")
    assert "C0DE" in lay.page.inner_text("main")


def wait_for_results(session, text):
    """Results come from the background job, so reload until they are current."""
    for _ in range(600):
        if "being computed" not in (page_text := session.page.inner_text("main")):
            break
        session.page.wait_for_timeout(250)
        session.page.reload()
    assert text in page_text


def test_two_round_tournament_matches_the_library(browser, cli, tmp_path):
    require_program("soffice")
    with run_server() as site:
        organiser, larks = BrowserSession(browser, site), BrowserSession(browser, site)
        owls = BrowserSession(browser, site, timezone_id="Asia/Tokyo")
        lay = BrowserSession(browser, site, viewport={"width": 375, "height": 700})
        create_tournament(organiser, site)
        join_url, panel_url = configure_study(organiser)
        organiser.follow_links("Rounds", "New round")
        first_round_url = open_round(organiser, {"Periods to forecast": "4"}, "2020-09 to 2020-12")

        join_tournament(owls, join_url, "Owls")
        assert f"16 Jun {YEAR}, 12:59" in owls.page.inner_text("main")
        owls.follow_links("Mood")
        owls.fill_fields({"2020-09": "6", "2020-10": "5", "2020-11": "8", "2020-12": "eight", "theory": True})
        owls.click_button("Submit forecast", "is not a finite number")
        assert owls.get_cell_values() == ["6", "5", "8", "eight"] and owls.get_field("theory").is_checked()
        owls.fill_fields({"2020-12": "8", "How did you arrive at it?": "Winter lifts us."})
        owls.click_button("Submit forecast", "Your forecast is in")
        receipt = owls.download_file("Receipt", tmp_path)
        owls.follow_links("Prices")
        owls.paste_text("2020-09", "118\r\n120\r\n122\r\n126\r\n")
        owls.click_button("Submit forecast", "Your forecast is in")
        owls.follow_links(RAIN)
        owls.fill_fields({"Chance of yes": "80"})
        owls.click_button("Submit forecast", "Your forecast is in")

        join_tournament(larks, join_url, "Larks")
        larks.follow_links("Use a workbook")
        numbers = {f"E{7 + n}": 4.5 for n in range(4)} | {f"E{23 + n}": 116 for n in range(4)} | {"E39": 0.35}
        filled = fill_workbook(larks.download_file("Download workbook", tmp_path), numbers, tmp_path)
        larks.get_field("Your filled workbook").set_input_files(filled)
        larks.click_button("Read workbook", "The workbook holds 3 new or changed forecasts")
        assert larks.get_cell_values() == ["4.5"] * 4 and larks.get_field("Chance of yes").input_value() == "35"
        assert not larks.find_accessibility_violations()
        larks.click_button("Confirm and submit", "3 forecasts submitted")

        complete_study(lay, panel_url)

        organiser.click_button("Close now", "Round 1 is closed")
        upload_observations(organiser, "Month,Mood,Prices\n2020-09,6,118\n2020-10,5,120\n", "4 values added")
        organiser.follow_links(RAIN)
        organiser.fill_fields({"yes": True})
        organiser.click_button("Resolve", "Recorded")
        organiser.page.goto(first_round_url)
        organiser.click_button("Release feedback", "Told 2 teams")
        organiser.follow_links("an update round")
        second_round_url = open_round(organiser, {}, "2020-11 to 2020-12")

        owls.follow_links("Questions", "Your feedback")
        wait_for_results(owls, "2 of 4 periods in")
        expect(owls.page.locator(".chart-view svg").first).to_be_visible()
        owls.follow_links("Update for Round 2")
        assert owls.get_cell_values() == ["8", "8"]
        owls.fill_fields({"2020-11": "6", "2020-12": "6", "new data": True})
        owls.click_button("Submit forecast", "Your forecast is in")

        organiser.page.goto(second_round_url)
        organiser.click_button("Close now")
        upload_observations(organiser, "Month,Mood,Prices\n2020-11,6,122\n2020-12,5,124\n", "4 values added")
        organiser.follow_links("Publish and export")
        organiser.fill_fields({"Publish the leaderboards": True, "Publish the report": True})
        organiser.click_button("Save")
        export = organiser.download_file("Whole export", tmp_path)

        larks.follow_links("Questions", "Leaderboard")
        wait_for_results(larks, "Owls")
        page_rows = [row.inner_text().split() for row in larks.page.locator("tbody tr:not(.muted-row)").all()]
        site_board = pl.read_csv(larks.download_file("Download CSV", tmp_path))
        larks.follow_links("Report")
        expect(larks.page.get_by_role("heading", name="Who won?")).to_be_visible()
        assert "Owls" in larks.page.inner_text("body")
        assert [session.errors for session in (organiser, owls, larks, lay)] == [[]] * 4

    library_board = pl.read_csv(io.StringIO(cli("leaderboard", export, "--format", "csv").out))
    assert_frame_equal(site_board.select(library_board.columns), library_board.drop_nulls("score"))
    ranked = (
        library_board.filter(metric="mase").drop_nulls("rank").select("rank", "forecaster", "score", "relative_skill")
    )
    assert [row[:4] for row in page_rows] == [
        [str(r), name, *map(format_number, scores)] for r, name, *scores in ranked.rows()
    ]
    scores = pl.read_csv(io.StringIO(cli("score", export, "--format", "csv").out)).filter(question="Mood")
    mase = {(round, name): value for round, name, value in scores.select("round", "forecaster", "mase").rows()}
    assert [mase[n, name] for name in ("Owls", "Larks") for n in (1, 2)] == pytest.approx([1.25, 0.5, 1, 1])
    assert len(mase) == 5 and cli("verify", export, receipt).code == 0
