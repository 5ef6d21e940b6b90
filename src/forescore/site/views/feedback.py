"""A team's forecasts in one round, against the outcomes, the benchmarks and the crowd."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from django.db.models import Case, F, When
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from forescore import wording
from forescore.site import figures
from forescore.site.access import AccessContext, require_forecaster, require_organiser
from forescore.site.forms.cells import format_observation
from forescore.site.ledger import clock
from forescore.site.models import Observation, Question, Round, Submission, Task, Team, Tournament
from forescore.site.services import validation
from forescore.site.services.results import Results, select_task_rows
from forescore.site.services.validation import Cell
from forescore.site.views.common import paginate, render_page
from forescore.site.views.results import get_results_context

PAGE_SIZE, EVENT_PAGE_SIZE = 6, 50  # the former where there are charts
MIN_HISTORY_LENGTH = 18


@require_forecaster
def show_current_feedback(request: HttpRequest, access: AccessContext, round: int) -> HttpResponse:
    released_round = get_object_or_404(access.tournament.rounds.exclude(feedback_at=None), id=round)
    return _render_feedback(request, access, released_round, access.current_team)


@require_organiser
def show_team_feedback(request: HttpRequest, access: AccessContext, round: int, team: int) -> HttpResponse:
    closed_round = get_object_or_404(access.tournament.rounds, id=round)
    if closed_round.state != "closed":
        raise Http404
    return _render_feedback(request, access, closed_round, get_object_or_404(access.tournament.teams, id=team))


def _render_feedback(request: HttpRequest, access: AccessContext, round: Round, team: Team) -> HttpResponse:
    results, context = get_results_context(access)
    revealed_ids = round.tasks.filter_revealed(clock.get_watermark()).values("id")
    submissions = team.submissions.filter(latest=True, task__round=round)
    revealed = submissions.filter(task__in=revealed_ids).select_related("task__question", "task__round")
    page_size = PAGE_SIZE if round.tasks.filter(question__kind="series").exists() else EVENT_PAGE_SIZE
    is_series = Case(When(task__question__kind="series", then=1), default=0)
    page = paginate(request, revealed.order_by(is_series.desc(), "task__question_id"), page_size)
    context |= {"round": round, "team": team, "page": page, "is_empty": results is None}
    context["sealed_count"] = submissions.filter(withdrawn_at=None).exclude(task__in=revealed_ids).count()
    if results:
        standings = []
        for summary in results.get_summaries(round.key):
            board = results.boards.filter(round=round.key, metric=summary["metric"])
            if board["score"].count() and (standing := _find_standing(board, team)):
                standings.append(standing | {"summary": summary})
        update_tasks = _find_update_tasks(access.tournament, round, page) if team == access.team else {}
        side_forecasts = _describe_side_forecasts(access.tournament, page)
        context["standings"] = standings
        context["terms"] = {term: text for each in standings for term, text in each["summary"]["terms"].items()}
        context["cards"] = [
            _build_card(results, submission, team)
            | {"update_task": update_tasks.get(submission.task.question_id), "side_forecasts": sides}
            for submission, sides in zip(page, side_forecasts, strict=True)
        ]
    return render_page(request, access, "results/feedback", **context)


def _find_update_tasks(tournament: Tournament, round: Round, submissions: Sequence[Submission]) -> dict[int, Task]:
    """Return, by question id, the open tasks of later rounds that ask the questions of `submissions`."""
    question_ids = [submission.task.question_id for submission in submissions]
    tasks = (
        Task.objects.filter_opened(tournament).filter(round__gt=round.id, question__in=question_ids).defer("history")
    )
    return {task.question_id: task for task in tasks if task.is_open}


def _describe_side_forecasts(tournament: Tournament, submissions: Sequence[Submission]) -> list[list[dict[str, Any]]]:
    """Return for each submission its side forecasts, with `rows` of period, forecast and latest observed value."""
    keys = {row["side_question"] for submission in submissions for row in submission.side_rows}
    questions = {question.key: question for question in tournament.questions.filter(key__in=keys)}
    observations = Observation.objects.filter(question__in=questions.values(), undone_at=None).exclude(period="")
    vintages = observations.order_by(F("as_of").asc(nulls_first=True), "id")
    observed = {(key, period): value for key, period, value in vintages.values_list("question__key", "period", "value")}
    descriptions = []
    for submission in submissions:
        sides: dict[str, dict[str, Any]] = {}
        for row in submission.side_rows:
            key, period = row["side_question"], row.get("period", "")
            question = questions.get(key)
            side = sides.setdefault(key, {"question": question or key, "unit": question and question.unit, "rows": []})
            side["rows"].append((period, row["value"], observed.get((key, period), "").removesuffix(".0")))
        descriptions.append(list(sides.values()))
    return descriptions


def _find_standing(board: pl.DataFrame, team: Team) -> dict[str, Any] | None:
    """Return the row of `team` in `board`, with `ranked_count`."""
    team_rows = board.filter(team=team.id).to_dicts() if board.height else []
    return team_rows[0] | {"ranked_count": board["rank"].count()} if team_rows else None


def _build_card(results: Results, submission: Submission, team: Team) -> dict[str, Any]:
    task, question = submission.task, submission.task.question
    board, outcome_rows, crowd_rows, last_value_rows = (
        select_task_rows(table, task)
        for table in (results.by_question, results.outcomes, results.crowd, results.last_values)
    )
    team_values, crowd_values = (
        validation.get_cell_values(submission.rows),
        validation.get_cell_values(crowd_rows.to_dicts()),
    )
    outcomes = {row["period"]: row for row in outcome_rows.to_dicts()}
    is_compared = pl.col("team").fill_null(team.id) == team.id
    card = {
        "question": question,
        "submission": submission,
        "standing": _find_standing(board, team),
        "comparisons": board.filter(is_compared).drop_nulls("score").to_dicts() if board.height else [],
        "resolved_count": sum(row["resolved"] for row in outcomes.values()),
        "period_count": len(outcomes),
        "is_annulled": any(row["outcome"] == "annulled" for row in outcomes.values()),
    }
    if task.periods and question.is_numeric and outcomes:
        history = dict(task.history[-max(MIN_HISTORY_LENGTH, 2 * len(outcomes)) :])
        observed = {period: row["observed"] for period, row in outcomes.items() if row["observed"] is not None}
        lines = {
            "Observed": history | observed,
            "Your forecast": _select_medians(team_values),
            "The crowd": _select_medians(crowd_values),
            "Last value": _select_medians(validation.get_cell_values(last_value_rows.to_dicts())),
        }
        band = _get_quantile_ranges(team_values)
        card["band_levels"] = [validation.format_level(level) for level in task.round.quantiles] if band else []
        return card | {"figure": figures.render_feedback_chart(lines, band, question.unit, results.calendar)}
    format_value = wording.format_number if question.is_numeric else wording.format_percent
    cells = [
        (
            _format_cell_label(cell, question.is_numeric),
            format_value(value),
            format_value(crowd_values[cell]) if cell in crowd_values else "–",
        )
        for cell, value in team_values.items()
    ]
    resolved = [_format_outcome(row, question) for row in outcomes.values() if row["resolved"]]
    return card | {"cells": cells, "outcomes": resolved}


def _format_cell_label(cell: Cell, is_numeric: bool) -> str:
    if cell != Cell():
        return str(cell)
    return "Forecast" if is_numeric else "Chance of yes"


def _format_outcome(row: dict[str, Any], question: Question) -> str:
    text = row["outcome"] or (f"{row['observed']:.15g}" if question.is_numeric else "yes" if row["observed"] else "no")
    text = format_observation(question.kind, text)
    return f"{row['period']}: {text}" if row["period"] else text


def _select_medians(values: dict[Cell, float]) -> dict[str, float]:
    """Return each period's point forecast or median."""
    return {str(cell.period): value for cell, value in values.items() if cell.quantile in (None, 0.5)}


def _get_quantile_ranges(values: dict[Cell, float]) -> dict[str, tuple]:
    """Return each period's lowest and highest quantile."""
    quantiles: dict[str, list[float]] = {}
    for cell, value in values.items():
        if cell.quantile is not None:
            quantiles.setdefault(str(cell.period), []).append(value)
    return {period: (min(period_values), max(period_values)) for period, period_values in quantiles.items()}
