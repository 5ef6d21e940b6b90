"""The fixed effects: the design matrix, its estimable functions, and the hypotheses that are tested.

Estimates and hypotheses are weights on the *cells*: one column for every level, or combination of
levels, of every term. No level is special there, so no result depends on their names or order.
The fit itself uses R's treatment-coded subset of those columns, centred and scaled for accuracy.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from forescore.errors import InsufficientDataError
from forescore.stats.formula import Term, Variable, format_term
from forescore.stats.matrices import build_matrix, compute_orthogonal_complement, find_independent_columns, to_dense
from forescore.stats.variables import ROUNDING_TOLERANCE, Factor

MAX_COLUMNS = 4_000


@dataclass(frozen=True)
class Block:
    """The columns of one term. Its first factor varies fastest, as in R."""

    term: Term
    factors: dict[Variable, Factor]
    numbers: frozenset[Variable]
    columns: np.ndarray


class Design:
    def __init__(self, terms: tuple[Term, ...], predictors: Mapping[Variable, Factor | np.ndarray], n: int):
        self.n = n
        self.blocks = _build_blocks(terms, predictors)
        self.width = width = sum(len(block.columns) for block in self.blocks)
        numbers = {v: values for v, values in predictors.items() if not isinstance(values, Factor)}
        units = {v: _compute_scale(values) for v, values in numbers.items()}
        self._scaled_means = {v: values.mean() / units[v] for v, values in numbers.items()}

        cells, values = np.empty((n, len(terms)), dtype=np.int32), np.ones((n, len(terms)))
        self._unit, self._shift, self._anchor = np.ones(width), np.zeros(width), np.arange(width)
        categorical = {block.term: block for block in self.blocks if not block.numbers}
        for i, block in enumerate(self.blocks):
            cells[:, i] = block.columns[0] + compute_cell_indices(list(block.factors.values()))
            for variable in filter(block.numbers.__contains__, block.term):
                values[:, i] *= numbers[variable] / units[variable]
                self._unit[block.columns] *= units[variable]
            # Centring changes nothing if the model has an intercept for each of the term's slopes.
            if block.numbers and (anchor := categorical.get(tuple(block.factors))):
                self._shift[block.columns] = centre = values[:, i].mean()
                self._anchor[block.columns] = anchor.columns
                constant = np.ptp(values[:, i]) <= ROUNDING_TOLERANCE * abs(centre)
                values[:, i] = 0 if constant else values[:, i] - centre
        full = build_matrix(cells, values, width)
        gram = to_dense(full.T @ full)
        self.rows_in_cell = np.bincount(cells.ravel(), minlength=width)
        self._numbers = numbers

        self.names, coded = self._build_treatment_coding()
        self.estimated = find_independent_columns(gram[np.ix_(coded, coded)])
        self._coded, self.kept = coded, coded[self.estimated]
        if not len(self.kept):
            raise InsufficientDataError(
                "a predictor that is not zero in every row", "Add an intercept or another predictor."
            )
        self.matrix, self.gram = full[:, self.kept], gram[np.ix_(self.kept, self.kept)]

        in_kept = np.linalg.solve(self.gram, gram[self.kept])  # every column, as a sum of the kept ones
        null = np.eye(width)
        null[self.kept] -= in_kept
        null = np.delete(null, self.kept, axis=1)
        null /= np.abs(null).max(axis=0, initial=1)
        np.subtract.at(null, self._anchor, self._shift[:, None] * null)
        self._null = null
        uncentred = (in_kept + in_kept[:, self._anchor] * self._shift)[:, self.kept]
        self.to_coefficients = np.linalg.inv(uncentred) / self._unit[self.kept, None]
        # REML depends on the units of the columns: this restores those of R's model matrix.
        self.log_volume = -np.linalg.slogdet(self.to_coefficients)[1]

    @property
    def rank(self) -> int:
        return len(self.kept)

    def to_fitted_columns(self, weights: np.ndarray) -> np.ndarray:
        """Convert `weights` on cells to weights on the fitted columns. A row that is not estimable is NaN."""
        rows = (weights - weights[:, self._anchor] * self._shift)[:, self.kept]
        rows[np.abs(weights @ self._null).max(axis=1, initial=0) > 1e-6] = np.nan
        return rows

    def build_mean_weights(self, grid: Mapping[Variable, np.ndarray]) -> np.ndarray:
        """Return cell weights for the means at `grid`, averaged over other factors and at numbers' means."""
        row_count = len(next(iter(grid.values())))
        weights = np.empty((row_count, self.width))
        for block in self.blocks:
            part = np.full((row_count, 1), prod(self._scaled_means[v] for v in block.term if v in block.numbers))
            for variable, factor in block.factors.items():
                if variable in grid:
                    share = (grid[variable][:, None] == np.arange(len(factor))).astype(float)
                else:
                    share = np.full((1, len(factor)), 1 / len(factor))
                part = (share[:, :, None] * part[:, None, :]).reshape(row_count, -1)
            weights[:, block.columns] = part
        return weights

    def build_hypothesis(self, block: Block) -> np.ndarray:
        """Return the type III hypothesis of the term of `block`, as rows on the fitted columns.

        It is all that can be estimated from the term and the terms containing it, orthogonal to what those
        estimate alone. With no empty cell, that is the test of the term's sum-coded coefficients.
        """
        containing = [
            other.columns
            for other in self.blocks
            if other.numbers == block.numbers and other.factors.keys() > block.factors.keys()
        ]
        columns = np.concatenate([block.columns, *containing])
        higher = compute_orthogonal_complement(self._null[columns[len(block.columns) :]])
        higher = np.vstack([np.zeros((len(block.columns), higher.shape[1])), higher])
        basis = compute_orthogonal_complement(np.hstack([self._null[columns], higher]))
        weights = np.zeros((basis.shape[1], self.width))
        weights[:, columns] = basis.T
        return self.to_fitted_columns(weights)

    def count_support(self) -> np.ndarray:
        """Return for each coefficient the row count of the smallest group that it compares."""
        rows = self.rows_in_cell.copy()
        coded = np.isin(np.arange(self.width), self._coded)
        for block in self.blocks:
            shape = [len(factor) for factor in reversed(block.factors.values())]
            counts, used = rows[block.columns].reshape(shape), coded[block.columns].reshape(shape)
            for axis in range(len(shape)):
                if not used.take(0, axis).any():
                    counts = np.minimum(counts, counts.take([0], axis))
            rows[block.columns] = counts.ravel()
            for variable in block.numbers:
                values = self._numbers[variable]
                low, high = (values == values.min()).sum(), (values == values.max()).sum()
                if low + high == self.n:
                    rows[block.columns] = np.minimum(rows[block.columns], min(low, high))
        return rows[self._coded]

    def _build_treatment_coding(self) -> tuple[list[str], np.ndarray]:
        """Return the names and indices of R's columns: a factor loses its first level if its margin is present."""
        present = {block.term for block in self.blocks}
        names, columns = [], []
        for block in self.blocks:
            choices = []
            for variable in block.term:
                labels = block.factors[variable].labels if variable in block.factors else [""]
                margin = tuple(v for v in block.term if v != variable)
                skip_first = variable in block.factors and margin in present
                choices.append([None if skip_first and not i else f"{variable}{s}" for i, s in enumerate(labels)])
                if variable in block.factors and not margin:
                    present.add(())  # without an intercept, the first factor stands in for it
            for column, parts in zip(block.columns, product(*reversed(choices)), strict=True):
                if None not in parts:
                    names.append(":".join(map(str, reversed(parts))) or format_term(()))
                    columns.append(column)
        return names, np.array(columns, dtype=np.intp)


def compute_cell_indices(factors: list[Factor]) -> np.ndarray | int:
    """Return the index of each row's combination of levels, with the first factor varying fastest."""
    cell: np.ndarray | int = 0
    for factor in reversed(factors):
        cell = cell * len(factor) + factor.codes
    return cell


def _build_blocks(terms: tuple[Term, ...], predictors: Mapping[Variable, Factor | np.ndarray]) -> list[Block]:
    blocks, start = [], 0
    for term in terms:
        factors = {v: factor for v in term if isinstance(factor := predictors[v], Factor)}
        size = prod(map(len, factors.values()))
        if start + size > MAX_COLUMNS:
            raise InsufficientDataError(
                f"at most {MAX_COLUMNS:,} fixed-effect levels in total, but {format_term(term)} has {size:,}",
                f"Make it a random intercept: (1 | {format_term(tuple(factors))}).",
            )
        blocks.append(Block(term, factors, frozenset(term) - factors.keys(), np.arange(start, start + size)))
        start += size
    return blocks


def _compute_scale(values: np.ndarray) -> float:
    size = np.abs(values).max()
    return float(values.std() if np.ptp(values) > ROUNDING_TOLERANCE * size else size or 1)
