"""Prepare a table's columns for a formula: complete rows, transformed numbers and encoded factors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from forescore.errors import InputError, InsufficientDataError, suggest_name
from forescore.stats.formula import Formula, Term, Variable

ROUNDING_TOLERANCE = 1e-12  # relative size below which a value is zero up to rounding error


@dataclass(frozen=True)
class Factor:
    """`levels[codes]` is the column; the first level is the reference."""

    levels: pl.Series
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def labels(self) -> list[str]:
        return [format_level(level) for level in self.levels]

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self))

    def get_level_index(self, level: Any, column: str) -> int:
        labels = self.labels
        label = format_level(level)
        if self.levels.dtype == pl.Boolean:
            label = {"yes": "TRUE", "no": "FALSE"}.get(label.lower(), label.upper())
        if label not in labels:
            raise InputError(f"{column} has no level {label!r} in the rows used.", suggest_name(label, labels))
        return labels.index(label)

    def is_within(self, outer: "Factor") -> bool:
        """Return whether each level occurs with only one level of `outer`."""
        parent = np.empty(len(self), dtype=np.intp)
        parent[self.codes] = outer.codes
        return bool((parent[self.codes] == outer.codes).all())


def format_level(level: Any) -> str:
    if isinstance(level, bool):
        return str(level).upper()
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def to_factor(column: pl.Series) -> Factor:
    """Encode `column`. An Enum keeps its order; text is sorted case-insensitively, as in R."""
    if column.dtype not in (pl.String, pl.Categorical):
        levels = column.unique().sort()
        codes = levels.search_sorted(column).to_numpy().astype(np.intp)
        return Factor(levels.cast(pl.String) if column.dtype == pl.Enum else levels, codes)
    text = column.cast(pl.String)
    levels = pl.Series(column.name, sorted(text.unique().to_list(), key=lambda s: (s.casefold(), s)), pl.String)
    return Factor(levels, text.cast(pl.Enum(levels)).to_physical().to_numpy().astype(np.intp))


class Variables:
    """The response and predictors on the complete rows, with notes on dropped rows and replaced zeros."""

    def __init__(
        self,
        formula: Formula,
        table: pl.DataFrame,
        cluster: str | None = None,
        standardize: bool = False,
        reference: Mapping[str, Any] | None = None,
    ) -> None:
        self.notes: list[str] = []
        self.scalings: dict[Variable, tuple[float, float]] = {}
        self._columns = {name: _get_column(table, name) for name in [*formula.columns, *filter(None, [cluster])]}
        self._complete = self._mark_complete_rows(table.height)
        self.response = self._transform_numbers(formula.response)
        self.predictors: dict[Variable, Factor | np.ndarray] = {}
        for variable in formula.predictors:
            dtype = self._columns[variable.column].dtype
            if variable.transforms == ("factor",) or not (variable.transforms or dtype.is_numeric()):
                self.predictors[variable] = to_factor(self._get_used_rows(variable.column))
            else:
                values = self._transform_numbers(variable)
                self.predictors[variable] = _scale_by_two_sds(values) if standardize else values
        for column, level in (reference or {}).items():
            variable, factor = self.get_factor(column)
            order = np.argsort(np.arange(len(factor)) != factor.get_level_index(level, column), kind="stable")
            self.predictors[variable] = Factor(factor.levels.gather(order), np.argsort(order)[factor.codes])

    def get_factor(self, column: str) -> tuple[Variable, Factor]:
        """Return the categorical predictor for `column`."""
        factors = {v.column: (v, f) for v, f in self.predictors.items() if isinstance(f, Factor)}
        if column in factors:
            return factors[column]
        if any(variable.column == column for variable in self.predictors):
            raise InputError(f"{column} is a number and has no levels.", f"Write factor({column}) in the formula.")
        raise InputError(f"The formula has no categorical predictor {column!r}.", suggest_name(column, factors))

    def build_grouping(self, term: Term) -> Factor:
        """Return the combinations of the columns of `term` that occur, as a factor."""
        factor, *others = (to_factor(self._get_used_rows(variable.column)) for variable in term)
        for other in others:
            pairs, codes = np.unique(factor.codes * len(other) + other.codes, return_inverse=True)
            outer, inner = factor.levels.gather(pairs // len(other)), other.levels.gather(pairs % len(other))
            factor = Factor(outer.cast(pl.String) + ":" + inner.cast(pl.String), codes)
        return factor

    def _get_used_rows(self, name: str) -> pl.Series:
        return self._columns[name] if self._complete is None else self._columns[name].filter(self._complete)

    def _mark_complete_rows(self, row_count: int) -> np.ndarray | None:
        if not row_count:
            raise InsufficientDataError("a table with at least one row")
        incomplete_columns = {name: column for name, column in self._columns.items() if column.has_nulls()}
        if not incomplete_columns:
            return None
        complete = np.logical_and.reduce([column.is_not_null().to_numpy() for column in incomplete_columns.values()])
        counts = ", ".join(f"{name} ({column.null_count():,})" for name, column in incomplete_columns.items())
        if not complete.any():
            raise InsufficientDataError(
                f"complete rows, but every row lacks a value of {counts}", "Leave the emptiest column out."
            )
        self.notes.append(f"Left out {row_count - complete.sum():,} of {row_count:,} rows that lack {counts}.")
        return complete

    def _transform_numbers(self, variable: Variable) -> np.ndarray:
        name, column = variable.column, self._columns[variable.column]
        if "factor" in variable.transforms or not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            raise InputError(f"{variable} must be a number, but it holds categories.", _suggest_numeric_fix(column))
        # As in R, scale() sees the whole column, whatever other columns lack.
        values = column.cast(pl.Float64).to_numpy()
        used = slice(None) if self._complete is None else self._complete
        if np.isinf(values[used]).any():
            raise InputError(f"{name} has infinite values.", "Correct those rows, or leave them out.")
        for transform in variable.transforms:
            if transform in ("log", "sqrt") and (negative_count := (values[used] < 0).sum()):
                raise InputError(
                    f"{variable} is undefined for {negative_count:,} negative values, such as {values[used].min():g}.",
                    f"Use {name} without {transform}().",
                )
            if transform == "scale":
                finite = values[np.isfinite(values)]
                centre, spread = self.scalings[variable] = finite.mean(), _compute_sd(finite)
                values = (values - centre) / spread
            elif transform == "-":
                values = -values
            else:
                with np.errstate(invalid="ignore", divide="ignore"):  # only in rows left out
                    values = np.sqrt(values) if transform == "sqrt" else self._apply_log(values, used, name)
        return values[used]

    def _apply_log(self, values: np.ndarray, used: slice | np.ndarray, name: str) -> np.ndarray:
        """Return log(`values`). Zeros, which are perfect scores, are replaced by half the smallest positive value."""
        positive = values[used][values[used] > 0]
        if not positive.size:
            raise InsufficientDataError(
                f"a positive value for log(), but every value of {name} is zero", "Leave out log()."
            )
        zero_threshold = ROUNDING_TOLERANCE * np.median(positive)
        if zero_count := (values[used] <= zero_threshold).sum():
            floor = positive[positive > zero_threshold].min() / 2
            values = np.where(values <= zero_threshold, floor, values)
            self.notes.append(
                f"Zero has no logarithm: in {zero_count:,} of {values[used].size:,} rows {name} is taken as "
                f"{floor:.3g}, half its smallest positive value."
            )
        return np.log(values)


def _get_column(table: pl.DataFrame, name: str) -> pl.Series:
    if name not in table.columns:
        raise InputError(f"The table has no column {name!r}.", suggest_name(name, table.columns))
    column = table.get_column(name)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise InputError(f"{name} holds neither numbers nor categories.", "Use another column.")
    return column.fill_nan(None) if column.dtype.is_float() else column


def _suggest_numeric_fix(column: pl.Series) -> str:
    text = column.drop_nulls().cast(pl.String)
    non_numeric = text.filter(text.cast(pl.Float64, strict=False).is_null())
    return (
        f"Correct values such as {non_numeric[0]!r}, or use another column."
        if len(non_numeric)
        else "Give it as numbers."
    )


def _compute_sd(values: np.ndarray) -> float:
    varies = np.ptp(values) > ROUNDING_TOLERANCE * np.abs(values).max()
    return float(values.std(ddof=1)) if varies else np.inf


def _scale_by_two_sds(values: np.ndarray) -> np.ndarray:
    """Centre `values`, and divide by two SDs (Gelman), or by their range if they are binary."""
    spread = np.ptp(values) if len(np.unique(values)) == 2 else 2 * _compute_sd(values)
    return (values - values.mean()) / spread
