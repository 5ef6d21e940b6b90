"""The findings' estimators, against direct computations."""

from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats as scipy_stats

from forescore import stats
from forescore.findings.estimators.correlation import correlate_question_halves, correlate_within_cells
from forescore.findings.estimators.intervals import estimate_by_forecaster
from forescore.findings.frame import build_model_frame
from tests.factories import make_loss_tournament


@pytest.fixture(scope="module")
def losses():
    rng = np.random.default_rng(0)
    return np.exp(rng.normal(size=(12, 6)) + rng.normal(size=(12, 1)))


@pytest.fixture(scope="module")
def frame(losses):
    return build_model_frame(make_loss_tournament({f"f{index:02}": row for index, row in enumerate(losses)}))


def test_split_half_correlation_equals_average_over_all_splits(frame, losses):
    ranks = scipy_stats.rankdata(losses, axis=0)
    covariances = [
        np.cov(ranks[:, half].sum(axis=1), np.delete(ranks, half, axis=1).sum(axis=1))
        for half in combinations(range(6), 3)
    ]
    (variance, covariance), _ = np.mean(covariances, axis=0)
    assert correlate_question_halves(frame, frame.rows)["correlation"] == approx(covariance / variance)


def test_correlation_within_cells_is_mean_of_spearman_correlations(frame):
    rows = frame.rows.with_columns(other=frame.rows["y"] + np.random.default_rng(1).normal(size=frame.rows.height))
    expected = np.mean([scipy_stats.spearmanr(part["y"], part["other"])[0] for part in rows.partition_by("cell")])
    assert correlate_within_cells(frame, rows, "y", "other")["correlation"] == approx(expected)


def test_clustered_mean_of_balanced_rows_equals_t_test_of_forecaster_means(frame):
    estimate = estimate_by_forecaster(frame.rows, np.ones(frame.rows.height), np.ones((1, 1)), None)
    means = frame.rows.group_by("forecaster").agg(pl.col("y").mean())["y"].to_numpy()
    assert np.r_[estimate.value, estimate.se, estimate.df] == approx([means.mean(), scipy_stats.sem(means), 11])


def test_absorbed_cells_give_the_coefficient_of_indicator_regression(frame):
    rng = np.random.default_rng(2)
    rows = frame.rows.with_columns(x=rng.normal(size=frame.rows.height)).filter(rng.random(frame.rows.height) < 0.7)
    estimate = estimate_by_forecaster(rows, rows["x"].to_numpy(), np.ones((1, 1)), rows["cell"])
    assert estimate.value[0] == approx(stats.fit("y ~ question + x", rows).coefficients()["estimate"][-1])


def test_error_rate_simulation_runs_every_check(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(variable, "1")  # the script would otherwise leave them set
    import verdict_designs
    import verdicts

    monkeypatch.setattr(verdict_designs, "POPULATION_DRAW_COUNT", 20)
    outcomes = verdicts.run_trials("balanced", 0, 0, verdicts.CHECKS)
    documentation = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
    names = {verdict for _, measure, verdict, _ in outcomes if measure == "false"}
    assert len(names) > 20
    assert all(f"| {name} |" in documentation for name in names)
