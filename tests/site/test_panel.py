from collections import Counter
from datetime import timedelta
from unittest import mock

import pytest
from django.test import Client
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from forescore.site.models import Round, Submission
from forescore.site.models.tournaments import DEFAULT_LAY_CONSENT
from forescore.site.services import links, panel, rounds, teams, tournaments
from forescore.site.services.questionnaires import Item
from tests.site.factories import build_cells

VALUES = {"mood": (7, 8, 9), "prices": (41, 42, 43)}


@pytest.fixture
def study(site):
    tournaments.update_settings(site.tournament, panel_open=True, block_size=2, completion_code="C0DE")
    site.open_round("mood", "prices")
    return site


def enrol(site, panel_id):
    """Return a new participant's client, and the page after the consent form."""
    client, form_data = Client(), {"panel_id": panel_id, "consent": "on"}
    return client, client.post(links.build_panel_url(site.tournament), form_data, follow=True)


def submit_answer(site, client, page, delay_seconds=0, **fields):
    task = page.context["task"]
    form_data = {"task": task.id, **build_cells(*VALUES[task.question.key]), **fields}
    with mock.patch("django.utils.timezone.now", return_value=timezone.now() + timedelta(seconds=delay_seconds)):
        return client.post(site.get_url("panel_task"), form_data, follow=True)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 40))
def test_select_balanced_block_keeps_counts_within_one(task_count, size, participant_count):
    counts = Counter(dict.fromkeys(range(task_count), 0))
    for _ in range(participant_count):
        block = panel.select_balanced_block(range(task_count), counts, size)
        counts.update(block)
        assert len(set(block)) == min(size, task_count) and max(counts.values()) - min(counts.values()) <= 1


def test_select_balanced_block_randomizes_ties_and_order():
    assert len({tuple(panel.select_balanced_block([1, 2, 3], Counter(), 2)) for _ in range(300)}) == 6


def test_participant_consents_is_timed_and_gets_the_completion_code(study):
    url = links.build_panel_url(study.tournament)
    assert DEFAULT_LAY_CONSENT in Client().get(url).text
    assert "required" in Client().post(url, {"panel_id": "abc"}).text and not study.tournament.teams.exists()
    client, first = enrol(study, "abc")
    assert study.tournament.teams.get().consent == DEFAULT_LAY_CONSENT
    second = submit_answer(study, client, first, delay_seconds=40)
    assert "Question 2 of 2" in second.text and "C0DE" not in second.text
    assert "Question 2 of 2" in submit_answer(study, client, first).text  # the back button
    assert "C0DE" in submit_answer(study, client, second, delay_seconds=45).text
    assert "C0DE" in enrol(study, "abc")[1].text
    assert study.organiser_client.get(study.get_url("lay_cohort") + "?download").text.splitlines()[1].startswith("abc,")
    step = {"rule": "too-fast", "attribute": "seconds", "under": 20}
    tournaments.update_setup(study.tournament, rules=study.tournament.rules | {"screening": [step]})
    study.close_round()
    exported = study.load_export()
    assert exported.forecasters.select("cohort", "panel_id").rows() == [("lay", "abc")]
    assert sorted(exported.entries["seconds"]) == pytest.approx([5, 40], abs=4)
    assert exported.screening["entries"].to_list() == [2, 1]
    assert "panel_id" not in study.load_export(pseudonymised=True).forecasters


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("id=abc", "abc"),
        ("id={{%PROLIFIC_PID%}}&PROLIFIC_PID=abc", "abc"),
        ("id=&workerId=abc", "abc"),
        ("id=?PROLIFIC_PID=abc&STUDY_ID=1", "abc"),
        ("id=${e://Field/id}", ""),
    ],
)
def test_start_page_reads_the_first_id_that_is_no_placeholder(study, query, expected):
    page = Client().get(f"{links.build_panel_url(study.tournament)}?{query}")
    assert page.context["form"].initial["panel_id"] == expected


def test_enrolment_ignores_letter_case_and_refuses_placeholders(study):
    for panel_id in ("abc", "ABC", " aBc ", "Émile", "éMILE", "{{%PROLIFIC_PID%}}"):
        enrol(study, panel_id)
    assert [team.panel_id for team in study.tournament.teams.all()] == ["abc", "Émile"]


@pytest.mark.parametrize(
    ("delay_seconds", "active_seconds", "expected"), [(3600, "12.5", 12.5), (3600, "", None), (100, "9999", 100)]
)
def test_time_on_task_excludes_time_away(study, delay_seconds, active_seconds, expected):
    client, page = enrol(study, "abc")
    submit_answer(study, client, page, delay_seconds, **{"active-seconds": active_seconds})
    assert Submission.objects.get().answers.get("seconds") == (expected and pytest.approx(expected, rel=0.1))


@pytest.mark.parametrize("submits_late", [False, True])
def test_incomplete_block_is_reported_with_its_true_count(study, submits_late):
    client, first = enrol(study, "abc")
    second = submit_answer(study, client, first)
    study.close_round()
    page = (submit_answer(study, client, second) if submits_late else enrol(study, "abc")[1]).text
    assert "You answered 1 of your 2 questions" in page and "C0DE" not in page and "forecasts are in" not in page
    assert ("was not saved" in page) == submits_late
    assert (study.tournament.teams.get().finished_at, Submission.objects.count()) == (None, 1)


def test_returning_participant_gets_a_block_of_the_next_round(study):
    client, page = enrol(study, "abc")
    submit_answer(study, client, page)
    study.close_round()
    study.open_round("mood", "prices")
    client, page = enrol(study, "ABC")
    assert "Question 1 of 2" in page.text and page.context["task"].round == study.round
    assert "C0DE" in submit_answer(study, client, submit_answer(study, client, page)).text
    assert "C0DE" in enrol(study, "abc")[1].text
    team = study.tournament.teams.get()
    assert (len(team.block), team.submissions.count(), team.finished_at is None) == (4, 3, False)


def test_participant_gets_only_the_items_marked_for_lay_participants(study):
    items = [Item("model", "Which model?", "text", required=True), Item("hunch", "Any hunch?", "text", ask_lay=True)]
    tournaments.save_questionnaire(study.tournament, "entry_questionnaire", items)
    client, page = enrol(study, "abc")
    assert "Any hunch?" in page.text and "Which model?" not in page.text
    assert "Question 2 of 2" in submit_answer(study, client, page).text


def test_preview_shows_every_page_and_stores_nothing(study):
    tournaments.update_settings(study.tournament, completion_url="https://panel.example.org/done?cc=C0DE")
    pages = [study.organiser_client.get(study.get_url("panel_preview"), {"step": step}).text for step in range(4)]
    for page, expected in zip(pages, ["You will make 2", "Question 1 of 2", "Question 2 of 2", "C0DE"], strict=True):
        assert expected in page and "data-redirect" not in page
    assert not study.tournament.teams.exists()
    client, page = enrol(study, "abc")
    last_page = submit_answer(study, client, submit_answer(study, client, page)).text
    assert 'href="https://panel.example.org/done?cc=C0DE" data-redirect' in last_page


def test_balance_ignores_expired_reservations(study):
    tournaments.update_settings(study.tournament, block_size=1)
    task_ids = [panel.enrol_participant(study.tournament, str(index)).block[0] for index in range(7)]
    assert sorted(Counter(task_ids).values()) == [3, 4]
    expired_ids = [team.id for team in study.tournament.teams.all() if team.block == task_ids[-1:]]
    study.tournament.teams.filter(id__in=expired_ids).update(joined_at=timezone.now() - timedelta(hours=2))
    assert panel.enrol_participant(study.tournament, "late").block == task_ids[-1:]


def test_closed_study_refuses_enrolment(study):
    study.close_round()
    assert "not taking participants" in enrol(study, "abc")[1].text
    assert not study.tournament.teams.exists()


def test_record_verifies_after_erasing_a_participant(study):
    submit_answer(study, *enrol(study, "abc"))
    study.close_round()
    teams.erase_team(study.tournament.teams.get())
    exported = study.load_export()
    assert "panel_id" not in exported.forecasters and exported.forecasts.height == 3


def test_preview_shows_a_draft_with_the_current_history(site):
    rounds.save_draft(site.tournament, Round(key="1"), [site.get_question("mood")], horizon=2)
    page = site.organiser_client.get(site.get_url("panel_preview"), {"step": 1})
    plot_data = page.context["form"].grid.get_plot_data()
    assert plot_data["history"][-2:] == [[-1, "2020-03", 4], [0, "2020-04", 7]]
    assert plot_data["periods"] == [(1, "2020-05"), (2, "2020-06")]
