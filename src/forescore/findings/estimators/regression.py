"""Several traits in one model: the effect of each with the others held fixed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from forescore import stats
from forescore.errors import InsufficientDataError
from forescore.findings import attributes
from forescore.findings.estimators.intervals import (
    MIN_FORECASTERS,
    TEstimate,
    build_claim,
    combine_estimates,
    estimate_by_forecaster,
    require_forecasters,
)
from forescore.findings.estimators.models import (
    Term,
    build_fixed_term,
    fit_model,
    list_control_terms,
    record_model,
)
from forescore.findings.finding import THESE, Claim, Evidence
from forescore.findings.frame import ModelFrame
from forescore.parsing import cells
from forescore.tournament import Tournament
from forescore.tournament.cohorts import MAX_GROUPS, MISSING_LEVEL

MIN_KNOWN_SHARE = 0.7  # a numeric trait with more missing values would remove too many rows from the model
MIN_REGRESSION_FORECASTERS = 5
FORECASTERS_PER_COEFFICIENT = 2


@dataclass(frozen=True)
class Trait:
    """One predictor column. Its effect is given per `spread`: two SDs of a number, or yes against no.

    `forecaster_count` is the number of forecasters whose value is not the most frequent one. `versus` is the
    reference level of a category.
    """

    label: str
    spread: float
    forecaster_count: int
    versus: str | None = None

    @property
    def column(self) -> str:
        return f"[{self.label}]"  # the brackets keep it apart from the frame's own columns

    @property
    def term(self) -> str:
        return stats.quote_column(self.column)


@dataclass(frozen=True)
class TraitEffects:
    """The claim about each trait that has an interval. `is_joint` if the other traits were held fixed."""

    claims: dict[Trait, Claim]
    is_joint: bool
    question_count: int


def add_trait_columns(
    evidence: Evidence, tournament: Tournament, rows: pl.DataFrame, names: Sequence[str]
) -> tuple[pl.DataFrame, list[Trait]]:
    """Return the rows that have every trait, with a column per number and per category but the most frequent."""
    columns = []
    for name in dict.fromkeys(names):
        with evidence.try_part(f"the trait {name}"):
            columns.append(_read_trait(tournament, rows, name))
    is_complete = np.logical_and.reduce([np.ones(rows.height, bool), *(c.is_not_null().to_numpy() for c in columns)])
    if not is_complete.all():
        incomplete_names = [column.name for column in columns if column.has_nulls()]
        entry_count = rows["entry"].filter(~is_complete).n_unique()
        evidence.add_caveat("missing_traits", entry_count=entry_count, names=incomplete_names)
    rows = rows.filter(is_complete)
    predictors: dict[str, tuple[Trait, np.ndarray]] = {}
    for column in columns if rows.height else ():
        for label, indicator, versus in _expand_categories(rows, column.filter(is_complete)):
            values = indicator.cast(pl.Float64).to_numpy()
            levels, counts = np.unique(values, return_counts=True)
            if len(levels) > 1:
                spread = np.ptp(values) if len(levels) == 2 else 2 * values.std(ddof=1)
                forecaster_count = min(
                    rows["forecaster"].filter(values != mode).n_unique() for mode in levels[counts == counts.max()][:2]
                )
                predictors.setdefault(label, (Trait(label, float(spread), forecaster_count, versus), values))
    if not predictors:
        raise InsufficientDataError("traits that vary among these entries, such as experience or team size")
    rows = rows.with_columns(pl.Series(trait.column, values) for trait, values in predictors.values())
    return rows, [trait for trait, _ in predictors.values()]


def _read_trait(tournament: Tournament, rows: pl.DataFrame, name: str) -> pl.Series:
    column = attributes.get_values(tournament, rows, name)
    if column.dtype == pl.String and cells.parse_booleans(column).count() == column.count():
        column = cells.parse_booleans(column)
    if column.drop_nulls().n_unique() < 2:
        raise InsufficientDataError("two or more values among these entries")
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        if (share := column.count() / rows.height) < MIN_KNOWN_SHARE:
            raise InsufficientDataError(f"a value for {MIN_KNOWN_SHARE:.0%} of the entries, and has {share:.0%}")
        return column
    if column.dtype != pl.String or column.n_unique() > MAX_GROUPS:
        raise InsufficientDataError(f"numbers, or at most {MAX_GROUPS} categories")
    return column.fill_null(MISSING_LEVEL)


def _expand_categories(rows: pl.DataFrame, column: pl.Series) -> list[tuple[str, pl.Series, str | None]]:
    """Return the label, values and reference level of each predictor that `column` becomes."""
    name = attributes.format_attribute_name(column.name)
    if column.dtype != pl.String:
        return [(name, column, "no" if column.dtype == pl.Boolean else None)]
    # Ties go to the category whose losses vary most, so that the reference level does not depend on names.
    levels = rows.select("y", level=column).group_by("level").agg(pl.len(), pl.col("y").var().round(9))
    reference, *others = levels.sort("len", "y", "level", descending=[True, True, False])["level"]
    return [(f"{name}: {level}", column == level, reference) for level in sorted(others)]


def estimate_trait_effects(
    evidence: Evidence,
    frame: ModelFrame,
    name: str,
    rows: pl.DataFrame,
    traits: Sequence[Trait],
    *,
    within_cells: bool = True,
    factor: str | None = None,
) -> tuple[pl.DataFrame, str]:
    """Return a row per trait, and the model's formula. The model also controls for the column `factor`, if given.

    `estimate` is per unit of the trait. The effect is per `spread`, with Holm's correction.
    """
    minimum = max(MIN_REGRESSION_FORECASTERS, FORECASTERS_PER_COEFFICIENT * (len(traits) + 1))
    require_forecasters(rows, minimum, f"with scores to estimate {len(traits)} {'effects' if traits[1:] else 'effect'}")
    terms: list[Term] = list_control_terms(frame, rows) if within_cells else []
    predictors = [rows[trait.column].to_numpy() / trait.spread for trait in traits]
    if factor is not None:
        terms.append(build_fixed_term(factor))
        predictors.append(rows[factor].to_dummies().to_numpy())
    terms += [build_fixed_term(trait.term) for trait in traits]
    model = fit_model(frame, rows, terms, {trait.term: trait.label for trait in traits})
    record_model(evidence, name, model)
    coefficients, matrix = model.fitted.coefficients().tail(len(traits)), np.column_stack(predictors)
    absorbed = rows["cell"] if within_cells else pl.zeros(rows.height, pl.UInt8, eager=True)
    clustered = estimate_by_forecaster(rows, matrix, np.eye(matrix.shape[1])[: len(traits)], absorbed)
    forecaster_counts, spreads = np.array([(trait.forecaster_count, trait.spread) for trait in traits]).T
    # A trait that is collinear with others has no effect of its own, whichever of them the model happened to keep.
    is_estimable = np.isfinite(clustered.value)
    coefficients = coefficients.with_columns(pl.when(pl.Series(is_estimable)).then(pl.exclude("term")))
    estimates = [
        TEstimate.from_table(coefficients, spreads),
        TEstimate(clustered.value, np.where(forecaster_counts > 1, clustered.se, np.nan), clustered.df),
    ]
    if labels := [trait.label for trait in traits if trait.forecaster_count < MIN_FORECASTERS]:
        evidence.add_caveat("small_groups", levels=labels)
    if labels := [trait.label for trait, flag in zip(traits, is_estimable, strict=True) if not flag]:
        evidence.add_caveat("collinear_traits", levels=labels)
    table = coefficients.select(
        pl.lit(name).alias("model"),
        pl.Series("trait", [trait.label for trait in traits]),
        pl.Series("versus", [trait.versus for trait in traits], pl.String),
        pl.Series("per", spreads),
        *combine_estimates(estimates, frame.level, frame.unit, "holm"),
        "estimate", "se", "df", "t", "p",
        n=model.fitted.n,
    )  # fmt: skip
    return table, model.formula


def claim_trait_effects(
    evidence: Evidence,
    frame: ModelFrame,
    prefix: str,
    rows: pl.DataFrame,
    traits: Sequence[Trait],
    table: pl.DataFrame,
    model: str,
    unit: str | None = None,
    is_joint: bool = True,
) -> TraitEffects:
    """Add a claim for each row of `table` that has an interval."""
    claims = {}
    for trait, row in zip(traits, table.iter_rows(named=True), strict=True):
        if row["lower"] is not None:
            about = trait.label if trait.versus is None else f"{trait.label} against {trait.versus}"
            claims[trait] = build_claim(frame, f"{prefix}: {trait.label}", THESE, about, row, row["n"], model, unit)
    if not claims:
        raise InsufficientDataError("more forecasters with each value of the traits")
    evidence.claims.extend(claims.values())
    return TraitEffects(claims, is_joint and len(traits) > 1, rows["question"].n_unique())
