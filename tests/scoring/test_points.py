import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx

import forescore
from forescore import Tournament
from tests.factories import capture_input_error, get_column_by, make_day, make_series_tournament


def score_first_row(tournament, **options):
    return forescore.score(tournament, **options).row(0, named=True)


def test_point_metrics_match_manual_calculation():
    row = score_first_row(make_series_tournament([1, 3, 2], [4, 5, 10], {"a": [5, 3, 10]}))
    assert row["mae"] == 1
    assert row["mase"] == approx(1 / 1.5)
    assert row["rmse"] == approx((5 / 3) ** 0.5)
    assert row["smape"] == approx((200 / 9 + 400 / 8) / 3)
    assert row["mape"] == approx((25 + 40) / 3)
    assert row["signed_error"] == approx(-1 / 3)
    assert row["correlation"] == approx(np.corrcoef([5, 3, 10], [4, 5, 10])[0, 1])


def test_score_by_period_returns_row_per_period():
    table = forescore.score(make_series_tournament([1, 3], [4, 5], {"a": [5, 1]}), by_period=True)
    assert table.select("period", "horizon", "forecast", "observed", "mase").rows() == [
        ("3", 1, 5, 4, 0.5),
        ("4", 2, 1, 5, 2),
    ]


def test_mase_is_null_with_note_for_constant_history():
    row = score_first_row(make_series_tournament([5, 5, 5], [6], {"a": [8]}))
    assert (row["mase"], row["mae"], row["note"]) == (None, 2, "no MASE: the history never changes")


def test_score_skips_unobserved_period():
    row = score_first_row(make_series_tournament([0, 2], [0, None, 0], {"a": [1, 7, 3]}))
    assert (row["mase"], row["periods"], row["asked"], row["complete"], row["provisional"]) == (
        1,
        2,
        3,
        True,
        False,
    )


def test_score_is_provisional_until_last_period_is_observed():
    row = score_first_row(make_series_tournament([0, 2], [0, 0], {"a": [1, 1, 1, 1]}))
    assert (row["periods"], row["asked"], row["provisional"]) == (2, 4, True)


@pytest.mark.parametrize(
    ("history", "season", "scale"),
    [
        ([1, 10, 2, 11], 1, 26 / 3),
        ([1, 10, 2, 11], 2, 1),
        ([1, 2, None, 50, 53], 1, 2),
        ([1, None, 2, 7, 5], 2, 2),
    ],
)
def test_scale_pairs_values_one_season_apart(history, season, scale):
    tournament = make_series_tournament(history, [1], {"a": [1]}, questions=[{"question": "q", "season": season}])
    assert tournament.schedule["scale"][0] == approx(scale)


def test_undefined_metrics_are_null():
    table = forescore.score(
        make_series_tournament([1, 2], [0, 1, 2], {"flat": [0.1, 0.1, 0.1], "right": [0, 1, 2]}),
        metrics="mape,correlation,smape",
    )
    assert get_column_by(table, "correlation") == {"flat": None, "right": approx(1)}
    assert table["mape"].to_list() == [None, None]
    assert get_column_by(table, "smape")["right"] == 0


def test_score_uses_last_forecast_before_deadline():
    rows = [
        {"forecaster": "a", "question": "q", "value": value, "made_at": make_day(day), "observed": 0}
        for value, day in [(2, 2), (1, 1), (3, 6)]
    ]
    assert score_first_row(Tournament(rows))["mae"] == 3
    assert score_first_row(Tournament(rows, rules={"rounds": [{"id": 1, "closes": make_day(5)}]}))["mae"] == 2
    late = score_first_row(Tournament(rows, rules={"rounds": [{"id": 1, "closes": make_day(0)}]}))
    assert (late["mae"], late["counts"], late["note"]) == (
        None,
        False,
        "no forecast stood for a resolved period",
    )


def test_point_scores_are_time_averaged_on_timed_question():
    rows = [
        {"forecaster": "a", "question": "q", "value": value, "made_at": make_day(day), "observed": 0}
        for value, day in [(4, 2), (2, 4)]
    ]
    row = score_first_row(Tournament(rows, questions=[{"question": "q", "opens": make_day(0), "closes": make_day(10)}]))
    assert (row["mae"], row["rmse"], row["coverage"]) == approx((2.5, 7**0.5, 0.8))


def test_score_rejects_inapplicable_or_unknown_metric():
    tournament = make_series_tournament([1, 2], [3], {"a": [3]})
    assert "does not apply" in str(capture_input_error(forescore.score, tournament, metrics="brier"))
    assert "Did you mean 'mase'" in str(capture_input_error(forescore.score, tournament, metrics="masse"))


VALUES = st.integers(-50, 50).map(float)


@given(
    st.lists(VALUES | st.none(), min_size=2, max_size=9),
    st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=5),
    st.integers(1, 3),
)
def test_mase_matches_reference_loop(history, pairs, season):
    forecast, outcomes = zip(*pairs, strict=True)
    tournament = make_series_tournament(
        history, outcomes, {"a": forecast}, questions=[{"question": "q", "season": season, "step": 1}]
    )
    changes = [abs(a - b) for a, b in zip(history, history[season:], strict=False) if None not in (a, b)]
    expected = np.mean([abs(f - y) for f, y in pairs]) / np.mean(changes) if any(changes) else None
    assert score_first_row(tournament)["mase"] == approx(expected)


def test_point_metrics_match_utilsforecast(simulated):
    from utilsforecast import losses

    rows = forescore.score(simulated, by_period=True, round=1).drop_nulls("mase")
    frame = rows.select(
        unique_id=pl.col("forecaster") + "/" + pl.col("question"),
        ds="horizon",
        y="observed",
        model="forecast",
    )
    history = simulated.pick(simulated.history, round=1).select(
        pl.col("question").cast(pl.String), ds="horizon", y="value"
    )
    entries = rows.select("question", unique_id=frame["unique_id"]).unique()
    train = entries.join(history, on="question").drop("question").sort("unique_id", "ds")
    actual = (
        forescore.score(simulated, round=1).drop_nulls("mase").sort(pl.col("forecaster") + "/" + pl.col("question"))
    )
    reference_scores = {
        "mase": losses.mase(frame, ["model"], 1, train),
        "mae": losses.mae(frame, ["model"]),
        "rmse": losses.rmse(frame, ["model"]),
        "smape": losses.smape(frame, ["model"]).with_columns(pl.col("model") * 200),
        "mape": losses.mape(frame, ["model"]).with_columns(pl.col("model") * 100),
    }
    for name, table in reference_scores.items():
        np.testing.assert_allclose(actual[name], table.sort("unique_id")["model"], rtol=1e-9)


@pytest.mark.parametrize("by_period", [False, True])
def test_partition_size_does_not_change_scores(simulated, monkeypatch, by_period):
    whole = forescore.score(simulated, by_period=by_period)
    monkeypatch.setattr("forescore.scoring.partitions.PARTITION_ROWS", 700)
    assert_frame_equal(forescore.score(simulated.replace(), by_period=by_period), whole)


def read_published_scores(shared):
    published = pl.read_csv(
        shared / "data/collaborative/dat_for_analyses.csv", null_values="NA", infer_schema_length=None
    )
    return published.drop_nulls("isExpert").with_columns(
        forecaster=pl.coalesce("team_name", "ResponseId"), question="domain"
    )


def test_collaborative_scores_match_published_values(shared, collaborative):
    published = read_published_scores(shared)
    first = published.filter(phase=1).with_columns(expected="MASE1_w1")
    second = published.filter(pl.col("isExpert") == 1, (pl.col("phase") == 2) | (pl.col("revised") == 0)).with_columns(
        expected="MASE1_w2"
    )
    for round, rows, count in (("1", first, 1826), ("2", second, 546)):
        actual = forescore.score(collaborative, round=round)
        joined = actual.join(rows, on=["forecaster", "question"])
        assert actual.height == joined.height == count
        np.testing.assert_allclose(joined["mase"], joined["expected"], atol=5e-5, rtol=0)


def test_collaborative_side_scores_match_published_values(shared, collaborative):
    joined = (
        forescore.score_side_forecasts(collaborative)
        .filter("complete")
        .join(read_published_scores(shared).filter(phase=1), on=["forecaster", "question"])
    )
    assert joined.height == 1374
    np.testing.assert_allclose(joined["mase"], joined["MASE1_covid"], rtol=1e-6)


def test_collaborative_winners_match_published_values(shared, collaborative):
    winners = json.loads((shared / "reference/collaborative.json").read_text())["winners"]
    expected = {(round[-1], row["domain"], row["team_name"]) for round, rows in winners.items() for row in rows}
    first = forescore.leaderboard(collaborative, per_question=True).filter(rank=1)
    assert len(expected) == first.height == 24
    assert set(first.select("round", "question", "forecaster").rows()) == expected


def test_m4_hourly_mase_matches_published_values(shared):
    tournament = forescore.import_m4(shared / "data/m4-hourly")
    expected = {
        "Naive": 11.608,
        "sNaive": 1.193,
        "Naive2": 2.395,
        "SES": 2.385,
        "024": 1.149,
        "218": 11.806,
        "249": 10.791,
    }
    expected |= {"last-value": expected["Naive"], "seasonal-naive": expected["sNaive"]}
    board = forescore.leaderboard(tournament, benchmarks="last-value,seasonal-naive")
    assert get_column_by(board, "score") == approx(expected, abs=5e-4)
