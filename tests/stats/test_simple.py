"""Corrections, Bayes factors, correlations, kappa and raking."""

from dataclasses import astuple

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate
from scipy import stats as scipy_stats

from forescore import InputError, stats
from forescore.stats.multiplicity import compute_simultaneous_t
from forescore.stats.raking import rake_weights
from forescore.stats.variables import to_factor


@pytest.mark.parametrize("method", ["holm", "hochberg", "benjamini-hochberg"])
def test_adjustments_equal_r_and_skip_missing_values(r_results, method):
    actual = stats.adjust([None, *r_results["adjusted"]["p"]], method)
    assert np.isnan(actual[0]) and actual[1:] == approx(r_results["adjusted"][method])


@given(st.lists(st.floats(0, 1), max_size=12))
def test_adjustments_are_ordered_by_strictness(p):
    steps = [stats.adjust(p, method) for method in ("none", "benjamini-hochberg", "hochberg", "holm")]
    assert (np.diff(steps, axis=0) >= -1e-15).all()


@pytest.mark.parametrize(("groups", "df"), [(3, 4), (5, 30), (12, 1000), (20, 60)])
def test_simultaneous_pairs_are_tukeys_range(groups, df):
    first, second = np.triu_indices(groups, 1)
    rows = np.eye(groups)[first] - np.eye(groups)[second]
    actual = compute_simultaneous_t(rows, np.eye(groups), np.arange(len(rows)), np.full(len(rows), df), 0.95)
    assert actual == approx(scipy_stats.studentized_range.ppf(0.95, groups, df) / np.sqrt(2), rel=0.004)


def test_simultaneous_copies_of_one_estimate_need_no_widening():
    actual = compute_simultaneous_t(np.ones((4, 1)), np.eye(1), np.ones(4), np.full(4, 10), 0.95)
    assert actual == approx(2.228139, rel=1e-6)


@pytest.mark.parametrize(("t", "n"), [(0, 10), (1.3, 5), (3.5, 20), (-2.2, 150)])
def test_bayes_factor_matches_numerical_integration(t, n):
    def compute_density(d):
        return scipy_stats.nct.pdf(t, n - 1, d * np.sqrt(n)) * scipy_stats.cauchy.pdf(d, scale=stats.CAUCHY_SCALE)

    bound = 14 / np.sqrt(n)
    expected = integrate.quad(compute_density, -bound, bound)[0] / scipy_stats.t.pdf(t, n - 1)
    assert stats.bayes_factor(t, n - 1, n) == approx(expected, rel=1e-5)


def test_bayes_factor_is_finite_for_large_t():
    assert 1e200 < stats.bayes_factor(300, 1e5, 1e5) < np.inf


def test_mean_test_matches_hand_computation():
    actual = stats.mean_test([1, 2, None, 6], null=1)
    assert (actual.estimate, actual.se, actual.df, actual.n) == approx((3, np.sqrt(7 / 3), 2, 3))
    assert actual.p == approx(scipy_stats.ttest_1samp([1, 2, 6], 1).pvalue)
    assert np.isnan(stats.mean_test([2, 2]).p) and stats.mean_test([]).n == 0


def test_correlations_equal_r_and_scipy(r_results, survey):
    assert astuple(stats.correlation(survey["warmth"], survey["base"], "pearson"))[:4] == approx(r_results["pearson"])
    actual = stats.correlation(survey["first"], survey["warmth"])
    assert (actual.r, actual.p) == approx(tuple(scipy_stats.spearmanr(survey["first"], survey["warmth"])))


def test_perfect_rank_correlation_has_wide_interval_for_small_n():
    actual = stats.correlation([1, 2, 3, 4, None], [1, 4, 9, 16, 25])
    assert (actual.r, actual.p, actual.n) == approx((1, 2 / 24, 4))
    assert actual.lower < 0 and actual.upper == approx(1)
    assert np.isnan(stats.correlation([1, 1, 1], [1, 2, 3]).r) and stats.correlation([], []).n == 0


def test_kappa_matches_hand_computation():
    # They agree on 35 of 50; by chance they would on 25.
    first, second = ["yes"] * 25 + ["no"] * 25, ["yes"] * 20 + ["no"] * 5 + ["yes"] * 10 + ["no"] * 15
    actual = stats.kappa([*first, None], [*second, "no"])
    assert (actual.kappa, actual.agreement, actual.n) == approx((0.4, 0.7, 50))


@pytest.mark.parametrize("weights", ["linear", "quadratic"])
def test_kappa_equals_psych(r_results, survey, weights):
    plain, weighted = (stats.kappa(survey["first"], survey["second"], option) for option in (None, weights))
    assert [plain.lower, plain.kappa, plain.upper] == approx(r_results["kappa"][weights][0])
    assert weighted.kappa == approx(r_results["kappa"][weights][1][1])


@pytest.mark.parametrize(("weights", "power"), [("linear", 1), ("quadratic", 2)])
def test_weighted_kappa_error_matches_delta_method(survey, weights, power):
    # psych 2.2.9 is no reference here: it takes one coder's margin along the wrong axis.
    first, second = survey["first"].to_numpy(), survey["second"].to_numpy()
    distance = np.abs(first[:, None] - second) ** power

    def compute_kappa(shares):
        return 1 - shares @ distance.diagonal() / (shares @ distance @ shares)

    uniform = np.full(len(first), 1 / len(first))
    influence = [
        (compute_kappa(uniform + 1e-7 * (item - uniform)) - compute_kappa(uniform)) / 1e-7
        for item in np.eye(len(first))
    ]
    actual = stats.kappa(survey["first"], survey["second"], weights)
    assert actual.se == approx(np.std(influence) / np.sqrt(len(first)), rel=1e-5)


def test_kappa_weights_follow_levels_argument():
    first, second = ["low", "mid", "high", "high"], ["mid", "mid", "high", "mid"]
    # Mean distances: 1/2 between their codes, and 3/4 by chance.
    assert stats.kappa(first, second, "linear", ["low", "mid", "high"]).kappa == approx(1 / 3)
    with pytest.raises(InputError, match="'mid' is not among"):
        stats.kappa(first, second, "linear", ["low", "high"])


def test_perfect_agreement_interval_widens_with_fewer_items():
    few, many = (stats.kappa([1, 2] * n, [1, 2] * n) for n in (3, 100))
    assert few.kappa == many.kappa == many.upper == 1 and few.lower < 0.2 and 0.95 < many.lower < 1
    assert np.isnan(stats.kappa([1, 1], [1, 1]).kappa) and stats.kappa([None], [1]).n == 0


def test_raked_weights_equal_survey(r_results, survey):
    targets = {"sex": np.array([51, 49]), "age": np.array([0.45, 0.25, 0.3])}
    for (month,), rows in survey.group_by("month"):
        weights = rake_weights(rows["base"].to_numpy(), {n: (to_factor(rows[n]), t) for n, t in targets.items()})
        assert weights == approx(r_results["raked"][month]["weights"], rel=1e-7)


@given(st.integers(0, 10**6))
def test_raked_weights_meet_every_margin(seed):
    rng = np.random.default_rng(seed)
    margins = {str(k): (to_factor(pl.Series(rng.integers(k, size=300))), rng.uniform(1, 3, k)) for k in (2, 3, 5)}
    weights = rake_weights(rng.uniform(0.1, 2, 300), margins)
    for factor, target in margins.values():
        assert np.bincount(factor.codes, weights) / 300 == approx(target / target.sum())


@pytest.mark.parametrize("level", [-0.5, 0, 95])
def test_kappa_rejects_invalid_level(level):
    with pytest.raises(ValueError, match="cannot have the level"):
        stats.kappa([1, 2, 1], [1, 2, 2], level=level)
