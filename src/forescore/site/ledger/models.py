"""The record's tables. They are append-only, except for erasure and clock corrections."""

from uuid import uuid4

from django.db import models


class Chain(models.Model):
    """One tournament's record. A lock on this row serializes the tournament's writes."""

    uid = models.UUIDField(default=uuid4, unique=True, editable=False)


class Entry(models.Model):
    chain = models.ForeignKey(Chain, models.PROTECT, related_name="entries", db_index=False)
    seq = models.PositiveIntegerField()
    at = models.DateTimeField()
    kind = models.CharField(max_length=20)
    hash = models.CharField(max_length=64)
    header = models.TextField()
    task = models.TextField(default="")
    data = models.TextField()
    personal = models.TextField(default="")
    forecaster = models.TextField(default="", help_text="Whose entry this is; empty for the organisers'.")
    retry_key = models.TextField(null=True, help_text="On the first entry of a submission that gave one.")
    request_digest = models.CharField(max_length=64, default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["chain", "seq"], name="one_entry_per_place"),
            # Its index also finds a forecaster's entries, and the organisers'.
            models.UniqueConstraint(fields=["chain", "forecaster", "retry_key"], name="submitted_once"),
        ]


class Signer(models.Model):
    """The public key that signs this database's records, stored to detect a replaced private key."""

    key = models.CharField(max_length=64)
