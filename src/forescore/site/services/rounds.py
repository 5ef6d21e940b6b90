"""Draft, open and close a round, and release its feedback."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from itertools import count

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from forescore.errors import InputError, Problem
from forescore.parsing.periods import format_period_error, parse_period
from forescore.site.ledger import clock
from forescore.site.ledger.writer import open_writer
from forescore.site.models import Observation, Question, Round, Task, Tournament
from forescore.site.services import metrics, notices, observations, opening, series, side_forecasts
from forescore.site.services.changes import change_setup
from forescore.wording import format_list


@dataclass(frozen=True)
class RoundPlan:
    """What a draft would ask if it opened now. `tasks` are unsaved, and `warnings` are for the organiser."""

    round: Round
    tasks: list[Task]
    warnings: list[str]

    @property
    def digest(self) -> str:
        """A hash of everything that the confirmation page shows."""
        round = self.round
        tasks = [(task.question_id, str(task.question), task.periods, task.sides) for task in self.tasks]
        content = [round.key, round.closes_at and round.closes_at.timestamp(), round.carries_over, round.quantiles]
        return sha256(json.dumps([content, tasks, self.warnings]).encode()).hexdigest()


def get_askable_questions(tournament: Tournament) -> QuerySet:
    """Return the unresolved questions, except those already asked that have a single outcome or take updates.

    A single outcome would be scored once in each round that asks it.
    """
    outcomes = Observation.objects.filter(question=OuterRef("pk"), period="", undone_at=None)
    opened_tasks = Task.objects.filter(question=OuterRef("pk"), round__opened_at__isnull=False)
    final_tasks = opened_tasks.filter(Q(periods=[]) | Q(question__closes_at__isnull=False))
    return tournament.questions.filter(~Exists(outcomes), ~Exists(final_tasks), closed_at=None)


def generate_key(tournament: Tournament) -> str:
    """Return the number of the next round."""
    used_keys = set(tournament.rounds.values_list("key", flat=True))
    return next(key for key in map(str, count(len(used_keys) + 1)) if key not in used_keys)


def save_draft(
    tournament: Tournament,
    round: Round,
    questions: Sequence[Question],
    horizon: int | None = None,
    first_period: str = "",
) -> Round:
    """Save a round that has not opened. Each series is asked `horizon` periods, from `first_period` or the next one.

    An update round without `horizon` asks the periods that remain of those asked before.
    """
    round.tournament, round.horizon, round.first_period = tournament, horizon, first_period
    tasks = [Task(round=round, question=question) for question in questions]
    _assign_periods(tournament, round, tasks, series.load_calendars(tournament))
    with open_writer(tournament.chain_id):
        if round.id and not Round.objects.filter(id=round.id, opened_at=None).exists():
            raise InputError(f"{round} has been opened or deleted meanwhile.", "Only a draft can be changed.")
        if tournament.rounds.exclude(id=round.id).filter(key=round.key).exists():
            raise InputError([Problem("Another round has this name.", column="key")])
        round.save()
        round.tasks.all().delete()
        Task.objects.bulk_create(tasks)
    return round


def plan_round(tournament: Tournament, round: Round) -> RoundPlan:
    """Return what the draft `round` would ask now. Raise `InputError` if it cannot open."""
    return _build_plan(tournament, round, series.load_calendars(tournament), timezone.now())


def open_round(tournament: Tournament, round: Round, digest: str | None = None, timeout: float | None = None) -> None:
    """Open a draft, if its plan still has `digest`. Then carry forecasts over and notify the teams.

    What remains of that after `timeout` seconds is left to the background job.
    """
    opening.finish_openings(tournament.rounds.filter(opening_cursor__isnull=False))
    observations.release_pending_observations(tournament)
    # Planning is slow, so it precedes the write lock. Any change to its inputs increments the revision.
    tournament.refresh_from_db()
    round.refresh_from_db()
    revision, calendars = tournament.revision, series.load_calendars(tournament)
    plan = _build_plan(tournament, round, calendars, clock.get_watermark())
    for task in plan.tasks:
        _set_calendar_fields(task, calendars)
    with change_setup(tournament) as writer:
        # Saving or deleting the draft replaces its tasks.
        is_stale = tournament.revision != revision or not round.tasks.filter(id=plan.tasks[0].id).exists()
        if is_stale or digest not in (None, plan.digest):
            raise InputError("The draft or its data changed after you reviewed it, so it has not opened.")
        for task in plan.tasks:
            if task.question.closes_at:
                task.question.attributes["opens"] = writer.now.isoformat()
        Task.objects.bulk_update(plan.tasks, ["periods", "sides", "history_through"], batch_size=200)
        Question.objects.bulk_update([task.question for task in plan.tasks], ["attributes"], batch_size=200)
        round.opened_at, round.stated["opens"], round.opening_cursor = writer.now, writer.now.isoformat(), 0
        round.save()
    opening.finish_openings([round], timeout)
    round.refresh_from_db(fields=["opening_cursor"])


def move_deadline(tournament: Tournament, round: Round, closes_at: datetime | None) -> bool:
    """Move the deadline of an open round to `closes_at`, or to now if it is None. Return whether it changed."""
    if closes_at is None:
        opening.finish_openings([round])
    with change_setup(tournament) as writer:
        round.refresh_from_db()
        if round.opened_at is None or round.is_closed_at(writer.received_at):
            raise InputError(f"{round} is not open.", "Forecasts may have been seen, so open another round.")
        if closes_at and closes_at <= writer.received_at:
            raise InputError([Problem("This time has passed.", column="closes_at")])
        if closes_at == round.closes_at:
            return False
        round.closes_at = closes_at or writer.received_at
        round.save(update_fields=["closes_at"])
        if closes_at:
            notices.notify_deadline_moved(round)
    observations.release_pending_observations(tournament)
    return True


def delete_draft(round: Round) -> None:
    Round.objects.filter(id=round.id, opened_at=None).delete()


def release_feedback(round: Round) -> int:
    """Show teams their feedback, which follows the observations from then on. Return the number notified."""
    if not round.is_closed_at(clock.get_watermark()):
        raise InputError(f"{round} has not closed.")
    round.feedback_at = timezone.now()
    round.save(update_fields=["feedback_at"])
    return notices.notify_feedback_ready(round)


def _build_plan(
    tournament: Tournament, round: Round, calendars: Mapping[str, series.SeriesCalendar], now: datetime
) -> RoundPlan:
    tasks = list(round.tasks.select_related("question").defer("history", "horizons"))
    if round.opened_at or not tasks:
        raise InputError(f"{round} has already opened, or has no questions.")
    if not round.closes_at or round.closes_at <= now:
        raise InputError([Problem("The deadline has passed.", "Set a later one.", column="closes_at")])
    previous_tasks = _assign_periods(tournament, round, tasks, calendars)
    for task in tasks:
        if task.question.closes_at and task.question.closes_at <= now:
            raise InputError(f"{task.question} takes updates until a time that has passed.", "Set a later one.")
        previous = previous_tasks.get(task.question_id)
        if round.carries_over and previous and previous.is_open_at(now):
            raise InputError(f"{previous.round} is still open.", "An update round opens after it has closed.")
    warnings = [*_format_carry_warnings(round, tasks, previous_tasks), *side_forecasts.format_gaps(tournament, tasks)]
    return RoundPlan(round, tasks, warnings + metrics.format_unscored_warnings(tournament, tasks))


def _assign_periods(
    tournament: Tournament, round: Round, tasks: Sequence[Task], calendars: Mapping[str, series.SeriesCalendar]
) -> dict[int, Task]:
    """Validate `tasks` and set their `periods` and `sides`. Return each question's previous task by question id."""
    previous_tasks = opening.get_previous_tasks(tournament)
    askable_ids = set(get_askable_questions(tournament).values_list("id", flat=True))
    for task in tasks:
        question = task.question
        if question.id not in askable_ids:
            reason = "is resolved or annulled"
            if (asked := previous_tasks.get(question.id)) and (question.closes_at or not asked.periods):
                reason = f"was asked in {asked.round}, and a second round would count its outcome twice"
            raise InputError([Problem(f"“{question}” {reason}.", "Leave it out.", column="questions")])
        previous = previous_tasks.get(question.id) if round.carries_over else None
        if previous and question.is_numeric and previous.round.quantiles != round.quantiles:
            what = f"An update round asks for numbers in the same way as {previous.round} did."
            raise InputError([Problem(what, "Choose that way, or untick Update round.", column="quantiles")])
        if question.kind == Question.Kind.SERIES or task.periods:
            task.periods = _compute_periods(round, task, calendars.get(question.key), previous)
    side_forecasts.assign_sides(tournament, tasks, calendars)
    return previous_tasks


def _compute_periods(
    round: Round, task: Task, calendar: series.SeriesCalendar | None, previous: Task | None
) -> list[str]:
    question = task.question
    if calendar is None:
        raise InputError([Problem(f"{question} has no history.", "Upload some first.", column="questions")])
    next_tick = calendar.observed[-1] + calendar.stride
    # A draft from a directory states its periods, and has no horizon.
    declared_periods = task.periods if not (round.horizon or round.carries_over) else []
    start_tick: int | None = next_tick
    if first_period := round.first_period or next(iter(declared_periods), ""):
        if not (label := parse_period(first_period)):
            raise InputError([Problem(format_period_error(first_period), column="first")])
        start_tick = calendar.parse_period(label)
    if start_tick is None or start_tick < next_tick:
        fix = f"Its next period is {calendar.format_periods(next_tick)[0]}; leave First period empty to start there."
        raise InputError([Problem(f"{first_period} is not a future period of {question}.", fix, column="first")])
    if round.horizon:
        return calendar.format_periods(start_tick, round.horizon)
    remaining = (
        [label for label in previous.periods if (calendar.parse_period(label) or 0) >= start_tick] if previous else []
    )
    if not (declared_periods or remaining):
        raise InputError([Problem(f"Say how many periods of {question} to ask for.", column="horizon")])
    return declared_periods or remaining


def _format_carry_warnings(round: Round, tasks: Sequence[Task], previous_tasks: Mapping[int, Task]) -> list[str]:
    repeated = [(task, previous_tasks[task.question_id]) for task in tasks if task.question_id in previous_tasks]
    extended = [str(task.question) for task, previous in repeated if set(task.periods) - set(previous.periods)]
    if not (extended and round.carries_over):
        return []
    return [
        f"No forecast carries over for {format_list(extended)}, because this round asks for periods that the "
        "earlier one did not. Teams are told to complete and submit theirs."
    ]


def _set_calendar_fields(task: Task, calendars: Mapping[str, series.SeriesCalendar]) -> None:
    if task.periods:
        calendar = calendars[task.question.key]
        task.history_through = calendar.format_periods(calendar.observed[-1])[0]
        # With `step` stated, a mistyped period cannot change the series' frequency later.
        task.question.attributes.setdefault("step", calendar.step)
