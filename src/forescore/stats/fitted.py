"""The results of any fitted model: coefficients, tests of terms, marginal means and contrasts.

Every result is a table, with null for quantities that are not estimable.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from math import prod
from typing import Any

import numpy as np
import polars as pl
import scipy

from forescore.errors import InputError, InsufficientDataError
from forescore.stats.design import Design, compute_cell_indices
from forescore.stats.formula import Formula, format_term
from forescore.stats.inference import Inference
from forescore.stats.matrices import compute_quadratic_forms
from forescore.stats.multiplicity import Adjustment, compute_critical_t, compute_simultaneous_t
from forescore.stats.multiplicity import adjust as adjust_p
from forescore.stats.simple import compute_two_sided_p
from forescore.stats.variables import Factor, Variables

MAX_WEIGHTS = 30_000_000  # rows of means or contrasts x the model's cells
Columns = dict[str, Any]


@dataclass(frozen=True)
class Estimator:
    """Coefficients on the design's fitted columns, with their sampling distribution."""

    values: np.ndarray
    inference: Inference
    unmeasured: np.ndarray  # columns: directions in which the error is unknown
    unbounded: np.ndarray  # and those in which the estimate is, too

    def estimate_rows(self, rows: np.ndarray, level: float, simultaneous: bool = False) -> Columns:
        estimate = np.where(_has_component_along(rows, self.unbounded), np.nan, rows @ self.values)
        variance = compute_quadratic_forms(rows, self.inference.covariance)
        has_error = np.isfinite(estimate) & ~_has_component_along(rows, self.unmeasured) & (variance > 0)
        se, df, margin = np.full((3, len(rows)), np.nan)
        rows = rows[has_error]
        se[has_error], df[has_error] = np.sqrt(variance[has_error]), self.inference.compute_df(rows)
        t = estimate / se
        if simultaneous:
            margin[has_error] = compute_simultaneous_t(
                rows, self.inference.covariance, t[has_error], df[has_error], level
            )
        else:
            margin[has_error] = compute_critical_t(df[has_error], level)
        lower, upper = estimate - margin * se, estimate + margin * se
        p = compute_two_sided_p(t, df)
        return {"estimate": estimate, "se": se, "df": df, "t": t, "p": p, "lower": lower, "upper": upper}

    def test_hypothesis(self, rows: np.ndarray) -> tuple[float, float, float]:
        """Return F, its denominator degrees of freedom and p, for the hypothesis that all `rows` are zero."""
        q = len(rows)
        if not q or _has_component_along(rows, np.hstack([self.unmeasured, self.unbounded])).any():
            return np.nan, np.nan, np.nan
        values, vectors = np.linalg.eigh(rows @ self.inference.covariance @ rows.T)
        if not values[0] > 1e-12 * values[-1]:
            return np.nan, np.nan, np.nan
        factor, df = self.inference.compute_joint_df(rows)
        f = factor * ((vectors.T @ rows @ self.values) ** 2 / values).mean()
        return f, df, scipy.special.chdtrc(q, q * f) if np.isinf(df) else scipy.special.fdtrc(q, df, f)


@dataclass(frozen=True, repr=False, eq=False)
class Fitted:
    formula: str
    n: int
    errors: str  # the method for standard errors and degrees of freedom
    notes: tuple[str, ...]
    _parsed: Formula
    _variables: Variables
    _design: Design
    _estimator: Estimator

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        """Treatment-coded, as R's. `support` counts the rows in the smallest group that each compares."""
        design = self._design
        rows = np.full((len(design.names), design.rank), np.nan)
        rows[design.estimated] = design.to_coefficients
        return build_result_table(
            {"term": design.names}, self._estimator.estimate_rows(rows, level), {"support": design.count_support()}
        )

    def anova(self) -> pl.DataFrame:
        """Type III tests: each term after all others, with the levels of other factors counting equally."""
        blocks = [block for block in self._design.blocks if block.term]
        hypotheses = [self._design.build_hypothesis(block) for block in blocks]
        f, df2, p = np.array([self._estimator.test_hypothesis(rows) for rows in hypotheses]).reshape(-1, 3).T
        terms = pl.Series([format_term(block.term) for block in blocks], dtype=pl.String)
        df1 = np.array([len(rows) for rows in hypotheses], dtype=int)
        return build_result_table(
            {"term": terms, "F": f, "df1": df1, "df2": df2, "p": p}, self._compute_term_sizes(hypotheses)
        )

    def means(
        self, factor: str, by: str | Sequence[str] = (), *, simultaneous: bool = False, level: float = 0.95
    ) -> pl.DataFrame:
        """Estimated marginal means: other factors' levels count equally, and numbers are at their mean.

        The `response` columns undo the outcome's transform; after a log they are geometric means.
        With `simultaneous`, the intervals of all rows hold at once.
        """
        keys, counts, weights = self._build_grid(factor, by)
        results = self._estimator.estimate_rows(self._design.to_fitted_columns(weights), level, simultaneous)
        del results["t"], results["p"]
        response, slope = self._invert_transforms(results["estimate"])
        ends = np.sort([self._invert_transforms(results[end])[0] for end in ("lower", "upper")], axis=0)
        results |= {"response": response, "response_se": np.abs(slope) * results["se"]}
        return build_result_table(keys, {"n": counts}, results, {"response_lower": ends[0], "response_upper": ends[1]})

    def contrasts(
        self,
        factor: str,
        by: str | Sequence[str] = (),
        *,
        versus: Any = None,
        adjust: Adjustment = "holm",
        simultaneous: bool = False,
        level: float = 0.95,
    ) -> pl.DataFrame:
        """Differences of marginal means: each level less each earlier one, or less the level `versus`.

        All rows are one family, for `p_adjusted` and for `simultaneous` intervals.
        """
        keys, counts, weights = self._build_grid(factor, by)
        levels = self._variables.get_factor(factor)[1]
        if versus is None:
            second, first = np.triu_indices(len(levels), 1)
        else:
            first = np.delete(np.arange(len(levels)), reference := levels.get_level_index(versus, factor))
            second = np.full(len(first), reference)
        starts = np.arange(0, len(counts), len(levels))[:, None]
        self._check_size(len(starts) * len(first))
        first, second = (starts + first).ravel(), (starts + second).ravel()
        rows = self._design.to_fitted_columns(weights[first] - weights[second])
        results = self._estimator.estimate_rows(rows, level, simultaneous)
        interval = {end: results.pop(end) for end in ("lower", "upper")}
        results |= {"p_adjusted": adjust_p(results["p"], adjust)} | interval
        compared, labels = keys.pop(factor), levels.labels * len(starts)
        pairs = {
            "contrast": pl.Series(
                [f"{labels[a]} - {labels[b]}" for a, b in zip(first, second, strict=True)], dtype=pl.String
            ),
            "level": compared.gather(first),
            "versus": compared.gather(second),
            "n_level": counts[first],
            "n_versus": counts[second],
        }
        keys = {name: column.gather(first) for name, column in keys.items()}
        return build_result_table(
            keys,
            pairs,
            results,
            self._compute_ratios(results["estimate"], **interval),
            self._compute_effect_sizes(results),
        )

    def get_statistics(self) -> dict[str, Any]:
        """Return the scalar statistics of the model."""
        return {"formula": self.formula, "n": self.n, "errors": self.errors}

    def format_summary(self) -> list[str]:
        """Return the lines that are printed above the tables."""
        return [self.formula, f"{self.n:,} rows; {self.errors}"]

    def __repr__(self) -> str:
        with pl.Config(
            tbl_rows=50,
            tbl_cols=-1,
            tbl_hide_dataframe_shape=True,
            float_precision=4,
            tbl_width_chars=160,
            tbl_hide_column_data_types=True,
        ):
            return "\n".join([*self.format_summary(), str(self.coefficients()), str(self.anova()), *self.notes])

    def _repr_html_(self) -> str:
        header, footer = ("<br>".join(map(escape, lines)) for lines in (self.format_summary(), self.notes))
        return f"<p>{header}</p>{self.coefficients()._repr_html_()}{self.anova()._repr_html_()}<p>{footer}</p>"

    @property
    def _transforms(self) -> tuple[str, ...]:
        return self._parsed.response.transforms

    def _compute_term_sizes(self, hypotheses: list[np.ndarray]) -> Columns:
        return {}

    def _compute_effect_sizes(self, contrasts: Columns) -> Columns:
        return {}

    def _build_grid(self, factor: str, by: str | Sequence[str]) -> tuple[Columns, np.ndarray, np.ndarray]:
        """Return the keys, row counts and cell weights of every combination of levels, `factor` varying fastest."""
        names = [*([by] if isinstance(by, str) else by or ()), factor]
        if len(set(names)) < len(names):
            raise InputError(f"{', '.join(names)} names a predictor twice.", "Name each once.")
        factors: dict[Any, Factor] = dict(map(self._variables.get_factor, names))
        shape = [len(levels) for levels in factors.values()]
        self._check_size(prod(shape))
        grid = dict(zip(factors, np.indices(shape).reshape(len(shape), -1), strict=True))
        keys = {variable.column: factors[variable].levels.gather(codes) for variable, codes in grid.items()}
        counts = np.bincount(compute_cell_indices(list(factors.values())[::-1]), minlength=prod(shape))
        return keys, counts, self._design.build_mean_weights(grid)

    def _check_size(self, row_count: int) -> None:
        if row_count * self._design.width > MAX_WEIGHTS:
            raise InsufficientDataError(
                f"fewer than {row_count:,} means or contrasts", "Compare with one level, by `versus`."
            )

    def _invert_transforms(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `values` on the scale of the response, and the derivative of that inverse transform."""
        slope = np.ones(len(values))
        with np.errstate(over="ignore", invalid="ignore"):
            for transform in reversed(self._transforms):
                if transform == "log":
                    values = np.exp(values)
                    slope = slope * values
                elif transform == "logit":
                    values = scipy.special.expit(values)
                    slope = slope * values * (1 - values)
                elif transform == "sqrt":
                    values, slope = np.maximum(values, 0) ** 2, slope * 2 * values
                elif transform == "scale":
                    centre, spread = self._variables.scalings[self._parsed.response]
                    values, slope = centre + spread * values, slope * spread
                else:
                    values = -values
        return values, slope

    def _compute_ratios(self, difference: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Columns:
        """Return differences as ratios: of outcomes after a log, and of odds after a logit."""
        sign = {("log",): 1, ("logit",): 1, ("log", "-"): -1}.get(self._transforms)
        if sign is None:
            return {}
        with np.errstate(over="ignore"):
            ratio, *ends = np.exp(sign * np.array([difference, lower, upper]))
        return {"ratio": ratio, "ratio_lower": ends[::sign][0], "ratio_upper": ends[::sign][1]}


def build_result_table(keys: Columns, *results: Columns) -> pl.DataFrame:
    """Join `keys` and `results`, with null for NaN. A key named like a result gets a trailing underscore."""
    values = {name: column for part in results for name, column in part.items()}
    keys = {(f"{name}_" if name in values else name): column for name, column in keys.items()}
    return pl.DataFrame(keys | values, nan_to_null=True)


def _has_component_along(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    lengths = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(directions, axis=0))
    return (np.abs(rows @ directions) > 1e-7 * lengths).any(axis=1)
