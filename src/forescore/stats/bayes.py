"""Bayes factors for a contrast, with the prior on the contrast itself."""

import numpy as np
from numpy.typing import ArrayLike

CAUCHY_SCALE = 0.5**0.5
_STEP = 0.25
_LOG_G = np.arange(-6, 50, _STEP)


def bayes_factor(t: ArrayLike, df: ArrayLike, n: ArrayLike, scale: float = CAUCHY_SCALE) -> np.ndarray:
    """Return the Bayes factor of `t` for a Cauchy prior of this `scale` on Cohen's d, against d = 0.

    `n` is the effective sample size, (sigma / standard error)^2: n for one mean, n1 n2 / (n1 + n2) for two.
    This is the default test of Rouder and others (2009): the Cauchy is a normal whose variance g has an
    inverse chi-squared prior, and the integral over ln g is smooth enough for the trapezoid rule.
    """
    t, df, n = (np.asarray(value, dtype=float)[..., None] for value in (t, df, n))
    variance_inflation = 1 + n * scale**2 * np.exp(_LOG_G)
    log_ratio = (df + 1) / 2 * (np.log1p(t**2 / df) - np.log1p(t**2 / df / variance_inflation)) - np.log(
        variance_inflation
    ) / 2
    log_prior = -(_LOG_G + np.exp(-_LOG_G) + np.log(2 * np.pi)) / 2
    # Capped at about 1e300, so that the result is finite.
    return np.exp(np.minimum(log_ratio + log_prior, 690)).sum(axis=-1) * _STEP
