from math import log

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from forescore import Tournament, leaderboard
from tests.factories import get_column_by


def make_event_tournament(probabilities, **options):
    """Return a tournament of events that all happen, from each forecaster's probability per question number."""
    rows = [
        {"forecaster": name, "question": f"q{number}", "probability": float(probability), "observed": "yes"}
        for name, answers in probabilities.items()
        for number, probability in answers.items()
    ]
    return Tournament(rows, **options)


@pytest.mark.parametrize("metric", ["brier", "log"])
def test_certainty_on_one_question_does_not_win(metric):
    bystanders = {f"c{index}": {1: 0.6} for index in range(5)}
    tournament = make_event_tournament(
        {"bold": {1: 1, 2: 0, 3: 0}, "sound": dict.fromkeys((1, 2, 3), 0.8)} | bystanders
    )
    ranks = get_column_by(leaderboard(tournament, metric), "rank")
    assert ranks["sound"] < ranks["bold"]


def test_adjusted_brier_score_allows_for_easy_questions():
    answers = {"easy only": {1: 0.8}, "both": {1: 0.9, 2: 0.4}}
    board = leaderboard(make_event_tournament(answers), "brier", benchmarks="none")
    assert board["forecaster"].to_list() == ["both", "easy only"]
    assert board["score"].to_list() == approx([0.185, 0.04])
    assert board["adjusted_score"].to_list() == approx([0.185, 0.215])


@given(st.integers(0, 10_000), st.integers(2, 8), st.integers(2, 8), st.sampled_from([0.4, 1]))
def test_adjusted_brier_score_equals_least_squares(seed, forecaster_count, question_count, share):
    rng = np.random.default_rng(seed)
    is_answered = rng.random((forecaster_count, question_count)) < share
    is_answered[0] = is_answered[:, 0] = True
    forecaster, question = np.nonzero(is_answered)
    probability, weights = rng.random(len(forecaster)), rng.integers(1, 4, question_count)
    tournament = Tournament(
        {"forecaster": forecaster, "question": question, "probability": probability, "observed": [1] * len(question)},
        questions={"question": np.arange(question_count), "weight": weights},
    )
    design, roots = (
        np.c_[np.eye(forecaster_count)[forecaster], np.eye(question_count)[question]],
        np.sqrt(weights[question]),
    )
    effects = np.linalg.lstsq(design * roots[:, None], (1 - probability) ** 2 * roots)[0]
    expected = effects[:forecaster_count] + np.average(effects[forecaster_count:], weights=weights)
    board = leaderboard(tournament, "brier").filter(role="entrant").sort(pl.col("forecaster").cast(int))
    assert board["adjusted_score"].to_list() == approx(expected, abs=1e-10)
    if share == 1:
        assert board["adjusted_score"].to_list() == approx(board["score"].to_list())


def test_question_answered_alone_adds_nothing_to_the_total_or_mean():
    board = leaderboard(make_event_tournament({"a": {1: 0.8, 2: 0.9}, "b": {1: 0.4}}))
    assert board.select("forecaster", "score", "mean", "n").row(0) == (
        "a",
        approx(100 * log(2)),
        approx(100 * log(2)),
        2,
    )


@pytest.mark.parametrize("metric", [None, "baseline"])
def test_benchmark_does_not_lead_by_answering_more(metric):
    levels = {"good": 0.85, "bad": 0.1, "worse": 0.05}
    answers = {f"{name}{first}": {first: p, (first + 1) % 6: p} for name, p in levels.items() for first in range(6)}
    answers["brief"] = {0: 0.55}
    tournament = make_event_tournament(answers, rules={"standings": {"min_share": 0}})
    order = leaderboard(tournament, metric, benchmarks="base-rate")["forecaster"].to_list()
    assert set(order[: order.index("base-rate")]) == {name for name in answers if name.startswith(("good", "brief"))}


@pytest.mark.parametrize(("probability", "expected"), [(0.55, "a base-rate b"), (0.45, "base-rate a b")])
def test_benchmark_is_ordered_by_accuracy_in_a_small_group(probability, expected):
    tournament = make_event_tournament({"a": {1: probability}, "b": {1: 0.01}})
    assert leaderboard(tournament, benchmarks="base-rate")["forecaster"].to_list() == expected.split()


def test_leaderboard_compares_people_with_each_other_when_nobody_competes():
    probabilities = {"A": 0.2, "B": 0.8}
    forecasts = [
        {"forecaster": name, "question": "q", "probability": p, "observed": "yes"} for name, p in probabilities.items()
    ]
    forecasters = [{"forecaster": name, "cohort": "lay"} for name in probabilities]
    rules = {"standings": {"competing": {"cohort": "team"}}}
    table = leaderboard(Tournament(forecasts, forecasters=forecasters, rules=rules))
    assert table["forecaster"].to_list() == ["B", "even-odds", "A"]
    assert table["rank"].count() == 0
    assert table["score"][0] == approx(100 * np.log(4))
