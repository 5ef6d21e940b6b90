"""Any submission is either refused, or accepted and exported exactly as recorded."""

from datetime import timedelta

import pytest
from django.conf import settings
from django.db import connection
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from forescore.record.verification import verify
from forescore.site.models import Question, Round, Submission, User
from forescore.site.services import accounts, rounds, teams, tournaments
from forescore.site.services.questionnaires import Item
from forescore.site.services.questions import save_question

EDGE_CASE_TEXTS = [
    "=1+1",
    "'=1",
    "'",
    "NA",
    "01",
    "1,5",
    " x ",
    "a\r\nb",
    "a\rb",
    '"',
    "true",
    "-",
    "\ufeffx",
    "\x1f",
    "<b>",
]
EXTREME_NUMBERS = [1e20, -1.2345678901234567e99, 2.0**63, 5e-324, 1e-30, -0.0]
ITEMS = [Item("why", "Why?", "text"), Item("hours", "Hours?", "number"), Item("sure", "Sure?", "yes-no")]
text = st.sampled_from(EDGE_CASE_TEXTS) | st.text(max_size=8)
number = st.floats(allow_nan=False, allow_infinity=False) | st.integers()
share = st.floats(0, 1)
ROWS = {
    "rain": share.map(lambda p: [{"probability": p}]),
    "size": number.map(lambda value: [{"value": value}]),
    "party": share.map(lambda p: [{"option": "=A", "probability": p}, {"option": "01", "probability": 1 - p}]),
}
answers = st.fixed_dictionaries({}, optional={"why": text | number, "hours": number | text, "sure": st.booleans()})


def read_database():
    if connection.vendor == "sqlite":
        return b"".join(file.read_bytes() for file in settings.DATA_DIRECTORY.path.glob("test.sqlite3*"))
    with connection.cursor() as cursor:  # PostgreSQL keeps old rows in its files until it reuses the space.
        return cursor.execute("SELECT database_to_xml(true, false, '')::text").fetchone()[0].encode()


def test_accepted_forecasts_export_and_verify(api_site):
    kinds = {
        "rain": {"kind": "binary"},
        "size": {"kind": "number"},
        "party": {"kind": "choice", "options": ["=A", "01"]},
    }
    new_questions = [save_question(api_site.tournament, Question(), {"key": key} | kinds[key]) for key in kinds]
    tournaments.save_questionnaire(api_site.tournament, "entry_questionnaire", ITEMS)
    third = rounds.save_draft(
        api_site.tournament, Round(key="3", closes_at=api_site.round.closes_at + timedelta(1)), new_questions
    )
    rounds.open_round(api_site.tournament, third)

    @hypothesis_settings(max_examples=100, suppress_health_check=list(HealthCheck))
    @given(st.data(), st.sampled_from(list(ROWS)), st.sampled_from(api_site.tokens), answers)
    def submit_example(data, question, token, answers):
        forecast = {"question": question, "rows": data.draw(ROWS[question]), "answers": answers}
        assert api_site.create_api_client(token).submit(forecast).status_code in (201, 422)

    submit_example()
    # Only an active version's answers are exported, so each text needs a separate team.
    for index, edge_case in enumerate(EDGE_CASE_TEXTS):
        user = User.objects.create_user(f"team-{index}@example.org")
        teams.create_team(api_site.tournament, user, f"{edge_case} {index}", {})
        api_client = api_site.create_api_client(user.tokens.model.issue(user, "")[1])
        api_client.submit({"question": "rain", "rows": [{"probability": 0.5}], "answers": {"why": edge_case}})
        size = {"question": "size", "rows": [{"value": EXTREME_NUMBERS[index % len(EXTREME_NUMBERS)]}]}
        assert api_client.submit(size | {"answers": {"hours": 1e15}}).status_code == 201
        assert api_client.submit(size | {"answers": {"hours": 1e20}}).status_code == 422
    assert Submission.objects.filter(source="api").count() > 50
    rounds.move_deadline(api_site.tournament, third, None)
    assert verify(api_site.write_export()).discrepancies == []


@pytest.mark.django_db(transaction=True)
def test_erased_text_is_absent_from_database_files(api_site):
    tournaments.save_questionnaire(api_site.tournament, "entry_questionnaire", ITEMS)
    api_site.api.submit(api_site.build_forecast(answers={"why": "My neighbour said so"}))
    assert b"neighbour" in read_database()
    teams.erase_team(api_site.teams[0])
    assert b"neighbour" not in read_database()


@pytest.mark.django_db(transaction=True)
def test_erased_member_of_a_shared_team_is_absent_from_database_files(api_site):
    user = User.objects.create_user("distinctive@example.org", name="Distinctive")
    teams.add_member(api_site.teams[0], user)
    assert b"istinctive" in read_database()
    accounts.erase_account(user)
    assert b"istinctive" not in read_database()
