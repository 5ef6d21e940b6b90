"""Simulated tournaments for the crowd tests."""

import numpy as np
import polars as pl

from forescore import Tournament
from tests.factories import make_day


def make_binary_tournament(get_probability, questions=8, members=200, seed=0, **tables):
    """Return binary questions that resolve yes. `get_probability(rng, elapsed)` takes times from 0 to 1."""
    rng = np.random.default_rng(seed)
    elapsed = rng.random((questions, members))
    forecasts = pl.DataFrame(
        {
            "question": np.arange(questions).repeat(members),
            "forecaster": np.tile(np.arange(members), questions),
            "probability": get_probability(rng, elapsed).ravel(),
            "made_at": [make_day(100 * share) for share in elapsed.ravel()],
            "observed": "yes",
        }
    )
    rows = [{"question": index, "opens": make_day(0), "closes": make_day(100)} for index in range(questions)]
    return Tournament(forecasts, questions=rows, **tables)


def draw_noise(rng, elapsed):
    return rng.beta(3, 2, elapsed.shape)


def make_distribution_tournament(form, members=6, periods=2, seed=0):
    """Return one series forecast with normal distributions, as `quantile`, `sample` or `threshold` rows."""
    from scipy.stats import norm

    rng, rows = np.random.default_rng(seed), []
    for member in range(members):
        for period in range(3, 3 + periods):
            distribution = norm(rng.normal(10, 2), rng.uniform(1, 2))
            cells = {
                "quantile": [{"quantile": p, "value": distribution.ppf(p)} for p in (0.05, 0.25, 0.5, 0.75, 0.95)],
                "sample": [{"sample": i, "value": x} for i, x in enumerate(distribution.rvs(7, rng))],
                "threshold": [{"threshold": x, "probability": distribution.cdf(x)} for x in range(0, 21, 2)],
            }[form]
            key = {"question": "q", "forecaster": f"m{member}", "period": period, "made_at": make_day(member)}
            rows += [key | cell for cell in cells]
    observations = [{"question": "q", "period": 1 + i, "value": 7 + 2 * i} for i in range(2 + periods)]
    return Tournament(rows, observations)
