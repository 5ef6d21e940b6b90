"""A forecast made after its outcome was published counts neither in scores nor in crowds."""

import pytest
from pytest import approx

import forescore
from forescore import Tournament
from forescore.tournament.active_intervals import get_active_forecasts
from tests.factories import get_column_by, make_day, make_timed_tournament


def make_published_tournament(forecasts, publications, **options):
    """`forecasts` are (forecaster, period, value, day made), and `publications` are (period, value, day published)."""
    rows = [
        {"forecaster": name, "question": "q", "period": period, "value": value, "made_at": make_day(day)}
        for name, period, value, day in forecasts
    ]
    observations = [
        {"question": "q", "period": period, "value": value, "as_of": make_day(day)}
        for period, value, day in publications
    ]
    return Tournament(rows, observations, **options)


@pytest.mark.parametrize("rules", [None, {"rounds": [{"id": 1, "closes": make_day(9)}]}])
def test_forecast_after_publication_is_not_scored_or_aggregated(rules):
    forecasts = [("early", 1, 8, 1), ("updater", 1, 6, 1), ("updater", 1, 10, 6), ("late", 1, 10, 6)]
    tournament = make_published_tournament(forecasts, [(1, 10, 5)], rules=rules)
    assert get_column_by(forescore.score(tournament), "mae") == {"early": 2, "updater": 4, "late": None}
    assert get_active_forecasts(tournament)["value"].to_list() == [8, 6]
    assert forescore.aggregate(tournament, "mean")["value"].to_list() == [7]
    assert tournament.notes == (
        "Not scored: 2 of 4 forecast rows, made after the outcome was published (its `as_of`): "
        "by late and updater, on q.",
    )


def test_publication_applies_per_period():
    forecasts = [("a", period, value, day) for period in (1, 2) for value, day in ((6, 1), (10, 6))]
    tournament = make_published_tournament(forecasts, [(1, 10, 5), (2, 10, 8)])
    assert forescore.score(tournament, by_period=True)["mae"].to_list() == [4, 0]


def test_period_published_before_deadline_is_not_required():
    forecasts = [(name, period, 9, day) for name, day in (("early", 1), ("later", 6)) for period in (1, 2)]
    rules = {"rounds": [{"id": 1, "closes": make_day(7)}]}
    scores = forescore.score(make_published_tournament(forecasts, [(1, 10, 5), (2, 10, 8)], rules=rules))
    assert scores.select("periods", "counts").rows() == [(2, True), (1, True)]


@pytest.mark.parametrize(
    ("rules", "counts"),
    [
        (None, False),
        ({"rounds": [{"id": 1, "closes": make_day(7)}]}, True),
        ({"rounds": [{"id": 1, "closes": make_day(7)}], "scoring": {"vintage": "first"}}, False),
    ],
)
def test_nowcast_of_revision_counts_only_if_everyone_could_see_preliminary_value(rules, counts):
    tournament = make_published_tournament([("a", 1, 9, 6)], [(1, 9, 5), (1, 10, 8)], rules=rules)
    assert forescore.score(tournament)["counts"].to_list() == [counts]


def test_retracted_resolution_does_not_end_forecasting():
    tournament = make_published_tournament([("a", 1, 9, 6)], [(1, 3, 2), (1, None, 3), (1, 10, 8)])
    assert forescore.score(tournament)["mae"].to_list() == [1]


def test_time_averaging_stops_at_publication():
    tournament = make_timed_tournament([("a", 0.6, 0), ("a", 0.99, 5)])
    tournament = tournament.replace(observations=[{"question": "q", "value": "yes", "as_of": make_day(4)}])
    assert forescore.score(tournament).select("brier", "coverage").row(0) == approx((0.16, 0.4))
