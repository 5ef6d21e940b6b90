"""Benchmarks over many rounds of one series, whose histories share rows."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import norm

from forescore import Tournament, benchmark_forecasts, score_benchmarks
from tests.factories import make_day

SEASON = 3


def make_rolling_tournament(is_revised):
    """Two simulated series with gaps. Each round asks for two periods, and each value is revised two days later."""
    rng = np.random.default_rng(0)
    observations = [
        {"question": question, "period": period, "value": value + revision * rng.normal()}
        | ({"as_of": make_day(period + 2 * revision)} if is_revised else {})
        for question, offset in (("large", 1e9), ("small", 0))
        for period, value in enumerate(offset + rng.normal(size=20).cumsum())
        for revision in range(2 if is_revised else 1)
        if period not in (3, 9)
    ]
    rounds = [{"id": day, "closes": make_day(day + 0.5), "periods": [day + 1, day + 2]} for day in range(7, 17)]
    forecasts = [
        {"round": each["id"], "question": question, "forecaster": "A", "period": period, "quantile": level, "value": 0}
        for each in rounds
        for question in ("large", "small")
        for period in each["periods"]
        for level in (0.5, 0.9)
    ]
    questions = [{"question": question, "season": SEASON} for question in ("large", "small")]
    return Tournament(forecasts, observations, questions, rules={"rounds": rounds})


def compute_textbook_forecasts(time, value, target):
    """Return by benchmark the point and standard deviation, from one history alone."""
    offset, value = value[0], value - value[0]
    count, steps, changes, spans = len(time), target - time[-1], np.diff(value), np.diff(time)
    drift, line = value[-1] / np.ptp(time), np.polyfit(time, value, 1)
    drift_variance = ((changes - drift * spans) ** 2 / spans).sum() / (count - 2)
    line_variance = ((value - np.polyval(line, time)) ** 2).sum() / (count - 2)
    leverage = 1 / count + (target - time.mean()) ** 2 / (count * time.var())
    by_time = dict(zip(time, value, strict=True))
    seasonal_changes = np.array([by_time[each] - by_time[each - SEASON] for each in time if each - SEASON in by_time])
    in_phase = time[time % SEASON == target % SEASON][-1]
    moments = {
        "last-value": (value[-1], (changes**2 / spans).mean() * steps),
        "historical-mean": (value.mean(), value.var(ddof=1) * (1 + 1 / count)),
        "drift": (value[-1] + drift * steps, drift_variance * steps * (1 + steps / np.ptp(time))),
        "linear-trend": (np.polyval(line, target), line_variance * (1 + leverage)),
        "seasonal-naive": (by_time[in_phase], (seasonal_changes**2).mean() * (target - in_phase) / SEASON),
    }
    return {name: (offset + point, np.sqrt(variance)) for name, (point, variance) in moments.items()}


@pytest.mark.parametrize("is_revised", [False, True])
def test_running_sums_equal_the_textbook_formulas_on_each_history(is_revised):
    tournament = make_rolling_tournament(is_revised)
    rows = benchmark_forecasts(tournament, forms=["quantile"]).drop_nulls("quantile")
    assert rows.height == 10 * 2 * 2 * 2 * 5
    histories = tournament.history.partition_by("round", "question", as_dict=True)
    for row in rows.iter_rows(named=True):
        history = histories[row["round"], row["question"]]
        time, value = history["period"].cast(pl.String).cast(int).to_numpy(), history["value"].to_numpy()
        point, deviation = compute_textbook_forecasts(time, value, int(row["period"]))[row["forecaster"]]
        assert row["value"] == pytest.approx(point + deviation * norm.ppf(row["quantile"]), abs=1e-5, rel=0)


@pytest.mark.parametrize("is_revised", [False, True])
def test_simulated_benchmarks_equal_those_of_one_round_alone(is_revised):
    tournament = make_rolling_tournament(is_revised)
    scores = score_benchmarks(tournament, "simulated", draws=200)
    for round in ("10", "16"):
        rules = {"rounds": [{"id": round, "closes": make_day(int(round) + 0.5)}]}
        forecasts = tournament.forecasts.filter(round=round)
        alone = Tournament(forecasts, tournament.observations, tournament.questions, rules=rules)
        assert_frame_equal(score_benchmarks(alone, "simulated", draws=200), scores.filter(round=round))


def test_benchmark_memory_is_linear_in_rounds_and_history():
    def measure_peak(round_count):
        periods = np.arange(2 * round_count)
        observations = pl.DataFrame({"question": "q", "period": periods, "value": np.sin(periods)})
        target_periods = periods[round_count:]
        forecasts = pl.DataFrame(
            {"round": target_periods, "question": "q", "forecaster": "A", "period": target_periods, "value": 0.0}
        )
        tournament = Tournament(forecasts, observations)
        tracemalloc.start()
        assert score_benchmarks(tournament, "plain,interval-regression", draws=2).height == 6 * round_count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    measure_peak(5)
    assert measure_peak(1000) < 15 * measure_peak(100)
