"""Accounts, teams, invitations and notices."""

import secrets

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone

from forescore.site.models.tournaments import Tournament, generate_seed


class UserManager(BaseUserManager):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(email=(username or "").strip().lower())

    def create_user(self, email: str, password: str | None = None, **fields: object) -> "User":
        user = self.model(email=email.strip().lower(), **fields)
        user.set_password(password)
        user.save()
        return user


class User(AbstractBaseUser):
    email = models.EmailField(unique=True)
    name = models.CharField(max_length=100)
    is_active = models.BooleanField(default=True)
    is_administrator = models.BooleanField(default=False)
    may_organise = models.BooleanField(default=False)

    objects = UserManager()
    USERNAME_FIELD = EMAIL_FIELD = "email"

    def __str__(self) -> str:
        return self.name or self.email


def generate_team_code() -> str:
    return "F-" + "".join(secrets.choice("23456789ABCDEFGHJKMNPQRSTVWXYZ") for _ in range(10))


class Team(models.Model):
    """A forecaster: one or more accounts, or a lay participant with none."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        APPROVED = "approved"
        DECLINED = "declined"
        LEFT = "left"  # its last member has left

    tournament = models.ForeignKey(Tournament, models.CASCADE, related_name="teams")
    name = models.CharField(max_length=200)  # `forecaster` in a whole export
    code = models.CharField(max_length=12, default=generate_team_code)  # `forecaster` in a pseudonymised one
    status = models.CharField(max_length=8, choices=Status, default=Status.APPROVED)
    answers = models.JSONField(default=dict)  # its attributes, `cohort` among them
    joined_at = models.DateTimeField(default=timezone.now)
    link_seed = models.CharField(max_length=32, default=generate_seed)

    lay = models.BooleanField(default=False)
    panel_id = models.CharField(max_length=100, blank=True)
    block = models.JSONField(default=list)  # ids of the assigned tasks, in display order
    consent = models.TextField(blank=True)
    shown_at = models.DateTimeField(null=True)  # when the current task was first displayed
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["tournament", "name"], name="one_team_per_name"),
            models.UniqueConstraint(fields=["tournament", "code"], name="one_team_per_code"),
            models.UniqueConstraint(
                fields=["tournament", "panel_id"], condition=~models.Q(panel_id=""), name="takes_part_once"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_disqualified(self) -> bool:
        return self.answers.get("disqualified") == "yes"

    @property
    def state(self) -> str:
        """`status`, or "disqualified" for an approved team that is out of the standings."""
        return "disqualified" if self.status == self.Status.APPROVED and self.is_disqualified else self.status

    @property
    def attributes(self) -> dict:
        """The row of the forecasters table."""
        return self.answers | ({"panel_id": self.panel_id} if self.panel_id else {})


class Membership(models.Model):
    tournament = models.ForeignKey(Tournament, models.CASCADE, related_name="memberships")
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    consent = models.TextField(blank=True)  # the text at the time of consent

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tournament", "user"], name="one_team_per_person")]


class Invitation(models.Model):
    """A single-use token that grants `role`. Only its hash is stored."""

    class Role(models.TextChoices):
        ORGANISER = "organiser"
        CODER = "coder"

    tournament = models.ForeignKey(Tournament, models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=9, choices=Role)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    created_by = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")  # null if made by release 0.1


class Notice(models.Model):
    """A message to one team: shown on the site, and mailed where a mail server is set."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="notices")
    topic = models.CharField(max_length=100)  # unique per team, to prevent duplicates
    subject = models.CharField(max_length=300)
    body = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    to_mail = models.BooleanField(default=False, db_index=True)
    mail_retry_at = models.DateTimeField(null=True)  # set after a temporary SMTP failure
    mailed_user_ids = models.JSONField(default=list)  # recipients that a retry skips

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["team", "topic"], name="told_once")]


class LastPost(models.Model):
    """A user's latest form submission, kept so that a repeat of it gets the same response."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    digest = models.CharField(max_length=64)
    received_at = models.DateTimeField()
    response = models.TextField(blank=True)  # encrypted with a key derived from the request; empty while it runs
