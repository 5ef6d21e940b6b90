import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from forescore.stats.intervals import Clusters, compute_half_widths, estimate_mean


def make_clusters(unit=None, time=None, overlap=1):
    zeros = np.zeros(len(time if unit is None else unit), int)
    return Clusters(zeros if unit is None else np.array(unit), zeros if time is None else np.array(time), overlap)


def test_mean_of_symmetric_independent_values_equals_students_test():
    values = np.array([1.0, 2, 4, 6, 7])
    estimate, expected = estimate_mean(values, make_clusters(range(5)), 0.9), stats.ttest_1samp(values, 0)
    assert (estimate.lower, estimate.upper, estimate.p) == approx((*expected.confidence_interval(0.9), expected.pvalue))
    assert (estimate.standard_error, estimate.basis) == (approx(np.sqrt(6.5 / 5)), "unit")


def test_repeating_rows_within_a_cluster_does_not_narrow_the_interval():
    values = np.random.default_rng(0).gamma(2, size=8)
    once = estimate_mean(values, make_clusters(range(8)), 0.95)
    assert estimate_mean(values.repeat(9), make_clusters(np.arange(8).repeat(9)), 0.95).upper == approx(once.upper)


@pytest.mark.parametrize("clusters", [make_clusters([0, 1, 2, 3] * 3), make_clusters(time=range(12), overlap=3)])
def test_too_few_clusters_give_no_interval(clusters):
    estimate = estimate_mean(np.arange(12.0), clusters, 0.95)
    assert (estimate.value, estimate.lower, estimate.p) == (5.5, None, None)


@pytest.mark.parametrize(("value", "expected_p"), [(0, 1), (0.1, 0)])
def test_constant_values_give_a_point_interval(value, expected_p):
    estimate = estimate_mean(np.full(7, value), make_clusters(range(7)), 0.95)
    assert (estimate.lower, estimate.upper, estimate.p) == approx((value, value, expected_p))


@given(st.integers(0, 1000))
def test_half_widths_equal_a_loop_over_clusters(seed):
    rng = np.random.default_rng(seed)
    group, unit = np.arange(90) % 3, rng.integers(9, size=90)
    numerator, denominator = rng.gamma(2, size=(2, 90))
    expected = []
    for rows in (group == index for index in range(3)):
        remaining = [rows & (unit != cluster) for cluster in np.unique(unit[rows])]
        estimates, count = np.log([numerator[r].sum() / denominator[r].sum() for r in remaining]), len(remaining)
        skew_factor = 1 + 0.75 * abs(stats.skew(estimates)) / np.sqrt(count)
        expected.append(stats.t.ppf(0.975, count - 1) * np.sqrt((count - 1) * estimates.var()) * skew_factor)
    actual = compute_half_widths(group, numerator, denominator, make_clusters(unit), 0.95, logarithmic=True)
    assert actual == approx(expected)


def test_blocks_of_time_cover_the_mean_of_an_autocorrelated_series():
    noise = np.random.default_rng(0).normal(size=(1000, 103))
    series = np.lib.stride_tricks.sliding_window_view(noise, 4, axis=1).sum(axis=2)
    group, time = np.indices(series.shape).reshape(2, -1)
    half_widths = compute_half_widths(
        group, series.ravel(), np.ones(len(time)), make_clusters(time=time, overlap=4), 0.95
    )
    assert 0.93 <= (abs(series.mean(axis=1)) < half_widths).mean() <= 0.98
