"""Release 0.1 treated an attribute as safe unless it was free text. List the safe ones, and complete its erasures."""

from typing import Any

from django.db import migrations

from forescore.site.models.tournaments import SITE_ATTRIBUTES
from forescore.site.services import privacy
from forescore.tournament import Rules


def classify_attributes(apps: Any, schema_editor: Any) -> None:
    versions = apps.get_model("site", "Submission").objects
    for tournament in apps.get_model("site", "Tournament").objects.all():
        items = [*tournament.team_questionnaire, *tournament.entry_questionnaire]
        keys = {item["key"] for item in items if item["kind"] in ("choice", "scale", "yes-no")}
        keys.update(privacy.get_default_safe_keys(Rules.parse(tournament.rules)))
        # Receipts cover these answers, so the record must keep them.
        submitted = versions.filter(team__tournament=tournament, source__in=["browser", "workbook", "api"])
        for answers in submitted.exclude(answers={}).values_list("answers", flat=True).iterator():
            keys.update(answers)
        tournament.safe_columns = sorted(keys - set(tournament.personal_columns))
        tournament.revision += 1
        tournament.save(update_fields=["safe_columns", "revision"])
        complete_erasures(apps, tournament)


def complete_erasures(apps: Any, tournament: Any) -> None:
    safe_keys = {*SITE_ATTRIBUTES, *tournament.safe_columns} - set(tournament.personal_columns)
    entries = apps.get_model("ledger", "Entry").objects.filter(chain_id=tournament.chain_id)
    for team in tournament.teams.filter(code__in=entries.filter(kind="erasure").values("forecaster")):
        for row in (team, *team.submissions.all()):
            row.answers = {key: value for key, value in row.answers.items() if key in safe_keys}
            row.save(update_fields=["answers"])
        for entry in list(entries.filter(forecaster=team.code)):
            privacy.redact_entry(entry, safe_keys.__contains__, drops_personal=True)
            entry.save(update_fields=["data"])


class Migration(migrations.Migration):
    dependencies = [("site", "0003_organiser_state")]
    operations = [migrations.RunPython(classify_attributes, migrations.RunPython.noop)]
