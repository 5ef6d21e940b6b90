from datetime import timedelta
from unittest import mock

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

import forescore
from forescore.site.models import Question, Round, Task
from forescore.site.services import live_crowd, questionnaires, questions, tournaments, validation
from forescore.site.services.questionnaires import Item
from tests.site.factories import PERIODS, create_client, create_user
from tests.site.forecast_helpers import ApiCaller, get_active_values, open_question


@pytest.fixture
def team(site):
    site.open_round()
    return site.create_team()


def test_question_page_parses_typed_numbers(site, team):
    site.tournament.questions.filter(key="turnout").update(unit="%")
    for key, typed, stored in [
        ("mood", [" 7.5", "8", "1e1"], [7.5, 8, 10]),
        ("mood", ["7,5", "1,250", "−0.5"], [7.5, 1.25, -0.5]),
        ("turnout", ["61 %"], [61]),
        ("rain", ["35%"], [0.35]),
        ("rain", ["0,7%"], [0.007]),
        ("winner", ["60", "", "40"], [0.6, 0, 0.4]),
        ("winner", ["33", "33", "33"], [1 / 3] * 3),
    ]:
        assert site.submit_forecast(team, key, *typed).status_code == 302
        assert list(validation.get_cell_values(team.submissions.latest("id").rows).values()) == pytest.approx(
            stored, rel=1e-15
        )


def test_invalid_cell_is_marked_and_input_is_kept(site, team):
    tournaments.save_questionnaire(site.tournament, "entry_questionnaire", [Item("rationale", "Why?", "text")])
    for key, typed, message in [
        ("mood", ["7.25", "soon", "9"], "is not a finite number"),
        ("mood", ["7.25", "", "9"], "There is no number for 2020-06"),
        ("mood", ["7.25", "1e300", "9"], "is too large"),
        ("turnout", ["-1"], "The least possible is 0"),
        ("turnout", ["101"], "The most possible is 100"),
        ("rain", ["120"], "120 is not between 0 and 100%"),
        ("rain", [""], "There is no number"),
        ("winner", ["50", "30", "10"], "add up to 90.0%"),
    ]:
        page = site.submit_forecast(team, key, *typed, rationale="Long thought.").text
        assert message in page and "Long thought." in page and "aria-invalid" in page
        assert all(f'value="{text}"' in page for text in typed if text)
    assert not team.submissions.exists()


def test_versions_are_exported_and_a_withdrawn_forecast_is_not_scored(site, team):
    other_team = site.create_team()
    site.submit_forecast(team, "mood", 1, 1, 1)
    site.submit_forecast(team, "mood", 2, 2, 2)
    site.submit_forecast(other_team, "mood", 0, 0, 0)
    site.submit_forecast(other_team, "mood", 9, 12, 11)
    page = site.get_url("forecast", site.get_task("mood").id)
    assert 'value="1"' in team.client.get(page, {"version": team.submissions.earliest("id").id}).text
    team.client.post(page, {"action": "withdraw"})
    assert "no forecast to withdraw" in team.client.post(page, {"action": "withdraw"}, follow=True).text
    site.close_round()
    site.add_observations("month,mood\n2020-05,8\n2020-06,9\n2020-07,9\n")
    exported = site.load_export()
    assert exported.forecasts.height == 12
    # Errors of 1, 3 and 2 over a scale of 2.
    assert dict(forescore.score(exported).select("forecaster", "mase").rows()) == {
        team.name: None,
        other_team.name: 1.0,
    }


def test_late_forecast_is_refused_and_input_is_kept(site, team):
    with mock.patch("django.utils.timezone.now", return_value=site.round.closes_at):
        page = site.submit_forecast(team, "mood", 7.125, 8, 9).text
    assert "The deadline passed on" in page and "You have no forecast" in page and 'value="7.125"' in page
    assert not team.submissions.exists()


def test_late_request_names_the_deadline_and_the_version_that_counts(site, team):
    site.submit_forecast(team, "rain", 10)
    page, withdrawal = (open_question(site, team.client, "rain", action) for action in ("submit", "withdraw"))
    site.close_round()
    api = ApiCaller(site, team.user)
    for response in (
        page.submit({"cell-0": 20}),
        withdrawal.submit(),
        api.submit({"question": "rain", "rows": [{"probability": 0.2}]}),
        api.post("withdrawals", {"question": "rain"}),
    ):
        assert "The deadline passed on" in response.text
        assert f"The version that counts is the one submitted by {team.user.name}" in response.text
    assert get_active_values(team) == {"rain": [0.1]}


def test_every_version_is_listed_with_its_author(site, team):
    api = ApiCaller(site, team.user)
    for percent in range(23):
        api.submit({"question": "rain", "rows": [{"probability": percent / 100}]})
    url = site.get_url("forecast", site.get_task("rain").id)
    assert [team.client.get(url, {"page": page}).text.count(f"{team.user.name} · API") for page in (1, 2)] == [20, 3]


def test_next_question_wraps_around_to_an_unanswered_one(site, team):
    site.submit_forecast(team, "mood", 7, 8, 9)
    site.submit_forecast(team, "turnout", 50)
    next_url = site.get_url("forecast", site.get_task("prices").id)
    assert f'Next question</dt><dd><a href="{next_url}">' in open_question(site, team.client, "winner").text


def test_resolved_question_shows_its_outcome_and_crowd(site, team):
    for percent in (10, 20, 30, 40, 50):
        site.submit_forecast(site.create_team(), "rain", percent)
    site.close_round()
    site.compute_results()
    text = open_question(site, team.client, "rain").text
    assert "outcome is not known yet" in text and "The crowd" not in text
    site.add_observations("question,period,value\nrain,,yes\n")
    site.compute_results()
    text = open_question(site, team.client, "rain").text
    assert "<dt>Outcome</dt><dd>Yes" in text and "The crowd at the close</dt><dd>30%" in text


def test_closed_question_hides_an_outcome_that_an_open_round_asks(site, team):
    closed_url = site.get_url("forecast", site.get_task("mood").id)
    site.close_round()
    site.open_round("mood")
    site.get_question("mood").observations.create(period="2020-05", value="8.125")
    assert "8.125" not in team.client.get(closed_url).text
    site.close_round()
    assert "8.125" in team.client.get(closed_url).text


def test_join_from_a_question_returns_to_it(site, team):
    tournaments.update_settings(site.tournament, public=True, open_registration=True)
    client, url = create_client(create_user()), site.get_url("forecast", site.get_task("rain").id)
    join_url = f"{site.get_url('join')}?next={url}"
    assert f'href="{join_url}"' in client.get(url).text
    assert client.post(join_url, {"name": "Newcomers"}).url == url


def test_quantiles_are_validated_and_scored(site):
    site.open_round("turnout", "mood", quantiles=[0.25, 0.5, 0.75])
    team = site.create_team()
    assert "75% quantile (9) is below 50% quantile (10)" in site.submit_forecast(team, "turnout", 8, 10, 9).text
    site.submit_forecast(team, "turnout", 8, 10, 12)
    site.submit_forecast(team, "mood", *[7, 8, 9] * 3)
    site.close_round()
    site.add_observations("question,period,value\nturnout,,15\nmood,2020-05,8\n")
    assert forescore.score(site.load_export()).filter(question="turnout")["wis"].item() == pytest.approx(13 / 3)
    site.post_action("feedback", "round", site.round.id)
    site.compute_results()
    page = team.client.get(site.get_url("feedback", site.round.id)).text
    assert "25% quantile" in page and '"lower":[' in page


def test_answers_and_side_forecasts_are_exported(site):
    site.post_action("ready", "new_item", "entries")
    site.post_action("ready", "new_item", "teams")
    side = {"key": "conditional", "label": "And prices?", "kind": "side", "series": "prices"}
    site.post_action("save", "item", "entries", "conditional", **side)
    site.open_round()
    team = site.create_team(team_size=3, experienced="yes")
    assert "Side forecast" not in team.client.get(site.get_url("forecast", site.get_task("prices").id)).text
    assert "Why are you updating" not in team.client.get(site.get_url("forecast", site.get_task("mood").id)).text
    answers = {"method": "data", "confidence": "6", "rationale": "=1+1", "side-conditional-1": "55"}
    site.submit_forecast(team, "mood", 7, 8, 9, **answers)
    site.close_round()
    full_export, pseudonymised = site.load_export(), site.load_export(pseudonymised=True)
    assert full_export.entries.select("method", "confidence", "rationale").row(0) == ("data", 6, "=1+1")
    assert full_export.forecasters.select("forecaster", "cohort", "team_size").row(0) == ("Team 01", "team", 3)
    assert full_export.side_forecasts.select("side_question", "period", "value").rows() == [("prices", "2020-06", 55)]
    assert pseudonymised.entries.columns[3:] == ["confidence", "method"]
    assert pseudonymised.forecasters["forecaster"].to_list() == [team.code]


def test_free_text_stays_personal_after_its_item_is_removed(site, team):
    site.post_action("save", "new_item", "entries", key="note", label="Note", kind="text", required="on")
    assert "This field is required" in site.submit_forecast(team, "rain", 50).text
    site.submit_forecast(team, "rain", 50, note="I am the mayor.")
    site.post_action("delete", "item", "entries", "note")
    site.close_round()
    assert "note" in site.load_export().entries and "note" not in site.load_export(pseudonymised=True).entries


def test_questionnaire_rejects_a_duplicate_key(site):
    site.post_action("ready", "new_item", "entries")
    for key in ("cohort", "forecaster", "confidence"):
        assert "is in use" in site.post_action("save", "new_item", "teams", key=key, label="?", kind="number").text
    site.post_action("up", "item", "entries", "rationale")
    keys = [item.key for item in questionnaires.parse_items(site.tournament.entry_questionnaire)]
    assert keys[:2] == ["rationale", "method"] and not site.tournament.team_questionnaire


def test_live_crowd_requires_the_setting_and_five_forecasters(site, team, monkeypatch):
    monkeypatch.setattr(live_crowd, "UPDATE_INTERVAL_SECONDS", 0)

    def is_crowd_shown():
        live_crowd.refresh_crowd(site.tournament)
        return "The crowd says 40%" in team.client.get(site.get_url("forecast", site.get_task("rain").id)).text

    tournaments.update_settings(site.tournament, show_crowd=True)
    for _ in range(2):
        site.submit_forecast(team, "rain", 40)
    for _ in range(3):
        site.submit_forecast(site.create_team(), "rain", 40)
    assert not is_crowd_shown()
    site.submit_forecast(fifth := site.create_team(), "rain", 40)
    assert is_crowd_shown()
    tournaments.update_settings(site.tournament, show_crowd=False)
    assert not is_crowd_shown()
    tournaments.update_settings(site.tournament, show_crowd=True)
    fifth.client.post(site.get_url("forecast", site.get_task("rain").id), {"action": "withdraw"})
    assert not is_crowd_shown()


def test_deadline_is_one_instant_in_every_time_zone(site, team):
    tournaments.update_setup(site.tournament, time_zone="America/Toronto")
    year = timezone.now().year + 1
    site.post_action("move", "round", site.round.id, closes_at=f"{year}-06-15T23:59")
    page = team.client.get(site.get_url("forecast", site.get_task("mood").id)).text
    assert (
        f'<time datetime="{year}-06-16T03:59:00+00:00">' in page and f"15 Jun {year}, 23:59 (America/Toronto)" in page
    )
    assert "has passed" in site.post_action("move", "round", site.round.id, closes_at="2020-01-01T00:00").text
    assert (
        "couldn’t be interpreted" in site.post_action("move", "round", site.round.id, closes_at="2099-03-08T02:30").text
    )


def test_timed_question_accepts_updates_and_stays_sealed_after_its_round(site):
    closes_at = timezone.now() + timedelta(days=30)
    questions.save_question(site.tournament, site.get_question("rain"), {"closes_at": closes_at})
    site.open_round()
    team = site.create_team()
    site.submit_forecast(team, "rain", 60)
    site.close_round()
    assert site.submit_forecast(team, "rain", 90).status_code == 302
    assert site.submit_forecast(team, "turnout", 50).status_code == 200
    assert site.load_export().forecasts.is_empty()
    site.add_observations("question,period,value\nrain,,yes\n")
    assert site.submit_forecast(team, "rain", 100).status_code == 200
    exported = site.load_export()
    assert exported.forecasts["probability"].to_list() == [0.6, 0.9]
    assert exported.schedule.filter(question="rain")["timed"].item()


@given(
    st.lists(
        st.fixed_dictionaries({"period": st.sampled_from([*PERIODS, "1999", None]), "value": st.floats() | st.none()}),
        max_size=5,
    )
)
def test_validate_rows_accepts_only_a_complete_forecast(rows):
    task = Task(round=Round(), question=Question(kind="series", min=0), periods=PERIODS)
    stored, problems = validation.validate_rows(task, rows)
    is_valid = sorted(str(row["period"]) for row in rows) == PERIODS and all(
        row["value"] is not None and 0 <= row["value"] < 1e100 for row in rows
    )
    assert bool(problems) != is_valid
    assert problems or stored == sorted(rows, key=lambda row: row["period"])


def test_closed_choice_shows_every_option_and_a_rounded_crowd(site):
    site.tournament.questions.create(key="league", kind="choice", options=["A", "B", "C", "D"])
    site.open_round("league")
    for index in range(5):
        site.submit_forecast(team := site.create_team(), "league", 50.25, 30 - index, 10 + index, 9.75)
    site.close_round()
    site.add_observations("question,value\nleague,D\n")
    site.compute_results()
    text = open_question(site, team.client, "league").text
    assert "A 50.25%, B 26%, C 14%, D 9.75%" in text
    assert "The crowd at the close</dt><dd>A 50%, B 28%, C 12%, D " in text
    assert "D 9.75%" in team.client.get(site.get_url("answers", site.round.id)).text
