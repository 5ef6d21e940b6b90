"""Find the new observations that are valid but probably mistaken, for the organiser to confirm."""

from collections.abc import Iterable

import polars as pl
from django.utils import timezone

from forescore.parsing import periods
from forescore.parsing.numbers import CellSpec
from forescore.site.ledger import clock
from forescore.site.models import Observation, Question, Task, Tournament
from forescore.site.services import observations
from forescore.tournament.labels import decode_enums
from forescore.tournament.validation.observations import ANNULLED
from forescore.wording import format_count, format_list

MAX_WARNINGS = 20


def build_cell_specs(tournament: Tournament, questions: Iterable[Question]) -> dict[str, CellSpec]:
    """Return the spec of each numeric question by key, from its unit, range and stored values."""
    values = observations.get_current_values(Observation.objects.filter(question__tournament=tournament))
    values = _add_calendar(values.drop_nulls("period")).sort("ordinal")
    histories = dict(values.group_by("question").agg(pl.col("value").cast(pl.Float64, strict=False)).rows())
    return {
        question.key: CellSpec.from_question(
            "number", question.unit, question.min, question.max, histories.get(question.key, ())
        )
        for question in questions
        if question.is_numeric
    }


def find_warnings(tournament: Tournament, values: pl.DataFrame) -> list[str]:
    """Return a sentence for each doubt about the rows of `values` that differ from the stored ones."""
    changes = observations.compare_values(tournament, values).filter("differs")
    questions = {question.key: question for question in tournament.questions.all()}
    warnings = [
        *_find_open_questions(tournament, changes),
        *_find_unusual_periods(tournament, changes, questions),
        *_find_unusual_values(changes, questions, build_cell_specs(tournament, questions.values())),
    ]
    if len(warnings) > MAX_WARNINGS:
        return [*warnings[:MAX_WARNINGS], f"There are {len(warnings) - MAX_WARNINGS:,} more doubts of these kinds."]
    return warnings


def _add_calendar(rows: pl.DataFrame) -> pl.DataFrame:
    calendar = decode_enums(periods.build_calendar([rows["period"]])).select("period", "date", "ordinal")
    return rows.join(calendar, on="period", maintain_order="left")


def _find_open_questions(tournament: Tournament, changes: pl.DataFrame) -> list[str]:
    open_periods = observations.get_open_periods(tournament, clock.get_arrival_time())
    open_rows = [row for row in changes.select("question", "period", "value").rows() if row[:2] in open_periods]
    warnings = []
    if titles := [
        f"“{open_periods[key, None].question}”" for key, period, value in open_rows if not period and value != ANNULLED
    ]:
        count = format_count(len(titles), "question")
        warnings.append(f"This closes {count} that forecasters can still answer: {format_list(titles)}.")
    if labels := [f"{key} in {period}" for key, period, _ in open_rows if period]:
        warnings.append(
            f"An open round asks for {format_list(labels)}. The site withholds that until the round closes."
        )
    return warnings


def _find_unusual_periods(tournament: Tournament, changes: pl.DataFrame, questions: dict[str, Question]) -> list[str]:
    """Flag a period in the future, or one after a gap that is longer than the span of the known periods."""
    stored = Observation.objects.filter(question__tournament=tournament, undone_at=None).exclude(period="")
    tasks = Task.objects.filter_opened(tournament).values_list("question__key", "periods")
    known_rows = [*stored.values_list("question__key", "period"), *((key, p) for key, labels in tasks for p in labels)]
    known = _add_calendar(pl.DataFrame(known_rows, {"question": pl.String, "period": pl.String}, orient="row"))
    ordinal = pl.col("ordinal")
    spans = known.group_by("question").agg(first=ordinal.min(), last=ordinal.max())
    rows = _add_calendar(changes.drop_nulls("period")).join(spans, on="question", how="left").sort("ordinal")
    span = pl.col("last") - pl.col("first")
    previous = pl.max_horizontal(ordinal.shift().over("question"), "last")
    following = pl.min_horizontal(ordinal.shift(-1).over("question"), "first")
    is_distant = (span > 0) & (pl.max_horizontal(ordinal - previous, following - ordinal) > span)
    rows = rows.with_columns(is_future=(pl.col("date") > timezone.localdate()).fill_null(False))
    return [
        f"“{questions.get(key, key)}”: {period} {'is in the future' if is_future else 'is far from its other periods'}."
        for key, period, is_future in rows.filter(pl.col("is_future") | is_distant)
        .unique("question", keep="last", maintain_order=True)
        .select("question", "period", "is_future")
        .rows()
    ]


def _find_unusual_values(
    changes: pl.DataFrame, questions: dict[str, Question], specs: dict[str, CellSpec]
) -> list[str]:
    numbers = changes.select("question", "period", pl.col("value").cast(pl.Float64, strict=False)).drop_nulls("value")
    warnings = []
    for key, period, value in numbers.filter(pl.col("question").is_in(list(specs))).rows():
        spec = specs[key]
        subject = f"“{questions[key]}”: {value:.15g}{f' for {period}' if period else ''}"
        if spec.maximum is not None and value > spec.maximum:
            warnings.append(f"{subject} is above the greatest possible value, {spec.maximum:.15g}.")
        elif spec.minimum is not None and value < spec.minimum:
            warnings.append(f"{subject} is below the least possible value, {spec.minimum:.15g}.")
        elif spec.history_range and spec.is_far_from_history(value):
            low, high = spec.history_range
            warnings.append(f"{subject} is far from the recent values ({low:.6g} to {high:.6g}).")
    return warnings
