"""An index of the observations by series, time and revision."""

from functools import cached_property

import numpy as np
import polars as pl

from forescore.tournament import labels
from forescore.tournament.grid import Grid
from forescore.tournament.schedule import ROUND_QUESTION

# Instants are microseconds since the epoch. These two stand for a missing one, and leave room for a difference.
ALWAYS, NEVER = -(2**61), 2**61


def to_microseconds(instants: pl.Series, missing: int) -> np.ndarray:
    return instants.to_physical().fill_null(missing).to_numpy()


def to_times(ticks: pl.Series, round_questions: pl.DataFrame, missing: int) -> np.ndarray:
    """Return `ticks`, one per row of `round_questions`, as steps on the question's grid, rounded down."""
    stride = round_questions["stride"]
    return ((ticks - round_questions["origin"] % stride) // stride).fill_null(missing).to_numpy()


class PairIndex:
    """Binary search over pairs of integers that are sorted by `group`, then by `position`."""

    def __init__(self, group: np.ndarray, position: np.ndarray) -> None:
        self._low, self._high = int(position.min(initial=0)) - 1, int(position.max(initial=0)) + 1
        self._width = np.int64(self._high - self._low + 1)
        self._keys = group * self._width
        self._keys += position

    def _pack_keys(self, group: np.ndarray, position: np.ndarray | int) -> np.ndarray:
        return group * self._width + np.clip(position, self._low, self._high)

    def find_stops(self, group: np.ndarray, position: np.ndarray | int) -> np.ndarray:
        """Return the index after the last pair that is at or before (`group`, `position`)."""
        return np.searchsorted(self._keys, self._pack_keys(group, position), side="right")

    def find_last(self, group: np.ndarray, position: np.ndarray | int) -> np.ndarray:
        """Return the index of the last pair of `group` that is at or before `position`, or -1."""
        indices = self.find_stops(group, position) - 1
        if not len(self._keys):
            return indices
        return np.where(self._keys[indices] >= self._pack_keys(group, self._low), indices, -1)

    def locate(self, group: np.ndarray, position: np.ndarray | int) -> np.ndarray:
        """Return the index of each pair, or -1. The indexed pairs must be distinct."""
        return labels.locate_keys(self._pack_keys(group, position), self._keys)


class ObservationIndex:
    """The observations, sorted by `series`, `time` and `as_of`. A cell is the revisions of one series at one time.

    Each round_question reads two series: its question's (`general_series`), and the rows stated for its round alone
    (`round_series`), which take precedence. A row without a period has the time `no_period`, before all others.
    """

    def __init__(self, observations: pl.DataFrame, round_questions: pl.DataFrame, grid: Grid) -> None:
        self.general_series = labels.get_codes(round_questions["question"]).astype(np.int64)
        self.round_series = grid.questions.height + np.arange(round_questions.height)
        self.series_count = grid.questions.height + round_questions.height
        self.has_round_rows = observations["round"].count() > 0
        self.has_dates = observations["as_of"].count() > 0
        series = labels.get_codes(observations["question"])
        if self.has_round_rows:
            is_general = observations["round"].is_null().to_numpy()
            round_question = labels.match_rows(observations, round_questions, ROUND_QUESTION)
            series = np.where(is_general, series, grid.questions.height + round_question)
            used = np.flatnonzero(is_general | (round_question >= 0))
            order = used[np.argsort(series[used], kind="stable")]
            observations, series = observations[order], series[order]
        times = grid.compute_ticks(observations["question"], observations["period"])
        if (grid.questions["stride"] > 1).any():
            times //= grid.questions["stride"].gather(observations["question"].to_physical())
        self.no_period = int(times.drop_nulls().to_numpy().min(initial=0)) - 1
        self.rows, self.series, self.time = observations, series, times.fill_null(self.no_period).to_numpy()
        # Without `as_of`, every row is a cell, and a slice spares copying the columns.
        self._cell_rows: np.ndarray | slice = slice(None)
        if self.has_dates:
            self._cell_rows = np.flatnonzero(labels.mark_group_starts(observations, ["question", "round", "period"]))
        self.cell_series, self.cell_time = series[self._cell_rows], self.time[self._cell_rows]
        self.cells = PairIndex(self.cell_series, self.cell_time)

    @cached_property
    def as_of(self) -> np.ndarray:
        return to_microseconds(self.rows["as_of"], ALWAYS)

    @cached_property
    def has_result(self) -> np.ndarray:
        """Per row, whether it has a value or an outcome. A later row with neither undoes a resolution."""
        return (self.rows["value"].is_not_null() | self.rows["outcome"].is_not_null()).to_numpy()

    @cached_property
    def cell_starts(self) -> np.ndarray:
        return np.arange(self.rows.height)[self._cell_rows]

    @cached_property
    def row_cells(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.cell_starts)), np.diff(self.cell_starts, append=self.rows.height))

    @cached_property
    def latest_rows(self) -> np.ndarray:
        """Per cell, the row of its latest revision."""
        return np.r_[self.cell_starts, self.rows.height][1:] - 1

    @cached_property
    def first_rows(self) -> np.ndarray:
        """Per cell, its first row with a result, or -1."""
        return self.find_first_rows(self.has_result)

    def find_first_rows(self, mask: np.ndarray) -> np.ndarray:
        """Return per cell the first row that `mask` selects, or -1."""
        rows, first_rows = np.flatnonzero(mask), np.full(len(self.cell_starts), -1)
        rows = rows[labels.find_run_starts(self.row_cells[rows])]
        first_rows[self.row_cells[rows]] = rows
        return first_rows

    @cached_property
    def _revisions(self) -> tuple[np.ndarray, PairIndex]:
        instants = labels.sort_unique(self.as_of)
        return instants, PairIndex(self.row_cells, np.searchsorted(instants, self.as_of))

    def rank_instants(self, instants: np.ndarray) -> np.ndarray:
        """Return the index of the last distinct `as_of` at or before each of `instants`."""
        return np.searchsorted(self._revisions[0], instants, side="right") - 1

    def find_rows_as_of(self, cell: np.ndarray, instant_rank: np.ndarray) -> np.ndarray:
        """Return the row of each cell that was in force at an instant, given by `rank_instants`, or -1."""
        rows = self._revisions[1].find_stops(cell, instant_rank) - 1
        return np.where(rows >= self.cell_starts[cell], rows, -1)
