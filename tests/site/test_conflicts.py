"""Writes from stale pages, workbooks and API calls."""

from unittest import mock

import pytest

from forescore.site.forms import entries
from tests.site.forecast_helpers import (
    ApiCaller,
    add_teammate,
    download_workbook,
    edit_workbook,
    get_active_values,
    open_question,
    upload_file,
)

KEEP, REPLACE = 0, 1


@pytest.fixture
def team(site):
    """A team whose forecast of rain is 10%, with a second member as `teammate`."""
    site.open_round()
    team = site.create_team()
    team.teammate = add_teammate(team)
    site.submit_forecast(team, "rain", 10)
    return team


def submit_as_teammate(site, team, percent):
    open_question(site, team.teammate.client, "rain").submit({"cell-0": percent})


@pytest.mark.parametrize(("choice", "expected"), [(KEEP, 0.9), (REPLACE, 0.2)])
def test_stale_page_shows_both_versions_and_applies_the_choice(site, team, choice, expected):
    stale = open_question(site, team.client, "rain")
    submit_as_teammate(site, team, 90)
    page = stale.submit({"cell-0": 20})
    assert f"submitted by {team.teammate.name}" in page.text and "<td>90</td><td>20</td>" in page.text
    assert "changed while you were working" in page.submit().text
    assert get_active_values(team) == {"rain": [0.9]}
    page.select_choice("conflict-resolution", choice)
    assert get_active_values(team) == {"rain": [expected]}


def test_choice_does_not_cover_a_later_change(site, team):
    stale = open_question(site, team.client, "rain")
    submit_as_teammate(site, team, 90)
    page = stale.submit({"cell-0": 20})
    submit_as_teammate(site, team, 80)
    assert "<td>80</td><td>20</td>" in page.select_choice("conflict-resolution", REPLACE).text
    assert get_active_values(team) == {"rain": [0.8]}


def test_write_between_check_and_lock_is_detected(site, team):
    page, api, check_forms = (
        open_question(site, team.client, "rain"),
        ApiCaller(site, team.teammate),
        entries.check_forms,
    )

    def check_then_write(*arguments):
        drafts = check_forms(*arguments)
        api.submit({"question": "rain", "rows": [{"probability": 0.9}]})
        return drafts

    with mock.patch.object(entries, "check_forms", check_then_write):
        assert "<td>90</td><td>20</td>" in page.submit({"cell-0": 20}).text
    assert get_active_values(team) == {"rain": [0.9]}


def test_stale_withdrawal_is_refused(site, team):
    stale = open_question(site, team.client, "rain", "withdraw")
    submit_as_teammate(site, team, 90)
    page = stale.submit()
    assert f"It is now 90%, submitted by {team.teammate.name}" in page.text and get_active_values(team)
    page.submit()
    assert not get_active_values(team)


def test_repeated_withdrawal_has_one_receipt(site, team):
    page = open_question(site, team.client, "rain", "withdraw")
    page.submit()
    text, receipt_url = page.submit().text, site.get_url("receipt", team.submissions.get().withdrawal_seq)
    assert "Your forecast is withdrawn" in text and receipt_url in text
    assert [entry["kind"] for entry in team.client.get(receipt_url).json()["entries"]] == ["withdrawal"]


def test_stale_page_does_not_revive_a_withdrawn_forecast(site, team):
    stale = open_question(site, team.client, "rain")
    open_question(site, team.teammate.client, "rain", "withdraw").submit()
    assert f"withdrawn by {team.teammate.name}" in stale.submit().text and not get_active_values(team)


def test_old_workbook_changes_only_the_cells_that_were_edited(site, team):
    site.submit_forecast(team, "turnout", 50)
    workbook = download_workbook(site, team.client)
    submit_as_teammate(site, team, 90)
    open_question(site, team.teammate.client, "turnout", "withdraw").submit()
    edits = {("mood", None, period): 7 for period in site.get_task("mood").periods}
    upload_file(site, team.client, "old.xlsx", edit_workbook(workbook, edits)).submit()
    assert get_active_values(team) == {"rain": [0.9], "mood": [7, 7, 7]}
    page = upload_file(site, team.client, "old.xlsx", edit_workbook(workbook, {("rain", None, None): 0.2}))
    assert "<td>90</td><td>20</td>" in page.submit().text
    page.select_choice("conflict-resolution", REPLACE)
    assert get_active_values(team)["rain"] == [0.2]


def test_file_without_a_version_conflicts_only_with_a_teammate(site, team):
    upload_file(site, team.client, "forecasts.csv", "question,forecast\nrain,0.2\n").submit()
    page = upload_file(site, team.teammate.client, "forecasts.csv", "question,forecast\nrain,0.3\n").submit()
    assert "<td>20</td><td>30</td>" in page.text and get_active_values(team) == {"rain": [0.2]}


def test_api_checks_base_version_only_if_given(site, team):
    api, forecast = ApiCaller(site, team.user), {"question": "rain", "rows": [{"probability": 0.2}]}
    stale = {"base_version": api.get("forecasts")[0]["version"]}
    submit_as_teammate(site, team, 90)
    for response in (api.submit(forecast | stale), api.post("withdrawals", {"question": "rain"} | stale)):
        assert response.status_code == 409 and team.teammate.name in response.json()["problems"][0]["what"]
    (latest,) = api.get("forecasts")
    assert (latest["rows"], latest["author"]) == ([{"probability": 0.9}], team.teammate.name)
    assert api.submit(forecast | {"base_version": latest["version"]}).status_code == 201
    assert api.submit(forecast | {"rows": [{"probability": 0.3}]}).status_code == 201
    assert get_active_values(team) == {"rain": [0.3]}
