"""Logistic regression, with optional cluster-robust errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import scipy

from forescore.errors import InputError, InsufficientDataError
from forescore.stats.caveats import list_cluster_caveats, list_design_caveats
from forescore.stats.design import Design
from forescore.stats.fitted import Estimator, Fitted
from forescore.stats.formula import Variable, parse_formula
from forescore.stats.inference import Inference, KnownDf
from forescore.stats.matrices import COLLINEARITY_TOLERANCE, Matrix, compute_weighted_gram, to_dense
from forescore.stats.robust import ClusterRobust, check_clusters
from forescore.stats.variables import Variables

MAX_STEPS = 100


@dataclass(frozen=True, repr=False, eq=False)
class LogisticModel(Fitted):
    """Estimates are log odds; `ratio` columns are odds ratios, and `response` columns probabilities."""

    deviance: float

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        coefficients = super().coefficients(level)
        ratios = self._compute_ratios(*(coefficients[name].to_numpy() for name in ("estimate", "lower", "upper")))
        return coefficients.hstack(pl.DataFrame(ratios, nan_to_null=True))

    def get_statistics(self) -> dict[str, Any]:
        return super().get_statistics() | {"deviance": self.deviance}

    @property
    def _transforms(self) -> tuple[str, ...]:
        return ("logit",)


def logistic(
    formula: str,
    data: pl.DataFrame,
    *,
    cluster: str | None = None,
    standardize: bool = False,
    reference: Mapping[str, Any] | None = None,
) -> LogisticModel:
    """Fit a yes/no outcome by maximum likelihood. The options are those of `fit`."""
    parsed = parse_formula(formula)
    if parsed.groupings:
        raise InputError("A logistic regression has no random intercepts.", "Cluster its errors instead.")
    variables = Variables(parsed, data, cluster, standardize, reference)
    y = variables.response
    if not np.isin(y, (0, 1)).all():
        raise InputError(f"{parsed.response} is not a yes/no outcome.", "Give it as 1 and 0, or true and false.")
    design = Design(parsed.terms, variables.predictors, len(y))
    values, separated = _maximize_likelihood(design.matrix, y)
    if separated.all():
        raise InsufficientDataError(
            f"an outcome that varies: {parsed.response} is constant, or the predictors give it exactly",
            "Use fewer predictors, or more data.",
        )
    notes = [*variables.notes, *list_design_caveats(design, variables)]
    if separated.any():
        notes.append(
            f"The predictors give {parsed.response} exactly in {separated.sum():,} of {len(y):,} rows, as "
            "when a whole group says yes: odds that involve those rows have no finite estimate."
        )

    # Separated rows carry no weight in the limit. What the others determine is estimated as usual.
    eigenvalues, eigenvectors = np.linalg.eigh(to_dense(compute_weighted_gram(design.matrix, 1.0 * ~separated)))
    determined = eigenvalues > COLLINEARITY_TOLERANCE * eigenvalues[-1] * separated.any()
    basis = eigenvectors[:, determined]
    matrix, log_odds = design.matrix @ basis, design.matrix @ values
    weighted = matrix * np.where(separated, 0, scipy.special.expit(log_odds) * scipy.special.expit(-log_odds))[:, None]
    inference: Inference = KnownDf(np.linalg.inv(matrix.T @ weighted), np.inf)
    errors, unmeasured = "Wald tests", np.empty((design.rank, 0))
    if cluster:
        clusters = variables.build_grouping((Variable(cluster),))
        check_clusters(clusters, cluster, design.rank)
        sign = 2 * y - 1
        working_residuals = np.where(separated, 0, sign / scipy.special.expit(sign * log_odds))
        inference = robust = ClusterRobust(matrix, weighted, working_residuals, clusters)
        errors, unmeasured = robust.describe_method(cluster), basis @ robust.unmeasured
        notes += list_cluster_caveats(unmeasured, cluster)
    estimator = Estimator(values, _SubspaceInference(inference, basis), unmeasured, eigenvectors[:, ~determined])
    return LogisticModel(
        parsed.text,
        len(y),
        errors,
        tuple(notes),
        parsed,
        variables,
        design,
        estimator,
        _compute_deviance(log_odds, y),
    )


@dataclass(frozen=True)
class _SubspaceInference:
    """An inference on the subspace of the design that the columns of `basis` span."""

    inner: Inference
    basis: np.ndarray

    @property
    def covariance(self) -> np.ndarray:
        return self.basis @ self.inner.covariance @ self.basis.T

    def compute_df(self, rows: np.ndarray) -> np.ndarray:
        return self.inner.compute_df(rows @ self.basis)

    def compute_joint_df(self, rows: np.ndarray) -> tuple[float, float]:
        return self.inner.compute_joint_df(rows @ self.basis)


def _compute_deviance(log_odds: np.ndarray, y: np.ndarray) -> float:
    return float(2 * np.logaddexp(0, (1 - 2 * y) * log_odds).sum())


def _maximize_likelihood(matrix: Matrix, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients by Newton's method, and a mask of separated rows, whose log odds diverge."""
    values, log_odds = np.zeros(matrix.shape[1]), np.zeros(len(y))
    deviance = _compute_deviance(log_odds, y)
    for _ in range(MAX_STEPS):
        information = to_dense(
            compute_weighted_gram(matrix, scipy.special.expit(log_odds) * scipy.special.expit(-log_odds))
        )
        score = matrix.T @ (y - scipy.special.expit(log_odds))
        step = np.linalg.lstsq(information, score, rcond=1e-15)[0]
        log_odds_step = matrix @ step
        if score @ step < 1e-11 * len(y):
            return values + step, np.abs(log_odds_step) > 0.1
        while (trial_deviance := _compute_deviance(log_odds + log_odds_step, y)) > deviance:
            step, log_odds_step = step / 2, log_odds_step / 2
        values, log_odds, deviance = values + step, log_odds + log_odds_step, trial_deviance
    raise InsufficientDataError("data on which the logistic regression converges", "Try it with fewer predictors.")
