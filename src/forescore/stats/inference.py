"""Errors and degrees of freedom for weighted sums of coefficients: Satterthwaite's and Kenward-Roger's."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from forescore.stats.likelihood import Profile
from forescore.stats.matrices import compute_quadratic_forms, scale_to_unit_diagonal


class Inference(Protocol):
    @property
    def covariance(self) -> np.ndarray:
        """The covariance matrix of the coefficients."""

    def compute_df(self, rows: np.ndarray) -> np.ndarray:
        """Return the degrees of freedom of each row's t test."""

    def compute_joint_df(self, rows: np.ndarray) -> tuple[float, float]:
        """Return the scale factor of Wald's F for all `rows`, and its denominator degrees of freedom."""


@dataclass(frozen=True)
class KnownDf:
    """Least squares, with its residual degrees of freedom; or large-sample theory, with infinitely many."""

    covariance: np.ndarray
    dof: float

    def compute_df(self, rows: np.ndarray) -> np.ndarray:
        return np.full(len(rows), float(self.dof))

    def compute_joint_df(self, rows: np.ndarray) -> tuple[float, float]:
        return 1, self.dof


class Satterthwaite:
    """As lmerTest: by the observed information, with a variance of zero taken as known."""

    def __init__(self, profile: Profile) -> None:
        free = np.append(profile.ratios > 0, True)
        self.covariance = profile.variance * profile.unscaled
        self._unscaled = profile.unscaled
        self._jacobians = profile.curvature.jacobians[free]
        self._variance_covariance = compute_variance_covariance(profile.curvature.observed[np.ix_(free, free)])

    def compute_df(self, rows: np.ndarray) -> np.ndarray:
        slopes = compute_quadratic_forms(rows, self._jacobians).T
        return (
            2
            * compute_quadratic_forms(rows, self._unscaled) ** 2
            / compute_quadratic_forms(slopes, self._variance_covariance)
        )

    def compute_joint_df(self, rows: np.ndarray) -> tuple[float, float]:
        """Fai and Cornelius: the F whose mean is that of the independent t tests' squares."""
        # Equal eigenvalues would leave the directions to the order of the levels, so a derivative separates them.
        perturbed = self._unscaled + 1e-7 * self._jacobians[0]
        df = self.compute_df(np.linalg.eigh(rows @ perturbed @ rows.T)[1].T @ rows)
        if df.min() <= 2:
            return 1, min(2, df.max())
        mean = (df / (df - 2)).sum()
        return 1, 2 * mean / (mean - len(df))


class KenwardRoger(Satterthwaite):
    """As pbkrtest: by the expected information, with errors widened for the estimated variances."""

    def __init__(self, profile: Profile) -> None:
        curvature, phi = profile.curvature, profile.unscaled
        self._unscaled, self._jacobians = phi, curvature.jacobians
        self._variance_covariance = compute_variance_covariance(curvature.expected)
        correction = phi @ np.tensordot(self._variance_covariance[:-1, :-1], curvature.spread) @ phi
        self.covariance = profile.variance * (phi + 2 * correction)

    def compute_joint_df(self, rows: np.ndarray) -> tuple[float, float]:
        # The symbols are those of Kenward and Roger (1997), section 4.
        q = len(rows)
        parts = np.linalg.solve(rows @ self._unscaled @ rows.T, rows @ self._jacobians @ rows.T)
        traces = np.trace(parts, axis1=1, axis2=2)
        a1 = traces @ self._variance_covariance @ traces
        a2 = (self._variance_covariance * np.einsum("kab,lba->kl", parts, parts)).sum()
        if abs(a1 - q * a2) < 1e-9 * a1:  # an exact F test, where the general form can be 0/0
            return 1, 2 * q / a2
        b = (a1 + 6 * a2) / (2 * q)
        g = ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
        c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
        rho = ((1 - a2 / q) / (1 - c2 * b)) ** 2 * (1 + c1 * b) / (1 - c3 * b) / q
        df = 4 + (q + 2) / (q * rho - 1)
        factor = df * (1 - a2 / q) / (df - 2)
        # With very few groups, the moments that the method matches do not exist.
        return (factor, df) if df > 2 and factor > 0 else super().compute_joint_df(rows)


def compute_variance_covariance(curvature: np.ndarray) -> np.ndarray:
    """Return the sampling covariance of the variances, from the criterion's second derivatives."""
    scaled, scale = scale_to_unit_diagonal(curvature)
    return 2 * np.linalg.pinv(scaled, hermitian=True) / scale
