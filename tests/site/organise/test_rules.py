import pytest

from forescore.site.services import metrics, questions, teams
from tests.site.organise.helpers import DEADLINE, get_page, submit_form


def test_rules_form_sets_screening_and_plan(site):
    site.post_action("ready", "new_item", "entries")
    form = {
        "min_share": "50",
        "vintage": "first",
        "too_fast": "20",
        "flagged": "on",
        "compare": ["cohort", "method"],
    }
    site.post_action("save", "rules", metric="mae", **form)
    site.open_round()
    site.submit_forecast(team := site.create_team(), "mood", 1, 2, 3)
    site.submit_forecast(site.create_team(), "mood", 1, 2, 4)
    site.close_round()
    teams.set_disqualified(site.tournament, team, True)
    rules = site.load_export().rules
    assert (rules.standings.metric, rules.standings.min_share, rules.scoring.vintage) == ("mae", 0.5, "first")
    assert rules.analysis.compare == ("cohort", "method") and rules.standings.competing == {"cohort": "team"}
    flow = site.compute_results().screening.select("step", "entries").rows()
    assert flow == [("submitted", 2), ("too fast", 2), ("flagged", 2), ("disqualified", 1)]
    assert "Disqualified" in site.organiser_client.get(site.get_url("publish")).text
    site.post_action("save", "rules", min_share="50", vintage="latest")
    assert [step["attribute"] for step in site.tournament.rules["screening"]] == ["disqualified"]


def test_rules_text_is_validated(site):
    for text, message in [
        ("[standings]\nmin_shar = 1", "min_share"),
        ("[standings]\ncompeting = {cohrt = 'lay'}", "Did you mean &#x27;cohort"),
        ("[", "not valid TOML"),
        ("name = 'x'", "not set here"),
    ]:
        page = site.post_action("text", "rules", text=text).text
        assert message in page and "Saved" not in page
    site.post_action("text", "rules", text="[scoring]\nbound = 0.01")
    assert site.load_export().rules.scoring.bound == 0.01


@pytest.mark.parametrize(
    ("key", "quantiles", "accepted", "refused"),
    [("rain", [], "brier", "mase"), ("mood", [], "mae", "wis"), ("mood", [0.1, 0.5, 0.9], "wis", "peer")],
)
def test_rules_refuse_a_metric_that_cannot_apply(site, key, quantiles, accepted, refused):
    for question in site.tournament.questions.exclude(key=key):
        questions.delete_question(site.tournament, question)
    site.open_round(key, quantiles=quantiles)
    page = get_page(site, "rules")
    assert f'value="{refused}"' not in page.text
    assert "can rank none of the questions" in submit_form(page, "save", metric=refused).text
    assert "questions can be ranked by" in submit_form(page, "text", text=f"standings.metric = '{refused}'").text
    assert "Saved" in submit_form(page, "save", metric=accepted).text


def test_spot_metrics_apply_only_with_a_timed_question(site):
    assert "spot_peer" not in metrics.get_applicable_metrics(site.tournament)
    site.tournament.questions.filter(key="rain").update(closes_at=f"{DEADLINE}Z")
    assert "spot_peer" in metrics.get_applicable_metrics(site.tournament)


def test_review_warns_of_questions_that_the_metric_leaves_out(site):
    submit_form(get_page(site, "rules"), "save", metric="brier")
    review = submit_form(get_page(site, "new_round"), "open", closes_at=DEADLINE, horizon=1)
    assert "leaves 3 questions here out of the standings" in review.text


@pytest.mark.parametrize(
    ("metric", "key", "numbers", "row"),
    [("mae", "rain", [70], "rain,,yes"), ("brier", "mood", [7, 8, 9], "mood,2020-05,8")],
)
def test_feedback_works_while_the_metric_scores_no_revealed_forecast(site, metric, key, numbers, row):
    submit_form(get_page(site, "rules"), "save", metric=metric)
    round, team = site.open_round(key), site.create_team()
    site.submit_forecast(team, key, *numbers)
    site.close_round()
    site.add_observations(f"question,period,value\n{row}\n")
    site.post_action("feedback", "round", round.id)
    assert site.compute_results().boards.is_empty()
    (card,) = team.client.get(site.get_url("feedback", round.id)).context["cards"]
    assert card["resolved_count"] == 1 and get_page(site, "leaderboard").status_code == 200
