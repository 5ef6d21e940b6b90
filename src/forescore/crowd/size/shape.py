"""Summaries of the loss by crowd size: the curve's shape, and how many forecasters are enough."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forescore.crowd.comparison import RELATIVE_TOLERANCE, subtract_losses
from forescore.crowd.sample import CrowdSample
from forescore.crowd.size.curve import find_best_index
from forescore.errors import InputError, InsufficientDataError

# For Brier scores. For other metrics, the same shares of the best loss as these are of EVEN_ODDS_BRIER.
DEFAULT_TOLERANCE, DEFAULT_SPREAD, EVEN_ODDS_BRIER = 0.005, 0.05, 0.25
MIN_SHAPE_SIZES = 3


@dataclass(frozen=True)
class CurveShape:
    """A log law (a - gain * log2 n) and a plateau (limit + b / n), fitted by least squares over the sizes."""

    gain_per_doubling: float
    lower: float | None
    upper: float | None
    better: str  # "log law" or "plateau"
    log_law_misfit: float  # root mean square
    plateau_misfit: float
    plateau_limit: float
    plateau_questions: int  # the questions whose own curve the plateau fits better
    questions: int
    turns_up_after: int | None  # the best size, if the largest is clearly worse; neither law allows that


def fit_curve_shape(sample: CrowdSample, sizes: np.ndarray, means: np.ndarray, errors: np.ndarray) -> CurveShape:
    """Fit the mean losses [crowd, size]. `errors` [size] are the Monte Carlo errors of their weighted mean."""
    if len(sizes) < MIN_SHAPE_SIZES:
        raise InsufficientDataError(f"{MIN_SHAPE_SIZES} or more crowd sizes to fit a shape", "Add to --sizes.")
    average = sample.average_values(means)
    curves = np.vstack([means, average])
    changes = subtract_losses(curves, curves[:, :1]).T
    coefficients, misfits = [], []
    for term in (-np.log2(sizes), 1 / sizes):
        terms = np.column_stack([np.ones(len(sizes)), term])
        coefficients.append(np.linalg.lstsq(terms, changes)[0])
        misfits.append(np.sqrt(((terms @ coefficients[-1] - changes) ** 2).mean(axis=0)))
    is_plateau, best = misfits[1] <= misfits[0], find_best_index(average)
    turns_up = subtract_losses(average[-1], average[best]) > 3 * np.hypot(errors[-1], errors[best])
    gain = sample.estimate_mean(coefficients[0][1, :-1])
    return CurveShape(
        gain_per_doubling=gain.value,
        lower=gain.lower,
        upper=gain.upper,
        better="plateau" if is_plateau[-1] else "log law",
        log_law_misfit=float(misfits[0][-1]),
        plateau_misfit=float(misfits[1][-1]),
        plateau_limit=float(average[0] + coefficients[1][0, -1]),
        plateau_questions=int(is_plateau[:-1].sum()),
        questions=len(sample.crowds),
        turns_up_after=int(sizes[best]) if turns_up else None,
    )


@dataclass(frozen=True)
class SufficientSize:
    """The smallest sizes, of those tried, whose loss is low enough and varies little enough."""

    size: int  # its expected loss is within `tolerance` of the best size's
    tolerance: float
    best_size: int
    best_score: float
    best_is_largest: bool  # if so, a crowd larger than any tried might do better still
    steady_size: int | None  # the standard deviation of its loss over the draws is under `spread`
    spread: float
    beyond_pool: int  # the questions with fewer members than `size`
    steady_beyond_pool: int
    smallest_size: int


def find_sufficient_size(
    curve: pl.DataFrame, metric: str, tolerance: float | None, spread: float | None
) -> SufficientSize:
    for name, value in {"tolerance": tolerance, "spread": spread}.items():
        if value is not None and not 0 <= value < np.inf:
            raise InputError(f"`{name}` is {value:g}.", "Give 0 or more, in the metric's units.")
    best = curve.row(find_best_index(curve["mean"].to_numpy()), named=True)
    unit = 1 if metric == "brier" else abs(best["mean"]) / EVEN_ODDS_BRIER
    tolerance = DEFAULT_TOLERANCE * unit if tolerance is None else tolerance
    spread = DEFAULT_SPREAD * unit if spread is None else spread
    margin = 1 + RELATIVE_TOLERANCE
    accurate = curve.filter(pl.col("mean") <= (best["mean"] + tolerance) * margin).select("size", "beyond_pool")
    steady = curve.filter(pl.col("variance").sqrt() <= spread * margin).select("size", "beyond_pool")
    size, beyond_count = accurate.row(0)
    steady_size, steady_beyond_count = steady.row(0) if steady.height else (None, 0)
    return SufficientSize(
        size=size,
        tolerance=tolerance,
        best_size=best["size"],
        best_score=best["mean"],
        best_is_largest=best["size"] == curve["size"][-1],
        steady_size=steady_size,
        spread=spread,
        beyond_pool=beyond_count,
        steady_beyond_pool=steady_beyond_count,
        smallest_size=curve["size"][0],
    )
