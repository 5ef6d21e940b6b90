"""Teams, staff and the lay cohort, from the organiser's side."""

import csv

from django.test import Client

from forescore.site.services import links, staff, teams, tournaments
from tests.site.factories import build_cells, create_client, create_user
from tests.site.organise.helpers import get_page, get_subjects, submit_form


def test_declined_team_is_not_carried_over(site):
    site.open_round("mood")
    early, late, approved = (site.create_team() for _ in range(3))
    for team in (early, late, approved):
        site.submit_forecast(team, "mood", 8, 9, 10)
    site.close_round()
    site.post_action("decline", "organise_team", early.id)
    site.open_round("mood", horizon=None, carries_over=True)
    site.post_action("decline", "organise_team", late.id)
    site.close_round()
    site.add_observations("month,mood\n2020-05,9\n")
    site.load_export()
    assert site.compute_results().get_board("2").drop_nulls("rank")["forecaster"].to_list() == [approved.name]
    assert get_subjects(early) == ["Your team is declined"]


def test_disqualified_team_is_labelled_notified_and_stays_unranked(site):
    site.open_round("rain")
    team, rival = site.create_team(), site.create_team()
    site.submit_forecast(team, "rain", 90)
    site.submit_forecast(rival, "rain", 10)
    site.close_round()
    site.add_observations("question,outcome\nrain,yes")
    site.post_action("disqualify", "organise_team", team.id)
    site.post_action("text", "rules", text="[scoring]\nbound = 0.01")
    assert site.compute_results().get_board().drop_nulls("rank")["forecaster"].to_list() == [rival.name]
    assert (
        ">Disqualified<" in get_page(site, "teams").text
        and ">Disqualified<" in team.client.get(site.get_url("team")).text
    )
    site.post_action("reinstate", "organise_team", team.id)
    assert get_subjects(team) == ["Your team is disqualified", "Your team is no longer disqualified"]
    assert site.compute_results().get_board().filter(rank=1)["forecaster"].to_list() == [team.name]


def test_last_member_leaves_and_open_forecasts_are_withdrawn(site):
    site.open_round("rain")
    team = site.create_team()
    site.submit_forecast(team, "rain", 90)
    assert "You have left" in submit_form(team.client.get(site.get_url("team")), "remove").text
    assert team.submissions.get().withdrawn_at
    teams.create_team(site.tournament, team.user, "Second try", {})
    site.close_round()
    site.load_export()


def test_team_names_are_compared_without_case(site):
    site.create_team("Équipe")
    page = create_client(create_user()).post(links.build_join_url(site.tournament), {"name": "équipe"})
    assert "This name is taken" in page.text


def test_joining_returns_to_a_local_next_url_only(site):
    for name, next_url, expected in [
        ("A", "/t/trial/record/", "/t/trial/record/"),
        ("B", "//example.org/", "/t/trial/"),
    ]:
        url = f"{links.build_join_url(site.tournament)}?next={next_url}"
        assert create_client(create_user()).post(url, {"name": name})["Location"] == expected


def test_approve_all_covers_only_the_teams_shown(site):
    tournaments.update_settings(site.tournament, needs_approval=True)
    for _ in range(2):
        site.create_team()
    last_id = get_page(site, "teams").context["waiting_ids"][-1]
    newcomer = site.create_team()
    assert "Approved 2 teams" in site.post_action("approve", "teams", last_team=last_id).text
    assert site.tournament.teams.get(status="waiting") == newcomer


def test_removing_an_organiser_cancels_only_their_invitations(site):
    colleague = create_user()
    site.tournament.organisers.add(colleague)
    urls = [staff.create_invitation(site.tournament, "organiser", user) for user in (site.organiser, colleague)]
    site.post_action("dismiss", "settings", user=colleague.id)
    assert [Client().get(url).status_code for url in urls] == [200, 404]


def test_lay_settings_reach_participants_and_payment_list_has_true_counts(site):
    site.post_action("ready", "new_item", "entries")
    submit_form(get_page(site, "item", "entries", "confidence"), "save", ask_lay="on")
    site.open_round("rain", "turnout")
    page = get_page(site, "lay_cohort")
    assert "Enter a valid URL" in submit_form(page, "save", completion_url="panel.example.org/done").text
    submit_form(page, "save", panel_open="on", panel_consent="We time you.", completion_url="https://example.org/done")
    url = links.build_panel_url(site.tournament)
    for panel_id, answer_count in [("partial", 1), ("complete", 2)]:
        client = Client()
        assert "We time you." in client.get(url).text
        page = client.post(url, {"panel_id": panel_id, "consent": "on"}, follow=True)
        assert "How confident" in page.text and "How did you arrive" not in page.text
        for _ in range(answer_count):
            page = submit_form(page, "", **build_cells(50))
    assert "https://example.org/done" in page.text
    rows = csv.DictReader(get_page(site, "lay_cohort", query="?download").content.decode("utf-8-sig").splitlines())
    assert [(row["panel_id"], row["answered"], row["assigned"], bool(row["finished_at"])) for row in rows] == [
        ("partial", "1", "2", False),
        ("complete", "2", "2", True),
    ]
