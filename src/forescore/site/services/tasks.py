"""What forecasters are shown about a task: its side forecasts, its outcomes, and their own versions."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from forescore.parsing.numbers import RECENT_VALUE_COUNT
from forescore.site.models import Observation, Question, Round, Submission, Task, Team, Tournament
from forescore.site.services import questionnaires, submissions, validation


def build_side_tasks(tournament: Tournament, tasks: Sequence[Task]) -> dict[int, dict[str, Task]]:
    """Return an unsaved task for each side forecast, by the id of its main task and the key of its series.

    It asks one number for each period of the main task, and has the series' values for the same past periods.
    """
    items = questionnaires.parse_items(tournament.entry_questionnaire)
    keys = list(questionnaires.get_side_items(items, {key for task in tasks for key in task.sides}))
    questions = list(tournament.questions.filter(key__in=keys)) if keys else []
    observed = _read_observations([question.id for question in questions])
    return {
        task.id: {
            question.key: _build_side_task(task, question, observed[question.id, None])
            for question in questions
            if question.key in task.sides
        }
        for task in tasks
    }


def describe_tasks(tournament: Tournament, tasks: Sequence[Task]) -> list[dict[str, Any]]:
    """Return `tasks` as the API lists them, which is also what `formats.submission` reads a file against."""
    # Histories are large, so only those of open tasks are loaded.
    open_ids = [task.id for task in tasks if task.is_open]
    open_tasks = Task.objects.select_related("round", "question").in_bulk(open_ids)
    side_tasks = build_side_tasks(tournament, list(open_tasks.values()))
    return [
        _describe_question(task.question, open_tasks[task.id].history if task.id in open_tasks else [])
        | {
            "round": task.round.key,
            "periods": task.periods,
            "quantiles": task.round.quantiles if task.question.is_numeric else [],
            "sides": task.sides,
            "side_questions": [
                _describe_question(side.question, side.history) for side in side_tasks.get(task.id, {}).values()
            ],
            "deadline": task.deadline,
            "open": task.id in open_tasks,
        }
        for task in tasks
    ]


def get_outcomes(tasks: Sequence[Task]) -> dict[int, dict[str, str]]:
    """Return the outcomes of the closed `tasks`, by task id and period. An event, or an annulment, has period "".

    An outcome that an open task still asks for is omitted.
    """
    closed = [task for task in tasks if not task.is_open]
    question_ids = [task.question_id for task in closed]
    observed = _read_observations(question_ids)
    related = Task.objects.filter(question__in=question_ids).select_related("round", "question")
    for task in related.defer("history", "horizons"):
        if task.is_open:
            for period in task.periods or [""]:
                observed[task.question_id, None].pop(period, None)
    outcomes = {}
    for task in closed:
        values = observed[task.question_id, None] | observed[task.question_id, task.round_id]
        outcomes[task.id] = {period: values[period] for period in ("", *task.periods) if period in values}
    return outcomes


def get_earlier_versions(team: Team, tasks: Sequence[Task]) -> dict[int, Submission]:
    """Return, by task id, the team's active forecast of the same question in the latest other round."""
    versions = team.submissions.filter(
        latest=True, withdrawn_at=None, task__question__in=[task.question_id for task in tasks]
    ).exclude(task__in=[task.id for task in tasks])
    ordered = versions.select_related("task__round").defer("task__history").order_by("task__round_id")
    by_question = {version.task.question_id: version for version in ordered}
    return {task.id: by_question[task.question_id] for task in tasks if task.question_id in by_question}


def is_answered(task: Task, latest: Submission | None) -> bool:
    """Return whether `latest`, the team's latest version, is a complete and active forecast for `task`."""
    return latest is not None and latest.withdrawn_at is None and validation.is_complete(task, latest.rows)


def find_unanswered_tasks(team: Team, tasks: Sequence[Task]) -> list[Task]:
    """Return the open `tasks` for which `team` has no complete, active forecast."""
    open_tasks = [task for task in tasks if task.is_open]
    latest = submissions.get_latest_versions(team, [task.id for task in open_tasks])
    return [task for task in open_tasks if not is_answered(task, latest.get(task.id))]


def _describe_question(question: Question, history: Sequence[Sequence[Any]]) -> dict[str, Any]:
    field_names = ("kind", "title", "description", "unit", "min", "max", "options")
    recent_values = [value for _, value in history[-RECENT_VALUE_COUNT:]]
    return {name: getattr(question, name) for name in field_names} | {
        "question": question.key,
        "recent_values": recent_values,
    }


def _build_side_task(task: Task, question: Question, values: dict[str, str]) -> Task:
    history_length = len(task.history)
    past = [(period, horizon) for (period, _), horizon in zip(task.history, task.horizons, strict=False)]
    past = [(period, horizon) for period, horizon in past if period in values]
    return Task(
        round=Round(),
        question=question,
        periods=task.periods,
        history=[[period, float(values[period])] for period, _ in past],
        horizons=[*(horizon for _, horizon in past), *task.horizons[history_length:]],
    )


def _read_observations(question_ids: Sequence[int]) -> dict[tuple[int, int | None], dict[str, str]]:
    """Return the current values by (question id, round id) and period. The round id is None if any round shares it."""
    rows = Observation.objects.filter(question__in=question_ids, undone_at=None)
    values: dict[tuple[int, int | None], dict[str, str]] = defaultdict(dict)
    columns = rows.values_list("as_of", "id", "question", "round", "period", "value")
    for *_, question_id, round_id, period, value in sorted(columns, key=lambda row: (row[0] is not None, *row[:2])):
        values[question_id, round_id][period] = value
    return values
