"""The moments of a drawn crowd's loss, in closed form or by enumeration.

Without replacement, `sizes` must not exceed the number of members.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations, combinations_with_replacement
from math import comb, lgamma

import numpy as np

Moments = tuple[np.ndarray, np.ndarray]  # the mean and the variance of the score, by size


@lru_cache(maxsize=32)
def enumerate_crowds(member_count: int, size: int, replace: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct crowds [crowd, slot] of `size`, and the probability of each."""
    crowds = np.array(list((combinations_with_replacement if replace else combinations)(range(member_count), size)))
    # Indices are sorted. The k-th repeat of a member divides the crowd's number of orderings by k.
    run_starts = np.maximum.accumulate(np.where(np.diff(crowds, prepend=-1) > 0, np.arange(size), 0), axis=1)
    log_counts = -np.log(np.arange(size) - run_starts + 1).sum(axis=1)
    probabilities = np.exp(log_counts - log_counts.max())
    return crowds, probabilities / probabilities.sum()


def compute_mean_brier_moments(errors: np.ndarray, sizes: np.ndarray, replace: bool) -> Moments:
    """Return the moments of the squared norm of the mean of drawn `errors` [cell, member]."""
    member_count = errors.shape[1]
    bias = errors.mean(axis=1)
    deviations = errors - bias[:, None]
    projections, squared_norms = bias @ deviations, (deviations**2).sum(axis=0)
    n = sizes.astype(float)
    if replace:
        second = third = fourth = n / member_count
        paired = n * (n - 1) / member_count**2
    else:
        # The probabilities that one, two, three and four specific members are all drawn.
        p1, p2, p3, p4 = np.cumprod([(n - k).clip(0) / max(member_count - k, 1) for k in range(4)], axis=0)
        second, third, fourth = p1 - p2, p1 - 3 * p2 + 2 * p3, p1 - 7 * p2 + 12 * p3 - 6 * p4
        paired = p2 - 2 * p3 + p4
    sampling_variance = second * squared_norms.sum() / n**2
    pairs = squared_norms.sum() ** 2 + 2 * ((deviations @ deviations.T) ** 2).sum()
    variance = (
        4 * second * (projections @ projections) / n**2
        + 4 * third * (projections @ squared_norms) / n**3
        + (fourth * (squared_norms @ squared_norms) + paired * pairs) / n**4
        - sampling_variance**2
    )
    return bias @ bias + sampling_variance, variance.clip(0)


def compute_median_loss_moments(
    values: np.ndarray, loss: Callable[[np.ndarray], np.ndarray], sizes: np.ndarray, replace: bool
) -> Moments:
    """Return the moments of any `loss` of the median of drawn `values`, in time quadratic in the distinct values.

    `loss` scores forecasts [..., period, cell].
    """
    levels, counts = np.unique(values, return_counts=True)
    lower, below, above = _get_middle_probabilities(tuple(counts.tolist()), tuple(sizes.tolist()), replace)
    losses = loss((levels[:, None] + levels)[..., None, None] / 2)
    first, second = (
        lower @ power.diagonal() + np.vecdot(below @ np.triu(power - power.diagonal()[:, None]), above)
        for power in (losses, losses**2)
    )
    return first, (second - first**2).clip(0)


def compute_median_brier_moments(errors: np.ndarray, sizes: np.ndarray, replace: bool) -> Moments:
    """Return the moments of the squared median of drawn `errors`. Binomial expansion makes the time linear."""
    levels, counts = np.unique(errors, return_counts=True)
    lower, below, above = _compute_middle_probabilities(tuple(counts.tolist()), tuple(sizes.tolist()), replace)
    powers = np.vander(levels, 5, increasing=True).T
    partial_sums = [(below * power).cumsum(axis=1)[:, :-1] * above[:, 1:] for power in powers]
    first, second = (
        lower @ powers[k]
        + sum(comb(k, i) * partial_sums[i] @ powers[k - i, 1:] for i in range(k + 1)) / 2**k
        - partial_sums[k].sum(axis=1)
        for k in (2, 4)
    )
    return first, (second - first**2).clip(0)


def _compute_middle_probabilities(
    counts: tuple[int, ...], sizes: tuple[int, ...], replace: bool
) -> tuple[np.ndarray, ...]:
    """Return `lower`, `below` and `above`, each [size, level].

    The lower middle member is at level i with probability lower[i]. In a crowd of even size, the two middle members
    are at levels i < j with probability below[i] * above[j].
    """
    from scipy.special import bdtrc

    member_count, n = sum(counts), np.array(sizes)[:, None]
    edges = np.cumsum([0, *counts])
    half, middle = n // 2, (n + 1) // 2
    if replace:
        cumulative = bdtrc(middle - 1, n, edges / member_count)
        with np.errstate(divide="ignore"):
            log_counts = np.maximum(half, 1) * np.log(np.stack([edges, member_count - edges])[:, None] / member_count)
        log_counts += _compute_log_binomial(n, half) / 2
    else:
        ranks = np.arange(member_count)
        probabilities = _compute_log_binomial(ranks, middle - 1) + _compute_log_binomial(
            member_count - 1 - ranks, n - middle
        )
        total = _compute_log_binomial(np.array(member_count), n)
        cumulative = np.pad(np.exp(probabilities - total).cumsum(axis=1), ((0, 0), (1, 0)))[:, edges]
        log_counts = _compute_log_binomial(np.stack([edges, member_count - edges])[:, None], half) - total / 2
    # A factor above the cap is only multiplied by a far smaller one, so the products are unaffected.
    at_most, at_least = np.exp(np.minimum(log_counts, 600))
    return np.diff(cumulative), np.diff(at_most) * (n % 2 == 0), -np.diff(at_least)


# Without ties, every period of a series has the same probabilities.
_get_middle_probabilities = lru_cache(maxsize=16)(_compute_middle_probabilities)


def compute_newest_position(times: np.ndarray, sizes: np.ndarray, replace: bool) -> np.ndarray:
    """Return the expected position of the newest drawn forecast in the range of `times`, from 0 to 1."""
    gaps = np.diff(np.sort(times))
    older, n = np.arange(1, len(times)), sizes[:, None]
    if replace:
        all_older = n * np.log(older / len(times))
    else:
        all_older = _compute_log_binomial(older, n) - _compute_log_binomial(np.array(len(times)), n)
    return 1 - np.vecdot(np.exp(all_older.clip(-700)), gaps / gaps.sum())


def _compute_log_binomial(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    factorials = np.array([lgamma(i + 1) for i in range(int(max(n.max(), k.max())) + 1)])
    return np.where(n >= k, factorials[n] - factorials[k] - factorials[np.abs(n - k)], -np.inf)
