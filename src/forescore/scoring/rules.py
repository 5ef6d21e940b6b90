"""Scoring rules for points and probabilities, on arrays.

Every rule takes the forecast, then the outcome, and broadcasts. NaN propagates, and an undefined score is NaN.
"""

import numpy as np

PROBABILITY_BOUND = 0.001  # probabilities are kept this far from 0 and 1 under a logarithm


def compute_absolute_error(forecast: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return |f - y|."""
    return np.abs(forecast - observed)


def compute_signed_error(forecast: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return f - y: positive when the forecast is too high."""
    return forecast - observed


def compute_percentage_error(forecast: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return 100 |f - y| / |y|, undefined where y is 0."""
    return divide_or_fill(100 * compute_absolute_error(forecast, observed), np.abs(observed))


def compute_symmetric_percentage_error(forecast: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return 200 |f - y| / (|f| + |y|), as in the M4 competition, and 0 where both are 0."""
    return divide_or_fill(
        200 * compute_absolute_error(forecast, observed), np.abs(forecast) + np.abs(observed), otherwise=0
    )


def compute_brier(probability: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Return (p - y)^2, with y 1 or 0. A choice question sums it over its options."""
    return (probability - outcome) ** 2


def get_outcome_probability(probability: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Return the probability of the `outcome` (1 or 0), given the `probability` of yes."""
    return probability * outcome + (1 - probability) * (1 - outcome)


def compute_log_loss(outcome_probability: np.ndarray, bound: float = PROBABILITY_BOUND) -> np.ndarray:
    """Return -ln p of the outcome, with p clipped to [`bound`, 1 - `bound`]."""
    return -np.log(np.clip(outcome_probability, bound, 1 - bound))


def compute_baseline_score(log_loss: np.ndarray, option_count: np.ndarray | int = 2) -> np.ndarray:
    """Return 100 ln(Kp) / ln K among K options: 0 for a uniform forecast, 100 for a certain and correct one."""
    return 100 - divide_or_fill(100 * log_loss, np.log(option_count))


def compute_correlation(forecast: np.ndarray, observed: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return Pearson's r per run that begins at `starts`; NaN with fewer than three pairs or a constant series."""
    counts = np.diff(starts, append=len(forecast))

    def center_values(values: np.ndarray) -> np.ndarray:
        # Subtracting the first value makes a constant series exactly zero.
        shifted = values - np.repeat(values[starts], counts)
        return shifted - np.repeat(np.add.reduceat(shifted, starts) / counts, counts)

    x, y = center_values(forecast), center_values(observed)
    spread = np.sqrt(np.add.reduceat(x * x, starts)) * np.sqrt(np.add.reduceat(y * y, starts))
    return np.clip(divide_or_fill(np.add.reduceat(x * y, starts), spread * (counts >= 3)), -1, 1)


def divide_or_fill(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    """Return the quotient, and `otherwise` where `denominator` is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        result = np.divide(numerator, denominator)
    is_undefined = denominator == 0
    return np.where(is_undefined, otherwise, result) if np.any(is_undefined) else result
