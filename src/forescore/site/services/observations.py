"""Add, revise, annul and undo history and outcomes. No stored value is overwritten.

A value for a period that an open round asks is stored as a `PendingObservation`, which no forecaster's page, result
or export reads. It is released when no open round asks that period.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

import polars as pl
from django.db.models import QuerySet

from forescore.errors import InputError
from forescore.site.ledger import clock
from forescore.site.ledger.writer import LedgerWriter
from forescore.site.models import Observation, PendingObservation, Question, Task, Tournament
from forescore.site.services import notices, tables
from forescore.site.services.changes import change_setup, get_open_tasks
from forescore.tournament.validation.observations import ANNULLED

KEY_COLUMNS = ["question", "period"]


def get_current_values(observations: QuerySet) -> pl.DataFrame:
    """Return the latest value of each question and period."""
    table = tables.build_observations_table(observations.filter(round=None))
    return table.sort("as_of", maintain_order=True).unique(KEY_COLUMNS, keep="last", maintain_order=True)


def compare_values(tournament: Tournament, values: pl.DataFrame) -> pl.DataFrame:
    """Add to `values` the columns `before`, which is the stored or pending value, and `differs`."""
    current = get_current_values(Observation.objects.filter(question__tournament=tournament))
    stored = pl.concat([current.select(*KEY_COLUMNS, "value"), _build_pending_table(tournament)])
    stored = stored.unique(KEY_COLUMNS, keep="last").rename({"value": "before"})
    joined = values.join(stored, on=KEY_COLUMNS, how="left", nulls_equal=True, maintain_order="left")
    new, old = (pl.col(name).cast(pl.Float64, strict=False) for name in ("value", "before"))
    return joined.with_columns(differs=(new != old).fill_null(pl.col("value").ne_missing(pl.col("before"))))


def get_open_periods(tournament: Tournament, now: datetime) -> dict[tuple[str, str | None], Task]:
    """Return, for each (question key, period) that is asked at `now`, one of the open tasks that ask it."""
    return {
        (key, period): task
        for task in Task.objects.filter_opened(tournament).defer("history", "horizons")
        if task.is_open_at(now)
        for key in (task.question.key, *task.sides)
        for period in task.periods or [None]
    }


def add_observations(tournament: Tournament, values: pl.DataFrame) -> int:
    """Store the rows of `values` that differ from those stored, and create any new series. Return their number."""
    with change_setup(tournament) as writer:
        changes = compare_values(tournament, values).filter("differs")
        _store_values(tournament, writer, changes.select(*KEY_COLUMNS, "value").rows())
    return changes.height


def release_pending_observations(tournament: Tournament) -> None:
    """Turn into observations the pending values that no open round asks for."""
    pending_keys = set(_build_pending_table(tournament).select(KEY_COLUMNS).rows())
    if pending_keys and pending_keys - get_open_periods(tournament, clock.get_watermark()).keys():
        with change_setup(tournament) as writer:
            _store_values(tournament, writer, _build_pending_table(tournament).rows())


def annul_question(tournament: Tournament, question: Question) -> None:
    """Exclude `question` from every score."""
    add_observations(tournament, tables.build_text_table([{"question": question.key, "value": ANNULLED}], *KEY_COLUMNS))


def undo_observation(tournament: Tournament, observation: Observation) -> None:
    """Mark `observation` as undone, so that the previous value applies. Reopen a question that it had closed."""
    with change_setup(tournament) as writer:
        question = tournament.questions.get(id=observation.question_id)
        for task in Task.objects.filter_opened(tournament).filter(question=question):
            was_known = not (observation.as_of and task.deadline and observation.as_of > task.deadline)
            if was_known and not task.is_open_at(writer.now) and observation.period in dict(task.history):
                raise InputError(f"{task.round} showed this value, so it stays.", "Enter a correction instead.")
        if not question.observations.filter(id=observation.id, undone_at=None).update(undone_at=writer.now):
            return
        if observation.period:
            sentence = f"The value {observation.value} for {observation.period} is taken back"
        elif observation.value == ANNULLED:
            sentence = "The annulment is taken back"
        else:
            sentence = f"The outcome {observation.value} is taken back"
        is_reopened = False
        if not (observation.period or question.observations.filter(period="", undone_at=None).exists()):
            question.closed_at = None
            question.save(update_fields=["closed_at"])
            is_reopened = any(task.is_open_at(writer.received_at) for task in question.tasks.select_related("round"))
        sentences = [sentence, "the question is open again"] if is_reopened else [sentence]
        notices.notify_question_changes(
            tournament, "Corrected data", {question: sentences}, entrants_only=not is_reopened
        )


def _build_pending_table(tournament: Tournament) -> pl.DataFrame:
    pending = PendingObservation.objects.filter(question__tournament=tournament)
    rows = list(pending.values_list("question__key", "period", "value"))
    return pl.DataFrame(rows, dict.fromkeys([*KEY_COLUMNS, "value"], pl.String), orient="row")


def _store_values(tournament: Tournament, writer: LedgerWriter, rows: Iterable[tuple[str, str | None, str]]) -> None:
    """Store (question key, period, value) rows, close the questions that they resolve, and notify the teams."""
    questions = {question.key: question for question in tournament.questions.all()}
    open_periods = get_open_periods(tournament, writer.now)
    current = get_current_values(Observation.objects.filter(question__tournament=tournament))
    previous_values = {(key, period): value for key, period, value in current.select(*KEY_COLUMNS, "value").rows()}
    pending_values = {(key, period): value for key, period, value in _build_pending_table(tournament).rows()}
    opened_ids = set(Task.objects.filter_opened(tournament).values_list("question", flat=True))
    new_observations, closed_ids = [], []
    corrections, annulments = defaultdict(list), {}
    for key, period, value in rows:
        if key not in questions:
            questions[key] = tournament.questions.create(key=key, kind=Question.Kind.SERIES)
        question, task = questions[key], open_periods.get((key, period))
        if period and task:
            pending_values[key, period] = value
            continue
        pending_values.pop((key, period), None)
        new_observations.append(Observation(question=question, period=period or "", value=value, as_of=writer.now))
        if period is None:
            closed_ids.append(question.id)
        if value == ANNULLED and period is None and question.id in opened_ids:
            annulments[question] = ["It counts in no score"]
        elif (previous := previous_values.get((key, period))) is not None:
            corrections[question].append(f"{period or 'The outcome'} is now {value}, not {previous}")
    Observation.objects.bulk_create(new_observations, batch_size=2_000)
    PendingObservation.objects.filter(question__tournament=tournament).delete()
    PendingObservation.objects.bulk_create(
        PendingObservation(question=questions[key], period=period, value=value)
        for (key, period), value in pending_values.items()
    )
    # Forecasts that arrived before this request still count.
    open_ids = {task.question_id for task in get_open_tasks(tournament, writer) if task.is_open_at(writer.received_at)}
    tournament.questions.filter(id__in=open_ids.intersection(closed_ids)).update(closed_at=writer.received_at)
    notices.notify_question_changes(tournament, "Annulled", annulments)
    notices.notify_question_changes(tournament, "Corrected data", corrections, entrants_only=True)
