"""Simulated tournaments whose true effects are known, for `verdicts.py`.

Arrays have the axes [sample, forecaster, question, round, horizon]. A sample is one draw of the forecasters' skill
and noise, with the questions, outcomes, attributes and participation fixed. The tournament is one sample, and the
true value of a claim about these questions is the same statistic averaged over many others.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit

import forescore

HISTORY_LENGTH, HORIZON_COUNT, ROUND_STEP = 24, 4, 2  # so successive rounds share two periods
SCENARIOS = ("none", "varying", "real")
# The mean effects of the scenario `real`, on the logarithm of the error or the log odds of a probability's error.
EFFECTS = {"cohort": 0.5, "benchmark": 0.5, "round": 0.5, "horizon": 0.5, "trait": 0.5, "side": 0.2}
TRUTH_SAMPLE_COUNT, POPULATION_DRAW_COUNT = 60, 400


@dataclass(frozen=True)
class Design:
    """With `has_selection`, the second cohort and the third approach forecast only horizon 1, on easier questions."""

    cohort_sizes: tuple[int, int] = (15, 15)
    question_count: int = 10
    round_count: int = 2
    participation: float = 1.0
    has_selection: bool = False
    has_heavy_tails: bool = False
    second_cohort_spread: float = 1.0
    is_binary: bool = False


DESIGNS = {
    "balanced": Design(),
    "sparse": Design((25, 25), 16, participation=0.25),
    "selection": Design(has_selection=True),
    "many rounds": Design((8, 8), 2, 32),
    "heavy tails": Design(has_heavy_tails=True),
    "unequal": Design((36, 4), second_cohort_spread=2),
    "probabilities": Design(question_count=16, participation=0.7, is_binary=True),
}


class Simulation:
    """One draw of a design. In the scenario `none` no question differs from another and nothing has an effect.

    In `varying` every effect varies between questions and rounds, around zero. In `real` it does so around EFFECTS.
    `offset` is added to every entrant's log error.
    """

    def __init__(self, design, scenario, offset, rng):
        self.design, self.scenario, self.rng = design, scenario, rng
        forecaster_count = sum(design.cohort_sizes)
        self.shape = (forecaster_count, design.question_count, design.round_count, HORIZON_COUNT)
        self.cohort = np.repeat([0, 1], design.cohort_sizes)
        self.method = rng.permutation(np.arange(forecaster_count) * 10 // forecaster_count // 4)  # 40%, 40% and 20%
        self.published = rng.permutation(np.arange(forecaster_count) < forecaster_count // 3)
        self.log_side_error = rng.normal(size=self.shape[:3])
        self._draw_series()
        self._draw_effects(offset)
        self._draw_participation()

    def _draw_series(self):
        _, question_count, round_count, _ = self.shape
        origins = HISTORY_LENGTH - 1 + ROUND_STEP * np.arange(round_count)
        self.periods = origins[:, None] + np.arange(1, HORIZON_COUNT + 1)
        steps = self.rng.normal(size=(question_count, self.periods.max() + 1))
        if self.design.is_binary:
            self.series, self.scale = (steps > 0).astype(float), np.ones(self.shape[1:3])
            self.benchmark_loss = np.full(self.shape[1:], 0.25)
            return
        if self.scenario == "none":  # the last value then has the same MASE on every question and in every round
            steps[:, :HISTORY_LENGTH] /= np.abs(steps[:, 1:HISTORY_LENGTH]).mean(axis=1, keepdims=True)
            steps[:, HISTORY_LENGTH:] = 1
        steps *= np.exp(self.rng.normal(size=(question_count, 1)))
        self.series = steps.cumsum(axis=1)
        self.scale = np.abs(steps[:, 1:]).cumsum(axis=1)[:, origins - 1] / origins
        self.benchmark_loss = (
            np.abs(self.series[:, self.periods] - self.series[:, origins, None]) / self.scale[..., None]
        )

    def _draw_noise(self, *shape):
        return self.rng.standard_t(3, shape) / 1.2 if self.design.has_heavy_tails else self.rng.normal(size=shape)

    def _draw_variation(self, sd):
        """Return an effect per question and round. A question's successive rounds have a correlation of 0.5."""
        values = self._draw_noise(*self.shape[1:3])
        for index in range(1, values.shape[1]):
            values[:, index] = 0.5 * values[:, index - 1] + np.sqrt(0.75) * values[:, index]
        return values * (0 if self.scenario == "none" else sd)

    def _draw_effects(self, offset):
        effects = EFFECTS if self.scenario == "real" else dict.fromkeys(EFFECTS, 0)
        trend = np.linspace(0.5, -0.5, self.design.round_count)
        self.level = self._draw_variation(0.8 if self.design.is_binary else 0.25) + effects["round"] * trend
        if not self.design.is_binary:  # entrants share the benchmark's luck
            self.level = self.level + np.log(self.benchmark_loss.mean(axis=-1))
        self.cohort_gap = effects["cohort"] + self._draw_variation(0.25)
        horizon_gap = effects["horizon"] + self._draw_variation(0.25)
        by_entry = (
            offset
            - effects["benchmark"]
            + self.level
            + (self.cohort - self.cohort.mean())[:, None, None] * self.cohort_gap
            + (self.published - self.published.mean())[:, None, None] * effects["trait"]
            + self.log_side_error * effects["side"]
        )
        self.systematic = by_entry[..., None] + horizon_gap[..., None] * np.repeat([-0.5, 0.5], HORIZON_COUNT // 2)

    def _draw_participation(self):
        probability = np.full(self.shape[:3], self.design.participation)
        is_selective = ((self.cohort == 1) | (self.method == 2)) & self.design.has_selection
        difficulty_rank = (self.level + 1e-9 * self.rng.random(self.level.shape)).argsort(axis=0).argsort(axis=0)
        probability[is_selective] = np.where(difficulty_rank < self.design.question_count / 2, 0.9, 0.3)
        self.mask = np.repeat((self.rng.random(probability.shape) < probability)[..., None], HORIZON_COUNT, axis=-1)
        self.mask[is_selective, ..., 1:] = False

    def draw_losses(self, sample_count):
        """Return the scaled absolute errors, or Brier scores, of every forecaster on every task."""
        forecaster_count, question_count, round_count, _ = self.shape
        noise = (
            0.3 * self._draw_noise(sample_count, forecaster_count, 1, 1)
            + 0.2 * self._draw_noise(sample_count, forecaster_count, question_count, 1)
            + 0.4 * self._draw_noise(sample_count, forecaster_count, question_count, round_count)
        )
        noise *= np.where(self.cohort == 1, self.design.second_cohort_spread, 1)[:, None, None]
        if self.design.has_heavy_tails:  # a misplaced decimal point in one entry in fifty
            noise += np.log(100) * (self.rng.random(noise.shape) < 0.02)
        log_error = self.systematic + noise[..., None] + 0.3 * self.rng.normal(size=(sample_count, *self.shape))
        return expit(log_error) ** 2 if self.design.is_binary else np.exp(log_error.clip(-20, 20))

    def compute_truths(self, sample_count):
        """Return the effects on these questions, on the scale of the findings' models."""
        losses, is_entry, is_complete = self.draw_losses(sample_count), self.mask[..., 0], self.mask[..., -1]

        def transform(values):
            mean = values.mean(axis=-1)
            return mean if self.design.is_binary else np.log(mean)

        def average(values, is_included):
            return values.mean(axis=0)[is_included].mean()

        y, early, late = transform(losses), transform(losses[..., :2]), transform(losses[..., 2:])
        cells = (
            [(slice(0, 1), is_entry), (slice(1, None), is_complete)]
            if self.design.has_selection
            else [(slice(None), is_entry)]
        )
        benchmark_gaps = [
            (transform(losses[..., horizons]) - transform(self.benchmark_loss[..., horizons])).mean(axis=0)[is_included]
            for horizons, is_included in cells
        ]
        span = self.design.round_count // 4 or 1
        rescaled = late[..., :-1] + np.log(self.scale[:, :-1] / self.scale[:, 1:])
        truths = {
            "benchmarks": np.concatenate(benchmark_gaps).mean(),
            "horizons": average(late - early, is_complete),
            "rounds": y[..., -span:].mean() - y[..., :span].mean(),
            "updating": average(early[..., 1:] - rescaled, is_entry[..., 1:] & is_complete[..., :-1]),
        }
        if self.design.is_binary:
            side = (self.log_side_error * (y - y.mean(axis=(0, 1)))).mean() / self.log_side_error.var()
            return truths | {
                "cohorts": self._estimate_partial_gap(y, self.cohort, self.published),
                "traits": self._estimate_partial_gap(y, self.published, self.cohort),
                "side forecasts": side * np.log(2),
                "questions": y.mean(axis=(0, 1, 3)),
            }
        effects = EFFECTS if self.scenario == "real" else dict.fromkeys(EFFECTS, 0)
        return truths | {
            "cohorts": self.cohort_gap.mean(),
            "traits": effects["trait"],
            "side forecasts": effects["side"] * np.log(2),
            "questions": y.mean(axis=(0, 1, 3)),
        }

    @staticmethod
    def _estimate_partial_gap(y, attribute, other):
        predictors = np.column_stack([attribute, other, np.ones(len(other))])
        return np.linalg.lstsq(predictors, y.mean(axis=(0, 2, 3)), rcond=None)[0][0]

    def _build_keys(self, forecaster, question, round):
        return pl.DataFrame({"round": round + 1, "question": question, "forecaster": forecaster}).cast(pl.String)

    def build_side_errors(self):
        is_entry = self.mask[..., 0]
        keys = self._build_keys(*np.nonzero(is_entry))
        return keys.with_columns(side_question=pl.lit("side"), side_error=np.exp(self.log_side_error[is_entry]))

    def build_tournament(self):
        rng, design, forecaster_count = self.rng, self.design, self.shape[0]
        forecaster, question, round, horizon = np.nonzero(self.mask)
        period, losses = self.periods[round, horizon], self.draw_losses(1)[0][self.mask]
        observed = self.series[question, period]
        if design.is_binary:
            answer = {"probability": np.abs(observed - np.sqrt(losses))}
        else:
            answer = {"value": observed + losses * self.scale[question, round] * rng.choice([-1, 1], len(losses))}
        keys = self._build_keys(forecaster, question, round)
        entries = keys.filter(horizon == 0)
        series_index, series_period = np.nonzero(np.ones_like(self.series))
        observations = pl.DataFrame(
            {"question": series_index.astype(str), "period": series_period, "value": self.series.ravel()}
        )
        plan = {
            "covariates": ["published", "team_size", "confidence"],
            "benchmarks": ["even-odds" if design.is_binary else "last-value"],
        }
        return forescore.Tournament(
            keys.with_columns(period=period, **answer),
            observations,
            None,
            {
                "forecaster": np.arange(forecaster_count).astype(str),
                "cohort": np.array(["first", "second"])[self.cohort],
                "method": np.array(["model", "intuition", "hybrid"])[self.method],
                "published": self.published,
                "team_size": 1 + rng.poisson(1, forecaster_count),
            },
            entries.with_columns(
                confidence=rng.integers(1, 8, entries.height),
                update=rng.choice(["updated", "carried over"], entries.height, p=[0.7, 0.3]),
            ),
            rules={
                "analysis": plan,
                "standings": {"incomplete": "shared-tasks" if design.has_selection else "exclude"},
            },
        )


def _average_truths(design, scenario, offset):
    rng = np.random.default_rng(0)
    truths = [Simulation(design, scenario, offset, rng).compute_truths(2) for _ in range(POPULATION_DRAW_COUNT)]
    return {name: float(np.mean([each[name] for each in truths])) for name in truths[0]}


@cache
def calibrate_design(design, scenario):
    """Return the offset that makes entrants equal the benchmark, and the true effects on questions in general."""
    if scenario == "real":
        offset, _ = calibrate_design(design, "varying")
        return offset, _average_truths(design, scenario, offset)
    offset, slope = 0.0, 0.25 if design.is_binary else 1.0
    for _ in range(3 if design.is_binary else 1):  # Newton's method; on the scale of logarithms one step is exact
        truths = _average_truths(design, scenario, offset)
        offset -= truths["benchmarks"] / slope
    return offset, dict.fromkeys(truths, 0.0)  # the other effects are zero by symmetry
