"""Recency weights and the weighted median, along the last axis."""

import numpy as np

# Rounding must not decide whether a running share is exactly one half.
SHARE_TOLERANCE = 1e-12


def compute_rank_weights(member_count: int) -> np.ndarray:
    """Return the normalized weights by rank, oldest first: exp(sqrt(rank)), or equal for up to two members."""
    ranks = np.arange(1, member_count + 1)
    weights = np.exp(np.sqrt(ranks) - np.sqrt(member_count)) if member_count > 2 else np.ones(member_count)
    return weights / weights.sum()


def compute_recency_weights(times: np.ndarray) -> np.ndarray:
    """Return each forecast's normalized weight. Equal `times` get the mean of their weights, whatever their order."""
    order = np.argsort(times, axis=-1)
    ordered = np.take_along_axis(times, order, axis=-1)
    starts_group = np.ones(times.shape, bool)
    starts_group[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    group = starts_group.ravel().cumsum() - 1
    ranked = np.broadcast_to(compute_rank_weights(times.shape[-1]), times.shape).ravel()
    group_means = (np.bincount(group, ranked) / np.bincount(group))[group]
    weights = np.empty(times.shape)
    np.put_along_axis(weights, order, group_means.reshape(times.shape), axis=-1)
    return weights


def compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the first value at which the cumulative weight reaches half, or the midpoint with the next if exactly."""
    order = np.argsort(values, axis=-1)
    cumulative = np.take_along_axis(np.broadcast_to(weights, values.shape), order, axis=-1).cumsum(axis=-1)
    share = cumulative / cumulative[..., -1:]
    middle = np.stack(
        [(share < 0.5 - SHARE_TOLERANCE).sum(axis=-1), (share <= 0.5 + SHARE_TOLERANCE).sum(axis=-1)], axis=-1
    )
    return np.take_along_axis(values, np.take_along_axis(order, middle, axis=-1), axis=-1).mean(axis=-1)
