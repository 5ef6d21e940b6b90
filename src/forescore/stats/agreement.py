"""Cohen's kappa: the agreement of two coders beyond chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, Literal

import numpy as np
import polars as pl

from forescore.errors import InputError, suggest_name
from forescore.stats.multiplicity import compute_critical_t
from forescore.stats.variables import format_level, to_factor

Weights = Literal["linear", "quadratic"]
MAX_CODES = 1_000


@dataclass(frozen=True)
class Kappa:
    """`agreement` is the share of the `n` items given the same code. With one code in use, kappa is NaN."""

    kappa: float
    se: float
    lower: float
    upper: float
    agreement: float
    n: int


def kappa(
    first: Sequence[Any] | pl.Series,
    second: Sequence[Any] | pl.Series,
    weights: Weights | None = None,
    levels: Sequence[Any] | None = None,
    level: float = 0.95,
) -> Kappa:
    """Return kappa over the items that both coded, with the large-sample interval of Fleiss, Cohen and Everitt.

    With `weights`, disagreement is weighted by the distance on the ordered `levels`, or by its square. Without
    `levels`, the distance between numbers is their difference, and other codes are sorted.
    """
    if weights not in (None, "linear", "quadratic"):
        raise InputError(f"Kappa has no weights {weights!r}.", "Choose linear or quadratic.")
    if len(first) != len(second):
        raise InputError("The two coders have different numbers of items.", "Give None for an item not coded.")
    codes = pl.concat(
        [pl.Series(coder_codes, strict=False).to_frame("code") for coder_codes in (first, second)],
        how="vertical_relaxed",
    )["code"]
    codes = codes.fill_nan(None) if codes.dtype.is_float() else codes
    is_paired = codes.is_not_null().to_numpy().reshape(2, -1).all(axis=0)
    if not (n := int(is_paired.sum())):
        return Kappa(nan, nan, nan, nan, nan, 0)
    factor = to_factor(codes.filter(np.tile(is_paired, 2)))
    scale = factor.labels if levels is None else [format_level(code) for code in levels]
    if len(scale) > MAX_CODES:
        raise InputError(f"There are {len(scale):,} different codes.", f"Kappa takes up to {MAX_CODES:,}.")
    if unknown := [code for code in factor.labels if code not in scale]:
        raise InputError(f"The code {unknown[0]!r} is not among the levels.", suggest_name(unknown[0], scale))
    first_indices, second_indices = np.array([scale.index(code) for code in factor.labels])[factor.codes].reshape(2, n)
    agreement, size = float((first_indices == second_indices).mean()), len(scale)
    if len(factor) == 1:
        return Kappa(nan, nan, nan, nan, agreement, n)

    joint_shares = np.bincount(first_indices * size + second_indices, minlength=size**2).reshape(size, size) / n
    positions = _get_positions(factor.levels) if weights and levels is None else np.arange(size)
    distance = np.abs(np.subtract.outer(positions, positions)) / np.ptp(positions)
    agreement_weights = 1 - (distance > 0 if weights is None else distance ** (1 if weights == "linear" else 2))
    rows, columns = joint_shares.sum(axis=1), joint_shares.sum(axis=0)
    chance = rows @ agreement_weights @ columns
    value = float(((joint_shares * agreement_weights).sum() - chance) / (1 - chance))
    influence = agreement_weights - np.add.outer(agreement_weights @ columns, rows @ agreement_weights) * (1 - value)
    variance = (joint_shares * (influence - (joint_shares * influence).sum()) ** 2).sum() / n / (1 - chance) ** 2
    se = float(np.sqrt(variance))
    margin = float(compute_critical_t(np.inf, level)) * se
    if agreement == 1:
        # The large-sample variance is zero here. Use the exact binomial upper bound on the disagreement rate,
        # and treat each disagreement as a random code.
        max_disagreement = 1 - ((1 - level) / 2) ** (1 / n)
        margin = max_disagreement / float(1 - rows @ columns)
    return Kappa(value, se, max(value - margin, -1), min(value + margin, 1), agreement, n)


def _get_positions(codes: pl.Series) -> np.ndarray:
    """Return the distinct `codes` as numbers if they are distinct finite numbers, and otherwise their ranks."""
    values = codes.cast(pl.String).cast(pl.Float64, strict=False).to_numpy()
    is_numeric = np.isfinite(values).all() and len(np.unique(values)) == len(values)
    return values if is_numeric else np.arange(len(codes))
