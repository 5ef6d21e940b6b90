"""A history holds only what forecasters could have seen, and rounds share its rows."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import forescore
from forescore import Tournament
from tests.factories import get_column_by, make_day

MONTHS = [f"2024-{month:02}" for month in range(1, 13)]


def make_long_horizon_tournament(periods, round_rules=None, made_at=None, **tables):
    """Return a series that rises by 1 per period, of which only the last period is forecast."""
    observations = [{"question": "q", "period": period, "value": index} for index, period in enumerate(periods)]
    forecast = {"forecaster": "a", "question": "q", "period": periods[-1], "value": 9, "made_at": made_at}
    return Tournament([forecast], observations, rules={"rounds": [{"id": 1, **(round_rules or {})}]}, **tables)


@pytest.mark.parametrize(
    ("periods", "closes", "expected"),
    [
        (MONTHS, date(2024, 4, 15), "2024-03"),
        (MONTHS, date(2024, 4, 30), "2024-03"),
        ([f"{month}-01" for month in MONTHS], date(2024, 4, 15), "2024-03-01"),
        (["2024-01-31", "2024-02-29", "2024-03-31", "2024-04-30", "2024-05-31"], date(2024, 3, 15), "2024-02-29"),
        (["2023-Q3", "2023-Q4", "2024-Q1", "2024-Q2", "2024-Q3"], date(2024, 2, 1), "2023-Q4"),
        ([date(2024, 1, 6) + timedelta(weeks=week) for week in range(8)], date(2024, 1, 24), "2024-01-20"),
        (list(range(2018, 2026)), date(2022, 6, 1), "2021"),
        (list(range(1, 9)), date(2022, 6, 1), "7"),
    ],
)
def test_history_ends_with_last_period_completed_by_deadline(periods, closes, expected):
    tournament = make_long_horizon_tournament(periods, {"closes": closes})
    assert tournament.history["period"][-1] == tournament.schedule["history_through"][0] == expected


@pytest.mark.parametrize(
    "options",
    [
        {"round_rules": {"closes": date(2024, 4, 15)}},
        {"round_rules": {"history_through": "2024-03"}},
        {"questions": [{"question": "q", "closes": "2024-04-15"}]},
        {"made_at": "2024-04-15"},
    ],
)
def test_benchmarks_and_horizons_start_from_cutoff(options):
    tournament = make_long_horizon_tournament(MONTHS, **options)
    assert tournament.tasks["horizon"].to_list() == [9]
    board = forescore.leaderboard(tournament, "mase", benchmarks="last-value")
    assert get_column_by(board, "score") == approx({"a": 2, "last-value": 9})


def test_history_cutoff_uses_tournament_timezone():
    tournament = make_long_horizon_tournament(MONTHS)
    rules = {"rounds": [{"id": 1, "closes": "2024-04-01T02:00:00Z"}]}
    assert tournament.replace(rules=rules).history["period"][-1] == "2024-03"
    assert tournament.replace(rules=rules | {"timezone": "America/New_York"}).history["period"][-1] == "2024-02"


def test_history_is_empty_if_deadline_precedes_all_observations():
    tournament = make_long_horizon_tournament(MONTHS, {"closes": date(2023, 6, 1)})
    assert tournament.history.is_empty()
    assert forescore.score(tournament)["note"][0] == "no MASE: no history was known at the deadline"


def make_random_tournament(seed):
    """Return rolling rounds over series with gaps, revisions, retractions and values stated for one round."""
    rng, observations, rounds, forecasts = np.random.default_rng(seed), {}, [], []
    round_count, max_delay = rng.integers(1, 14), rng.choice([0, 2, 30])
    for _ in range(rng.integers(1, 90)):
        question, period = str(rng.choice(["x", "y"])), int(rng.integers(1, 18))
        day = period + int(rng.integers(max_delay)) if max_delay and rng.random() < 0.9 else None
        round_id = int(rng.integers(round_count)) if seed % 3 == 0 and rng.random() < 0.1 else None
        observations[question, period, day, round_id] = float(rng.integers(50)) if rng.random() < 0.9 else None
    for index in range(round_count):
        first = int(rng.integers(2, 20))
        rounds.append({"id": index, "closes": make_day(int(rng.integers(40))) if rng.random() < 0.8 else None})
        forecasts += [{"round": index, "forecaster": "a", "question": q, "period": first, "value": 1} for q in "xy"]
    rows = [
        {"question": question, "period": period, "as_of": day and make_day(day), "round": round_id, "value": value}
        for (question, period, day, round_id), value in observations.items()
    ]
    questions = [{"question": "x", "step": 1, "season": 1}, {"question": "y", "step": 1, "season": 1 + seed % 3}]
    return Tournament(forecasts, rows, questions, rules={"rounds": rounds})


def list_visible_values(tournament, round_question):
    """Return {period: value} by applying the documented rule to one observation at a time."""
    first = int(tournament.tasks["period"][round_question["round_question"]])
    deadline, values = round_question["deadline"], {}
    for round_id in (None, round_question["round"]):
        selected = {}
        for row in tournament.observations.sort("as_of").iter_rows(named=True):
            period = int(row["period"])
            if (row["question"], row["round"]) != (round_question["question"], round_id) or period >= first:
                continue
            if deadline is None and row["value"] is not None:
                selected.setdefault(period, row["value"])
            elif deadline is not None and (row["as_of"] is None or row["as_of"] <= deadline):
                selected[period] = row["value"]
        values |= selected
    return {period: value for period, value in sorted(values.items()) if value is not None}


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.sampled_from([(8, 1_000_000), (1, 1_000_000), (1, 10)]))
def test_histories_and_scales_match_reference_loop(seed, limits):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("forescore.tournament.history.MAX_TAIL_RATIO", limits[0])
        patch.setattr("forescore.tournament.history.BATCH_ROWS", limits[1])
        tournament = make_random_tournament(seed)
        history, schedule, batches = tournament.history, tournament.schedule, list(tournament.iter_histories())
    for row in schedule.iter_rows(named=True):
        expected, season = list_visible_values(tournament, row), row["season"]
        actual = history.filter(round_question=row["round_question"]).select("period", "value").rows()
        assert [(int(period), value) for period, value in actual] == list(expected.items())
        changes = [
            abs(value - expected[period - season]) for period, value in expected.items() if period - season in expected
        ]
        assert row["scale"] == approx(np.mean(changes) if any(changes) else None)
    for batch in batches:
        for item in range(len(batch.round_question)):
            rows, times = batch.list_rows(np.array([item])), np.arange(20)
            assert (batch.first_row[item], batch.last_row[item], batch.lengths[item]) == (rows[0], rows[-1], len(rows))
            assert batch.previous_rows[rows].tolist() == [-1, *rows[:-1]]
            assert (batch.series_start[rows] == rows[0]).all()
            expected_rows = np.r_[-1, rows][np.searchsorted(batch.time[rows], times, side="right")]
            assert batch.find_rows(np.full(len(times), item), times).tolist() == expected_rows.tolist()


@pytest.mark.parametrize("revisions", ["none", "recent", "recent and all at the end"])
def test_history_rows_are_linear_in_rounds(revisions):
    round_count = 1000
    period = np.arange(round_count + 1)
    observations = pl.DataFrame({"question": "q", "period": period, "value": np.sin(period)})
    if revisions != "none":
        days = [period, period + 2, *([np.full(len(period), 2 * round_count // 3)] if "end" in revisions else [])]
        observations = pl.concat(
            observations.with_columns(pl.col("value") + index, as_of=pl.Series([make_day(int(d)) for d in day]))
            for index, day in enumerate(days)
        ).unique(["period", "as_of"], keep="last")
    forecasts = pl.DataFrame(
        {"round": period[1:], "forecaster": "a", "question": "q", "period": period[1:], "value": 0}
    )
    rounds = [{"id": index + 1, "closes": make_day(index)} for index in range(round_count)]
    batches = list(Tournament(forecasts, observations, rules={"rounds": rounds}).iter_histories())
    assert sum(batch.lengths.sum() for batch in batches) == round_count * (round_count + 1) // 2
    assert sum(len(batch.value) for batch in batches) < 30 * round_count
