"""A mean and a correlation, each with its interval and test. Quantities that are not estimable are NaN."""

from dataclasses import dataclass
from functools import cache
from itertools import permutations
from math import nan
from typing import Literal

import numpy as np
import scipy
from numpy.typing import ArrayLike

from forescore.errors import InputError
from forescore.stats.multiplicity import compute_critical_t
from forescore.stats.variables import ROUNDING_TOLERANCE

MAX_EXACT_PAIRS = 8  # pairs; 8! = 40,320 orders


@dataclass(frozen=True)
class Mean:
    estimate: float
    se: float
    df: int
    t: float
    p: float
    lower: float
    upper: float
    n: int


@dataclass(frozen=True)
class Correlation:
    r: float
    lower: float
    upper: float
    p: float
    n: int


def compute_two_sided_p(t: np.ndarray | float, df: np.ndarray | float) -> np.ndarray:
    return 2 * scipy.special.stdtr(df, -np.abs(t))


def mean_test(values: ArrayLike, null: float = 0, level: float = 0.95) -> Mean:
    """Student's test of whether the mean is `null`. Missing values are left out of `n`."""
    x = np.asarray(values, dtype=float)
    x = x[~np.isnan(x)]
    n, estimate = len(x), float(x.mean()) if len(x) else nan
    if not _has_variance(x):
        return Mean(estimate, nan, max(n - 1, 0), nan, nan, nan, nan, n)
    se = float(x.std(ddof=1) / np.sqrt(n))
    t, margin = (estimate - null) / se, float(compute_critical_t(n - 1, level)) * se
    return Mean(estimate, se, n - 1, t, float(compute_two_sided_p(t, n - 1)), estimate - margin, estimate + margin, n)


def correlation(
    x: ArrayLike, y: ArrayLike, method: Literal["spearman", "pearson"] = "spearman", level: float = 0.95
) -> Correlation:
    """The correlation of the complete pairs.

    The interval is Fisher's, with Bonett and Wright's variance for ranks. The p-value comes from Student's t,
    or for up to eight pairs of ranks from all their orders.
    """
    if method not in ("spearman", "pearson"):
        raise InputError(f"There is no correlation {method!r}.", "Choose spearman or pearson.")
    pairs = np.array([x, y], dtype=float)
    a, b = pairs[:, ~np.isnan(pairs).any(axis=0)]
    n, by_rank = len(a), method == "spearman"
    if by_rank:
        a, b = compute_ranks(a), compute_ranks(b)
    if n < 3 or not (_has_variance(a) and _has_variance(b)):
        return Correlation(nan, nan, nan, nan, n)
    a, b = ((v - v.mean()) / (v.std() * np.sqrt(n)) for v in (a, b))
    r = float(np.clip(a @ b, -1, 1))
    if by_rank and n <= MAX_EXACT_PAIRS:
        p = np.mean(np.abs(a[_list_permutations(n)] @ b) >= abs(r) - 1e-9)
    else:
        p = compute_two_sided_p(r * np.sqrt((n - 2) / max(1 - r**2, 1e-300)), n - 2)
    if n == 3:
        return Correlation(r, -1, 1, float(p), n)
    # Perfectly ordered ranks would give a zero-width interval, so r is clipped to the value half a swap away.
    max_r = 1 - 6 / (n**3 - n) if by_rank else 1 - 1e-16
    centre = np.arctanh(np.clip(r, -max_r, max_r))
    margin = compute_critical_t(np.inf, level) * np.sqrt((1 + r**2 / 2 if by_rank else 1) / (n - 3))
    lower, upper = np.tanh([centre - margin, centre + margin]).tolist()
    return Correlation(r, min(lower, r), max(upper, r), float(p), n)


def compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return the ranks of `values`, from 1. Ties get their mean rank."""
    _, tie, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[tie]


@cache
def _list_permutations(n: int) -> np.ndarray:
    return np.array(list(permutations(range(n))))


def _has_variance(values: np.ndarray) -> bool:
    return len(values) > 1 and bool(np.ptp(values) > ROUNDING_TOLERANCE * np.abs(values).max())
