"""The REML and ML criteria, their exact derivatives, and the search for their minimum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forescore.errors import InsufficientDataError
from forescore.progress import track_progress
from forescore.stats.covariance import Covariance, SolvedCovariance
from forescore.stats.matrices import scale_to_unit_diagonal

MAX_STEPS = 200
MAX_SIGNAL = 1e10  # ratio x group size; beyond it the residual variance is lost in rounding
SCAN_GRID = np.array([0, 0.1, 0.3, 0.7, 1.5, 3, 6, 12, 30, 100, 1e3, 1e4])  # of ratio x group size
MAX_SCAN_OPERATIONS = 2e7


@dataclass(frozen=True)
class Curvature:
    """Derivatives along each grouping's variance and, last, along V as a whole, in units of sigma^2."""

    gradient: np.ndarray  # of the criterion
    expected: np.ndarray  # its expected second derivatives
    observed: np.ndarray
    jacobians: np.ndarray  # of the coefficients' covariance
    spread: np.ndarray  # Kenward and Roger's Q - P Phi P, for each pair of groupings


class Profile:
    """The criterion (-2 log likelihood) at given `ratios`, profiled over the coefficients and sigma."""

    def __init__(self, covariance: Covariance, ratios: np.ndarray, reml: bool) -> None:
        self.solved, self.ratios, self.reml = SolvedCovariance(covariance, ratios), ratios, reml
        cross = self.solved.cross
        self.dof = covariance.n - (len(cross) - 1) if reml else covariance.n
        try:
            pivots = np.linalg.cholesky(cross).diagonal() ** 2
        except np.linalg.LinAlgError:
            self.criterion = np.inf
            return
        self.variance = pivots[-1] / self.dof
        self.criterion = self.solved.log_determinant + self.dof * (1 + np.log(2 * np.pi * self.variance))
        if reml:
            self.criterion += np.log(pivots[:-1]).sum()

    @cached_property
    def unscaled(self) -> np.ndarray:
        """The coefficients' covariance over sigma^2."""
        return np.linalg.inv(self.solved.cross[:-1, :-1])

    @cached_property
    def to_residual(self) -> np.ndarray:
        """(-coefficients, 1): the data times this is the residual."""
        return np.append(-np.linalg.solve(self.solved.cross[:-1, :-1], self.solved.cross[:-1, -1]), 1)

    @cached_property
    def curvature(self) -> Curvature:
        derivatives, phi = self.solved.compute_derivatives(), self.unscaled
        residual = self.to_residual / np.sqrt(self.variance)
        first, second = derivatives.first[:, :-1, :-1], derivatives.second[:, :, :-1, :-1]
        leverage = phi @ first
        spread = second - first[:, None] @ leverage
        trace, second_trace = derivatives.trace, derivatives.second_trace
        if self.reml:
            trace = trace - np.trace(leverage, axis1=1, axis2=2)
            second_trace = second_trace - ((second + spread) * phi).sum(axis=(2, 3))
        score_products = derivatives.first @ residual
        squares = score_products @ residual
        second_squares = (
            derivatives.second @ residual @ residual - score_products[:, :-1] @ phi @ score_products[:, :-1].T
        )
        expected = _add_border(second_trace, trace, self.dof)
        observed = 2 * _add_border(second_squares, squares, self.dof) - expected
        return Curvature(trace - squares, expected, observed, np.array([*(leverage @ phi), phi]), spread)


def optimize_variances(covariance: Covariance, reml: bool) -> Profile:
    sizes = np.array([covariance.n / len(grouping) for grouping in covariance.groupings])
    start = Profile(covariance, 0.3 + 1 / sizes, reml)
    if np.linalg.eigvalsh(scale_to_unit_diagonal(start.curvature.expected)[0])[0] < 1e-9:
        raise InsufficientDataError(
            "more rows, or groupings that differ more, to identify the variances",
            "Leave out a grouping or a predictor.",
        )
    best = _find_minimum(start, sizes)
    if covariance.operation_count > MAX_SCAN_OPERATIONS:
        return best
    # Small unbalanced data can have a second minimum, often at a variance of zero.
    for k, size in enumerate(sizes):
        best_index = int(np.searchsorted(SCAN_GRID, best.ratios[k] * size))
        is_varied = np.arange(len(sizes)) == k
        profiles = [Profile(covariance, np.where(is_varied, signal / size, best.ratios), reml) for signal in SCAN_GRID]
        profiles.insert(best_index, best)
        criteria = np.array([np.inf, *(point.criterion for point in profiles), np.inf])
        for local_minimum in np.flatnonzero((criteria[1:-1] < criteria[:-2]) & (criteria[1:-1] < criteria[2:])):
            if (
                local_minimum != best_index
                and (candidate := _find_minimum(profiles[local_minimum], sizes)).criterion < best.criterion - 1e-9
            ):
                best = candidate
    return best


def _find_minimum(start: Profile, sizes: np.ndarray) -> Profile:
    """Return the local minimum from `start`. Raises if rounding ended the descent as the residual variance vanished."""
    point = _run_newton(start, sizes)
    if (point.ratios * sizes).max() > np.sqrt(MAX_SIGNAL):
        farther = Profile(point.solved.covariance, 3 * point.ratios, point.reml)
        has_converged = abs(point.curvature.gradient @ point.ratios) < 0.01
        if not (has_converged and point.criterion + 0.1 < farther.criterion < np.inf):
            raise _build_no_residual_error()
    return point


def _run_newton(point: Profile, sizes: np.ndarray) -> Profile:
    """Minimize by Newton's method in ln(1 + ratio x group size), where the criterion is nearly quadratic, even at 0."""
    for _ in track_progress(iter(range(MAX_STEPS)), "Fitting the model"):
        position = np.log1p(point.ratios * sizes)
        if not np.isfinite(point.criterion) or position.max() > np.log(MAX_SIGNAL):
            raise _build_no_residual_error()
        curvature, jacobian = point.curvature, point.ratios + 1 / sizes
        squares = curvature.expected[-1, :-1] - curvature.gradient
        # Profiling sigma out leaves this part of the curvature.
        hessian = curvature.observed[:-1, :-1] - np.outer(squares, squares) / point.dof
        gradient = curvature.gradient * jacobian
        hessian = hessian * np.outer(jacobian, jacobian) + np.diag(gradient)
        free = (position > 0) | (gradient < 0)
        if not free.any():
            return point
        values, vectors = np.linalg.eigh(hessian[np.ix_(free, free)])
        step = np.zeros(len(sizes))
        step[free] = -vectors @ (vectors.T @ gradient[free] / np.maximum(np.abs(values), 1e-8))
        length = np.abs(step).max()
        if length < 1e-8 or -gradient @ step < 1e-15:
            return point
        step *= min(1, 3 / length)
        for _ in range(25):
            ratios = np.expm1(np.maximum(position + step, 0)) / sizes
            trial = Profile(point.solved.covariance, ratios, point.reml)
            # This near the minimum, the step is more precise than a comparison of criteria.
            if length < 1e-4:
                return trial
            if trial.criterion < point.criterion:
                break
            step /= 2
        else:
            return point
        point = trial
    raise InsufficientDataError(
        "data on which the estimates of the variances converge", "Try a model with fewer groupings."
    )


def _build_no_residual_error() -> InsufficientDataError:
    return InsufficientDataError(
        "residual variance, but the groups and predictors determine the outcome exactly",
        "Use fewer of them; if the outcome is the same throughout a group, model one row per group.",
    )


def _add_border(matrix: np.ndarray, edge: np.ndarray, corner: float) -> np.ndarray:
    bordered = np.full((len(edge) + 1, len(edge) + 1), float(corner))
    bordered[:-1, :-1], bordered[-1, :-1], bordered[:-1, -1] = matrix, edge, edge
    return bordered
