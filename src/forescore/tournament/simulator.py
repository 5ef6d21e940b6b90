"""Simulated tournaments with known parameters: each forecaster's skill, and the effects of cohorts and methods."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from forescore.errors import InputError
from forescore.tournament.core import Tournament

SERIES_TEMPLATES = [
    ("life-satisfaction", "Life satisfaction", "points out of 10", 6.5, 0.04),
    ("consumer-confidence", "Consumer confidence", "index", 100.0, 1.6),
    ("unemployment", "Unemployment", "% of the labour force", 6.0, 0.09),
    ("trust-in-science", "Trust in science", "% who trust", 68.0, 0.8),
    ("remote-work", "Days worked from home", "% of paid days", 28.0, 0.5),
    ("polarisation", "Political polarisation", "percentage points", 55.0, 1.0),
    ("rents", "Median rent", "per month", 1250.0, 9.0),
    ("cycling", "Trips by bicycle", "thousands a day", 310.0, 6.0),
]
EVENT_TITLES = [
    "the central bank raises its rate", "the rail strike is called off", "turnout passes 60%",
    "the housing bill passes", "the summer sets a heat record", "the new tram line opens on time",
    "the coalition survives its budget", "inflation falls under 3%", "the trade deal is signed",
    "the reservoir falls under half", "the home side reaches the final", "the minimum wage is raised",
    "the airport expansion is approved", "electric cars outsell petrol ones", "the census is postponed",
    "the probe lands safely",
]  # fmt: skip
METHODS = ("intuition", "hybrid", "data-driven")
FIRST_MONTH, HISTORY_MONTHS, HORIZON_MONTHS, SECOND_ROUND_OFFSET = 2021 * 12, 36, 12, 6  # in months
OPENING_TIME = datetime(2024, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Simulation:
    """A simulated tournament, and the parameters that generated it.

    `skill` has each forecaster's `cohort`, `method`, `individual_effect` and total `log_error`: a
    forecast is the best possible one plus noise whose size is proportional to exp(`log_error`). `chances`
    has the probability with which each binary question resolved yes.
    """

    tournament: Tournament
    skill: pl.DataFrame
    chances: pl.DataFrame


def simulate(
    seed: int = 0,
    *,
    teams: int = 40,
    lay: int = 80,
    series: int = 8,
    binary: int = 16,
    rounds: int = 2,
    participation: float = 0.7,
    skill_sd: float = 0.35,
    cohort_effect: float = 0.45,
    method_effect: float = -0.3,
    update_effect: float = -0.1,
    shock: float = 0.6,
) -> Simulation:
    """Simulate teams and lay people who forecast monthly series and binary questions.

    Effects are on the logarithm of a forecast's noise: `cohort_effect` for lay people, `method_effect` for
    data-driven teams (half for hybrid ones), `update_effect` for entries updated in round 2. `skill_sd`
    is the spread between forecasters, and `shock` the standard deviation of unpredictable steps.
    `participation` is the probability that a forecaster answers a question. Binary questions belong to round 1.
    """
    if (
        teams < 1
        or min(lay, series, binary) < 0
        or not series + binary
        or rounds not in (1, 2)
        or not 0 < participation <= 1
    ):
        raise InputError(
            "This tournament cannot be simulated.",
            "It needs `teams` >= 1, `series` + `binary` >= 1, `rounds` of 1 or 2, and `participation` in (0, 1].",
        )
    forecaster_rng, series_rng, binary_rng = np.random.default_rng(seed).spawn(3)
    forecasters = _simulate_forecasters(forecaster_rng, teams, lay, skill_sd, cohort_effect, method_effect)
    rounds = rounds if series else 1
    numbers = _simulate_series(series_rng, forecasters, series, rounds, participation, update_effect, shock)
    events, chances = _simulate_binary_questions(binary_rng, forecasters, binary, participation)
    tables: dict[str, Any] = {
        name: pl.concat([part[name] for part in (numbers, events) if name in part], how="diagonal_relaxed")
        for name in numbers
    }
    spans = [
        {
            "id": str(n + 1),
            "periods": [_format_month(HISTORY_MONTHS + first), _format_month(HISTORY_MONTHS + HORIZON_MONTHS - 1)],
            "closes": OPENING_TIME + timedelta(days=14 + 182 * n),
        }
        for n, first in enumerate((0, SECOND_ROUND_OFFSET)[:rounds])
    ]
    rules = {
        "name": "Society in a year",
        "description": "Every person, forecast and outcome here is simulated.",
        "simulated": True,
        "rounds": spans,
        "standings": {"competing": {"cohort": "scientist"}},
        "analysis": {
            "compare": ["cohort", "method"] if lay else ["method"],
            "covariates": ["team_size", "published", "confidence"],
        },
    }
    marked_events = (
        pl.DataFrame({"period": [_format_month(HISTORY_MONTHS + 4)], "label": ["General election"]}) if series else None
    )
    tournament = Tournament(
        **tables, forecasters=forecasters.drop("individual_effect", "log_error"), events=marked_events, rules=rules
    )
    return Simulation(
        tournament, forecasters.select("forecaster", "cohort", "method", "individual_effect", "log_error"), chances
    )


def _format_month(step: int) -> str:
    year, month = divmod(FIRST_MONTH + step, 12)
    return f"{year}-{month + 1:02}"


def _simulate_forecasters(
    rng: np.random.Generator,
    teams: int,
    lay: int,
    skill_sd: float,
    cohort_effect: float,
    method_effect: float,
) -> pl.DataFrame:
    is_team = np.arange(teams + lay) < teams
    method, individual_effect = rng.permutation(teams + lay) % len(METHODS), rng.normal(0, skill_sd, teams + lay)
    names = [
        f"{prefix} {n + 1:0{max(len(str(count)), 2)}}"
        for prefix, count in (("Team", teams), ("Lay", lay))
        for n in range(count)
    ]
    table = pl.DataFrame(
        {
            "forecaster": names,
            "cohort": np.where(is_team, "scientist", "lay"),
            "method": np.array(METHODS)[method],
            "team_size": 1 + rng.poisson(1.0, teams + lay),
            "published": rng.random(teams + lay) < 0.35,
            "individual_effect": individual_effect,
            "log_error": individual_effect + np.where(is_team, method_effect * method / 2, cohort_effect),
        }
    )
    return table.with_columns(
        pl.when(pl.col("cohort") == "scientist").then(pl.col(name)) for name in ("method", "team_size", "published")
    )


def _simulate_series(
    rng: np.random.Generator,
    forecasters: pl.DataFrame,
    count: int,
    rounds: int,
    participation: float,
    update_effect: float,
    shock: float,
) -> dict[str, pl.DataFrame]:
    """Simulate random walks whose drift changes predictably at the horizon, and noisy forecasts of them."""
    templates = [
        SERIES_TEMPLATES[n]
        if n < len(SERIES_TEMPLATES)
        else (f"series-{n + 1}", f"Series {n + 1}", "index", 100.0, 1.0)
        for n in range(count)
    ]
    questions = pl.DataFrame(
        templates,
        {
            "question": pl.String,
            "title": pl.String,
            "unit": pl.String,
            "level": pl.Float64,
            "size": pl.Float64,
        },
        orient="row",
    )
    level, size = (questions[name].to_numpy()[:, None] for name in ("level", "size"))
    is_future = np.arange(HISTORY_MONTHS + HORIZON_MONTHS) >= HISTORY_MONTHS
    expected = rng.normal(0, 0.15, (count, 1)) + rng.normal(0, 0.45, (count, 1)) * is_future
    steps = expected + rng.normal(0, 1, (count, HISTORY_MONTHS + HORIZON_MONTHS)) * np.where(is_future, shock, 1)
    truth = level + size * steps.cumsum(axis=1)
    months = pl.Series([_format_month(step) for step in range(HISTORY_MONTHS + HORIZON_MONTHS)])

    def simulate_paths(forecaster: np.ndarray, question: np.ndarray, first: int, effect: float) -> np.ndarray:
        horizons = np.arange(1, HORIZON_MONTHS - first + 1)
        spread = np.exp(forecasters["log_error"].to_numpy()[forecaster] + effect)[:, None]
        noise = rng.normal(0, 0.6, (len(forecaster), 1)) * horizons + rng.normal(
            0, 0.5, (len(forecaster), len(horizons))
        ).cumsum(axis=1)
        return truth[question, HISTORY_MONTHS + first - 1, None] + size[question] * (
            expected[question, -1:] * horizons + spread * noise
        )

    def build_tables(
        round: str, forecaster: np.ndarray, question: np.ndarray, values: np.ndarray
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        entries = pl.DataFrame(
            {
                "forecaster": forecasters["forecaster"].gather(forecaster),
                "question": questions["question"].gather(question),
            }
        ).with_columns(round=pl.lit(round))
        periods = np.tile(np.arange(-values.shape[1], 0), len(forecaster))
        rows = entries[np.arange(len(forecaster)).repeat(values.shape[1])].with_columns(
            period=months.gather(periods), value=values.ravel().round(3)
        )
        return rows, entries.with_columns(confidence=rng.integers(1, 8, len(forecaster)))

    forecaster, question = np.nonzero(rng.random((forecasters.height, count)) < participation)
    values = simulate_paths(forecaster, question, 0, 0)
    parts = [build_tables("1", forecaster, question, values)]
    if rounds == 2:
        is_returning = (forecasters["cohort"] == "scientist").to_numpy()[forecaster]
        forecaster, question, carried = (
            forecaster[is_returning],
            question[is_returning],
            values[is_returning, SECOND_ROUND_OFFSET:],
        )
        is_updated = (rng.random(forecasters.height) < 0.6)[forecaster]
        rows, entries = build_tables(
            "2",
            forecaster,
            question,
            np.where(
                is_updated[:, None], simulate_paths(forecaster, question, SECOND_ROUND_OFFSET, update_effect), carried
            ),
        )
        parts.append(
            (
                rows,
                entries.with_columns(
                    update=pl.Series(np.where(is_updated, "updated", "carried over"), dtype=pl.String)
                ),
            )
        )
    observed = np.indices(truth.shape).reshape(2, -1)
    return {
        "forecasts": pl.concat(part[0] for part in parts),
        "entries": pl.concat([part[1] for part in parts], how="diagonal"),
        "observations": pl.DataFrame(
            {
                "question": questions["question"].gather(observed[0]),
                "period": months.gather(observed[1]),
                "value": truth.ravel().round(3),
            }
        ),
        "questions": questions.drop("level", "size").with_columns(kind=pl.lit("number")),
    }


def _simulate_binary_questions(
    rng: np.random.Generator, forecasters: pl.DataFrame, count: int, participation: float
) -> tuple[dict[str, pl.DataFrame], pl.DataFrame]:
    """Simulate questions with staggered openings, and forecasts whose noise decreases towards the close."""
    day = 86_400_000_000
    logit = rng.normal(-0.3, 1.8, count)
    chance = 1 / (1 + np.exp(-logit))
    opens = int(OPENING_TIME.timestamp() * 1e6) + day * (np.arange(count) * 270 // max(count, 1))
    duration = day * rng.integers(30, 90, count)
    instant = pl.Datetime("us", "UTC")
    titles = [EVENT_TITLES[n].capitalize() if n < len(EVENT_TITLES) else f"Event {n + 1} happens" for n in range(count)]
    questions = pl.DataFrame(
        {
            "question": [f"event-{n + 1}" for n in range(count)],
            "title": titles,
            "opens": opens,
            "closes": opens + duration,
            "resolved_at": opens + duration,
        },
        {
            "question": pl.String,
            "title": pl.String,
            "opens": pl.Int64,
            "closes": pl.Int64,
            "resolved_at": pl.Int64,
        },
    ).with_columns(pl.col("opens", "closes", "resolved_at").cast(instant), kind=pl.lit("binary"))

    forecaster, question = np.nonzero(rng.random((forecasters.height, count)) < participation)
    entries = pl.DataFrame(
        {"forecaster": forecasters["forecaster"].gather(forecaster), "question": questions["question"].gather(question)}
    ).with_columns(round=pl.lit("1"))
    entry = np.arange(len(forecaster)).repeat(1 + rng.poisson(0.8, len(forecaster)))
    forecaster, question, time_fraction = forecaster[entry], question[entry], rng.beta(1, 2, len(entry))
    noise = (
        rng.normal(0, 1, len(entry))
        * np.exp(forecasters["log_error"].to_numpy()[forecaster])
        * (1 - 0.4 * time_fraction)
    )
    probability = 1 / (1 + np.exp(-(logit[question] * (0.6 + 0.4 * time_fraction) + noise)))
    made_at = opens[question] + (duration[question] * time_fraction).astype(np.int64) // 1_000_000 * 1_000_000
    forecasts = entries[entry].with_columns(
        probability=probability.round(2).clip(0.01, 0.99), made_at=pl.Series(made_at).cast(instant)
    )
    tables = {
        "forecasts": forecasts.unique(["forecaster", "question", "made_at"], keep="first", maintain_order=True),
        "entries": entries.with_columns(confidence=rng.integers(1, 8, entries.height)),
        "observations": questions.select("question", value=(rng.random(count) < chance).astype(float)),
        "questions": questions,
    }
    return tables, questions.select("question", chance=chance)
