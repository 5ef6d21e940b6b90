"""The expected loss by crowd size: the study in Bosse's "More Is Probably More"."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forescore.crowd.comparison import RELATIVE_TOLERANCE, subtract_losses
from forescore.crowd.exclusions import Exclusion
from forescore.crowd.size import bootstrap, exact
from forescore.crowd.size.design import Design
from forescore.tournament.active_intervals import ALWAYS

MIN_RATIO_BRIER = 0.01  # ratios of smaller Brier scores are not informative


@dataclass(frozen=True, eq=False)
class SizeCurve:
    """`table` has a row per size, and `per_question` one per round, question and size."""

    table: pl.DataFrame
    per_question: pl.DataFrame
    draws: int
    ratio_exclusion: Exclusion

    @property
    def is_exact(self) -> bool:
        return not self.table["variance_mc_error"].sum()


def compute_size_curve(design: Design) -> SizeCurve:
    sample, sizes, draws = design.sample, np.array(design.sizes), design.select_draw_count()
    jobs = [design.build_job(question, draws) for question in sample.crowds]
    statistics = bootstrap.run_jobs(jobs, design.executor)
    means, member_counts = statistics[0], sample.member_counts[:, None]

    has_ratio = means[:, 0] > RELATIVE_TOLERANCE * means.max(axis=1)
    if sample.metric.name == "brier":
        has_ratio &= means.mean(axis=1) >= MIN_RATIO_BRIER
    newest = np.full(means.shape, np.nan)
    for row, (question, job) in enumerate(zip(sample.crowds, jobs, strict=True)):
        if ALWAYS < question.times[0] < question.times[-1]:
            newest[row] = exact.compute_newest_position(question.times, job.sample_sizes, design.replace)
    derived = {
        "change": subtract_losses(means, means[:, :1]),
        "ratio": means / np.where(has_ratio, means[:, 0], np.nan)[:, None],
        "newest": newest,
    }
    columns = {"size": sizes, **dict(zip(bootstrap.STATISTICS, statistics, strict=True)), **derived}
    columns |= {"pool": member_counts, "beyond_pool": member_counts < sizes, "weight": sample.weights[:, None]}
    per_question = sample.keys[np.arange(len(jobs)).repeat(len(sizes))].hstack(
        [
            pl.Series(name, np.broadcast_to(array, means.shape).ravel(), nan_to_null=True)
            for name, array in columns.items()
        ]
    )
    table = pl.DataFrame(
        [
            pl.Series("size", sizes),
            *bootstrap.average_statistics(statistics, jobs, sample.weights),
            *(_average_defined(name, array, sample.weights) for name, array in derived.items()),
            pl.Series("beyond_pool", (member_counts < sizes).sum(axis=0)),
        ]
    )
    return SizeCurve(table, per_question, draws, Exclusion("near_zero", sample.round_questions[~has_ratio]))


def _average_defined(name: str, values: np.ndarray, weights: np.ndarray) -> pl.Series:
    """Return the weighted mean of the rows of `values` that are not NaN, and nulls if all are."""
    is_defined = ~np.isnan(values[:, 0])
    means = np.average(values[is_defined], axis=0, weights=weights[is_defined]) if is_defined.any() else values[0]
    return pl.Series(name, means, nan_to_null=True)


def find_best_index(losses: np.ndarray) -> int:
    """Return the first index of the lowest loss, ignoring rounding error."""
    return int(np.argmax(losses <= losses.min() + RELATIVE_TOLERANCE * np.abs(losses).max()))
