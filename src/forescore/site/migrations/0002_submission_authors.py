from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def set_withdrawal_seqs(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Link each existing withdrawal to its record entry, which has the same forecaster and time."""
    submissions = apps.get_model("site", "Submission").objects
    withdrawals = apps.get_model("ledger", "Entry").objects.filter(kind="withdrawal")
    for chain_id, code, at, seq in list(withdrawals.values_list("chain_id", "forecaster", "at", "seq")):
        matches = submissions.filter(team__tournament__chain_id=chain_id, team__code=code, withdrawn_at=at)
        matches.update(withdrawal_seq=seq)


def build_user_field() -> models.ForeignKey:
    return models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", db_index=False)


class Migration(migrations.Migration):
    dependencies = [("ledger", "0001_initial"), ("site", "0001_initial")]

    operations = [
        migrations.AddField("submission", "author", build_user_field()),
        migrations.AddField("submission", "withdrawn_by", build_user_field()),
        migrations.AddField("submission", "withdrawal_seq", models.PositiveBigIntegerField(null=True)),
        migrations.RunPython(set_withdrawal_seqs, migrations.RunPython.noop),
    ]
