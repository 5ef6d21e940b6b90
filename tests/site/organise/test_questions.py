import io
import re

import pytest
import xlsxwriter

import forescore
from forescore.errors import InputError
from forescore.site.services.question_files import PASTED_NAME, read_questions
from tests.site.factories import build_upload
from tests.site.organise.helpers import DEADLINE, get_page, get_text, submit_form

ROWS = [
    ["Question", "Options", "Unit", "Min", "Max", "Resolution criteria", "Topic"],
    ["Will it snow, or hail, at the café?", "", "", "", "", "By noon", "weather"],
    ["Who wins?", "Red | Green", "", "", "", "", "politics"],
    ["Share of votes", "", "%", "0.5", "100%", "", "politics"],
]


def build_workbook(rows):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "Office contest")
        for index, row in enumerate(rows):
            sheet.write_row(index + 2, 0, row)
    return content.getvalue()


def format_rows(separator, quote=""):
    return "\r\n".join(separator.join(f"{quote}{cell}{quote}" for cell in row) for row in ROWS)


def test_read_questions_gives_same_rows_for_each_file_format(site):
    for name, content in {
        PASTED_NAME: format_rows("\t").encode(),
        "comma.csv": format_rows(",", '"').encode("utf-8-sig"),
        "semicolon.csv": format_rows(";").replace("0.5", "0,5").encode("cp1252"),
        "book.xlsx": build_workbook(ROWS),
    }.items():
        event, choice, number = read_questions(site.tournament, name, content)[0]
        assert (event.title, event.kind, event.changes["description"]) == (ROWS[1][0], "binary", "By noon"), name
        assert (choice.kind, choice.changes["options"]) == ("choice", ["Red", "Green"])
        assert [number.changes[field] for field in ("kind", "unit", "min", "max")] == ["number", "%", 0.5, 100]
        assert number.changes["attributes"] == {"Topic": "politics"}


@pytest.mark.parametrize("header", ["", "Questions:\n"])
def test_plain_list_keeps_commas_and_gives_similar_titles_distinct_keys(site, header):
    titles = [f"Will the price of a barrel of oil, in dollars, pass {price}?" for price in (80, 90)]
    text = f"{header}1. {titles[0]}\n\n2. {titles[1]}\n"
    rows, _ = read_questions(site.tournament, PASTED_NAME, text.encode())
    assert [row.title for row in rows] == titles and rows[1].key == f"{rows[0].key}-2"


def test_read_questions_reports_location_and_cause(site):
    for text, message in {
        "question,kind\nA?,binray": "row 2, column kind: 'binray' is not a kind. Did you mean 'binary'?",
        "A?\nB?\na?": "This repeats row 1",
        "question,kind\nA?,choice": "two or more options",
        "question,options\nA?,x|X": "Two options are the same",
        "question,min,max\nA?,5,1": "row 2, column max",
        "question,min\nA?,few": "'few' is not a finite number",
        "question,unit\n,kg": "has no wording",
        "question,kind,closes\nA?,number,2099-01-01": "Only a yes-or-no or choice question",
        "A?\tyes\nB?\tno": "There is no column 'question'",
        "x" * 501: "longer than 500 characters",
        "question": "There are 0 questions",
    }.items():
        with pytest.raises(InputError, match=re.escape(message)):
            read_questions(site.tournament, PASTED_NAME, text.encode())


def test_pasted_questions_become_an_open_round(site):
    site.tournament.questions.all().delete()
    text = "question\toutcome\tcloses\nWill it snow?\tyes\t2099-03-01\nVisitors on Sunday\t\t\nHow many goals?\t\t"
    preview = submit_form(get_page(site, "upload_questions"), "upload", text=text)
    assert "These columns are not used: outcome" in preview.text and not site.tournament.questions.exists()
    draft = submit_form(preview, "confirm_and_open", **{"kind-1": "number"})
    assert "Round 1 is open" in submit_form(submit_form(draft, "open", closes_at=DEADLINE), "confirm").text
    snow, *others = site.tournament.questions.all()
    assert [question.kind for question in (snow, *others)] == ["binary", "number", "number"]
    assert snow.closes_at.isoformat().startswith("2099-03-01T23:59") and "outcome" not in snow.attributes
    assert site.submit_forecast(site.create_team(), "will-it-snow", 70).status_code == 302


def test_second_upload_updates_questions_instead_of_repeating_them(site):
    for description, message in [("By noon", "Added 3 questions."), ("By dusk", "Changed 1 question.")]:
        file = build_upload("questions.tsv", format_rows("\t").replace("By noon", description))
        assert message in submit_form(site.post_action("upload", "upload_questions", file=file), "confirm").text
    assert site.tournament.questions.count() == 8 and site.tournament.questions.filter(description="By dusk").exists()


def test_add_another_accepts_titles_that_begin_alike(site):
    page = get_page(site, "new_question")
    for year in (2030, 2031):
        page = submit_form(page, "save_and_add", title=f"Will the home team win the final of the cup in {year}?")
        assert "Saved" in page.text and "<h1>New question" in page.text
    assert site.tournament.questions.filter(title__startswith="Will the home").count() == 2


def test_asked_question_can_be_reworded_but_not_restructured(site):
    site.open_round("winner")
    site.submit_forecast(site.create_team(), "winner", 20, 70, 10)
    site.close_round()
    site.add_observations("question,outcome\nwinner,Green")
    winner = site.get_question("winner")
    page = get_page(site, "question", winner.id)
    assert "not added, removed or moved" in submit_form(page, "save", title="Who?", options="Green\nRed\nBlue").text
    submit_form(page, "save", title="Who?", options="Red\nGreens\nBlue", kind="binary", key="other")
    winner.refresh_from_db()
    assert (winner.key, winner.kind, winner.options) == ("winner", "choice", ["Red", "Greens", "Blue"])
    assert forescore.score(site.load_export())["brier"].item() == pytest.approx(0.2**2 + 0.3**2 + 0.1**2)
    assert "Annul it instead" in get_text(site.post_action("delete", "question", winner.id))
    assert "cannot be deleted" in site.post_action("delete", "settings").text


def test_series_without_a_title_can_be_edited(site):
    page = submit_form(get_page(site, "question", site.get_question("mood").id), "save", unit="points")
    assert site.get_question("mood").unit == "points" and "Start a round" in page.text


def test_question_page_shows_the_current_outcome(site):
    site.add_observations("question,value\nturnout,61\n")
    site.add_observations("question,value\nturnout,62\n")
    assert ">62</span></h2>" in get_page(site, "question", site.get_question("turnout").id).text
