import secrets
from typing import Self

from django.conf import settings
from django.db import models
from django.utils import timezone

from forescore.record.chain import compute_digest


class Token(models.Model):
    """Lets a script act for an account in the API. Only its hash is stored; deleting the row revokes it."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)

    @classmethod
    def issue(cls, user: models.Model, name: str) -> tuple[Self, str]:
        """Return a new token and its secret, which is not stored."""
        secret = f"fs_{secrets.token_urlsafe(32)}"
        return cls.objects.create(user=user, name=name, digest=compute_digest(secret)), secret
