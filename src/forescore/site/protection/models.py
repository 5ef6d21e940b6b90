from django.db import models


class Attempt(models.Model):
    """A POST that counts against a limit. It is stored in the database, so that all processes share the count."""

    counter = models.CharField(max_length=64, db_index=True, help_text="A keyed hash: no address is stored.")
    expires_at = models.DateTimeField(db_index=True)
