"""Shrunken group effects, with errors that include the uncertainty of the variance ratio."""

import numpy as np

from forescore.stats.inference import compute_variance_covariance
from forescore.stats.likelihood import Profile
from forescore.stats.matrices import compute_quadratic_forms

NODE_COUNT, GRID_HALF_WIDTH = 16, 4  # the grid over a ratio: its points, and its half-width in standard errors
KNOWN_RATIO_ERROR = 0.03  # a ratio with a smaller relative error is treated as known


def compute_shrunken_effects(profile: Profile, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the effects of grouping `k`, and their root mean squared errors.

    Taking the estimated variance as true makes intervals too short, and at zero leaves them no width. So
    the squared error is averaged over the variance ratios that the likelihood allows, under a flat prior.
    """
    effect, variance = _predict_effects(profile, k)
    covariance, ratio = profile.solved.covariance, profile.ratios[k]
    unit_vector = np.append(np.arange(len(profile.ratios)) == k, 0.0)
    error = np.sqrt(unit_vector @ compute_variance_covariance(profile.curvature.expected) @ unit_vector)
    if error < KNOWN_RATIO_ERROR * ratio:
        return effect, np.sqrt(variance)
    # The grid is even in ln(offset + ratio), where the likelihood is nearly symmetric.
    offset = len(effect) / covariance.n
    grid_factor = np.exp(min(GRID_HALF_WIDTH * error / (offset + ratio), GRID_HALF_WIDTH))
    edges = np.geomspace(max(offset, (offset + ratio) / grid_factor), (offset + ratio) * grid_factor, NODE_COUNT + 1)
    criteria, squares = [], []
    for node in np.sqrt(edges[:-1] * edges[1:]) - offset:
        other = Profile(covariance, np.where(unit_vector[:-1], node, profile.ratios), reml=True)
        if np.isfinite(other.criterion):
            other_effect, other_variance = _predict_effects(other, k)
            criteria.append(other.criterion - 2 * np.log(node + offset))
            squares.append(other_variance + (other_effect - effect) ** 2)
    weights = np.exp((min(criteria) - np.array(criteria)) / 2)
    return effect, np.sqrt(np.average(squares, axis=0, weights=weights))


def _predict_effects(profile: Profile, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the best linear predictions at known variances, and their error variance including the coefficients'."""
    ratio, scores = profile.ratios[k], profile.solved.scores[k]
    information = profile.solved.compute_information(k) - compute_quadratic_forms(scores[:, :-1], profile.unscaled)
    return ratio * scores @ profile.to_residual, profile.variance * ratio * (1 - ratio * information)
