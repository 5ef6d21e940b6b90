"""Linear models with random intercepts, nested or crossed, by REML or ML."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from forescore.errors import InputError, InsufficientDataError, suggest_name
from forescore.stats.bayes import bayes_factor
from forescore.stats.caveats import list_cluster_caveats, list_design_caveats
from forescore.stats.covariance import Covariance
from forescore.stats.design import Design
from forescore.stats.fitted import Columns, Estimator, Fitted, build_result_table
from forescore.stats.formula import Variable, format_term, parse_formula
from forescore.stats.inference import Inference, KenwardRoger, KnownDf, Satterthwaite
from forescore.stats.likelihood import Profile, optimize_variances
from forescore.stats.matrices import append_column, build_sum_matrix, compute_quadratic_forms, to_dense
from forescore.stats.multiplicity import compute_critical_t
from forescore.stats.robust import ClusterRobust, check_clusters
from forescore.stats.shrinkage import compute_shrunken_effects
from forescore.stats.variables import ROUNDING_TOLERANCE, Factor, Variables

Df = Literal["kenward-roger", "satterthwaite"]


@dataclass(frozen=True, repr=False, eq=False)
class MixedModel(Fitted):
    """A fitted model. `criterion` is -2 log likelihood, restricted if `reml`."""

    reml: bool
    criterion: float
    groups: dict[str, int]  # levels of each grouping
    variances: dict[str, float]  # of each grouping that has an estimate, and "residual"
    _explained_variance: float  # the variance of the fixed effects' predictions
    _groupings: dict[str, Factor]  # in the order of the profile's ratios
    _profile: Profile

    @property
    def sigma(self) -> float:
        """The residual standard deviation."""
        return float(np.sqrt(self._profile.variance))

    @property
    def r2_marginal(self) -> float:
        """The share of variance that the fixed effects explain (Nakagawa and Schielzeth)."""
        return self._explained_variance / self._total_variance

    @property
    def r2_conditional(self) -> float:
        """The share that fixed effects and groups explain together."""
        return 1 - self.sigma**2 / self._total_variance

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        """`se` is as lme4 reports it. Kenward-Roger tests and intervals use the wider `se_adjusted`."""
        coefficients = super().coefficients(level)
        if not isinstance(self._estimator.inference, KenwardRoger):
            return coefficients
        unscaled_variances = np.full(coefficients.height, np.nan)
        unscaled_variances[self._design.estimated] = compute_quadratic_forms(
            self._design.to_coefficients, self._profile.unscaled
        )
        se = pl.when(pl.col("se").is_not_null()).then(pl.Series(self.sigma * np.sqrt(unscaled_variances)))
        other_columns = pl.exclude("term", "estimate", "se")
        return coefficients.select("term", "estimate", se.alias("se"), pl.col("se").alias("se_adjusted"), other_columns)

    def effects(self, grouping: str, level: float = 0.95) -> pl.DataFrame:
        """Return each group's shrunken random effect in `grouping`, such as a forecaster's skill."""
        if grouping not in self._groupings:
            raise InputError(f"The model has no variance for {grouping!r}.", suggest_name(grouping, self._groupings))
        groups = self._groupings[grouping]
        effect, se = compute_shrunken_effects(self._profile, list(self._groupings).index(grouping))
        margin = compute_critical_t(len(groups) - 1, level) * se
        bounds = {"lower": effect - margin, "upper": effect + margin}
        estimates = {"n": groups.counts, "effect": effect, "se": se}
        return build_result_table({grouping: groups.levels}, estimates, bounds, self._compute_ratios(effect, **bounds))

    def get_statistics(self) -> dict[str, Any]:
        return super().get_statistics() | {
            "groups": self.groups,
            "reml": self.criterion if self.reml else None,
            "deviance": None if self.reml else self.criterion,
            "variances": self.variances,
            "r2_marginal": self.r2_marginal,
            "r2_conditional": self.r2_conditional,
        }

    def format_summary(self) -> list[str]:
        groups = "".join(f", {count:,} of {name}" for name, count in self.groups.items())
        variances = ", ".join(f"{name} {variance:.4g}" for name, variance in self.variances.items())
        method = "REML" if self.reml else "ML"
        return [
            self.formula,
            f"{self.n:,} rows{groups}; {method} criterion {self.criterion:.2f}; {self.errors}",
            f"Variances: {variances}",
            f"R2: {self.r2_marginal:.3f} marginal, {self.r2_conditional:.3f} conditional",
        ]

    @property
    def _total_variance(self) -> float:
        return float(self._explained_variance + self._profile.variance * (1 + self._profile.ratios.sum()))

    def _compute_term_sizes(self, hypotheses: list[np.ndarray]) -> Columns:
        """Part R2: the share of all variance that lies in predictions which only this term can make."""
        squares = np.full(len(hypotheses), np.nan)
        inverse = np.linalg.inv(self._design.gram)
        for i, rows in enumerate(hypotheses):
            if len(rows):
                effect = rows @ self._estimator.values
                squares[i] = effect @ np.linalg.solve(rows @ inverse @ rows.T, effect)
        return {"part_r2": squares / (self.n - 1) / self._total_variance}

    def _compute_effect_sizes(self, contrasts: Columns) -> Columns:
        """Cohen's d is the contrast over sigma; as in emmeans, its error includes sigma's."""
        d, se = contrasts["estimate"] / self.sigma, contrasts["se"] / self.sigma
        sigma_df = self.n - self._design.rank - len(self._groupings) - bool(self._groupings)
        d_se = np.sqrt(se**2 + d**2 / (2 * max(sigma_df, 1)))
        margin = (contrasts["upper"] - contrasts["estimate"]) / contrasts["se"] * d_se
        bayes_factors = bayes_factor(contrasts["t"], contrasts["df"], se**-2)
        return {"d": d, "d_se": d_se, "d_lower": d - margin, "d_upper": d + margin, "bayes_factor": bayes_factors}


def fit(
    formula: str,
    data: pl.DataFrame,
    *,
    df: Df | None = None,
    reml: bool = True,
    cluster: str | None = None,
    standardize: bool = False,
    reference: Mapping[str, Any] | None = None,
) -> MixedModel:
    """Fit a formula such as `log(mase) ~ question * cohort + (1 | forecaster)`.

    `df` is Kenward-Roger's by default, and Satterthwaite's after ML (`reml=False`). `cluster` names a column
    and makes errors robust to unequal variances and to any dependence within its values. `standardize`
    centres numeric predictors and divides them by two SDs. `reference` maps factors to their first level.
    """
    df = _resolve_df_method(df, reml)
    parsed = parse_formula(formula)
    variables = Variables(parsed, data, cluster, standardize, reference)
    y = variables.response
    design = Design(parsed.terms, variables.predictors, len(y))
    start, residuals = _fit_least_squares(design, y, parsed.response)
    all_groupings = {format_term(term): variables.build_grouping(term) for term in parsed.groupings}
    groupings, unmeasured, notes = _select_identifiable_groupings(all_groupings, design)

    matrix = append_column(design.matrix, residuals)
    inference: Inference
    if groupings:
        profile = optimize_variances(Covariance(matrix, list(groupings.values())), reml)
        inference = KenwardRoger(profile) if df == "kenward-roger" else Satterthwaite(profile)
        errors = f"{df.title()} tests"
    else:  # least squares: all rows in one group, without variance
        single_group = Factor(pl.Series([0]), np.zeros(len(y), dtype=np.intp))
        profile = Profile(Covariance(matrix, [single_group]), np.zeros(1), reml)
        inference = KnownDf(residuals @ residuals / (len(y) - design.rank) * profile.unscaled, len(y) - design.rank)
        errors = "least-squares tests"
    values = start - profile.to_residual[:-1]
    if cluster:
        clusters = _build_clusters(variables, cluster, groupings, design)
        weighted = profile.solved.whiten_data()[:, :-1]
        inference = robust = ClusterRobust(design.matrix, weighted, y - design.matrix @ values, clusters)
        unmeasured = np.hstack([unmeasured, robust.unmeasured])
        errors = robust.describe_method(cluster)
        notes += list_cluster_caveats(robust.unmeasured, cluster)

    group_variances = dict(zip(groupings, (profile.variance * profile.ratios).tolist(), strict=False))
    notes += [
        f"The variance of {name} is estimated as zero: its groups differ no more than chance would make them."
        for name, variance in group_variances.items()
        if not variance
    ]
    return MixedModel(
        formula=parsed.text,
        n=len(y),
        errors=errors,
        notes=(*variables.notes, *list_design_caveats(design, variables), *notes),
        reml=reml,
        criterion=float(profile.criterion + 2 * design.log_volume if reml else profile.criterion),
        groups={name: len(groups) for name, groups in all_groupings.items()},
        variances={name: group_variances[name] for name in all_groupings if name in group_variances}
        | {"residual": float(profile.variance)},
        _parsed=parsed,
        _variables=variables,
        _design=design,
        _estimator=Estimator(values, inference, unmeasured, np.empty((design.rank, 0))),
        _explained_variance=float(np.var(design.matrix @ values, ddof=1)),
        _groupings=groupings,
        _profile=profile,
    )


def _resolve_df_method(df: Df | None, reml: bool) -> Df:
    if df is None:
        return "kenward-roger" if reml else "satterthwaite"
    if df not in get_args(Df):
        raise InputError(f"There is no method {df!r} for degrees of freedom.", suggest_name(df, get_args(Df)))
    if df == "kenward-roger" and not reml:
        raise InputError("Kenward-Roger tests need a fit by REML.", "Use REML, or Satterthwaite's tests.")
    return df


def _fit_least_squares(design: Design, y: np.ndarray, response: Variable) -> tuple[np.ndarray, np.ndarray]:
    """Return least-squares coefficients and residuals. Optimizing on residuals keeps precision with a large mean."""
    if design.n <= design.rank:
        raise InsufficientDataError(
            f"more rows: {design.n:,} are too few for {design.rank:,} coefficients and a variance",
            "Use fewer predictors, or more data.",
        )
    start, residuals = np.zeros(design.rank), y
    for _ in range(2):  # the second pass corrects the rounding error of the first
        start = start + np.linalg.solve(design.gram, design.matrix.T @ residuals)
        residuals = y - design.matrix @ start
    if np.abs(residuals).max() <= ROUNDING_TOLERANCE * np.abs(y).max():
        raise InsufficientDataError(
            f"an outcome that varies: {response} is constant, or the predictors give it exactly",
            "Choose another outcome, or leave out a predictor that restates it.",
        )
    return start, residuals


def _select_identifiable_groupings(
    all_groupings: dict[str, Factor], design: Design
) -> tuple[dict[str, Factor], np.ndarray, list[str]]:
    """Return the identifiable groupings (largest first), the directions that lack an error estimate, and notes."""
    kept: dict[str, Factor] = {}
    unmeasured, notes = np.empty((design.rank, 0)), []
    for name, groups in sorted(all_groupings.items(), key=lambda item: -len(item[1])):
        duplicates = (
            other
            for other, other_groups in kept.items()
            if len(other_groups) == len(groups) and groups.is_within(other_groups)
        )
        if len(groups) == design.n:
            reason = "each of its groups has one row, so the residual variance includes it"
        elif len(groups) == 1:
            reason = "it has one group, and the results speak of that group only"
        elif duplicate := next(duplicates, None):
            reason = f"it has the same groups as {duplicate}, whose variance includes it"
        elif (directions := _express_as_fixed_effects(groups, design)) is not None:
            reason = "the predictors already tell all its groups apart, so their differences cannot be tested"
            unmeasured = np.hstack([unmeasured, directions])
        else:
            kept[name] = groups
            continue
        notes.append(f"The variance of {name} cannot be estimated: {reason}.")
    return kept, unmeasured, notes


def _express_as_fixed_effects(groups: Factor, design: Design) -> np.ndarray | None:
    """Return the coefficients that reproduce each group's indicator, or None if the design does not span them."""
    if len(groups) > design.rank:
        return None
    sums = to_dense(build_sum_matrix(groups.codes, len(groups)) @ design.matrix).T
    directions = np.linalg.solve(design.gram, sums)
    return directions if (directions * sums).sum() > design.n - 1e-6 else None


def _build_clusters(variables: Variables, cluster: str, groupings: dict[str, Factor], design: Design) -> Factor:
    clusters = variables.build_grouping((Variable(cluster),))
    check_clusters(clusters, cluster, design.rank)
    for name, groups in groupings.items():
        if not groups.is_within(clusters):
            raise InputError(
                f"Clusters must be independent, but (1 | {name}) links rows of different {cluster}.",
                f"Make {name} a fixed effect, or cluster by a column that contains every grouping.",
            )
    return clusters
