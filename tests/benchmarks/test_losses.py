import pytest

from forescore import Tournament, against_benchmarks, score_benchmarks
from forescore.benchmarks.forecasts import list_default_benchmarks, list_reference_benchmarks
from forescore.benchmarks.losses import compute_benchmark_losses, select_best_benchmark
from forescore.benchmarks.scores import format_history_warnings
from forescore.scoring.loss_config import select_loss_config
from forescore.scoring.losses import compute_losses, reduce_losses
from tests.factories import get_column_by, make_day, make_series_tournament


def compute_default_benchmark_losses(tournament, names=None):
    return compute_benchmark_losses(compute_losses(tournament, select_loss_config(tournament)), tournament, names)


def make_rare_event_tournament(question_count=20, **tables):
    rows = [
        {"forecaster": "A", "question": f"q{index}", "probability": 0.4, "observed": "no" if index % 10 else "yes"}
        for index in range(question_count)
    ]
    return Tournament(rows, **tables)


def test_benchmark_losses_use_the_scale_of_the_table():
    table = compute_default_benchmark_losses(make_series_tournament([0, 2, 4], [6], {"A": [7]}))
    expected = {"last-value": 1, "historical-mean": 2, "drift": 0, "linear-trend": 0}
    assert get_column_by(table.rows, "loss") == pytest.approx(expected)
    assert select_best_benchmark(table) == "drift"


def test_best_benchmark_is_none_without_a_history():
    assert select_best_benchmark(compute_default_benchmark_losses(make_series_tournament([], [6], {"A": [7]}))) is None


def test_rare_events_are_judged_against_their_frequency():
    tournament = make_rare_event_tournament()
    table = compute_default_benchmark_losses(tournament, list_reference_benchmarks(tournament))
    expected = {"even-odds": 0.25, "hindsight-rate": 0.1 * (19 / 22) ** 2 + 0.9 * (3 / 22) ** 2}
    assert get_column_by(reduce_losses(table, ["forecaster"]), "loss") == pytest.approx(expected)
    assert select_best_benchmark(table) == "hindsight-rate"
    assert "hindsight-rate" not in list_reference_benchmarks(make_rare_event_tournament(9))


def test_base_rate_is_a_default_benchmark_only_with_earlier_outcomes():
    questions = [{"question": f"q{i}", "opens": make_day(2 * i), "resolved_at": make_day(2 * i + 1)} for i in range(20)]
    assert list_default_benchmarks(make_rare_event_tournament(questions=questions))[-1] == "base-rate"
    assert list_default_benchmarks(make_rare_event_tournament())[-1] == "even-odds"
    assert set(compute_default_benchmark_losses(make_rare_event_tournament(), ["base-rate"]).rows["loss"]) == {0.25}


def test_default_scores_name_even_odds_as_such():
    tournament = make_rare_event_tournament()
    for table in (score_benchmarks(tournament), score_benchmarks(tournament, "plain"), against_benchmarks(tournament)):
        assert table["benchmark"].unique().to_list() == ["even-odds"]
    assert "gives even odds, on 20 questions" in format_history_warnings(tournament, "base-rate")[0]


def test_against_benchmarks_uses_the_scales_and_questions_of_the_table():
    tournament = make_series_tournament([5, 5], [6], {"A": [6], "B": [8], "C": [10]})
    table = against_benchmarks(tournament, "last-value,random-walk").filter(forecaster="A")
    assert table.select("metric", "score", "benchmark_score", "share_beaten").rows() == [("scaled_mae", 0, 0.5, 1)] * 2
    assert against_benchmarks(tournament.replace(questions=[{"question": "q", "weight": 0}])).is_empty()


def test_against_benchmarks_compares_a_partial_entry_on_its_own_periods():
    rules = {"standings": {"incomplete": "shared-tasks"}}
    tournament = make_series_tournament([0, 1], [3, 13], {"A": [5, None], "B": [3, 9]}, rules=rules)
    table = against_benchmarks(tournament, "drift,random-walk")
    expected = [("A", 2, 1, 0)] * 2 + [("B", 2, 5.5, 1)] * 2
    assert table.select("forecaster", "score", "benchmark_score", "share_beaten").rows() == expected


def test_simulated_draws_are_independent_of_names_and_units():
    def simulate_mase(question, round, factor):
        values = [factor * value for value in (1, 4, 2, 8, 7, 3, 5)]
        observations = [{"question": question, "period": period, "value": value} for period, value in enumerate(values)]
        forecasts = [{"round": round, "question": question, "forecaster": "A", "period": 6, "value": 0}]
        return score_benchmarks(Tournament(forecasts, observations), "simulated", draws=20)["mase"].to_list()

    assert simulate_mase("a", "first", 1) == pytest.approx(simulate_mase("z", "second", 0.3048))
