"""The constraints on a valid forecast, with their tolerances.

The predicates take plain floats (one forecast, on the site) or NumPy arrays and polars columns (a whole table).
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

LEVEL_DECIMALS = 10  # quantile levels that agree to this many decimals are the same level
FLOAT_TOLERANCE = 1e-9  # a cumulative sum of probabilities may be 1.0000000000000002
ROUNDING_PER_OPTION = 0.005  # each option may have been rounded to a whole percent
MAX_TOTAL_ERROR = 0.05


def is_probability(value: Any) -> Any:
    """Return whether `value` is from 0 to 1, up to floating-point error. Callers clip it to that range."""
    return (value >= -FLOAT_TOLERANCE) & (value <= 1 + FLOAT_TOLERANCE)


def is_valid_total(total: Any, option_count: Any) -> Any:
    """Return whether `total`, the sum of the probabilities of `option_count` options, is 1 up to rounding."""
    error = abs(total - 1) - FLOAT_TOLERANCE
    return (error <= ROUNDING_PER_OPTION * option_count) & (error <= MAX_TOTAL_ERROR)


def is_decrease(previous: Any, current: Any) -> Any:
    """Return whether consecutive quantiles, or consecutive points of a CDF, are out of order. Ties are valid."""
    return current < previous


def find_decreases(values: Sequence[float]) -> list[int]:
    """Return the indices of the `values`, given in order of level or threshold, that are below their predecessor."""
    return [index for index, pair in enumerate(pairwise(values), start=1) if is_decrease(*pair)]


def normalize_probabilities(probabilities: Sequence[float]) -> list[float] | None:
    """Return the probabilities of one forecast's options scaled to sum to 1, or None if their total is invalid."""
    total = math.fsum(probabilities)
    if not is_valid_total(total, len(probabilities)):
        return None
    return list(probabilities) if math.isclose(total, 1) else [probability / total for probability in probabilities]
