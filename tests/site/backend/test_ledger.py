import json
from datetime import timedelta
from unittest import mock

import pytest
from django.db import OperationalError, connection
from django.urls import reverse
from django.utils import timezone

import forescore
from forescore.errors import InputError
from forescore.record.verification import verify
from forescore.site.ledger import reading
from forescore.site.ledger.models import Entry
from forescore.site.ledger.writer import LedgerWriter, open_writer
from forescore.site.models import Observation, Submission
from forescore.site.services import exports, imports, submissions, teams, tournaments
from forescore.site.services.questionnaires import Item
from forescore.site.services.questions import save_question


def read_all_text(directory):
    return "".join(file.read_text() for file in directory.iterdir())


def submit_with_rationale(api_site):
    items = [Item("rationale", "Why?", "text"), Item("confidence", "How sure?", "scale")]
    tournaments.save_questionnaire(api_site.tournament, "entry_questionnaire", items)
    return api_site.api.submit(
        api_site.build_forecast(value=12.375, answers={"rationale": "Tea leaves", "confidence": 3})
    )


def test_export_receipt_and_registration_files_verify_together(api_site, client):
    client.force_login(api_site.organiser)

    def get_registration(moment):
        return client.get(reverse("registration", args=["simulated", api_site.round.id, moment]))

    opening = api_site.save_response(get_registration("opening"), "opening.json")
    receipt = api_site.save_response(submit_with_rationale(api_site), "receipt.json")
    assert get_registration("close").status_code == 404
    interim = api_site.save_response(get_registration("interim"), "interim.json")
    api_site.close_round()
    close = api_site.save_response(get_registration("close"), "close.json")
    assert close.stat().st_size < 2_000
    assert get_registration("opening").content == opening.read_bytes()
    for name, pseudonymised in [("full", False), ("pseudonymised", True)]:
        directory = api_site.write_export(name, pseudonymised=pseudonymised)
        assert verify(directory, opening, receipt, interim, close).discrepancies == []
        assert (
            ("Tea leaves" in read_all_text(directory))
            == ("Team 00000" in read_all_text(directory))
            == (not pseudonymised)
        )


def test_export_and_public_record_omit_sealed_content(api_site, client):
    receipt = submit_with_rationale(api_site)
    directory = api_site.write_export()
    public = api_site.save_response(client.get(reverse("public_record", args=["simulated"])), "public.jsonl")
    salts = [part["salt"] for name, part in receipt.json()["entries"][0]["parts"].items() if name != "task"]
    assert not any(
        secret in read_all_text(directory) + public.read_text() for secret in ["12.375", "Tea leaves", *salts]
    )
    assert all(json.loads(line)["parts"] == {} for line in public.read_text().splitlines())
    assert verify(public, api_site.save_response(receipt, "receipt.json")).ok
    assert "Forecasts still sealed, and not in the tables: 1." in verify(directory).notes


def test_verify_reports_direct_database_changes(api_site):
    api_site.api.submit(api_site.build_forecast(value=1))
    api_site.close_round()
    Submission.objects.filter(source="api").update(rows=api_site.build_forecast(value=2)["rows"])
    Observation.objects.filter(question__key="q1", period="40").delete()
    messages = [str(discrepancy) for discrepancy in verify(api_site.write_export()).discrepancies]
    assert len(messages) == 11
    assert messages[0].endswith("value is '2', and the record has '1'")
    assert messages[-1].startswith("Dropped: observations: question 'q1', period '40'")


def test_erasure_removes_personal_data_and_the_record_verifies(api_site):
    receipt = api_site.save_response(submit_with_rationale(api_site), "receipt.json")
    api_site.close_round()
    teams.erase_team(api_site.teams[0])
    directory = api_site.write_export()
    assert verify(directory, receipt).discrepancies == []
    stored_text = read_all_text(directory) + str(list(Entry.objects.values()))
    assert "12.375" in stored_text
    assert "Tea leaves" not in stored_text
    assert "Team 00000" not in stored_text


def test_forecast_and_record_entry_are_stored_atomically(api_site):
    with mock.patch.object(LedgerWriter, "flush", side_effect=OperationalError("database or disk is full")):
        response = api_site.api.submit(api_site.build_forecast())
    assert (response.status_code, "signature" in response.text) == (503, False)
    assert not Submission.objects.filter(source="api").exists()


def test_failed_nested_writer_rolls_back_its_entries(api_site):
    with open_writer(api_site.tournament.chain_id) as writer:
        teams.record_team(writer, api_site.teams[0])
        with pytest.raises(ValueError, match="undone"), open_writer(api_site.tournament.chain_id):
            writer.append_forecaster("F-NOBODY", "Nobody")
            writer.flush()
            raise ValueError("undone")
        teams.record_team(writer, api_site.teams[1])
    assert verify(api_site.write_export()).discrepancies == []


def test_record_time_is_monotonic_when_the_clock_is_set_back(api_site):
    *_, latest = reading.get_head(api_site.tournament.chain_id)
    with mock.patch("django.utils.timezone.now", lambda: latest - timedelta(hours=1)):
        api_site.api.submit(api_site.build_forecast())
    assert Submission.objects.get(source="api").made_at == latest + timedelta(microseconds=1)


def test_submit_revalidates_under_the_lock(api_site):
    team = type(api_site.teams[0]).objects.select_related("tournament").get(id=api_site.teams[0].id)
    task = api_site.round.tasks.select_related("round", "question").get(question__key="q0")
    drafts = [submissions.Draft(task, api_site.build_forecast(value=5_000)["rows"])]
    save_question(api_site.tournament, api_site.tournament.questions.get(key="q0"), {"max": 1_000})
    with pytest.raises(InputError, match="too high"):
        submissions.submit_forecasts(team, drafts, "browser")
    api_site.close_round()
    with pytest.raises(submissions.TaskClosedError):
        submissions.submit_forecasts(team, [submissions.Draft(task, api_site.build_forecast()["rows"])], "browser")


def test_writer_records_only_changes(api_site):
    before = Entry.objects.count()
    tournaments.update_setup(api_site.tournament, show_crowd=True)
    assert Entry.objects.count() == before
    tournaments.update_setup(
        api_site.tournament, rules=api_site.tournament.rules | {"analysis": {"compare": ["cohort"]}}
    )
    assert [entry.kind for entry in Entry.objects.order_by("seq")[before:]] == ["rules"]
    assert reading.read_registered_plan(api_site.tournament.chain_id).plan == {}


@pytest.mark.parametrize("source", ["simulated", "collaborative"])
def test_imported_tournament_verifies(db, request, tmp_path, source):
    original = request.getfixturevalue(source)
    tournament = imports.import_tournament(None, original)
    exports.write_export(tournament, tmp_path / "export")
    verdict = verify(tmp_path / "export")
    assert verdict.discrepancies == []
    assert original.rules.dump_non_defaults()["analysis"]
    assert verdict.planned == reading.read_registered_plan(tournament.chain_id)
    assert verdict.planned.plan == {}
    assert forescore.load(tmp_path / "export").forecasts.height == original.forecasts.height


def test_record_clock_can_be_reset_after_the_system_clock_was_ahead(api_site, client):
    with mock.patch("django.utils.timezone.now", return_value=timezone.now() + timedelta(minutes=30)):
        early_receipt = api_site.save_response(api_site.api.submit(api_site.build_forecast(value=51.5)), "early.json")
    with mock.patch("django.utils.timezone.now", return_value=timezone.now() + timedelta(days=400)):
        tournaments.update_setup(api_site.tournament, description="Edited while the clock was ahead.")
    assert api_site.api.submit(api_site.build_forecast(value=52.5)).status_code == 409
    url = reverse("record", args=["simulated"])
    client.force_login(api_site.users[0])
    assert client.post(url, {"action": "reset_clock"}).status_code == 403
    client.force_login(api_site.organiser)
    assert "ahead of the server" in client.get(url).text
    assert "ahead of the server" not in client.post(url, {"action": "reset_clock"}, follow=True).text
    assert api_site.api.submit(api_site.build_forecast(value=52.5)).status_code == 201
    api_site.close_round()
    verdict = verify(api_site.write_export(), early_receipt)
    assert verdict.discrepancies == [] and any("clock was set back" in note for note in verdict.notes)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="The pragmas are SQLite's.")
def test_sqlite_commits_are_synced_to_disk(db):
    with connection.cursor() as cursor:
        values = [cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in ("synchronous", "fullfsync")]
    assert values == [2, 1]  # FULL and ON
