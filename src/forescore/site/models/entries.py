"""Submitted forecast versions, and the codes that coders assign to them."""

from django.db import models

from forescore.site.models.people import Team, User
from forescore.site.models.tournaments import Task


class Submission(models.Model):
    """One version of a team's entry. A new version is a new row."""

    class Source(models.TextChoices):
        BROWSER = "browser"
        WORKBOOK = "workbook"
        API = "api", "API"
        CARRIED = "carried", "Carried over"
        FOLDER = "folder"

    task = models.ForeignKey(Task, models.CASCADE, related_name="submissions")
    team = models.ForeignKey(Team, models.CASCADE, related_name="submissions", db_index=False)
    # Rows of the forecasts table, such as {"period": "2020-05", "value": 6.3} or {"probability": 0.2}.
    # Kept together, they are one read for a page, and polars decodes a million of them at once.
    rows = models.JSONField()
    side_rows = models.JSONField(default=list)  # {"side_question", "period", "value"}
    answers = models.JSONField(default=dict)  # the entry's attributes
    codes = models.JSONField(default=dict)  # more attributes: what its coders agreed on
    source = models.CharField(max_length=8, choices=Source)
    made_at = models.DateTimeField(null=True)  # null only if an imported tournament gave no time
    withdrawn_at = models.DateTimeField(null=True)
    latest = models.BooleanField(default=True)
    seq = models.PositiveBigIntegerField()  # sequence number of its record entry
    withdrawal_seq = models.PositiveBigIntegerField(null=True)  # null for a withdrawal that was imported
    # Null for imported and carried versions, lay participants and erased accounts. Not part of the record.
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    withdrawn_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)

    class Meta:
        indexes = [models.Index(fields=["team", "task"], name="versions_of_an_entry")]
        constraints = [
            models.UniqueConstraint(fields=["task", "team"], condition=models.Q(latest=True), name="one_latest_version")
        ]

    @property
    def version(self) -> int:
        """The sequence number of the last change to this row. Writers send it back as `base_version`."""
        return self.withdrawal_seq or self.seq


class Coding(models.Model):
    """One coder's codes for a rationale. With `coder` null, the codes that resolve a disagreement."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="codings")
    coder = models.ForeignKey(User, models.PROTECT, null=True)
    codes = models.JSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["submission", "coder"], name="coded_once"),
            models.UniqueConstraint(fields=["submission"], condition=models.Q(coder=None), name="settled_once"),
        ]
