"""The distribution of the entrants' losses."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forescore.errors import InsufficientDataError
from forescore.findings.summaries.inputs import list_loss_tables
from forescore.ranking.standings import count_required_questions
from forescore.scoring.losses import LossTable, reduce_losses
from forescore.scoring.metrics import Metric
from forescore.tournament import Tournament
from forescore.tournament.cohorts import get_cohorts
from forescore.tournament.schedule import ROUND_QUESTION

PERCENTILES = {"p10": 0.1, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9}
M4_MEDIAN = 1.76  # the median MASE of the methods in the M4 competition
MAX_BINS = 40
MIN_SCORES = 4


@dataclass(frozen=True, eq=False)
class ScoreDistribution:
    """The `loss`, `role` and `cohort` of each entry for numbers, and of each forecaster for probabilities.

    A forecaster's is a mean, and is included if it covers as many questions as a rank needs.
    `has_reference_scale` says whether some question's losses are divided by their own median.
    """

    metric: Metric
    losses: pl.DataFrame
    has_reference_scale: bool

    @property
    def entrant_losses(self) -> pl.DataFrame:
        return self.losses.filter(role="entrant")

    def summarize_questions(self) -> pl.DataFrame:
        """Return the percentiles of the entries per round, question and cohort."""
        keys = [*ROUND_QUESTION, "cohort"]
        return self.losses.group_by(keys).agg(*build_percentiles("loss"), entries=pl.len()).sort(keys)


def summarize_scores(tournament: Tournament) -> list[ScoreDistribution]:
    """Return the distribution for each family with at least MIN_SCORES losses of entrants."""
    distributions = []
    for table in list_loss_tables(tournament):
        rows = select_cohort_rows(tournament, table)
        if table.metric.family == "probabilities" and rows["is_reference"].any():
            question_count = pl.len().over("forecaster")
            entrant_counts = rows.filter("is_reference").group_by("forecaster").len()["len"].to_numpy()
            required_count = count_required_questions(
                tournament.rules.standings, entrant_counts, rows["round_question"].n_unique()
            )
            rows = reduce_losses(table, ["forecaster", "role", "cohort"], rows.filter(question_count >= required_count))
        sources = table.scales["scale_source"].gather(table.rows["round_question"])
        distribution = ScoreDistribution(table.metric, rows, "reference" in sources)
        if distribution.entrant_losses.height >= MIN_SCORES:
            distributions.append(distribution)
    if not distributions:
        raise InsufficientDataError(f"{MIN_SCORES} or more scored entrants")
    return distributions


def select_cohort_rows(tournament: Tournament, table: LossTable) -> pl.DataFrame:
    """Return the rows of `table` that belong to a cohort, with that `cohort`."""
    return table.rows.with_columns(get_cohorts(tournament).label_entries(table.rows["entry"])).drop_nulls("cohort")


def build_percentiles(column: str) -> list[pl.Expr]:
    return [pl.col(column).quantile(level, "linear").alias(name) for name, level in PERCENTILES.items()]


def build_histogram(losses: pl.DataFrame) -> pl.DataFrame:
    """Return per cohort the count of `forecasters` with a `loss` in [`start`, `end`), for bins of one round width."""
    values = losses["loss"].to_numpy()
    min_width = max(np.ptp(values), 0.01) / min(MAX_BINS, 3 * np.sqrt(len(values)))
    round_widths = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(min_width))
    width = float(round_widths[round_widths >= min_width][0])
    bins = losses.group_by("cohort", bin=assign_bins(pl.col("loss"), width)).len("forecasters").sort("cohort", "bin")
    return bins.select("cohort", "forecasters", start=pl.col("bin") * width, end=(pl.col("bin") + 1) * width)


def assign_bins(value: pl.Expr, width: float) -> pl.Expr:
    """Return the index of the bin that includes its lower edge and excludes its upper, despite rounding error."""
    return (value / width).round(9).floor().cast(pl.Int64)
