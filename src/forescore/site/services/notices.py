"""Notices to teams. A notice shows on the tournament's page, and `mail` sends it if a mail server is configured."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from uuid import uuid4

from django.conf import settings
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from forescore.parsing.timezones import get_zone
from forescore.site.models import Notice, Question, Round, Submission, Team, Tournament
from forescore.wording import format_count, format_list

REMINDER_LEAD_TIME = timedelta(days=1)
MIN_REMINDER_INTERVAL = timedelta(hours=1)
MAX_LISTED_ITEMS = 5
MAX_SUBJECT_LENGTH = 300
TEAM_STATE_MESSAGES = {
    "approved": ("Your team is approved", "You can now make forecasts."),
    "declined": (
        "Your team is declined",
        "It can make no more forecasts, and none carries over to an update round. Those that it made still count.",
    ),
    "disqualified": ("Your team is disqualified", "Its forecasts are kept, but it is not ranked."),
    "reinstated": ("Your team is no longer disqualified", "Its forecasts count in the standings again."),
}


def format_instant(instant: datetime, zone: str) -> str:
    local = instant.astimezone(get_zone(zone))
    return f"{local:%a} {local.day} {local:%b %Y, %H:%M} ({zone})"


def get_recipient_ids(tournament: Tournament) -> QuerySet:
    """Return the ids of the approved teams, in ascending order."""
    return tournament.teams.filter(status=Team.Status.APPROVED, lay=False).values_list("id", flat=True)


def notify_team_state(tournament: Tournament, team_ids: Iterable[int], state: str) -> None:
    _create_notices(tournament, team_ids, *TEAM_STATE_MESSAGES[state])


def notify_round_opened(round: Round, team_ids: Iterable[int], uncarried: Mapping[int, list[str]]) -> None:
    """`uncarried` gives, by team id, the questions whose earlier forecast does not cover this round's periods."""
    for team_id in (team_ids := set(team_ids)) & uncarried.keys():
        body = (
            f"{_format_deadline(round)} This round asks for periods that you have not forecast yet, so you have no "
            f"forecast in it for {_format_items(uncarried[team_id])} until you add them and submit."
        )
        _create_notices(round.tournament, [team_id], f"{round} is open", body, topic=f"open {round.id}")
    body = _format_deadline(round)
    if round.carries_over:
        body += " Forecasts that you do not update carry over."
    _create_notices(round.tournament, team_ids - uncarried.keys(), f"{round} is open", body, topic=f"open {round.id}")


def notify_deadline_moved(round: Round) -> None:
    team_ids = get_recipient_ids(round.tournament)
    _create_notices(round.tournament, team_ids, f"{round} has a new deadline", _format_deadline(round))


def send_reminder(round: Round) -> int:
    """Remind the teams that were not reminded within `MIN_REMINDER_INTERVAL`. Return their number."""
    prefix = f"remind {round.id} "
    recent = Notice.objects.filter(
        team=OuterRef("pk"), topic__startswith=prefix, created_at__gt=timezone.now() - MIN_REMINDER_INTERVAL
    )
    team_ids = get_recipient_ids(round.tournament).exclude(Exists(recent))
    subject, topic = f"Reminder: {round} is still open", f"{prefix}{timezone.now():%Y-%m-%d %H}"
    return _create_notices(round.tournament, team_ids, subject, _format_deadline(round), topic)


def send_deadline_reminders() -> None:
    """Remind once per deadline, `REMINDER_LEAD_TIME` before it, unless the round opened later than that."""
    now = timezone.now()
    closing_rounds = Round.objects.filter(
        closes_at__range=(now, now + REMINDER_LEAD_TIME), opened_at__lt=F("closes_at") - REMINDER_LEAD_TIME
    )
    for round in closing_rounds.select_related("tournament"):
        topic = f"due {round.id} {round.closes_at.isoformat()}"
        if not Notice.objects.filter(team__tournament=round.tournament, topic=topic).exists():
            team_ids, subject = get_recipient_ids(round.tournament), f"{round} closes within a day"
            _create_notices(round.tournament, team_ids, subject, _format_deadline(round), topic)


def notify_question_changes(
    tournament: Tournament, heading: str, changes: Mapping[Question, list[str]], *, entrants_only: bool = False
) -> None:
    """Send each team one notice about `changes`. With `entrants_only`, list only the questions that it forecast."""
    if not changes:
        return
    team_ids = get_recipient_ids(tournament)
    if not entrants_only:
        _create_notices(tournament, team_ids, *_format_changes(heading, changes))
        return
    entries = Submission.objects.filter(team__in=team_ids, task__question__in=list(changes), latest=True)
    question_ids_by_team, teams_by_questions = defaultdict(set), defaultdict(list)
    for team_id, question_id in entries.values_list("team", "task__question"):
        question_ids_by_team[team_id].add(question_id)
    for team_id, question_ids in question_ids_by_team.items():
        teams_by_questions[frozenset(question_ids)].append(team_id)
    for subset, recipients in teams_by_questions.items():
        relevant = {question: sentences for question, sentences in changes.items() if question.id in subset}
        _create_notices(tournament, recipients, *_format_changes(heading, relevant))


def notify_feedback_ready(round: Round) -> int:
    """Notify the round's entrants, once per revision of the results. Return the number notified."""
    entries = Submission.objects.filter(team=OuterRef("pk"), task__round=round)
    team_ids = get_recipient_ids(round.tournament).filter(Exists(entries))
    body = "See how your forecasts compare with what happened, the benchmarks and the crowd."
    topic = f"feedback {round.id} {round.tournament.revision}"
    return _create_notices(round.tournament, team_ids, f"Your feedback on {round} is ready", body, topic)


def _format_changes(heading: str, changes: Mapping[Question, list[str]]) -> tuple[str, str]:
    """Return the subject and the body."""
    if len(changes) == 1:
        ((question, sentences),) = changes.items()
        return f"{heading}: {question}", f"{_format_items(sentences)}."
    lines = [f"{question}: {_format_items(sentences)}." for question, sentences in changes.items()]
    return f"{heading}: {format_count(len(changes), 'question')}", "\n".join(_truncate_items(lines))


def _format_deadline(round: Round) -> str:
    return f"The deadline is {format_instant(round.closes_at, round.tournament.time_zone)}."


def _truncate_items(items: list[str]) -> list[str]:
    if len(items) <= MAX_LISTED_ITEMS:
        return items
    return [*items[:MAX_LISTED_ITEMS], f"{len(items) - MAX_LISTED_ITEMS:,} more"]


def _format_items(items: list[str]) -> str:
    return format_list(_truncate_items(items))


def _create_notices(
    tournament: Tournament, team_ids: Iterable[int], subject: str, body: str, topic: str | None = None
) -> int:
    """Create a notice for each team that has none on `topic`, which defaults to a new one. Return their number."""
    team_ids = set(team_ids)
    if topic and team_ids:
        existing = Notice.objects.filter(team__id__range=(min(team_ids), max(team_ids)), topic=topic)
        team_ids -= set(existing.values_list("team", flat=True))
    fields = {
        "topic": topic or uuid4().hex,
        "subject": subject[:MAX_SUBJECT_LENGTH],
        "body": body,
        "to_mail": settings.MAIL_ENABLED and not tournament.simulated,  # simulated teams have no mailboxes
    }
    notices = [Notice(team_id=team_id, **fields) for team_id in sorted(team_ids)]
    Notice.objects.bulk_create(notices, ignore_conflicts=True, batch_size=1_000)
    return len(notices)
