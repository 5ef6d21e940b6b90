"""The page with all of a round's questions, without JavaScript."""

from datetime import timedelta
from unittest import mock

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from forescore.site.forms import answer_sheet
from forescore.site.ledger import clock
from forescore.site.services.questionnaires import Item
from tests.site.factories import PASSWORD, SiteFixture
from tests.site.forecast_helpers import (
    ApiCaller,
    FormPage,
    add_teammate,
    build_sheet_cells,
    get_active_values,
    open_sheet,
    set_entry_items,
)


@pytest.fixture
def team(site):
    site.open_round()
    return site.create_team()


def test_sheet_submits_every_kind_with_one_receipt(site, team):
    page = open_sheet(site, team.client)
    assert "0 of 5 answered" in page.text and page.text.count("Not answered") == 5
    page = page.submit(build_sheet_cells(site, mood=[7, 8, 9], rain=[35], winner=[60, "", 40], turnout=[61]))
    assert get_active_values(team) == {"mood": [7, 8, 9], "rain": [0.35], "winner": [0.6, 0, 0.4], "turnout": [61]}
    assert all(text in page.text for text in ("4 forecasts submitted", "4 of 5 answered", "35%", team.user.name))
    receipt_url = site.get_url("receipt", team.submissions.latest("seq").seq)
    assert receipt_url in page.text and len(team.client.get(receipt_url).json()["entries"]) == 4
    site.close_round()
    assert site.load_export().forecasts.height == 8


def test_sheet_stores_nothing_and_keeps_all_text_if_one_answer_is_invalid(site, team):
    page = open_sheet(site, team.client).submit(build_sheet_cells(site, mood=[7, "", 9], rain=[35]))
    assert "There is no number for 2020-06" in page.text and not team.submissions.exists()
    page.submit(build_sheet_cells(site, mood=[7, 8, 9]))
    assert get_active_values(team) == {"mood": [7, 8, 9], "rain": [0.35]}


def test_sheet_requires_a_questionnaire_only_for_answered_questions(site, team):
    set_entry_items(site, Item("why", "Why?", "text", required=True))
    page = open_sheet(site, team.client).submit(build_sheet_cells(site, rain=[35]))
    assert page.text.count("This field is required") == 1
    page.submit({f"q{site.get_task('rain').id}-why": "Dry\r\nspring"})
    assert "nothing new to submit" in open_sheet(site, team.client).submit().text
    assert team.submissions.get().answers["why"].split() == ["Dry", "spring"]


def test_repeated_post_stores_one_version_and_reports_the_same_result(site, team):
    page = open_sheet(site, team.client)
    for _ in range(2):
        assert "1 forecast submitted" in page.submit(build_sheet_cells(site, rain=[35])).text
    assert team.submissions.count() == 1


def test_stale_sheet_leaves_untouched_questions_as_a_teammate_set_them(site, team):
    site.submit_forecast(team, "rain", 10)
    stale = open_sheet(site, team.client)
    open_sheet(site, add_teammate(team).client).submit(build_sheet_cells(site, rain=[90], turnout=[50]))
    stale.submit(build_sheet_cells(site, mood=[7, 8, 9]))
    assert get_active_values(team) == {"rain": [0.9], "turnout": [50], "mood": [7, 8, 9]}


def test_cleared_answer_is_not_treated_as_a_withdrawal(site, team):
    site.submit_forecast(team, "rain", 10)
    assert "does not withdraw it" in open_sheet(site, team.client).submit(build_sheet_cells(site, rain=[""])).text
    assert get_active_values(team) == {"rain": [0.1]}


def test_question_that_closed_meanwhile_does_not_block_the_others(site, team):
    page = open_sheet(site, team.client)
    site.tournament.questions.filter(key="rain").update(closed_at=timezone.now())
    page = page.submit(build_sheet_cells(site, rain=[35], turnout=[61]))
    assert "This question closed early" in page.text
    page.submit()
    assert get_active_values(team) == {"turnout": [61]}


@pytest.mark.parametrize("route", ["sheet", "question", "api"])
def test_lateness_is_judged_by_arrival_time(site, team, route):
    page, api = open_sheet(site, team.client), ApiCaller(site, team.user)
    with clock.track_arrival(), mock.patch("django.utils.timezone.now") as now:
        now.return_value = site.round.closes_at + timedelta(minutes=1)
        if route == "sheet":
            page.submit(build_sheet_cells(site, rain=[35]))
        elif route == "question":
            site.submit_forecast(team, "rain", 35)
        else:
            api.submit({"question": "rain", "rows": [{"probability": 0.35}]})
    assert team.submissions.get().made_at < site.round.closes_at


def test_post_after_an_expired_session_is_restored_after_sign_in(site, team):
    page = open_sheet(site, team.client)
    team.client.logout()
    assert "Your sign-in has expired" in page.submit(build_sheet_cells(site, rain=[35])).text
    credentials = {"username": team.user.email, "password": PASSWORD}
    restored = FormPage(team.client, team.client.post(f"/login/?next={page.path}", credentials, follow=True))
    assert "has not been submitted yet" in restored.text and not team.submissions.exists()
    restored.submit()
    assert get_active_values(team) == {"rain": [0.35]}


def test_long_round_is_paginated(site, team, monkeypatch):
    monkeypatch.setattr(answer_sheet, "MAX_PAGE_SIZE", 3)
    page = FormPage(team.client, team.client.get(site.get_url("answer_sheet", site.round.id), {"page": 2}))
    assert page.fields["task"] == [str(site.get_task(key).id) for key in ("winner", "turnout")]
    page.submit(build_sheet_cells(site, turnout=[61]))
    assert get_active_values(team) == {"turnout": [61]}


def test_query_count_is_independent_of_the_question_count(db, tmp_path):
    def count_queries(question_count):
        site, keys = SiteFixture(tmp_path), [f"e{index}" for index in range(question_count)]
        for key in keys:
            site.tournament.questions.create(key=key, kind="binary")
        site.open_round(*keys)
        team = site.create_team()
        api, cells = ApiCaller(site, team.user), build_sheet_cells(site, **dict.fromkeys(keys, (35,)))
        with CaptureQueriesContext(connection) as queries:
            open_sheet(site, team.client).submit(cells)
            api.submit(*({"question": key, "rows": [{"probability": 0.5}]} for key in keys))
        assert team.submissions.count() == 2 * question_count
        return len(queries)

    assert count_queries(2) == count_queries(30)
