"""A tournament's front page, and the download of its history."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.text import slugify

from forescore.formats.writing import format_csv
from forescore.site.access import AccessContext, require_question_access, require_tournament_access
from forescore.site.forms.cells import format_observation, summarize_forecast
from forescore.site.models import Round, Submission, Task, Team
from forescore.site.services import submissions, tasks
from forescore.site.views.common import build_download_response, paginate, render_page
from forescore.tournament.validation.observations import ANNULLED

PAGE_SIZE = 60
NOTICE_COUNT = 6
SPARKLINE_POINTS = 48


@dataclass(frozen=True)
class TaskStatus:
    """A task with its outcome and the team's latest version, for the lists and the question's page."""

    task: Task
    latest: Submission | None
    outcomes: dict[str, str]

    @property
    def is_answered(self) -> bool:
        return tasks.is_answered(self.task, self.latest)

    @property
    def is_annulled(self) -> bool:
        return self.outcomes.get("") == ANNULLED

    @property
    def is_resolved(self) -> bool:
        return self.outcomes.keys() >= set(self.task.periods or [""])

    @property
    def summary(self) -> str:
        return summarize_forecast(self.task.question, self.latest.rows) if self.latest else ""

    @property
    def full_summary(self) -> str:
        return summarize_forecast(self.task.question, self.latest.rows, max_options=None) if self.latest else ""

    @property
    def outcome_label(self) -> str:
        if self.is_annulled:
            return "Annulled"
        if self.task.periods:
            return f"{len(self.outcomes)} of {len(self.task.periods)} observed" if self.outcomes else ""
        return format_observation(self.task.question.kind, self.outcomes.get("", ""))

    @property
    def period_outcomes(self) -> list[tuple[str, str]]:
        kind = self.task.question.kind
        return [(period, format_observation(kind, value)) for period, value in self.outcomes.items() if period]

    @property
    def sparkline(self) -> str:
        """The end of the history, as the points of a polyline in a box of 120 by 32."""
        values = [value for _, value in self.task.history[-SPARKLINE_POINTS:]]
        if len(values) < 2:
            return ""
        low, span, step = min(values), max(values) - min(values) or 1, 120 / (len(values) - 1)
        return " ".join(f"{index * step:.1f},{30 - 28 * (v - low) / span:.1f}" for index, v in enumerate(values))


def get_task_statuses(team: Team | None, listed_tasks: Sequence[Task]) -> list[TaskStatus]:
    latest = submissions.get_latest_versions(team, [task.id for task in listed_tasks]) if team else {}
    outcomes = tasks.get_outcomes(listed_tasks)
    return [TaskStatus(task, latest.get(task.id), outcomes.get(task.id, {})) for task in listed_tasks]


def get_opened_round(access: AccessContext, round_id: int) -> Round:
    return get_object_or_404(access.tournament.rounds.exclude(opened_at=None), id=round_id)


@require_tournament_access
def show_overview(request: HttpRequest, access: AccessContext) -> HttpResponse:
    tournament, team = access.tournament, access.team
    all_tasks = Task.objects.filter_opened(tournament).order_by("-round_id", "question_id")
    if not access.can_view_questions:
        all_tasks = all_tasks.none()
    page = paginate(request, all_tasks, PAGE_SIZE)
    open_tasks = [task for task in all_tasks.defer("history", "horizons") if task.is_open]
    next_task = min(open_tasks, key=lambda task: task.deadline, default=None)
    participant_counts = tournament.teams.filter(status=Team.Status.APPROVED).aggregate(
        teams=Count("id", filter=Q(lay=False)), lay=Count("id", filter=Q(lay=True))
    )
    unanswered: dict[Round, int] = {}
    if access.is_forecaster:
        counts = Counter(task.round for task in tasks.find_unanswered_tasks(access.current_team, open_tasks))
        unanswered = {task.round: counts[task.round] for task in open_tasks}
    return render_page(
        request,
        access,
        "forecast/overview",
        page=page,
        statuses=get_task_statuses(team, list(page)),
        history_round_ids={task.round_id for task in page if task.history},
        next_task=next_task,
        open_count=len(open_tasks),
        participant_counts=participant_counts,
        unanswered_counts=list(unanswered.items()),
        notices=list(team.notices.all()[:NOTICE_COUNT]) if team else [],
    )


@require_question_access
def download_history(request: HttpRequest, access: AccessContext, round: int, task: int | None = None) -> HttpResponse:
    """Return the history that the round showed, of one question or of all."""
    opened_round = get_opened_round(access, round)
    round_tasks = opened_round.tasks.select_related("question")
    selected = [get_object_or_404(round_tasks, id=task)] if task else list(round_tasks)
    rows = [(task.question.key, *pair) for task in selected for pair in task.history]
    table = pl.DataFrame(rows, {"question": pl.String, "period": pl.String, "value": pl.Float64}, orient="row")
    name = slugify(f"{selected[0].question.key if task else access.tournament.slug} round {opened_round.key} history")
    return build_download_response(format_csv(table), f"{name}.csv", "text/csv; charset=utf-8")
