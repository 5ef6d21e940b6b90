"""Deadlines and names in the rules."""

import subprocess
import sys
from dataclasses import replace
from datetime import date

import pytest

import forescore
from forescore import Tournament
from forescore.scoring.metrics import METRICS
from tests.factories import capture_input_error, get_column_by, make_series_tournament

TIMES = {"morning": "2024-06-15 09:00", "last second": "2024-06-15 23:59:59", "midnight": "2024-06-16 00:00"}


def make_dated_rows(times):
    return [
        {"forecaster": name, "question": "q", "value": 1, "made_at": time, "observed": 0}
        for name, time in times.items()
    ]


@pytest.mark.parametrize("timezone", ["UTC", "America/New_York"])
@pytest.mark.parametrize(
    ("round_rules", "question"),
    [
        ({"closes": date(2024, 6, 15)}, {}),
        ({"closes": "2024-06-15"}, {}),
        ({}, {"closes": "2024-06-15"}),
        ({}, {"closed_at": date(2024, 6, 15)}),
    ],
)
def test_date_deadline_includes_that_day_after_save_and_load(tmp_path, timezone, round_rules, question):
    rules = {"timezone": timezone, "rounds": [{"id": 1, **round_rules}]}
    tournament = Tournament(make_dated_rows(TIMES), questions=[{"question": "q", **question}], rules=rules)
    loaded = forescore.load(forescore.save(tournament, tmp_path / "saved"))
    assert loaded == tournament
    assert get_column_by(forescore.score(loaded), "counts") == {"morning": True, "last second": True, "midnight": False}


def test_explicit_midnight_deadline_excludes_that_day():
    tournament = Tournament(make_dated_rows(TIMES), rules={"rounds": [{"id": 1, "closes": "2024-06-15T00:00:00"}]})
    assert not forescore.score(tournament)["counts"].any()


def test_maximum_date_deadline_does_not_overflow():
    rules = {"timezone": "America/New_York", "rounds": [{"id": 1, "closes": date.max}]}
    assert forescore.score(Tournament(make_dated_rows(TIMES), rules=rules))["counts"].all()


def test_deadline_and_forecast_times_share_timezone_database():
    # Recent databases keep Vancouver on daylight time in this winter, and older ones do not.
    times = {"iso": "2026-12-15 23:30:00", "words": "15 Dec 2026 23:30", "late": "2026-12-16 00:15:00"}
    rules = {"timezone": "America/Vancouver", "rounds": [{"id": 1, "closes": "2026-12-15T23:59:00"}]}
    scores = forescore.score(Tournament(make_dated_rows(times), rules=rules))
    assert get_column_by(scores, "counts") == {"iso": True, "words": True, "late": False}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"crowd": {"method": "meen"}}, "`crowd.method`: There is no aggregator 'meen'. Did you mean 'mean'?"),
        ({"standings": {"metric": "mse"}}, "`standings.metric`: There is no metric 'mse'"),
        ({"standings": {"metric": "bias"}}, "does not rank"),
        ({"analysis": {"metric": "mse"}}, "`analysis.metric`: There is no metric 'mse'"),
        ({"analysis": {"benchmarks": "lastvalue"}}, "Did you mean 'last-value'?"),
    ],
)
def test_rules_reject_unknown_names(rules, message):
    assert message in str(capture_input_error(Tournament, None, rules=rules))


def test_rules_accept_metric_registered_at_run_time(monkeypatch):
    monkeypatch.setitem(METRICS, "squared", replace(METRICS["mae"], name="squared", rule=lambda f, y: (f - y) ** 2))
    tournament = make_series_tournament([1, 2], [3], {"a": [6]}, rules={"standings": {"metric": "squared"}})
    assert forescore.leaderboard(tournament, benchmarks="none")["score"].to_list() == [9]


def test_package_import_does_not_load_registries():
    code = "import sys, forescore; print(sorted({'polars', 'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
