"""The plain benchmarks, from running sums over each series, so that the time is linear in rounds and history.

Each gives per task a point and the textbook standard deviation of its error, which is NaN where the history is too
short to show an error. Steps are counted on the calendar.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from forescore.benchmarks.histories import Histories
from forescore.scoring.rules import divide_or_fill
from forescore.tournament.observation_index import PairIndex

CANCELLATION_TOLERANCE = 1e-12  # a residual sum of squares under this share of the total is rounding error
# The points, and a function that returns their standard deviations, which only distributions need.
PlainForecast = tuple[np.ndarray, Callable[[], np.ndarray]]


class HistorySums:
    """Per task, sums over its history. Time and value are offsets from the first row, to limit cancellation."""

    def __init__(self, histories: Histories) -> None:
        self.histories, batch = histories, histories.batch
        self._time, self._value = (
            (array - array[batch.series_start]).astype(float, copy=False) for array in (batch.time, batch.value)
        )
        self.first_value, self.last_value = batch.value[histories.first_row], batch.value[histories.last_row]
        self.time_span = self._time[histories.last_row]
        self.mean_time = histories.sum_rows(self._time) / histories.length
        self.mean_value = histories.sum_rows(self._value) / histories.length

    @cached_property
    def time_squares(self) -> np.ndarray:
        """The sum of squared deviations of the times from their mean."""
        return self.histories.sum_rows(self._time**2) - self.histories.length * self.mean_time**2

    @cached_property
    def value_squares(self) -> np.ndarray:
        return _subtract_squares(self.histories.sum_rows(self._value**2), self.histories.length * self.mean_value**2)

    @cached_property
    def cross_products(self) -> np.ndarray:
        total = self.histories.sum_rows(self._time * self._value)
        return total - self.histories.length * self.mean_time * self.mean_value

    @cached_property
    def change_squares(self) -> np.ndarray:
        """The sum of squared changes between successive values, each divided by the steps that it spans."""
        previous = self.histories.batch.previous_rows
        squares = (self._value - self._value[previous]) ** 2 / np.maximum(self._time - self._time[previous], 1)
        return self.histories.sum_rows(np.where(previous >= 0, squares, 0))


def _subtract_squares(total: np.ndarray, explained: np.ndarray) -> np.ndarray:
    return np.where(total - explained > CANCELLATION_TOLERANCE * total, total - explained, 0)


def _compute_deviation(squares: np.ndarray, degrees_of_freedom: np.ndarray, factor: np.ndarray) -> np.ndarray:
    return np.sqrt(divide_or_fill(squares, np.maximum(degrees_of_freedom, 0)) * np.maximum(factor, 0))


def forecast_last_value(sums: HistorySums) -> PlainForecast:
    histories = sums.histories
    return sums.last_value, lambda: _compute_deviation(sums.change_squares, histories.length - 1, histories.steps)


def forecast_historical_mean(sums: HistorySums) -> PlainForecast:
    length = sums.histories.length
    return sums.first_value + sums.mean_value, lambda: _compute_deviation(
        sums.value_squares, length - 1, 1 + 1 / length
    )


def forecast_drift(sums: HistorySums) -> PlainForecast:
    """Extend the line through the first value and the last."""
    steps, slope = sums.histories.steps, divide_or_fill(sums.last_value - sums.first_value, sums.time_span, 0)

    def compute_deviation() -> np.ndarray:
        squares = _subtract_squares(sums.change_squares, slope**2 * sums.time_span)
        factor = steps * (1 + divide_or_fill(steps, sums.time_span))
        return _compute_deviation(squares, sums.histories.length - 2, factor)

    return sums.last_value + slope * steps, compute_deviation


def forecast_linear_trend(sums: HistorySums) -> PlainForecast:
    """Extend the least-squares line."""
    length, slope = sums.histories.length, divide_or_fill(sums.cross_products, sums.time_squares, 0)
    distance = sums.time_span + sums.histories.steps - sums.mean_time

    def compute_deviation() -> np.ndarray:
        squares = _subtract_squares(sums.value_squares, slope * sums.cross_products)
        return _compute_deviation(squares, length - 2, 1 + 1 / length + divide_or_fill(distance**2, sums.time_squares))

    return sums.first_value + sums.mean_value + slope * distance, compute_deviation


def forecast_seasonal_naive(sums: HistorySums) -> PlainForecast:
    """Repeat the latest value at the same phase of the season. The point is NaN if there is none."""
    histories, batch = sums.histories, sums.histories.batch
    season = histories.season[histories.item]
    rows = histories.last_row if (season == 1).all() else _find_rows_in_phase(histories)

    def compute_deviation() -> np.ndarray:
        lagged = batch.find_lagged_rows(histories.season)
        squares = histories.sum_rows(np.where(lagged >= 0, batch.value - batch.value[lagged], 0) ** 2)
        season_count = (histories.time - batch.time[rows]) / season
        return _compute_deviation(squares, histories.sum_rows(lagged >= 0), season_count)

    return np.where(rows >= 0, batch.value[rows], np.nan), compute_deviation


def _find_rows_in_phase(histories: Histories) -> np.ndarray:
    """Return per task the last row of its history that is a whole number of seasons earlier, or -1."""
    batch, width = histories.batch, np.int64(histories.season.max())
    seasons = np.ones(len(batch.parent_row), np.int64)
    seasons[batch.segment[batch.first_row]] = seasons[batch.segment[batch.last_row]] = histories.season
    row_keys = batch.segment * width + batch.time % seasons[batch.segment]
    order, phase = np.argsort(row_keys, kind="stable"), histories.time % histories.season[histories.item]
    index = PairIndex(row_keys[order], order)

    def search_segment(last_row: np.ndarray) -> np.ndarray:
        positions = index.find_last(batch.segment[last_row] * width + phase, last_row)
        return np.where((positions >= 0) & (last_row >= 0), order[positions], -1)

    rows = search_segment(histories.last_row)
    return np.where(rows >= 0, rows, search_segment(batch.parent_row[batch.segment[histories.last_row]]))


FORECASTERS: dict[str, Callable[[HistorySums], PlainForecast]] = {
    "last-value": forecast_last_value,
    "historical-mean": forecast_historical_mean,
    "drift": forecast_drift,
    "linear-trend": forecast_linear_trend,
    "seasonal-naive": forecast_seasonal_naive,
}
