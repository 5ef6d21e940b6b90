from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx

import forescore
from forescore import Tournament, benchmark_forecasts, score_benchmarks
from forescore.benchmarks import draws, statistical
from forescore.benchmarks.histories import iter_histories
from forescore.benchmarks.scores import format_history_warnings
from tests.factories import capture_input_error, get_column_by, make_day, make_series_tournament


def get_benchmark_values(tournament, names=None):
    return {
        name: rows["value"].to_list() for (name,), rows in benchmark_forecasts(tournament, names).group_by("forecaster")
    }


def test_plain_benchmarks_match_hand_calculation():
    actual = get_benchmark_values(
        make_series_tournament([1, 4, 3, 10], [0, 0, 0], {"a": [0, 0, 0]}, questions=[{"question": "q", "season": 2}])
    )
    assert {name: actual[name] for name in ("last-value", "historical-mean", "drift", "seasonal-naive")} == {
        "last-value": [10, 10, 10],
        "historical-mean": [4.5, 4.5, 4.5],
        "drift": [13, 16, 19],
        "seasonal-naive": [3, 10, 3],
    }
    assert actual["linear-trend"] == approx([11, 13.6, 16.2])


@given(
    st.lists(st.integers(-20, 20) | st.none(), min_size=3, max_size=10).filter(lambda h: len(set(h) - {None}) > 1),
    st.integers(1, 3),
)
def test_plain_benchmarks_count_steps_on_the_calendar(history, season):
    tournament = make_series_tournament(
        history, [0, 0], {"a": [0, 0]}, questions=[{"question": "q", "season": season, "step": 1}]
    )
    time, value = np.array([(n, v) for n, v in enumerate(history) if v is not None]).T
    target_times, actual = len(history) + np.arange(2), get_benchmark_values(tournament)
    assert actual["linear-trend"] == approx(np.polyval(np.polyfit(time, value, 1), target_times), abs=1e-9)
    assert actual["drift"] == approx(np.polyval(np.polyfit(time[[0, -1]], value[[0, -1]], 1), target_times), abs=1e-9)
    in_phase = [value[time % season == step % season] for step in target_times]
    assert actual.get("seasonal-naive", []) == [values[-1] for values in in_phase if len(values)]


def test_plain_and_statistical_benchmarks_equal_statsforecast():
    from statsforecast import models

    history = 10 + np.sin(np.arange(24) * np.pi / 2) + np.random.default_rng(0).normal(0, 0.2, 24).cumsum()
    actual = get_benchmark_values(
        make_series_tournament(history, [0] * 5, {"a": [0] * 5}, questions=[{"question": "q", "season": 4}]), "all"
    )
    reference_models = {
        "last-value": models.Naive(),
        "historical-mean": models.HistoricAverage(),
        "drift": models.RandomWalkWithDrift(),
        "seasonal-naive": models.SeasonalNaive(4),
        "theta": models.Theta(4),
        "ets": models.AutoETS(4),
        "arima": models.AutoARIMA(season_length=4),
    }
    for name, model in reference_models.items():
        assert actual[name] == approx(model.forecast(history, 5)["mean"], rel=1e-5), name


def test_statistical_benchmarks_report_missing_requirements(monkeypatch):
    tournament = make_series_tournament([1, 2], [3], {"a": [3]})
    assert format_history_warnings(tournament, "ets") == ["Too little history on 1 of 1 question for ets: q."]
    monkeypatch.setattr(statistical, "is_installed", lambda: False)
    assert "pip install statsforecast" in str(capture_input_error(score_benchmarks, tournament, "theta"))


def test_simulated_benchmarks_equal_exact_enumeration():
    history, observed = np.array([1.0, 4, 2, 8, 7, 3]), np.array([5.0, 9])
    tournament = make_series_tournament(history, observed, {"a": [4, 5]})
    changes = np.diff(history)
    slopes = [np.polyfit(range(i, j + 1), history[i : j + 1], 1)[0] for i, j in combinations(range(6), 2) if j - i >= 2]
    all_paths = {
        "resampled-history": [(a, b) for a in history for b in history],
        "random-walk": [(3 + a, 3 + a + b) for a in changes for b in changes],
        "interval-regression": [(3 + slope, 3 + 2 * slope) for slope in slopes],
    }
    table = score_benchmarks(tournament, "simulated", draws=200_000)
    beaten = get_column_by(
        forescore.against_benchmarks(tournament, "simulated", draws=200_000), "share_beaten", "benchmark"
    )
    for row in table.rows(named=True):
        errors = np.abs(all_paths[row["benchmark"]] - observed).mean(axis=1)
        mase = errors / np.abs(changes).mean()
        assert (row["mase"], row["sd"], row["upper"]) == approx(
            (mase.mean(), mase.std(), np.quantile(mase, 0.975, method="inverted_cdf")), rel=0.01
        )
        assert beaten[row["benchmark"]] == approx((errors > 2.5).mean(), abs=0.005)
    assert table.height == 3


def test_random_walk_includes_steps_after_the_history():
    rules = {"rounds": [{"id": 1, "history_through": 3}]}
    table = score_benchmarks(
        make_series_tournament([1, 2, 3, 50], [5], {"a": [5]}, rules=rules), "random-walk,interval-regression,drift"
    )
    assert table["mae"].to_list() == approx([0, 0, 0])


def test_draws_are_independent_of_other_questions(simulated):
    first = score_benchmarks(simulated, "simulated", draws=500, seed=4)
    fewer = simulated.replace(forecasts=simulated.pick(simulated.forecasts, "question=rents"))
    assert_frame_equal(score_benchmarks(fewer, "simulated", draws=500, seed=4), first.filter(question="rents"))
    assert not first.equals(score_benchmarks(simulated, "simulated", draws=500, seed=5))


@pytest.mark.parametrize("deadline", [make_day(5), None])
def test_benchmarks_ignore_future_values_and_later_revisions(deadline):
    history = list(np.random.default_rng(1).normal(size=16).cumsum())
    history[4] = None
    rules = {"rounds": [{"id": 1, "closes": deadline, "history_through": 15}]}
    original = make_series_tournament(history, [1, 2, 3], {"a": [0, 0, 0]}, rules=rules)
    known = original.observations.with_columns(as_of=make_day(1))
    original = original.replace(observations=known)
    unseen = pl.col("period").cast(pl.String).cast(int) > 15
    changed = [
        known.with_columns(pl.when(unseen).then(pl.col("value") + 1000).otherwise("value")),
        known.with_columns(pl.col("value") * -50, as_of=make_day(6)),
    ]
    if deadline:
        changed.append(pl.DataFrame({"question": "q", "period": "5", "value": 999.0, "as_of": make_day(6)}))
    altered = original.replace(
        observations=pl.concat([forescore.tournament.labels.decode_enums(part) for part in changed], how="diagonal")
    )

    assert not original.tasks["observed"].equals(altered.tasks["observed"])
    assert original.schedule["scale"].equals(altered.schedule["scale"])
    assert len(get_benchmark_values(original, "all")) == 8
    assert get_benchmark_values(original, "all") == get_benchmark_values(altered, "all")
    for name, simulator in draws.SIMULATORS.items():
        one, other = (
            simulator(s.history, s.times, 50, np.random.default_rng(0))
            for tournament in (original, altered)
            for s in draws.list_simulations(tournament, next(iter_histories(tournament)))
        )
        np.testing.assert_array_equal(one, other, name)


def test_base_rate_counts_only_earlier_outcomes():
    durations = {"a": (0, 2), "b": (0, 3), "c": (4, 6), "d": (7, 9)}
    questions = [
        {"question": q, "opens": make_day(o), "closes": make_day(c), "resolved_at": make_day(c)}
        for q, (o, c) in durations.items()
    ]
    forecasts = [{"forecaster": "x", "question": q, "probability": 0.5} for q in durations]
    outcomes = [
        {"question": q, "value": v, "as_of": None} for q, v in zip(durations, ("yes", "yes", "no", "no"), strict=True)
    ]
    tournament = Tournament(forecasts, outcomes, questions)
    assert get_column_by(benchmark_forecasts(tournament, "base-rate"), "probability", "question") == approx(
        {"a": 1 / 2, "b": 1 / 2, "c": 3 / 4, "d": 3 / 5}
    )
    revised = tournament.replace(observations=[*outcomes, {"question": "a", "value": "no", "as_of": make_day(5)}])
    assert get_column_by(benchmark_forecasts(revised, "base-rate"), "probability", "question") == approx(
        {"a": 1 / 2, "b": 1 / 2, "c": 3 / 4, "d": 2 / 5}
    )
    assert benchmark_forecasts(tournament.replace(questions=None))["probability"].to_list() == [0.5] * 4


def test_base_rate_of_a_binary_series_uses_its_history():
    observations = [{"question": "rain", "period": p, "value": v} for p, v in enumerate(["yes", "no", "no", "yes"])]
    tournament = Tournament([{"forecaster": "a", "question": "rain", "period": 3, "probability": 0.9}], observations)
    assert score_benchmarks(tournament).select("benchmark", "brier").rows() == [("base-rate", approx(0.6**2))]


# Per series: ln MASE of the historical mean, mean ln MASE of resampled history (both the paper's Table S8),
# and the mean MASE of its random walk.
PUBLISHED = {
    "eafric": (1.718, 1.713, 4.23), "easian": (0.932, 0.925, 5.93), "egend": (0.184, 0.381, 2.42),
    "iafric": (1.726, 1.725, 5.85), "iasian": (0.404, 0.410, 3.47), "igend": (0.241, 0.326, 3.37),
    "ideoldem": (1.348, 1.414, 2.89), "ideolrep": (1.845, 1.855, 5.44), "lifesat": (0.304, 0.998, 6.19),
    "negaffect": (1.453, 1.455, 3.80), "polar": (1.021, 1.091, 3.10), "posaffect": (0.310, 0.333, 2.31),
}  # fmt: skip


def test_benchmarks_match_published_values(collaborative):
    # The paper scales through March and takes May as the first step, so April is cut out of the calendar.
    month = collaborative.calendar["ordinal"].gather(collaborative.observations["period"].to_physical()) - (
        2020 * 12 + 3
    )
    observations = collaborative.observations.with_columns(period=month + (month < 0)).filter(
        month != 0, pl.col("question").is_in(list(PUBLISHED))
    )
    tournament = Tournament(None, observations, rules={"rounds": [{"id": 1, "periods": [1, 12]}]})
    table = score_benchmarks(tournament, draws=100_000)
    for question, (mean, resampled, walk) in PUBLISHED.items():
        rows = table.filter(question=question)
        assert np.log(get_column_by(rows, "mase", "benchmark")["historical-mean"]) == approx(mean, abs=0.001)
        assert np.log(get_column_by(rows, "geometric_mean", "benchmark")["resampled-history"]) == approx(
            resampled, abs=0.005
        )
        assert get_column_by(rows, "mase", "benchmark")["random-walk"] == approx(walk, rel=0.02)
    # The last value itself beats its own noisy walk.
    assert table.filter(question="lifesat", benchmark="last-value")["mase"][0] == approx(4.6, abs=0.05)
