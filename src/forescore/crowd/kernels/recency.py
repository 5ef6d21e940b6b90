"""The recency-weighted median of drawn crowds. Import this module lazily: numba is slow to load.

A member is one integer key, with the time rank in the high bits and the value rank in the low bits, so sorting a
crowd puts the oldest first. The median is then found by binary search on the weight below a trial rank.
Weights are integers, so the result is the same on every processor.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from forescore.crowd.kernels.lanes import (
    LANE_COUNT,
    allocate_aligned_rows,
    apply_comparators,
    build_sorting_network,
    compile_loop,
    fill_slots,
    to_lanes,
)
from forescore.crowd.weights import compute_rank_weights

MAX_PADDING = 3  # weights are summed four at a time, so crowds are padded with slots of weight 0
TARGET_ROW, RESULT_ROW, TRIAL_ROW, WEIGHT_ROW = range(4)  # rows of the search's scratch space
TOTAL_WEIGHT = 2**30  # the weight of a whole crowd


class RecencyMedian:
    """The recency-weighted median of crowds drawn from `values`. Without `times`, weights follow the draw order."""

    def __init__(self, values: np.ndarray, times: np.ndarray | None, sizes: tuple[int, ...]) -> None:
        self.levels, keys = np.unique(values, return_inverse=True)
        width = len(values).bit_length()
        self.expected_ties = 0.0  # the expected number of pairs with equal times in a crowd
        if times is not None:
            _, time_ranks, tie_counts = np.unique(times, return_inverse=True, return_counts=True)
            keys |= time_ranks << width
            self.expected_ties = (tie_counts * (tie_counts - 1)).sum() / 2 * (sizes[-1] / len(values)) ** 2
        self.keys = keys.astype(np.int32 if width < 16 else np.int64)
        self.mask: Any = self.keys.dtype.type(2**width - 1)
        self.plan = _build_plan(sizes, times is not None)

    def __call__(self, indices: np.ndarray) -> np.ndarray:
        """Return the medians [size, draw] of the first `size` slots of `indices` [block, slot, lane]."""
        if self.expected_ties > 1:
            return self._search_medians(indices, has_ties=True)[0]
        # Averaging tied weights doubles the time, so where ties are rare only crowds with one are recomputed.
        medians, has_ties = self._search_medians(indices, has_ties=False)
        if len(tied_draws := np.flatnonzero(has_ties)):
            gathered = to_lanes(indices[tied_draws // LANE_COUNT, :, tied_draws % LANE_COUNT])
            medians[:, tied_draws] = self._search_medians(gathered, has_ties=True)[0][:, : len(tied_draws)]
        return medians

    def _search_medians(self, indices: np.ndarray, has_ties: bool) -> tuple[np.ndarray, np.ndarray]:
        return _compute_medians(
            self.keys, self.mask, self.levels, indices, has_ties, self.expected_ties > 0, *self.plan
        )


@lru_cache(maxsize=32)
def _build_plan(sizes: tuple[int, ...], has_times: bool) -> tuple[np.ndarray, ...]:
    """Return the sizes, their comparators and offsets, and each size's slots and weights, oldest first."""
    pairs, ends, orders = build_sorting_network(sizes)
    slots, weights = [], []
    for size, order in zip(sizes, orders, strict=True):
        padding = [0] * (-size % (MAX_PADDING + 1))
        slots += [*(order if has_times else range(size)), *padding]
        weights += [*np.rint(compute_rank_weights(size) * TOTAL_WEIGHT), *padding]
    return np.array(sizes), pairs, ends * has_times, np.array(slots, np.uint32), np.array(weights, np.int32)


@compile_loop
def _compute_medians(
    keys: np.ndarray,
    mask: np.integer,
    levels: np.ndarray,
    indices: np.ndarray,
    has_ties: bool,
    detects_ties: bool,
    sizes: np.ndarray,
    pairs: np.ndarray,
    ends: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the medians [size, draw], averaging weights if `has_ties`, and if `detects_ties` which draws tie."""
    medians, ties = np.empty((len(sizes), len(indices) * LANE_COUNT)), np.zeros((len(indices), LANE_COUNT), np.int32)
    crowds = allocate_aligned_rows(sizes[-1], keys.dtype)
    tied_weights = allocate_aligned_rows(sizes[-1] + MAX_PADDING, np.int32)
    scratch = allocate_aligned_rows(4, np.int32)
    for block in range(len(indices)):
        filled_count = first = 0
        for step, size in enumerate(sizes):
            fill_slots(crowds, keys, indices[block], filled_count, size)
            apply_comparators(crowds, pairs[ends[step] : ends[step + 1]])
            last = first + size + -size % (MAX_PADDING + 1)
            order, size_weights = slots[first:last], weights[first:last]
            if has_ties or size < 3:
                # Only equal weights can add up to exactly half, which puts the median between two values.
                _average_tied_weights(crowds, mask, order[:size], size_weights, tied_weights)
                low, high = _find_middle_ranks(crowds, mask, order, tied_weights, len(levels), scratch)
            else:
                scratch[TARGET_ROW] = (size_weights.sum() + 1) // 2
                low = high = _find_lowest_rank(crowds, mask, order, size_weights, len(levels), scratch)
            for lane in range(LANE_COUNT):
                medians[step, block * LANE_COUNT + lane] = (levels[low[lane]] + levels[high[lane]]) / 2
            filled_count, first = size, last
        for i in range(1, filled_count if detects_ties else 0):
            previous_slot, slot = order[i - 1], order[i]
            for lane in range(LANE_COUNT):
                key_difference = crowds[previous_slot, lane] ^ crowds[slot, lane]
                ties[block, lane] |= (key_difference > 0) & (key_difference <= mask)
    return medians, ties


@compile_loop
def _average_tied_weights(
    crowds: np.ndarray, mask: np.integer, order: np.ndarray, weights: np.ndarray, tied_weights: np.ndarray
) -> None:
    """Write `weights` to `tied_weights`, with the mean weight for members whose times are equal."""
    total, count = np.full(LANE_COUNT, np.int32(weights[0])), np.ones(LANE_COUNT, np.int32)
    tied_weights[0], tied_weights[len(order) : len(order) + MAX_PADDING] = weights[0], 0
    for i in range(1, len(order)):
        previous_slot, slot, weight = order[i - 1], order[i], weights[i]
        for lane in range(LANE_COUNT):
            is_tied = (crowds[previous_slot, lane] ^ crowds[slot, lane]) <= mask
            total[lane] = total[lane] * is_tied + weight
            count[lane] = count[lane] * is_tied + 1
            tied_weights[i, lane] = np.int32(total[lane] / count[lane])
    for i in range(len(order) - 1, 0, -1):
        previous_slot, slot = order[i - 1], order[i]
        for lane in range(LANE_COUNT):
            weight, next_weight = tied_weights[i - 1, lane], tied_weights[i, lane]
            tied_weights[i - 1, lane] = (
                next_weight if (crowds[previous_slot, lane] ^ crowds[slot, lane]) <= mask else weight
            )


@compile_loop
def _find_middle_ranks(
    crowds: np.ndarray,
    mask: np.integer,
    order: np.ndarray,
    weights: np.ndarray,
    levels: int,
    scratch: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the value ranks on either side of half the weight. They differ only at exactly half."""
    scratch[TRIAL_ROW] = levels
    total = _sum_weights_below(crowds, mask, order, weights, scratch).copy()
    for lane in range(LANE_COUNT):
        scratch[TARGET_ROW, lane] = (total[lane] + 1) // 2
    low = _find_lowest_rank(crowds, mask, order, weights, levels, scratch).copy()
    for lane in range(LANE_COUNT):
        scratch[TRIAL_ROW, lane], scratch[TARGET_ROW, lane] = low[lane] + 1, total[lane] // 2 + 1
    if (_sum_weights_below(crowds, mask, order, weights, scratch) >= scratch[TARGET_ROW]).all():
        return low, low
    return low, _find_lowest_rank(crowds, mask, order, weights, levels, scratch)


@compile_loop
def _find_lowest_rank(
    crowds: np.ndarray,
    mask: np.integer,
    order: np.ndarray,
    weights: np.ndarray,
    levels: int,
    scratch: np.ndarray,
) -> np.ndarray:
    """Return the lowest rank at which the cumulative weight reaches `scratch[TARGET_ROW]`."""
    target, result, trial = scratch[TARGET_ROW], scratch[RESULT_ROW], scratch[TRIAL_ROW]
    result[:], bit = 0, 1
    while 2 * bit < levels:
        bit *= 2
    while bit:
        for lane in range(LANE_COUNT):
            trial[lane] = result[lane] + bit
        weight_below = _sum_weights_below(crowds, mask, order, weights, scratch)
        for lane in range(LANE_COUNT):
            result[lane] += bit * (weight_below[lane] < target[lane])
        bit //= 2
    return result


@compile_loop
def _sum_weights_below(
    crowds: np.ndarray, mask: np.integer, order: np.ndarray, weights: np.ndarray, scratch: np.ndarray
) -> np.ndarray:
    """Return the weight of ranks below `scratch[TRIAL_ROW]`. `weights` is [member] or [member, lane]."""
    trial, weight_below = scratch[TRIAL_ROW], scratch[WEIGHT_ROW]
    weight_below[:] = 0
    for i in range(0, len(order), MAX_PADDING + 1):
        a, b, c, d = order[i], order[i + 1], order[i + 2], order[i + 3]
        wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for lane in range(LANE_COUNT):
            total = _add_weight(weight_below[lane], wa, lane, np.int32(crowds[a, lane] & mask) < trial[lane])
            total = _add_weight(total, wb, lane, np.int32(crowds[b, lane] & mask) < trial[lane])
            total = _add_weight(total, wc, lane, np.int32(crowds[c, lane] & mask) < trial[lane])
            weight_below[lane] = _add_weight(total, wd, lane, np.int32(crowds[d, lane] & mask) < trial[lane])
    return weight_below


@compile_loop
def _add_weight(total: np.int32, weight: np.int32 | np.ndarray, lane: int, is_counted: bool) -> np.int32:
    increased = np.int32(total + (weight if isinstance(weight, np.int32) else weight[lane]))
    return increased if is_counted else total
