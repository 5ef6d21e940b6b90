"""The benchmarks for probabilities. Rates follow Laplace's rule, and every choice question gets equal probabilities."""

from collections.abc import Callable

import numpy as np
import polars as pl

from forescore.benchmarks.histories import iter_history_batches
from forescore.tournament import Tournament, labels
from forescore.tournament.active_intervals import ALWAYS, to_microseconds
from forescore.tournament.columns import TASK
from forescore.tournament.validation.questions import gather_question_column

Counts = tuple[np.ndarray, np.ndarray]  # per round_question: the outcomes that were yes, and all outcomes


def count_no_outcomes(tournament: Tournament) -> Counts:
    return np.zeros(tournament.schedule.height), np.zeros(tournament.schedule.height)


def count_all_outcomes(tournament: Tournament) -> Counts:
    """Count every scored binary outcome, including those that no forecaster could have known."""
    is_binary = tournament.schedule["kind"].gather(tournament.tasks["round_question"]) == "binary"
    outcomes = tournament.tasks.filter(is_binary, "resolved").select("question", "period", "observed").unique()
    size = tournament.schedule.height
    return np.full(size, outcomes["observed"].sum(), float), np.full(size, outcomes.height, float)


def count_earlier_outcomes(tournament: Tournament) -> Counts:
    """Count a question's own history or, without one, the binary questions resolved before it opened."""
    yes_count, outcome_count = _count_resolved_questions(tournament)
    for batch in iter_history_batches(tournament, "binary"):
        yes_count[batch.round_question] = batch.sum_per_history(batch.value)
        outcome_count[batch.round_question] = batch.lengths
    return yes_count, outcome_count


OUTCOME_COUNTERS: dict[str, Callable[[Tournament], Counts]] = {
    "base-rate": count_earlier_outcomes,
    "even-odds": count_no_outcomes,
    "hindsight-rate": count_all_outcomes,
}


def mark_informed_base_rates(tournament: Tournament) -> np.ndarray:
    """Return per round_question whether `base-rate` has any outcome to count. Elsewhere it equals `even-odds`."""
    is_binary = (tournament.schedule["kind"] == "binary").to_numpy()
    return is_binary & (tournament.get_cached(count_earlier_outcomes)[1] > 0)


def forecast_probabilities(tournament: Tournament, name: str) -> pl.DataFrame:
    """Return the forecasts of the benchmark `name` on the binary and choice questions."""
    kind = tournament.schedule["kind"].gather(tournament.tasks["round_question"])
    yes_count, outcome_count = tournament.get_cached(OUTCOME_COUNTERS[name])
    binary = tournament.tasks.filter(kind == "binary")
    binary = binary.select(
        *TASK, probability=((yes_count + 1) / (outcome_count + 2))[binary["round_question"].to_numpy()]
    )
    choice = tournament.tasks.filter(kind == "choice")
    if choice.is_empty():
        return binary
    choice = choice.select(*TASK, option=tournament.round_options.gather(choice["round_question"]))
    uniform = choice.with_columns(probability=1 / pl.col("option").list.len()).explode("option").drop_nulls("option")
    return pl.concat([binary, uniform], how="diagonal")


def _count_resolved_questions(tournament: Tournament) -> Counts:
    rows = tournament.observations.filter(
        gather_question_column(tournament.questions, "kind", tournament.observations) == "binary",
        pl.col("period").is_null(),
    )
    rows = rows.with_columns(
        known_at=pl.max_horizontal("as_of", gather_question_column(tournament.questions, "resolved_at", rows))
    )
    rows = rows.drop_nulls("known_at").sort("known_at", maintain_order=True)
    # A revision replaces its question's earlier outcome, so the totals add up differences.
    counts = {"yes": pl.col("value").fill_null(0), "total": pl.col("value").is_not_null().cast(pl.Float64)}
    totals = rows.select(
        **{name: (count - count.shift(fill_value=0)).over("question").cum_sum() for name, count in counts.items()}
    )
    first_outcomes = rows.filter(pl.col("question").is_first_distinct()).sort("question")
    known_at = labels.gather_values(
        first_outcomes["known_at"], labels.match_rows(tournament.schedule, first_outcomes, ["question"])
    )
    start = pl.coalesce("opens", "deadline")
    cutoff = tournament.schedule.select(pl.when(start.is_not_null()).then(pl.min_horizontal(start, known_at)))
    index = np.searchsorted(to_microseconds(rows["known_at"], ALWAYS), to_microseconds(cutoff.to_series(), ALWAYS))
    return np.r_[0, totals["yes"].to_numpy()][index], np.r_[0, totals["total"].to_numpy()][index]
