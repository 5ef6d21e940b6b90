"""Tournaments, their questions and rounds, and observations."""

import secrets
from datetime import datetime

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from forescore.site.ledger import clock

# Attributes that the site fills in, and that identify nobody.
SITE_ATTRIBUTES = ("cohort", "seconds", "update", "disqualified")
DEFAULT_LAY_CONSENT = (
    "You are asked to make forecasts for a study. Your answers, the time that you take and your participant id are "
    "stored. Results may be published, without your id. Taking part is voluntary, and you can stop at any time."
)


def generate_seed() -> str:
    return secrets.token_hex(16)


class Tournament(models.Model):
    chain = models.OneToOneField("ledger.Chain", models.PROTECT)
    slug = models.SlugField(unique=True, max_length=60)
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True, max_length=10_000)
    public = models.BooleanField(default=False)
    simulated = models.BooleanField(default=False)
    time_zone = models.CharField(max_length=64, default="UTC")
    organisers = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="organised")
    coders = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="coded")

    # The tables of tournament.toml other than the rounds: scoring, standings, screening, analysis.
    rules = models.JSONField(default=dict)
    events = models.JSONField(default=list)
    team_questionnaire = models.JSONField(default=list)
    entry_questionnaire = models.JSONField(default=list)
    codebook = models.JSONField(default=list)
    # Attributes that hold free text. The list only grows: answers outlive the item that asked for them.
    personal_columns = models.JSONField(default=list)
    # The attributes that pseudonymised exports and erasure keep, besides SITE_ATTRIBUTES. All others are personal.
    safe_columns = models.JSONField(default=list)
    show_crowd = models.BooleanField(default=False)
    leaderboard_published = models.BooleanField(default=False)
    report_published = models.BooleanField(default=False)

    open_registration = models.BooleanField(default=False)
    needs_approval = models.BooleanField(default=False)
    consent = models.TextField(blank=True, max_length=20_000)
    # Join tokens derive from this and the secret key, so the database alone reveals none.
    link_seed = models.CharField(max_length=32, default=generate_seed)

    panel_open = models.BooleanField(default=False)
    block_size = models.PositiveSmallIntegerField(default=3)
    completion_code = models.CharField(max_length=40, blank=True)
    completion_url = models.CharField(max_length=500, blank=True)  # where a lay participant is sent at the end
    panel_consent = models.TextField(blank=True, max_length=20_000)

    # Set while a directory is being imported. The tournament has no organiser until it is cleared.
    import_started_at = models.DateTimeField(null=True)

    # Counts the changes that can alter a result, so that cached analyses know when they are stale.
    revision = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return self.name

    @property
    def lay_consent(self) -> str:
        """The text that lay participants agree to. It is never empty."""
        return self.panel_consent or self.consent or DEFAULT_LAY_CONSENT

    def is_safe_attribute(self, key: str) -> bool:
        """Return whether pseudonymised exports and erasure keep the attribute `key`."""
        return (key in SITE_ATTRIBUTES or key in self.safe_columns) and key not in self.personal_columns

    def split_personal(self, attributes: dict) -> tuple[dict, dict]:
        """Return the safe `attributes` and the personal ones."""
        safe = {key: value for key, value in attributes.items() if self.is_safe_attribute(key)}
        return safe, {key: value for key, value in attributes.items() if key not in safe}

    def get_absolute_url(self) -> str:
        return reverse("tournament", args=[self.slug])


class Question(models.Model):
    class Kind(models.TextChoices):
        SERIES = "series", "Series"
        NUMBER = "number", "Number"
        BINARY = "binary", "Yes or no"
        CHOICE = "choice", "Choice"

    tournament = models.ForeignKey(Tournament, models.CASCADE, related_name="questions")
    key = models.CharField(max_length=200)
    kind = models.CharField(max_length=6, choices=Kind)
    title = models.CharField(max_length=500, blank=True)
    description = models.TextField(blank=True, max_length=10_000)
    source = models.TextField(blank=True, max_length=1_000)
    unit = models.CharField(max_length=100, blank=True)
    min = models.FloatField(null=True, blank=True)
    max = models.FloatField(null=True, blank=True)
    options = models.JSONField(default=list, blank=True)
    # Set if the question stays open for updates: it outlasts its round, and is scored over time.
    closes_at = models.DateTimeField(null=True, blank=True)
    # Set if the outcome became known before the deadline.
    closed_at = models.DateTimeField(null=True, blank=True)
    # The other columns of the questions table, as text: season, weight, any attribute.
    attributes = models.JSONField(default=dict)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["tournament", "key"], name="one_question_per_key")]

    def __str__(self) -> str:
        return self.title or self.key

    @property
    def is_numeric(self) -> bool:
        return self.kind in (self.Kind.SERIES, self.Kind.NUMBER)


class Round(models.Model):
    tournament = models.ForeignKey(Tournament, models.CASCADE, related_name="rounds")
    key = models.CharField(max_length=200)
    opened_at = models.DateTimeField(null=True)  # null for a draft
    closes_at = models.DateTimeField(null=True)  # null only for an imported past round
    carries_over = models.BooleanField(default=False)
    quantiles = models.JSONField(default=list)  # levels asked for in place of a single number
    feedback_at = models.DateTimeField(null=True)
    stated = models.JSONField(default=dict)  # its other keys in tournament.toml: opens, title
    # As the organiser typed them. The periods of a draft follow from these and the history when it opens.
    horizon = models.PositiveSmallIntegerField(null=True)
    first_period = models.CharField(max_length=32, blank=True)
    # From opening until forecasts are carried over and teams notified: the id of the last team processed.
    opening_cursor = models.BigIntegerField(null=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["tournament", "key"], name="one_round_per_key")]

    def __str__(self) -> str:
        return f"Round {self.key}"

    def is_closed_at(self, now: datetime) -> bool:
        return self.opened_at is not None and (self.closes_at is None or self.closes_at <= now)

    @property
    def state(self) -> str:
        if self.opened_at is None:
            return "draft"
        return "closed" if self.is_closed_at(clock.get_arrival_time()) else "open"


class TaskQuerySet(models.QuerySet):
    def filter_opened(self, tournament: Tournament) -> "TaskQuerySet":
        """Return the tasks of every round that has opened."""
        opened = self.filter(round__tournament=tournament, round__opened_at__isnull=False)
        return opened.select_related("round", "question")

    def filter_revealed(self, now: datetime) -> "TaskQuerySet":
        """Return the tasks that are unsealed at `now`: the round and any update period have closed."""
        return self.filter(
            Q(round__opened_at__isnull=False),
            Q(round__closes_at=None) | Q(round__closes_at__lte=now),
            Q(question__closes_at=None) | Q(question__closes_at__lte=now) | Q(question__closed_at__lte=now),
        )


class Task(models.Model):
    """A question as one round asks it."""

    round = models.ForeignKey(Round, models.CASCADE, related_name="tasks")
    question = models.ForeignKey(Question, models.CASCADE, related_name="tasks")
    history = models.JSONField(default=list)  # [period, value] pairs, as shown
    periods = models.JSONField(default=list)  # every label asked for; empty where there are none
    horizons = models.JSONField(default=list)  # steps after the history ends, for the two lists above
    sides = models.JSONField(default=list)  # the series that may be forecast beside it
    # False if imported periods have gaps, which a first and last period in the rules would fill.
    is_span = models.BooleanField(default=True)
    history_through = models.CharField(max_length=32, blank=True)
    scale_through = models.CharField(max_length=32, blank=True)

    objects = TaskQuerySet.as_manager()

    class Meta:
        ordering = ["round_id", "question_id"]
        constraints = [models.UniqueConstraint(fields=["round", "question"], name="asked_once_per_round")]

    def __str__(self) -> str:
        return f"{self.round}: {self.question}"

    @property
    def deadline(self) -> datetime | None:
        return self.question.closes_at or self.round.closes_at

    def is_open_at(self, now: datetime) -> bool:
        """Return whether a forecast that arrives at `now` is in time."""
        ends = [self.deadline, self.question.closed_at or self.deadline]
        return self.round.opened_at is not None and all(end and now < end for end in ends)

    @property
    def is_open(self) -> bool:
        return self.is_open_at(clock.get_arrival_time())


class Observation(models.Model):
    """One vintage of a value or an outcome. A revision is a new row; an undone row stays, marked."""

    question = models.ForeignKey(Question, models.CASCADE, related_name="observations")
    period = models.CharField(max_length=32, blank=True)
    round = models.ForeignKey(Round, models.CASCADE, null=True)  # where the outcome depends on it
    value = models.CharField(max_length=500)  # a number, yes, no, an option, or annulled
    as_of = models.DateTimeField(null=True)
    undone_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]


class PendingObservation(models.Model):
    """A value for a period that an open round asks. It becomes an Observation when no open round does."""

    question = models.ForeignKey(Question, models.CASCADE, related_name="pending_observations")
    period = models.CharField(max_length=32)
    value = models.CharField(max_length=500)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["question", "period"], name="one_pending_value_per_period")]
