"""The simulated benchmarks. Each draws naive forecasts [period, draw] of one series at `times`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

BLOCK_VALUES = 1 << 15  # a random walk's steps are drawn in blocks of this many values, which stay in the cache
Paths = np.ndarray | None  # None where the history is too short


@dataclass(frozen=True, eq=False)
class JoinedArray:
    """The concatenation of `head` and `tail` along the first axis, without a copy of `head`."""

    head: np.ndarray
    tail: np.ndarray

    def __len__(self) -> int:
        return len(self.head) + len(self.tail)

    def take_rows(self, indices: np.ndarray) -> np.ndarray:
        if not len(self.tail):
            return self.head.take(indices, axis=0)
        if not len(self.head):
            return self.tail.take(indices, axis=0)
        rows, is_in_tail = self.head.take(indices, axis=0, mode="clip"), indices >= len(self.head)
        rows[is_in_tail] = self.tail.take(indices[is_in_tail] - len(self.head), axis=0)
        return rows

    def sample_values(self, shape: tuple[int, ...], rng: Generator) -> np.ndarray:
        return self.take_rows(rng.integers(len(self), size=shape, dtype=np.uint32))


@dataclass(frozen=True, eq=False)
class SharedSeries:
    """The values that the rounds of a series share, with running sums that are computed once for all of them."""

    time: np.ndarray
    value: np.ndarray

    @cached_property
    def changes(self) -> tuple[np.ndarray, np.ndarray]:
        """The changes between adjacent periods, and the row at which each ends."""
        rows = np.flatnonzero(np.diff(self.time) == 1) + 1
        return self.value[rows] - self.value[rows - 1], rows

    @cached_property
    def prefix_sums(self) -> np.ndarray:
        """The sums [row, term] of the regression terms before each row."""
        return np.pad(self.accumulate_terms(self.time, self.value), ((1, 0), (0, 0)))

    def accumulate_terms(self, time: np.ndarray, value: np.ndarray) -> np.ndarray:
        """Return the running sums of x, y, x * x and x * y, for offsets x and y from the first time and value."""
        x, y = (time - self.time[0]).astype(float), value - self.value[0]
        return np.column_stack([x, y, x * x, x * y]).cumsum(axis=0)


@dataclass(frozen=True, eq=False)
class SeriesHistory:
    """One round's history: the first `prefix_length` rows of `shared`, then values that were later revised."""

    shared: SharedSeries
    prefix_length: int
    tail_time: np.ndarray
    tail_value: np.ndarray

    @classmethod
    def from_arrays(cls, time: np.ndarray, value: np.ndarray) -> "SeriesHistory":
        return cls(SharedSeries(time, value), len(time), time[:0], value[:0])

    @property
    def values(self) -> JoinedArray:
        return JoinedArray(self.shared.value[: self.prefix_length], self.tail_value)

    @cached_property
    def ending(self) -> SharedSeries:
        """The last row of the prefix, and the tail."""
        rows = slice(self.prefix_length - 1, self.prefix_length)
        time, value = [self.shared.time[rows], self.tail_time], [self.shared.value[rows], self.tail_value]
        return SharedSeries(np.concatenate(time), np.concatenate(value))


def draw_resampled_history(history: SeriesHistory, times: np.ndarray, draws: int, rng: Generator) -> Paths:
    """Draw each period from the history."""
    return history.values.sample_values((len(times), draws), rng)


def draw_random_walk(history: SeriesHistory, times: np.ndarray, draws: int, rng: Generator) -> Paths:
    """Add to the last value a running sum of changes drawn from the history's."""
    shared_changes, end_rows = history.shared.changes
    changes = JoinedArray(shared_changes[: np.searchsorted(end_rows, history.prefix_length)], history.ending.changes[0])
    if not len(changes):
        return None
    paths = np.empty((len(times), draws))
    steps = np.maximum(times - history.ending.time[-1], 0).tolist()
    increments = _iter_increments(changes, max(steps), draws, rng)
    position, step_count = np.full(draws, history.ending.value[-1]), 0
    for row, step in enumerate(steps):
        for _ in range(step - step_count):
            position += next(increments)
        paths[row], step_count = position, max(step_count, step)
    return paths


def _iter_increments(changes: JoinedArray, step_count: int, draws: int, rng: Generator) -> Iterator[np.ndarray]:
    block_size = max(BLOCK_VALUES // draws, 1)
    for start in range(0, step_count, block_size):
        yield from changes.sample_values((min(block_size, step_count - start), draws), rng)


def draw_interval_regression(history: SeriesHistory, times: np.ndarray, draws: int, rng: Generator) -> Paths:
    """Extend the last value by the slope of a uniformly drawn interval of three or more values."""
    length = len(history.values)
    if length < 3:
        return None
    head = history.shared.prefix_sums[: history.prefix_length + 1]
    sums = JoinedArray(head, head[:0])
    if len(history.tail_time):
        sums = JoinedArray(head, head[-1] + history.shared.accumulate_terms(history.tail_time, history.tail_value))
    first, second = rng.integers(length - 1, size=draws), rng.integers(length - 2, size=draws)
    second += second >= first
    start, stop = np.minimum(first, second), np.maximum(first, second) + 2
    sum_x, sum_y, sum_xx, sum_xy = (sums.take_rows(stop) - sums.take_rows(start)).T
    count = stop - start
    slope = (count * sum_xy - sum_x * sum_y) / (count * sum_xx - sum_x * sum_x)
    return history.ending.value[-1] + np.outer(times - history.ending.time[-1], slope)


SIMULATORS: dict[str, Callable[[SeriesHistory, np.ndarray, int, Generator], Paths]] = {
    "resampled-history": draw_resampled_history,
    "random-walk": draw_random_walk,
    "interval-regression": draw_interval_regression,
}
