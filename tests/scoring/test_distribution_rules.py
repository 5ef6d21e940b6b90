"""The array rules: against manual calculations, reference loops and scoringrules."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from forescore.scoring import distributions as rules

QUARTILES = np.array([0.25, 0.5, 0.75])
LEVELS = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]
SEEDS = st.integers(0, 10_000)


def draw_forecasts(seed, size, count=20):
    """Return sorted forecasts and outcomes, rounded so that there are ties."""
    rng = np.random.default_rng(seed)
    return np.sort(rng.normal(size=(count, size)).round(1)), rng.normal(0, 2, count).round(1)


@pytest.mark.parametrize(
    ("observed", "wis", "parts", "bias"),
    [
        (15, 13 / 3, (2 / 3, 0, 11 / 3), -1),
        (9, 1, (2 / 3, 1 / 3, 0), 0.5),
        (10, 2 / 3, (2 / 3, 0, 0), 0),
        (12, 4 / 3, (2 / 3, 0, 2 / 3), -0.5),
        (7, 7 / 3, (2 / 3, 5 / 3, 0), 1),
    ],
)
def test_quartile_rules_match_manual_calculation(observed, wis, parts, bias):
    forecast = np.array([8, 10, 12])
    assert rules.wis(forecast, observed, QUARTILES) == approx(wis)
    assert rules.compute_wis_parts(forecast, observed, QUARTILES) == approx(parts)
    assert rules.compute_quantile_bias(forecast, observed, QUARTILES) == bias


@given(SEEDS, st.sampled_from([LEVELS, QUARTILES, np.array([0.1, 0.9])]))
def test_wis_parts_match_interval_definition(seed, levels):
    quantiles, observed = draw_forecasts(seed, len(levels))
    parts = np.transpose(rules.compute_wis_parts(quantiles, observed, levels))
    for q, y, actual, wis in zip(quantiles, observed, parts, rules.wis(quantiles, observed, levels), strict=True):
        pinball = [((y < value) - level) * (value - y) for value, level in zip(q, levels, strict=True)]
        pairs = [(q[n], q[-1 - n], a, 0.5 if a == 0.5 else 1) for n, a in enumerate(levels) if a <= 0.5]
        expected = np.sum([[a * (u - lo), w * max(lo - y, 0), w * max(y - u, 0)] for lo, u, a, w in pairs], axis=0)
        assert wis == approx(2 * np.mean(pinball))
        assert actual == approx(expected * 2 / len(levels), abs=1e-12)
        assert actual.sum() == approx(wis)


def test_compiled_wis_matches_numpy_wis(monkeypatch):
    quantiles, observed = draw_forecasts(2, len(LEVELS))
    observed[0] = np.nan
    expected = rules.wis(quantiles, observed, LEVELS)
    monkeypatch.setattr(rules, "MIN_COMPILED_CELLS", 1)
    assert rules.wis(quantiles, observed, LEVELS) == approx(expected, rel=1e-12, nan_ok=True)


def test_wis_parts_are_nan_for_asymmetric_levels():
    assert np.isnan(rules.compute_wis_parts(np.array([1.0, 2, 3]), 5, np.array([0.1, 0.5, 0.8]))).all()


@given(SEEDS, st.integers(1, 12))
def test_sample_crps_matches_definition_in_any_order(seed, size):
    samples, observed = draw_forecasts(seed, size)
    shuffled = np.random.default_rng(seed).permuted(samples, axis=1)
    before = shuffled.copy()
    expected = [abs(x - y).mean() - abs(x[:, None] - x).mean() / 2 for x, y in zip(samples, observed, strict=True)]
    assert rules.crps(shuffled, observed) == approx(expected)
    assert (shuffled == before).all()


def test_distribution_rules_match_scoringrules():
    import scoringrules

    quantiles, observed = draw_forecasts(0, len(LEVELS), count=3000)
    lower, upper = quantiles[:, :11].copy(), quantiles[:, :11:-1].copy()
    expected = scoringrules.weighted_interval_score(
        observed, quantiles[:, 11], lower, upper, 2 * LEVELS[:11], backend="numba"
    )
    assert rules.wis(quantiles, observed, LEVELS) == approx(expected, rel=1e-12)
    assert rules.crps(quantiles, observed) == approx(
        scoringrules.crps_ensemble(observed, quantiles, backend="numba"), rel=1e-12
    )
    expected = scoringrules.interval_score(observed, lower[:, 1], upper[:, 1], 0.05, backend="numpy")
    assert rules.compute_interval_score(lower[:, 1], upper[:, 1], observed, 0.95) == approx(expected)
    rng = np.random.default_rng(0)
    probabilities, outcome = rng.dirichlet(np.ones(4), 50), rng.integers(4, size=50)
    assert rules.compute_rps(probabilities, np.eye(4)[outcome]) == approx(
        scoringrules.rps_score(outcome + 1, probabilities, backend="numpy")
    )


@given(SEEDS)
def test_cdf_crps_matches_numerical_integral(seed):
    rng = np.random.default_rng(seed)
    thresholds, cdf, observed = np.sort(rng.uniform(-2, 2, 6)), np.sort(rng.random(6)), rng.uniform(-3, 3)
    x = np.linspace(-3, 3, 60_001)
    squares = (np.interp(x, thresholds, cdf, left=0, right=1) - (x >= observed)) ** 2
    assert rules.compute_cdf_crps(cdf, observed, thresholds) == approx(np.trapezoid(squares, x), abs=3e-4)


def test_find_bucket_is_right_closed_and_includes_minimum():
    thresholds, observed = np.array([0, 0.1 + 0.7, 2]), np.array([-1, 0, 0.5, 0.8, 0.81, 2, 2.1])
    assert rules.find_bucket(observed, thresholds).tolist() == [0, 0, 1, 1, 2, 2, 3]
    assert rules.find_bucket(observed, thresholds, minimum=0).tolist() == [0, 1, 1, 1, 2, 2, 3]
    low, high = rules.get_bucket_edges(np.array([0.1, 0.6, 0.8]), np.arange(4))
    assert high - low == approx([0.1, 0.5, 0.2, 0.2])


def test_cdf_quantile_is_clipped_to_thresholds():
    actual = [
        rules.compute_cdf_quantile(np.array([0.1, 0.6, 0.6, 0.8]), np.arange(4.0), p)
        for p in (0.05, 0.35, 0.6, 0.7, 0.9)
    ]
    assert actual == approx([0, 0.5, 1, 2.5, 3])


def test_coverage_includes_interval_bounds():
    assert rules.compute_coverage(1, 3, np.array([0.9, 1, 3, 3.1])).tolist() == [0, 1, 1, 0]


def test_rules_broadcast_outcomes_and_propagate_nan():
    quantiles, observed = draw_forecasts(1, 3, count=4)
    observed[0] = np.nan
    stacked = np.stack([quantiles, quantiles])
    for rule in (rules.wis, rules.compute_quantile_bias):
        actual = rule(stacked, observed, QUARTILES)
        assert actual.shape == (2, 4)
        assert np.isnan(actual).tolist() == [[True, False, False, False]] * 2


@given(SEEDS)
def test_discrete_cdf_rules_match_sum_over_integers(seed):
    rng = np.random.default_rng(seed)
    thresholds, cdf = np.sort(rng.choice(20, 5, replace=False)).astype(float), np.sort(rng.random(5))
    observed, level, integers = rng.integers(-3, 23), rng.random(), np.arange(-5, 25)
    steps = np.where(integers >= thresholds[-1], 1, np.interp(integers, thresholds, cdf, left=0))
    assert rules.compute_cdf_crps(cdf, observed, thresholds, True) == approx(
        ((steps - (integers >= observed)) ** 2).sum()
    )
    assert rules.compute_cdf_quantile(cdf, thresholds, level, True) == integers[np.argmax(steps >= level)]
