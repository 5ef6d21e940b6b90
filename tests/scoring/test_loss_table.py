from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import forescore
from forescore.scoring.loss_config import LossConfig, select_loss_config
from forescore.scoring.losses import (
    ENTRY_KEY,
    append_losses,
    compute_external_losses,
    compute_losses,
    filter_losses,
    reduce_losses,
)
from forescore.scoring.scales import apply_floor, compute_typical_losses
from forescore.tournament.labels import decode_enums
from tests.factories import get_column_by, make_loss_tournament, make_series_tournament


@pytest.mark.parametrize("metric", ["mase", "scaled_mae", "rmse", "brier", "peer"])
def test_period_rows_reduce_to_entry_rows(simulated, metric):
    entries, periods = (compute_losses(simulated, LossConfig(metric, by_period)) for by_period in (False, True))
    reduced = reduce_losses(periods, ENTRY_KEY)
    assert_frame_equal(reduced, entries.rows.select(reduced.columns))


@pytest.mark.parametrize(("metric", "sign"), [("mase", 1), ("brier", 1), ("peer", -1)])
def test_losses_equal_the_scores_that_count(simulated, metric, sign):
    expected = forescore.score(simulated).filter("counts").drop_nulls(metric)
    expected = expected.select("round", "question", "forecaster", loss=sign * pl.col(metric))
    rows = decode_enums(compute_losses(simulated, LossConfig(metric)).rows.select(expected.columns))
    assert_frame_equal(rows, expected, check_row_order=False)


def test_filtering_and_appending_change_no_loss():
    forecasters = [{"forecaster": name, "team": name in "ab"} for name in "abc"]
    tournament = make_loss_tournament({"a": (1, 2), "b": (2, None), "c": (9, 6)}, forecasters=forecasters)
    table = compute_losses(tournament, select_loss_config(tournament))
    forecasts = pl.DataFrame({"forecaster": "a", "question": ["q1", "q2"], "value": [4.0, 4.0]})
    appended = append_losses(table, compute_external_losses(table, tournament, forecasts, "aggregate", validate=True))
    assert appended.rows["loss"].to_list() == approx([0.5, 1, 4.5, 0.5, 1.5, 2, 1])
    filtered = filter_losses(appended, tournament, "forecaster=b")
    assert filtered.rows.select("role", "forecaster", "loss").rows() == [("entrant", "b", 1), ("aggregate", "a", 2)]


def test_only_the_reference_group_sets_the_scale():
    forecasters = [{"forecaster": name, "cohort": cohort} for name, cohort in (("a", "team"), ("b", "lay"))]
    rules = {"standings": {"competing": {"cohort": "team"}}}
    tournament = make_loss_tournament({"a": (2, None), "b": (50, 7)}, forecasters=forecasters, rules=rules)
    assert compute_losses(tournament, LossConfig("scaled_mae")).scales["scale"].to_list() == [2, 7]


@pytest.mark.parametrize("by_period", [False, True])
def test_every_entry_has_a_loss_or_an_exclusion_code(by_period):
    forecasts = {"complete": [1, 1], "also complete": [2, 2], "partial": [1, None], "unasked": [None, None, 1]}
    tournament = make_series_tournament([0, 1], [0, 1], forecasts)
    table = compute_losses(tournament, replace(select_loss_config(tournament), by_period=by_period))
    expected = {"complete": None, "also complete": None, "partial": "incomplete", "unasked": "no_active_forecast"}
    assert get_column_by(table.all_rows, "exclusion_code") == expected
    assert len(table.notes) == 2
    percentages = compute_losses(tournament, LossConfig("mape", by_period))
    assert percentages.rows.is_empty() and "metric is undefined" in percentages.notes[-1]


@pytest.mark.parametrize(("losses", "expected"), [([1, 3, 1e9], [3]), ([0, 0, 0, 2, 1e9], [2]), ([0, 0], [])])
def test_typical_loss_is_the_median_unless_that_is_zero(losses, expected):
    rows = pl.DataFrame({"question": 0, "loss": np.array(losses, float)})
    assert compute_typical_losses(rows, "question")["typical_loss"].to_list() == expected


def test_floor_replaces_zero_and_preserves_order():
    assert apply_floor(np.array([0, 1, 2, 3]), 1).tolist() == [1, 1.5, 2, 3]
