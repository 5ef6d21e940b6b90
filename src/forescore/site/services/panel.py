"""The lay cohort: people from a survey panel, who need no account and answer one block of questions per invitation.

`Team.block` lists the tasks of all their blocks. Each block is sorted by its rounds' opening times, descending, and
has only rounds that opened after those of the block before. A new block thus starts wherever that time increases.
"""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from unicodedata import normalize

import polars as pl
from django.db.models import Q
from django.utils import timezone

from forescore.errors import InputError
from forescore.site.ledger import clock
from forescore.site.ledger.writer import open_writer
from forescore.site.models import Task, Team, Tournament
from forescore.site.services import observations, series, teams

# An unfinished block counts towards the balance for this long.
RESERVATION_TIMEOUT = timedelta(hours=1)
# Without the browser's timer, a longer time on one question is stored as unknown.
MAX_UNTIMED_SECONDS = 15 * 60


@dataclass(frozen=True)
class Progress:
    """A participant's state in their latest block. `remaining` are its unanswered tasks that are still open."""

    assigned_count: int
    answered_count: int
    remaining: list[Task]

    @property
    def is_complete(self) -> bool:
        return 0 < self.assigned_count == self.answered_count


def list_open_tasks(tournament: Tournament) -> list[Task]:
    """Return one open task per question: that of the latest round."""
    tasks, now = Task.objects.filter_opened(tournament).defer("history"), clock.get_arrival_time()
    return list({task.question_id: task for task in tasks if task.is_open_at(now)}.values())


def list_preview_tasks(tournament: Tournament) -> list[Task]:
    """Return a block of the open tasks or, if there are none, of those in draft rounds."""
    if open_tasks := list_open_tasks(tournament):
        return open_tasks[: tournament.block_size]
    drafts = list(Task.objects.filter(round__tournament=tournament, round__opened_at=None)[: tournament.block_size])
    series_tasks = [task for task in drafts if task.periods]
    calendars = series.load_calendars(tournament) if series_tasks else {}
    for task in series_tasks:
        _set_preview_history(task, calendars.get(task.question.key))
    return drafts


def enrol_participant(tournament: Tournament, panel_id: str) -> Team:
    """Return the participant with `panel_id`. A new one gets a block, as does one who returns for a later round."""
    with open_writer(tournament.chain_id) as writer:
        team = _find_participant(tournament, panel_id)
        tasks = list_open_tasks(tournament) if tournament.panel_open else []
        if team:
            assigned_times = Task.objects.filter(id__in=team.block).values_list("round__opened_at", flat=True)
            last_time = max([team.joined_at, *assigned_times])
            tasks = [task for task in tasks if task.round.opened_at > last_time]
        elif tasks:
            team = Team(tournament=tournament, lay=True, panel_id=panel_id, answers={"cohort": "lay"})
            team.name = team.code
            teams.save_team(writer, team)
        else:
            raise InputError("This study is not taking participants now.")
        if tasks:
            is_active = Q(finished_at__isnull=False) | Q(joined_at__gt=writer.now - RESERVATION_TIMEOUT)
            is_active |= Q(shown_at__gt=writer.now - RESERVATION_TIMEOUT)
            blocks = tournament.teams.filter(is_active, lay=True).values_list("block", flat=True)
            opening_times = {task.id: task.round.opened_at for task in tasks}
            counts = Counter(task_id for block in blocks for task_id in block)
            block = select_balanced_block(list(opening_times), counts, tournament.block_size)
            team.block = [*team.block, *sorted(block, key=opening_times.__getitem__, reverse=True)]
            team.consent, team.finished_at = tournament.lay_consent, None
        team.shown_at = None
        team.save(update_fields=["block", "consent", "finished_at", "shown_at"])
        return team


def select_balanced_block(task_ids: Sequence[int], assignment_counts: Mapping[int, int], size: int) -> list[int]:
    """Return the `size` tasks that are assigned least. Ties and the order are random."""
    generator = random.SystemRandom()
    block = sorted(task_ids, key=lambda task_id: (assignment_counts.get(task_id, 0), generator.random()))[:size]
    generator.shuffle(block)
    return block


def get_progress(team: Team) -> Progress:
    tasks_by_id = Task.objects.select_related("round", "question").in_bulk(team.block)
    block: list[Task] = []
    for task in filter(None, map(tasks_by_id.get, team.block)):
        block = [task] if block and task.round.opened_at > block[-1].round.opened_at else [*block, task]
    answered_ids, now = set(team.submissions.values_list("task", flat=True)), clock.get_arrival_time()
    unanswered = [task for task in block if task.id not in answered_ids]
    return Progress(len(block), len(block) - len(unanswered), [task for task in unanswered if task.is_open_at(now)])


def start_timer(team: Team) -> None:
    """Store when the current question was first shown."""
    if team.shown_at is None:
        team.shown_at = timezone.now()
        team.save(update_fields=["shown_at"])


def measure_time_on_task(team: Team, active_seconds: float | None) -> float | None:
    """Return the browser's `active_seconds`, limited to the time since the question was first shown."""
    if team.shown_at is None:
        return None
    elapsed_seconds = max(0.0, (clock.get_arrival_time() - team.shown_at).total_seconds())
    if active_seconds is None:
        return elapsed_seconds if elapsed_seconds <= MAX_UNTIMED_SECONDS else None
    return min(active_seconds, elapsed_seconds)


def record_answer(team: Team) -> None:
    """Reset the timer after an answer, and set `finished_at` if it completes the block."""
    team.shown_at = None
    team.finished_at = timezone.now() if get_progress(team).is_complete else None
    team.save(update_fields=["shown_at", "finished_at"])


def _set_preview_history(task: Task, calendar: series.SeriesCalendar | None) -> None:
    """Set `history` and `horizons` from the current values, without saving. A task stores them only once it opens."""
    labels: list[str] = []
    first_tick = calendar.parse_period(task.periods[0]) if calendar else None
    if calendar and first_tick is not None and first_tick > calendar.observed[0]:
        labels = calendar.format_periods(calendar.observed[0], (first_tick - calendar.observed[0]) // calendar.stride)
    current = observations.get_current_values(task.question.observations.all())
    values = dict(current.select("period", pl.col("value").cast(pl.Float64, strict=False)).drop_nulls().rows())
    past = [(horizon, label) for horizon, label in enumerate(labels, start=1 - len(labels)) if label in values]
    task.history = [[label, values[label]] for _, label in past]
    task.horizons = [*(horizon for horizon, _ in past), *range(1, len(task.periods) + 1)]


def _find_participant(tournament: Tournament, panel_id: str) -> Team | None:
    """Ignore letter case, in Python since SQLite does so for ASCII only. Release 0.1 enrolled both spellings."""
    participants = tournament.teams.exclude(panel_id="")
    if exact_match := participants.filter(panel_id=panel_id).first():
        return exact_match
    key = normalize("NFKC", panel_id).casefold()
    for team_id, other_id in participants.values_list("id", "panel_id"):
        if normalize("NFKC", other_id).casefold() == key:
            return participants.get(id=team_id)
    return None
