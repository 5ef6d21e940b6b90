from math import log

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import forescore
from forescore import Tournament
from forescore.tournament.active_intervals import get_active_forecasts
from tests.factories import get_column_by, make_day, make_timed_tournament

EXAMPLE = [("A", 0.6, 0), ("A", 0.9, 5), ("B", 0.3, 2), ("C", 0.8, 4, 8)]


def make_binary_tournament(probabilities, outcome="yes", **options):
    rows = [
        {"forecaster": name, "question": "q", "probability": p, "observed": outcome}
        for name, p in probabilities.items()
    ]
    return Tournament(rows, **options)


def get_scores(tournament, metric):
    return get_column_by(forescore.score(tournament), metric)


def test_binary_scores_match_manual_calculation():
    tournament = make_binary_tournament({"a": 0.2, "b": 0.5, "c": 1.0}, "no")
    assert get_scores(tournament, "brier") == approx({"a": 0.04, "b": 0.25, "c": 1})
    assert get_scores(tournament, "log") == approx({"a": -log(0.8), "b": log(2), "c": -log(0.001)})
    assert get_scores(tournament, "baseline")["b"] == approx(0)
    assert get_scores(tournament, "peer")["a"] == approx(100 * (log(0.8) - (log(0.5) + log(0.001)) / 2))


def test_binary_scores_match_scoringrules():
    import scoringrules

    p = np.linspace(0.01, 0.99, 9)
    table = forescore.score(make_binary_tournament(dict(enumerate(p))))
    np.testing.assert_allclose(table["brier"], scoringrules.brier_score(np.ones(9), p, backend="numpy"))
    np.testing.assert_allclose(table["log"], scoringrules.log_score(np.ones(9), p, backend="numpy"), rtol=1e-5)


def test_choice_scores_match_manual_calculation():
    forecasts = [
        ("a", "red", 0.5),
        ("a", "Green", 0.3),
        ("a", "blue", 0.2),
        ("b", "red", 1.0),
        *(("c", o, 0.33) for o in ("red", "green", "blue")),
    ]
    rows = [{"forecaster": f, "question": "q", "option": o, "probability": p} for f, o, p in forecasts]
    tournament = Tournament(
        rows, [{"question": "q", "value": "GREEN"}], [{"question": "q", "options": "red|green|blue"}]
    )
    assert get_scores(tournament, "brier") == approx({"a": 0.25 + 0.49 + 0.04, "b": 2, "c": 2 / 3})
    assert get_scores(tournament, "baseline") == approx(
        {"a": 100 * log(0.9) / log(3), "b": 100 * log(0.003) / log(3), "c": 0}
    )


def test_peer_score_excludes_non_competitors_from_reference_group():
    forecasters = [
        {"forecaster": "a", "cohort": "team"},
        {"forecaster": "b", "cohort": "team"},
        {"forecaster": "c", "cohort": "lay"},
    ]
    tournament = make_binary_tournament(
        {"a": 0.8, "b": 0.4, "c": 0.1},
        forecasters=forecasters,
        rules={"standings": {"competing": {"cohort": "team"}}},
    )
    assert get_scores(tournament, "peer") == approx(
        {"a": 100 * log(2), "b": -100 * log(2), "c": 100 * (log(0.1) - log(0.32) / 2)}
    )


def test_external_forecast_with_entrant_name_is_scored_against_reference_group():
    external = pl.DataFrame({"forecaster": ["a"], "question": ["q"], "probability": [0.1]})
    row = forescore.score_forecasts(make_binary_tournament({"a": 0.8, "b": 0.4}), external).row(0, named=True)
    assert (row["forecaster"], row["peer"]) == ("a", approx(100 * (log(0.1) - log(0.32) / 2)))


def test_time_averaged_scores_match_worked_example():
    tournament = make_timed_tournament(EXAMPLE, spot_at=6)
    assert get_scores(tournament, "baseline") == approx({"A": 55.551566, "B": -58.957248, "C": 27.122876})
    assert get_scores(tournament, "peer") == approx({"A": 56.108445, "B": -75.396695, "C": 19.288250})
    assert get_scores(tournament, "spot_peer") == approx({"A": 60.819766, "B": -103.972077, "C": 43.152311})
    assert get_scores(tournament, "coverage") == approx({"A": 1, "B": 0.8, "C": 0.4})
    assert get_scores(tournament, "brier") == approx({"A": 0.085, "B": 0.49, "C": 0.04})
    assert get_scores(make_timed_tournament(EXAMPLE, closed_at=6), "peer") == approx(
        {"A": 21.972246, "B": -32.630033, "C": 10.657788}
    )


def test_several_last_scores_only_last_forecast():
    tournament = make_timed_tournament(EXAMPLE, rules={"scoring": {"several": "last"}})
    assert get_scores(tournament, "brier") == approx({"A": 0.01, "B": 0.49, "C": None})


def test_withdrawn_forecasts_are_scored_while_active():
    tournament = make_timed_tournament([("a", 0.9, 0, 3), ("b", 0.1, 0, 3)])
    assert get_scores(tournament, "peer") == approx({"a": 65.916737, "b": -65.916737})
    assert get_scores(tournament, "coverage") == approx({"a": 0.3, "b": 0.3})


@pytest.mark.parametrize("spot_day", [6, 10])
def test_spot_peer_includes_forecast_made_at_spot_time(spot_day):
    spot = get_scores(
        make_timed_tournament(
            [("a", 0.9, 0), ("b", 0.2, 1), ("b", 0.4, spot_day), ("c", 0.6, spot_day)], spot_at=spot_day
        ),
        "spot_peer",
    )
    assert sum(spot.values()) == approx(0)
    assert spot["c"] == approx(100 * (log(0.6) - log(0.36) / 2))


def test_forecast_after_early_close_replaces_nothing():
    tournament = make_timed_tournament([("a", 0.7, 2.1), ("a", 0.99, 2.15)], closed_at=2.12)
    assert get_scores(tournament, "spot_brier") == approx({"a": 0.09})
    assert get_active_forecasts(tournament)["probability"].to_list() == [0.7]


@pytest.mark.parametrize(("outcome", "note"), [("annulled", "annulled"), (None, "not resolved yet")])
@pytest.mark.parametrize("vintage", ["latest", "first"])
def test_annulled_or_retracted_resolution_has_no_scores(outcome, note, vintage):
    observations = [
        {"question": "q", "value": "yes", "as_of": make_day(11)},
        {"question": "q", "value": outcome, "as_of": make_day(12)},
    ]
    tournament = make_timed_tournament(EXAMPLE, rules={"scoring": {"vintage": vintage}}).replace(
        observations=observations
    )
    assert set(forescore.score(tournament).select("peer", "coverage", "counts", "note").rows()) == {
        (None, None, False, note)
    }
    assert forescore.leaderboard(tournament)["rank"].count() == 0


def test_get_active_forecasts_applies_updates_and_withdrawals():
    tournament = make_timed_tournament(EXAMPLE)
    assert get_active_forecasts(tournament, make_day(5))["probability"].to_list() == [0.9, 0.3, 0.8]
    assert get_active_forecasts(tournament, make_day(8))["probability"].to_list() == [0.9, 0.3]


FORECASTS = st.tuples(
    st.sampled_from("abcd"),
    st.integers(1, 99).map(lambda n: n / 100),
    st.integers(-2, 11),
    st.integers(0, 14),
)


@given(st.lists(FORECASTS, min_size=1, max_size=10, unique_by=lambda f: (f[0], f[2])), st.integers(1, 10))
def test_time_averaged_scores_match_daily_loop(forecasts, closed):
    forecasts = [(name, p, made, made + duration) for name, p, made, duration in forecasts]
    tournament = make_timed_tournament(
        forecasts, closed_at=closed, rules={"standings": {"competing": {"forecaster": ["a", "b", "c"]}}}
    )
    peer, coverage = dict.fromkeys("abcd", 0.0), dict.fromkeys("abcd", 0.0)
    for day in range(closed):
        latest = {f[0]: f for f in sorted(forecasts, key=lambda f: f[2]) if f[2] <= day}
        active = {name: log(f[1]) for name, f in latest.items() if day < f[3]}
        for name, log_probability in active.items():
            others = [value for other, value in active.items() if other not in (name, "d")]
            peer[name] += 10 * (log_probability - np.mean(others)) if others else 0
            coverage[name] += 0.1
    for row in forescore.score(tournament).rows(named=True):
        assert (row.get("peer") or 0, row.get("coverage") or 0) == approx(
            (peer[row["forecaster"]], coverage[row["forecaster"]]), abs=1e-9
        )


def test_acx_scores_match_official_scores(shared, acx):
    official = np.sort(pl.read_csv(shared / "data/acx-2023/official_blind_scores.csv")["score"].to_numpy())
    actual = np.sort(forescore.leaderboard(acx, benchmarks="none")["score"].fill_null(0).to_numpy() / 5000)
    assert len(actual) == len(official) - 1 == 3295
    # The official list has one entry that the published forecasts lack.
    assert min(np.abs(np.delete(official, extra) - actual).max() for extra in range(len(official))) < 0.0011
