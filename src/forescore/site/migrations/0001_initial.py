import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import forescore.site.models.people
import forescore.site.models.tournaments


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                ("email", models.EmailField(max_length=254, unique=True)),
                ("name", models.CharField(max_length=100)),
                ("is_active", models.BooleanField(default=True)),
                ("is_administrator", models.BooleanField(default=False)),
                ("may_organise", models.BooleanField(default=False)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Question",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("key", models.CharField(max_length=200)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("series", "Series"),
                            ("number", "Number"),
                            ("binary", "Yes or no"),
                            ("choice", "Choice"),
                        ],
                        max_length=6,
                    ),
                ),
                ("title", models.CharField(blank=True, max_length=500)),
                ("description", models.TextField(blank=True, max_length=10000)),
                ("source", models.TextField(blank=True, max_length=1000)),
                ("unit", models.CharField(blank=True, max_length=100)),
                ("min", models.FloatField(blank=True, null=True)),
                ("max", models.FloatField(blank=True, null=True)),
                ("options", models.JSONField(blank=True, default=list)),
                ("closes_at", models.DateTimeField(blank=True, null=True)),
                ("closed_at", models.DateTimeField(blank=True, null=True)),
                ("attributes", models.JSONField(default=dict)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Round",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("key", models.CharField(max_length=200)),
                ("opened_at", models.DateTimeField(null=True)),
                ("closes_at", models.DateTimeField(null=True)),
                ("carries_over", models.BooleanField(default=False)),
                ("quantiles", models.JSONField(default=list)),
                ("feedback_at", models.DateTimeField(null=True)),
                ("stated", models.JSONField(default=dict)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Team",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("name", models.CharField(max_length=200)),
                ("code", models.CharField(default=forescore.site.models.people.generate_team_code, max_length=12)),
                (
                    "status",
                    models.CharField(
                        choices=[("waiting", "Waiting"), ("approved", "Approved"), ("declined", "Declined")],
                        default="approved",
                        max_length=8,
                    ),
                ),
                ("answers", models.JSONField(default=dict)),
                ("joined_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "link_seed",
                    models.CharField(default=forescore.site.models.tournaments.generate_seed, max_length=32),
                ),
                ("lay", models.BooleanField(default=False)),
                ("panel_id", models.CharField(blank=True, max_length=100)),
                ("block", models.JSONField(default=list)),
                ("consent", models.TextField(blank=True)),
                ("shown_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Observation",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("period", models.CharField(blank=True, max_length=32)),
                ("value", models.CharField(max_length=500)),
                ("as_of", models.DateTimeField(null=True)),
                ("undone_at", models.DateTimeField(null=True)),
                (
                    "question",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="observations",
                        to="site.question",
                    ),
                ),
                (
                    "round",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="site.round"),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("history", models.JSONField(default=list)),
                ("periods", models.JSONField(default=list)),
                ("horizons", models.JSONField(default=list)),
                ("sides", models.JSONField(default=list)),
                ("is_span", models.BooleanField(default=True)),
                ("history_through", models.CharField(blank=True, max_length=32)),
                ("scale_through", models.CharField(blank=True, max_length=32)),
                (
                    "question",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tasks", to="site.question"
                    ),
                ),
                (
                    "round",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tasks", to="site.round"
                    ),
                ),
            ],
            options={
                "ordering": ["round_id", "question_id"],
            },
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("rows", models.JSONField()),
                ("side_rows", models.JSONField(default=list)),
                ("answers", models.JSONField(default=dict)),
                ("codes", models.JSONField(default=dict)),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("browser", "Browser"),
                            ("workbook", "Workbook"),
                            ("api", "API"),
                            ("carried", "Carried over"),
                            ("folder", "Folder"),
                        ],
                        max_length=8,
                    ),
                ),
                ("made_at", models.DateTimeField(null=True)),
                ("withdrawn_at", models.DateTimeField(null=True)),
                ("latest", models.BooleanField(default=True)),
                ("seq", models.PositiveBigIntegerField()),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="submissions",
                        to="site.task",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="submissions",
                        to="site.team",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("topic", models.CharField(max_length=100)),
                ("subject", models.CharField(max_length=300)),
                ("body", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("to_mail", models.BooleanField(db_index=True, default=False)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="notices", to="site.team"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Tournament",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("slug", models.SlugField(max_length=60, unique=True)),
                ("name", models.CharField(max_length=200)),
                ("description", models.TextField(blank=True, max_length=10000)),
                ("public", models.BooleanField(default=False)),
                ("simulated", models.BooleanField(default=False)),
                ("time_zone", models.CharField(default="UTC", max_length=64)),
                ("rules", models.JSONField(default=dict)),
                ("events", models.JSONField(default=list)),
                ("team_questionnaire", models.JSONField(default=list)),
                ("entry_questionnaire", models.JSONField(default=list)),
                ("codebook", models.JSONField(default=list)),
                ("personal_columns", models.JSONField(default=list)),
                ("show_crowd", models.BooleanField(default=False)),
                ("leaderboard_published", models.BooleanField(default=False)),
                ("report_published", models.BooleanField(default=False)),
                ("open_registration", models.BooleanField(default=False)),
                ("needs_approval", models.BooleanField(default=False)),
                ("consent", models.TextField(blank=True, max_length=20000)),
                (
                    "link_seed",
                    models.CharField(default=forescore.site.models.tournaments.generate_seed, max_length=32),
                ),
                ("panel_open", models.BooleanField(default=False)),
                ("block_size", models.PositiveSmallIntegerField(default=3)),
                ("completion_code", models.CharField(blank=True, max_length=40)),
                ("revision", models.PositiveIntegerField(default=0)),
                (
                    "chain",
                    models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, to="ledger.chain"),
                ),
                ("coders", models.ManyToManyField(related_name="coded", to=settings.AUTH_USER_MODEL)),
                ("organisers", models.ManyToManyField(related_name="organised", to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.AddField(
            model_name="team",
            name="tournament",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="teams", to="site.tournament"
            ),
        ),
        migrations.AddField(
            model_name="round",
            name="tournament",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="rounds", to="site.tournament"
            ),
        ),
        migrations.AddField(
            model_name="question",
            name="tournament",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="questions", to="site.tournament"
            ),
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("consent", models.TextField(blank=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to="site.team",
                    ),
                ),
                (
                    "tournament",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to="site.tournament",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                (
                    "role",
                    models.CharField(choices=[("organiser", "Organiser"), ("coder", "Coder")], max_length=9),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "tournament",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="invitations",
                        to="site.tournament",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Coding",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("codes", models.JSONField()),
                (
                    "coder",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "submission",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="codings",
                        to="site.submission",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("submission", "coder"), name="coded_once"),
                    models.UniqueConstraint(
                        condition=models.Q(("coder", None)), fields=("submission",), name="settled_once"
                    ),
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(fields=("round", "question"), name="asked_once_per_round"),
        ),
        migrations.AddIndex(
            model_name="submission",
            index=models.Index(fields=["team", "task"], name="versions_of_an_entry"),
        ),
        migrations.AddConstraint(
            model_name="submission",
            constraint=models.UniqueConstraint(
                condition=models.Q(("latest", True)), fields=("task", "team"), name="one_latest_version"
            ),
        ),
        migrations.AddConstraint(
            model_name="notice",
            constraint=models.UniqueConstraint(fields=("team", "topic"), name="told_once"),
        ),
        migrations.AddConstraint(
            model_name="team",
            constraint=models.UniqueConstraint(fields=("tournament", "name"), name="one_team_per_name"),
        ),
        migrations.AddConstraint(
            model_name="team",
            constraint=models.UniqueConstraint(fields=("tournament", "code"), name="one_team_per_code"),
        ),
        migrations.AddConstraint(
            model_name="team",
            constraint=models.UniqueConstraint(
                condition=models.Q(("panel_id", ""), _negated=True),
                fields=("tournament", "panel_id"),
                name="takes_part_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="round",
            constraint=models.UniqueConstraint(fields=("tournament", "key"), name="one_round_per_key"),
        ),
        migrations.AddConstraint(
            model_name="question",
            constraint=models.UniqueConstraint(fields=("tournament", "key"), name="one_question_per_key"),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.UniqueConstraint(fields=("tournament", "user"), name="one_team_per_person"),
        ),
    ]
