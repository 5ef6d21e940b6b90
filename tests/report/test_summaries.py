"""The descriptive summaries: benchmarks, crowds, bands and distributions of losses."""

import statistics

import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import forescore
from forescore import Tournament
from forescore.findings.messages.summaries import describe_benchmark_wins
from forescore.findings.summaries.aggregate_comparison import compare_crowds_with_members
from forescore.findings.summaries.benchmark_wins import count_benchmark_wins
from forescore.findings.summaries.forecast_bands import (
    compute_bands,
    compute_direction_accuracy,
    compute_probability_bands,
    get_observed_series,
)
from forescore.findings.summaries.score_distribution import build_histogram, summarize_scores
from tests.factories import get_column_by, make_series_tournament, make_timed_tournament
from tests.report.helpers import make_binary_tournament


def test_benchmark_wins_exclude_ties():
    # The errors of the benchmarks are 1 for the last value, 2 for the mean, and 0 for drift and trend.
    tournament = make_series_tournament([1, 2, 3], [4], {"tie": [3], "near": [3.5], "far": [9], "exact": [4]})
    (wins,) = count_benchmark_wins(tournament)
    expected = {"last-value": 2, "historical-mean": 3, "drift": 0, "linear-trend": 0}
    assert get_column_by(wins.counts, "wins", "benchmark") == expected
    assert (wins.unit_count, wins.beat_all_count) == (4, 0)


def test_benchmark_wins_equal_a_naive_count(collaborative):
    rows = forescore.score_benchmarks(collaborative, "plain").select("round", "question", "benchmark", "mase").rows()
    limits = {row[:3]: row[3] for row in rows}
    entries = forescore.score(collaborative).filter("competing", "counts").select("round", "question", "mase").rows()
    (wins,) = count_benchmark_wins(collaborative)
    for name, compared, count in wins.counts.rows():
        expected = [mase * (1 + 1e-9) < limits[round, question, name] for round, question, mase in entries]
        assert (count, compared) == (sum(expected), len(expected))


def test_benchmark_wins_count_entrants_for_probabilities():
    # A beats even odds on two questions of three, but not on average.
    (wins,) = count_benchmark_wins(make_binary_tournament({"A": [0.6, 0.6, 0.05], "B": [0.6] * 3}, [1, 1, 1]))
    assert (wins.unit_count, wins.beat_all_count) == (2, 1)


def test_benchmark_wins_on_rare_events_use_the_overall_rate():
    tournament = make_binary_tournament({"A": [0.3] * 40, "B": [0.4] * 40}, [1, *[0] * 9] * 4)
    (wins,) = count_benchmark_wins(tournament)
    first_clause, second_clause = describe_benchmark_wins(wins, False).split("; ")
    assert first_clause.startswith("0 of 2 entrants had a better Brier score than “hindsight-rate” (the overall rate")
    assert second_clause.startswith("2 of 2 entrants beat “even-odds”")


def test_crowd_comparison_matches_a_manual_calculation():
    # The members' errors are 8, 1 and 4, and that of their median is 1.
    (comparison,) = compare_crowds_with_members(make_series_tournament([0, 1], [10], {"A": [2], "B": [11], "C": [14]}))
    assert comparison.summarize_gaps().select("median", "members", "beaten").row(0) == approx((4, 3, 2))
    assert comparison.compute_crowd_loss("entrants") == approx(1)


def test_crowd_loss_matches_the_acx_reference(acx):
    assert compare_crowds_with_members(acx)[0].compute_crowd_loss("entrants") == approx(0.165457, abs=1e-6)


def test_lay_crowd_matches_the_collaborative_reference(collaborative):
    (comparison,) = compare_crowds_with_members(collaborative)
    assert statistics.geometric_mean(comparison.crowds.filter(cohort="lay")["loss"]) == approx(2.27, abs=0.005)
    assert comparison.compare_other_crowds("scientist").filter(rival="lay")["median"].item() > 1


def test_crowd_of_identical_members_beats_none_of_them():
    tournament = make_timed_tournament([(name, p, day) for name in "ABC" for p, day in ((0.5, 0), (1.0, 8))])
    (comparison,) = compare_crowds_with_members(tournament)
    assert comparison.summarize_gaps().select("median", "beaten").row(0) == approx((0, 0))
    assert comparison.compute_crowd_loss("entrants") == approx(0.2)


def test_bands_and_direction_match_a_manual_calculation():
    forecasts = {name: [value, value] for name, value in zip("ABCDE", range(3, 8), strict=True)}
    tournament = make_series_tournament([1, 2, 3], [5, 9], forecasts)
    assert compute_bands(tournament).select("median", "lower", "upper").rows() == [(5, 4, 6)] * 2
    accuracy = compute_direction_accuracy(tournament)
    assert (accuracy.inside_count, accuracy.band_count, accuracy.correct_count, accuracy.change_count) == (1, 2, 1, 1)
    assert accuracy.largest_miss["period"] == "5"


def test_bands_use_the_forecasts_active_at_the_close():
    tournament = make_timed_tournament([("A", 0.1, 0), ("A", 0.8, 5), ("B", 0.6, 1), ("C", 0.0, 1, 4)], outcome="no")
    bands = compute_probability_bands(tournament)
    assert bands.select("median", "forecasts", "outcome_probability").row(0) == approx((0.7, 2, 0.3))


def test_observed_series_uses_the_scored_vintage():
    observations = [
        {"question": "q", "period": period, "value": value, "as_of": as_of}
        for period, value, as_of in ((1, 1, "2024-01-01"), (2, 3.8, "2024-02-01"), (2, 3.7, "2024-03-01"))
    ]
    forecasts = [{"forecaster": "A", "question": "q", "period": 2, "value": 3}]
    tournament = Tournament(forecasts, observations, rules={"scoring": {"vintage": "first"}})
    assert get_observed_series(tournament, tournament.questions["question"])["value"].to_list() == [1, 3.8]


def test_score_distribution_keeps_a_perfect_forecast_unfloored():
    tournament = make_series_tournament([0, 1], [10], {"A": [10], "B": [11], "C": [13], "D": [18]})
    assert summarize_scores(tournament)[0].entrant_losses["loss"].to_list() == [0, 1, 3, 8]


@given(st.lists(st.floats(0, 2), min_size=1, max_size=50))
def test_histogram_includes_every_loss(losses):
    bins = build_histogram(pl.DataFrame({"loss": losses}).with_columns(cohort=pl.lit("all")))
    assert bins["forecasters"].sum() == len(losses)
    assert bins["start"].min() - 1e-9 <= min(losses) <= max(losses) < bins["end"].max()
