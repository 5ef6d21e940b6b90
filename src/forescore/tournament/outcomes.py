"""The outcome of each task, in the vintage that the rules name, and when it became known."""

import numpy as np
import polars as pl

from forescore.parsing import cells
from forescore.tournament import labels
from forescore.tournament.observation_index import ALWAYS, NEVER, ObservationIndex, to_microseconds, to_times
from forescore.tournament.rules import Rules
from forescore.tournament.schedule import ROUND_QUESTION
from forescore.tournament.validation.observations import ANNULLED


def build_task_table(
    tasks: pl.DataFrame, round_questions: pl.DataFrame, index: ObservationIndex, rules: Rules
) -> pl.DataFrame:
    """Return `Tournament.tasks`, from each task's `round_question`, `tick` and `period`.

    `round_questions` is the internal schedule, with the `end_time` of each history.
    """
    round_question = tasks["round_question"].to_numpy()
    per_task = round_questions.select(*ROUND_QUESTION, "end_time")[tasks["round_question"]]
    if (round_questions["stride"] > 1).any():
        time = to_times(tasks["tick"], round_questions.select("origin", "stride")[round_question], index.no_period)
    else:
        time = tasks["tick"].fill_null(index.no_period).to_numpy()
    has_period = tasks["tick"].is_not_null()
    cell_rows = _select_vintage(index, rules)

    def find_rows(items: np.ndarray, times: np.ndarray | int) -> np.ndarray:
        """Return the row with a result that counts for each round_question and time, or -1."""
        rows = np.full(len(items), -1)
        for series in (index.general_series, index.round_series) if index.has_round_rows else (index.general_series,):
            located = index.cells.locate(series[items], times)
            located = located if cell_rows is None else np.r_[cell_rows, -1][located]
            rows = np.where(located >= 0, located, rows)
        return np.where(np.r_[index.has_result, False][rows], rows, -1)

    # An asked period before all observations must not be taken for a row without a period.
    rows = find_rows(round_question, np.where(has_period.to_numpy() & (time == index.no_period), ALWAYS, time))
    observed, outcome = (labels.gather_values(index.rows[name], rows) for name in ("value", "outcome"))
    is_settled = pl.Series(rows >= 0)
    if index.rows["outcome"].count():
        # One row without a period may annul a whole series.
        series_rows = find_rows(np.arange(round_questions.height), index.no_period)
        annulled = labels.gather_values(index.rows["outcome"], series_rows).eq_missing(ANNULLED).gather(round_question)
        observed, outcome = observed.set(annulled, None), outcome.set(annulled, ANNULLED)
        is_settled |= annulled
    is_pending = ~is_settled
    if is_pending.any():
        # A period that was skipped while later ones were observed is a gap, and is not waited for.
        is_pending &= pl.Series(time >= _find_last_observed_times(index, cell_rows)[round_question])
    return per_task.select(
        *ROUND_QUESTION,
        period=tasks["period"],
        horizon=pl.when(has_period).then(pl.Series(time) - pl.col("end_time")),
        observed=observed,
        outcome=outcome,
        resolved=is_settled & outcome.ne_missing(ANNULLED),
        pending=is_pending,
        **_build_publication_columns(index, cell_rows, rows, round_questions, round_question),
        round_question=tasks["round_question"],
    )


def _select_vintage(index: ObservationIndex, rules: Rules) -> np.ndarray | None:
    """Return per cell the row that counts as its outcome, or -1. None means that every row is its own cell."""
    vintage = rules.scoring.vintage
    if not index.has_dates:
        return None
    if vintage == "latest":
        return index.latest_rows
    if vintage == "first":
        rows = index.first_rows
    else:
        instant = to_microseconds(pl.Series([rules.to_utc(vintage)], dtype=cells.INSTANT), NEVER)
        rows = index.find_rows_as_of(np.arange(len(index.cell_starts)), index.rank_instants(instant))
    # Undoing or annulling a resolution is no revision of its value, so it counts under every vintage.
    is_void = ~index.has_result | index.rows["outcome"].eq_missing(ANNULLED).to_numpy()
    return np.where(is_void[index.latest_rows], index.latest_rows, rows)


def _find_last_observed_times(index: ObservationIndex, cell_rows: np.ndarray | None) -> np.ndarray:
    """Return per round_question the last time that has an outcome."""
    result_cells = np.flatnonzero(index.has_result if cell_rows is None else np.r_[index.has_result, False][cell_rows])
    last_cells = result_cells[np.roll(labels.find_run_starts(index.cell_series[result_cells]), -1) - 1]
    last_times = np.full(index.series_count, ALWAYS)
    last_times[index.cell_series[last_cells]] = index.cell_time[last_cells]
    return np.maximum(last_times[index.general_series], last_times[index.round_series])


def _build_publication_columns(
    index: ObservationIndex,
    cell_rows: np.ndarray | None,
    rows: np.ndarray,
    round_questions: pl.DataFrame,
    round_question: np.ndarray,
) -> dict[str, pl.Expr | pl.Series]:
    """Return `known_at` and `known_early` for the tasks whose outcomes are the index's `rows`."""
    if cell_rows is None:
        return {"known_at": pl.lit(None, cells.INSTANT), "known_early": pl.lit(False)}
    # A resolution that was undone made nothing known.
    undoing_rows = np.maximum.accumulate(np.where(index.has_result, -1, np.arange(index.rows.height)))
    is_publication = np.arange(index.rows.height) > undoing_rows[index.latest_rows][index.row_cells]
    is_publication &= index.as_of != ALWAYS
    is_scored_value = np.ones(index.rows.height, bool)
    for column in index.rows.select("value", "outcome"):
        is_scored_value &= column.eq_missing(labels.gather_values(column, cell_rows[index.row_cells])).to_numpy()

    def find_first_instants(mask: np.ndarray) -> pl.Series:
        first_rows = np.r_[index.find_first_rows(mask)[index.row_cells], -1][rows]
        return labels.gather_values(index.rows["as_of"], first_rows)

    times = round_questions.select("opens", "deadline", "timed", "first_made_at")[round_question].with_columns(
        any_value=find_first_instants(is_publication),
        scored_value=find_first_instants(is_publication & is_scored_value),
    )
    # A preliminary value that every forecaster was free to wait for makes the task a nowcast of its revision.
    common_time = pl.when("timed").then("opens").otherwise("deadline")
    known_at = pl.when(pl.col("any_value") <= common_time).then("scored_value").otherwise("any_value")
    is_early = (known_at < pl.coalesce(common_time, "first_made_at")) & pl.col("first_made_at").is_not_null()
    return times.select(known_at=known_at, known_early=is_early.fill_null(False)).to_dict()  # type: ignore[return-value]
