"""Cluster-robust errors that hold with few or unequal clusters.

The covariance is Bell and McCaffrey's CR2, on the whitened data; degrees of freedom are theirs for one
row and Pustejovsky and Tipton's for several. All is done in matrices the size of the coefficients.
"""

import numpy as np

from forescore.errors import InsufficientDataError
from forescore.stats.matrices import Matrix, build_sum_matrix, to_dense
from forescore.stats.variables import Factor

MAX_CELLS = 50_000_000  # clusters x coefficients^2
LEVERAGE_TOLERANCE = 1e-9


def check_clusters(clusters: Factor, name: str, coefficient_count: int) -> None:
    if len(clusters) < 2:
        raise InsufficientDataError(f"two or more clusters, but {name} has one value", "Choose another column.")
    if len(clusters) * coefficient_count**2 > MAX_CELLS:
        raise InsufficientDataError(
            f"a smaller model for robust errors than "
            f"{len(clusters):,} clusters with {coefficient_count:,} coefficients",
            f"Clusters times squared coefficients may be {MAX_CELLS:,}: use fewer predictors.",
        )


class ClusterRobust:
    """`weighted` is V^-1 X, for a working covariance V that links no two clusters."""

    def __init__(self, design: Matrix, weighted: np.ndarray, residuals: np.ndarray, clusters: Factor) -> None:
        by_cluster, design = build_sum_matrix(clusters.codes, len(clusters)), to_dense(design)
        cluster_grams = np.stack([by_cluster @ (weighted * column[:, None]) for column in design.T], axis=1)
        self._root = np.linalg.inv(np.linalg.cholesky(cluster_grams.sum(axis=0)))
        leverage, self._axes = np.linalg.eigh(self._root @ cluster_grams @ self._root.T)
        self._leverage = leverage.clip(0, 1)
        self._has_full_leverage = self._leverage > 1 - LEVERAGE_TOLERANCE
        self._inflation = np.where(
            self._has_full_leverage, 0, np.maximum(1 - self._leverage, LEVERAGE_TOLERANCE) ** -0.5
        )
        scores = by_cluster @ (weighted * residuals[:, None]) @ self._root.T
        projected = np.einsum("gab,ga->gb", self._axes, scores) * self._inflation
        influence = np.einsum("gab,gb->ga", self._axes, projected) @ self._root
        self.covariance = influence.T @ influence

    @property
    def unmeasured(self) -> np.ndarray:
        """The directions that a single cluster determines, whose variance cannot be estimated."""
        return self._root.T @ self._axes.transpose(0, 2, 1)[self._has_full_leverage].T

    def describe_method(self, cluster: str) -> str:
        return f"errors robust to {len(self._axes):,} clusters of {cluster} (CR2)"

    def compute_df(self, rows: np.ndarray) -> np.ndarray:
        return np.array([self._compute_wishart_df(row[None]) for row in rows])

    def compute_joint_df(self, rows: np.ndarray) -> tuple[float, float]:
        """Return the scale factor and denominator degrees of freedom of Hotelling's T-squared as an F test."""
        df = self._compute_wishart_df(rows)
        denominator_df = df - len(rows) + 1
        return (denominator_df / df, denominator_df) if denominator_df > 1e-6 else (np.nan, np.nan)

    def _compute_wishart_df(self, rows: np.ndarray) -> float:
        """Return the degrees of freedom of the Wishart whose total variance equals that of the estimated covariance."""
        q = len(rows)
        projected = self._axes.transpose(0, 2, 1) @ np.linalg.qr(self._root @ rows.T)[0] * self._inflation[..., None]
        leveraged = projected * self._leverage[..., None]
        shared = leveraged.transpose(0, 2, 1) @ leveraged
        within = projected.transpose(0, 2, 1) @ leveraged - shared
        variance = _compute_wishart_variance(within) - _compute_wishart_variance(shared)
        links = self._axes @ leveraged
        count, p = links.shape[:2]
        if p * q < count:  # the sum over pairs of clusters, in whichever order is shorter
            flat = links.reshape(count, -1)
            for a in range(p):
                moments = (links[:, a].T @ flat).reshape(q, p, q)
                variance += (moments * (moments + moments.transpose(2, 1, 0))).sum()
        else:
            variance += sum(_compute_wishart_variance(link.T @ links) for link in links)
        return q * (q + 1) / variance


def _compute_wishart_variance(stack: np.ndarray) -> float:
    return np.einsum("gst,gts->", stack, stack) + (np.trace(stack, axis1=1, axis2=2) ** 2).sum()
