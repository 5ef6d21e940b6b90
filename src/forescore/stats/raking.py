"""Raking: weights that make a sample match a population on each of several margins."""

from collections.abc import Mapping

import numpy as np

from forescore.errors import InputError
from forescore.stats.variables import Factor

MAX_ITERATIONS = 2_000
TOLERANCE = 1e-10  # on any level's share


def rake_weights(weights: np.ndarray, margins: Mapping[str, tuple[Factor, np.ndarray]]) -> np.ndarray:
    """Scale `weights` by each margin in turn, until every factor's levels have their target shares.

    Targets are counts or shares, one for each level. The result has a mean of 1.
    """
    # Rows with equal levels on every margin get the same factor, so the iterations run on those cells.
    cell = np.zeros(len(weights), dtype=np.intp)
    for factor, _ in margins.values():
        _, first_rows, cell = np.unique(cell * len(factor) + factor.codes, return_index=True, return_inverse=True)
    start = np.bincount(cell, weights)
    cell_shares = start / start.sum()
    targets = {
        name: (margin_factor.codes[first_rows], target / target.sum())
        for name, (margin_factor, target) in margins.items()
    }
    for name, (codes, target) in targets.items():
        for level in np.flatnonzero((np.bincount(codes, cell_shares, len(target)) == 0) & (target > 0)):
            raise InputError(
                f"No row has {name} = {margins[name][0].labels[level]}, which is {target[level]:.1%} of the "
                "population, so no weights can match it.",
                "Merge that level with another, or use longer periods.",
            )
    for _ in range(MAX_ITERATIONS):
        errors = {}
        for name, (codes, target) in targets.items():
            share = np.bincount(codes, cell_shares, len(target))
            errors[name] = np.abs(share - target).max()
            cell_shares *= _divide_or_zero(target, share)[codes]
        if max(errors.values()) < TOLERANCE:
            return weights * _divide_or_zero(cell_shares, start)[cell] * len(weights)
    unmatched = [name for name, gap in errors.items() if gap >= TOLERANCE]
    raise InputError(
        f"Raking does not converge: the sample lacks the combinations of {' and '.join(unmatched)} that would "
        f"match their margins at once (shares stay up to {max(errors.values()):.2g} off).",
        "Merge rare levels, drop a margin, or use longer periods.",
    )


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)
