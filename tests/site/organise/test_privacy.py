"""Personal attributes stay out of pseudonymised exports, and erasure removes every copy."""

from importlib import import_module
from unittest import mock

import pytest
from django.apps import apps

import forescore
from forescore.errors import InputError
from forescore.site.ledger.models import Entry
from forescore.site.models import Submission, Team, Tournament
from forescore.site.services import exports, imports, privacy, teams, tournaments
from forescore.site.services.questionnaires import Item
from tests.site.factories import extract_all_bytes
from tests.site.organise.helpers import get_page, submit_form

NAMES = ["Ann", "Bob", "Cyd"]
# Each has a character that hashes and salts lack, so that it cannot occur in them by chance.
ANN_VALUES = [b"4471902.5", b"51.50722", b"ann@example.org", b"77120.25"]


def import_class(site):
    source = forescore.Tournament(
        {"forecaster": NAMES, "question": ["q"] * 3, "probability": [0.2, 0.5, 0.9]},
        {"question": ["q"], "value": ["yes"]},
        forecasters={
            "forecaster": NAMES,
            "student_id": [4471902.5, 4471903.5, 4471904.5],
            "latitude": [51.50722] * 3,
            "email": [f"{name.lower()}@example.org" for name in NAMES],
            "cohort": ["class"] * 3,
            "year": [1, 2, 2],
        },
        entries={"forecaster": NAMES, "question": ["q"] * 3, "phone": [77120.25, 77121.25, 77122.25]},
    )
    site.tournament = imports.import_tournament(site.organiser, source)


def import_class_as_release(site, erased_name=None):
    """Store the class as release 0.1 did, with every number among the safe attributes, and then migrate."""
    with mock.patch.object(privacy, "get_default_safe_keys", return_value=["student_id", "latitude", "year", "phone"]):
        import_class(site)
    if erased_name:
        teams.erase_team(site.tournament.teams.get(name=erased_name))
    Tournament.objects.update(safe_columns=[])
    import_module("forescore.site.migrations.0004_safe_attributes").classify_attributes(apps, None)
    site.tournament.refresh_from_db()


def read_export_bytes(site, **options):
    return extract_all_bytes(exports.build_export_zip(site.tournament, **options))


def read_stored_bytes(code):
    rows = [
        *Entry.objects.filter(forecaster=code).values(),
        *Team.objects.filter(code=code).values(),
        *Submission.objects.filter(team__code=code).values(),
    ]
    return repr(rows).encode()


@pytest.mark.parametrize("load", [import_class, import_class_as_release])
def test_exports_omit_personal_attributes(site, load):
    load(site)
    content = read_export_bytes(site, pseudonymised=True)
    assert [value for value in ANN_VALUES if value in content] == []
    assert site.load_export(pseudonymised=True).attributes["forecasters"] == ["cohort"]
    assert b"@example.org" not in read_export_bytes(site)
    assert site.load_export().attributes["forecasters"] == ["cohort", "latitude", "student_id", "year"]


@pytest.mark.parametrize("load", [import_class, import_class_as_release])
def test_erasure_removes_every_copy(site, load):
    load(site)
    team = site.tournament.teams.get(name="Ann")
    assert all(value in read_stored_bytes(team.code) for value in ANN_VALUES)
    site.post_action("erase", "organise_team", team.id)
    assert [value for value in [*ANN_VALUES, b"Ann"] if value in read_stored_bytes(team.code)] == []
    assert site.load_export().forecasters["student_id"].count() == 2


def test_migration_completes_earlier_erasures(site):
    import_class_as_release(site, erased_name="Ann")
    code = site.tournament.teams.first().code
    assert [value for value in ANN_VALUES if value in read_stored_bytes(code)] == []
    assert site.load_export().forecasts.height == 3


def test_organiser_sees_and_changes_what_exports_keep(site):
    import_class(site)
    contents = get_page(site, "publish").context["contents"]
    assert (contents["safe_keys"], contents["email_keys"]) == (["cohort"], ["email"])
    assert contents["personal_keys"] == ["latitude", "phone", "student_id", "year"]
    submit_form(get_page(site, "attributes"), "save", safe_keys=["year"])
    site.tournament.refresh_from_db()
    teams.erase_team(site.tournament.teams.get(name="Ann"))
    assert sorted(site.load_export(pseudonymised=True).forecasters["year"]) == [1, 2, 2]
    submit_form(get_page(site, "attributes"), "save", safe_keys=[])
    assert "year" not in site.load_export(pseudonymised=True).forecasters
    assert site.load_export().forecasters["year"].count() == 2


def test_number_items_are_personal_and_answered_items_keep_their_class(site):
    items = [Item("phone", "Your phone?", "number"), Item("sure", "Sure?", "yes-no")]
    tournaments.save_questionnaire(site.tournament, "entry_questionnaire", items)
    site.open_round("rain")
    site.submit_forecast(site.create_team(), "rain", 30, phone="77120.25", sure="yes")
    site.close_round()
    tournaments.set_safe_attributes(site.tournament, ["phone"])
    tournaments.save_questionnaire(site.tournament, "entry_questionnaire", [Item("phone", "Any?", "yes-no")])
    assert b"77120.25" not in read_export_bytes(site, pseudonymised=True)
    assert site.load_export(pseudonymised=True).attributes["entries"] == ["sure"]
    with pytest.raises(InputError, match="new name"):
        tournaments.save_questionnaire(site.tournament, "entry_questionnaire", [Item("sure", "Why?", "text")])
