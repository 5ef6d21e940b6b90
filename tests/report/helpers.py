"""Small tournaments for the report's tests, and assertions on a report."""

import re

import numpy as np
import polars as pl
import polars.selectors as cs

from forescore import Tournament
from forescore.report.kit import MAX_PANELS, Figure

NON_FINITE = re.compile(r"\b(nan|NaN|inf|null)\b|\bNone\b(?! of)")


def make_binary_tournament(probabilities, outcomes, **tables):
    """`probabilities` maps each forecaster to a probability per question."""
    rows = [
        {"forecaster": name, "question": f"q{index}", "probability": float(value), "observed": int(outcomes[index])}
        for name, values in probabilities.items()
        for index, value in enumerate(values)
    ]
    return Tournament(rows, **tables)


def make_quantile_tournament(quantiles, observed):
    """`quantiles` maps each forecaster to a value per level, on one question."""
    rows = [
        {"forecaster": name, "question": "q", "quantile": level, "value": value}
        for name, values in quantiles.items()
        for level, value in values.items()
    ]
    return Tournament(rows, [{"question": "q", "value": observed}])


def make_rolling_tournament(forecaster_count, question_count, round_count, rules=None):
    """Simulated walks, forecast one step ahead in each round. Each forecaster has a constant level of noise."""
    rng, history_length = np.random.default_rng(0), 6
    walks = rng.normal(size=(question_count, history_length + round_count)).cumsum(axis=1)
    question, period = np.indices(walks.shape).reshape(2, -1)
    observations = pl.DataFrame({"question": question, "period": period + 1, "value": walks.ravel()})
    forecaster, question, round = np.indices((forecaster_count, question_count, round_count)).reshape(3, -1)
    noise = rng.normal(size=len(round)) * (1 + forecaster / 4)
    forecasts = pl.DataFrame(
        {
            "forecaster": [f"Team {index}" for index in forecaster],
            "question": question,
            "round": round + 1,
            "period": history_length + round + 1,
            "value": walks[question, history_length + round] + noise,
        }
    )
    return Tournament(forecasts, observations, rules=rules)


def get_exhibits(report, kind):
    return {exhibit.name: exhibit for exhibit in report.exhibits if isinstance(exhibit, kind)}


def iter_spec_values(spec, key):
    """Yield every value of `key` in the nested `spec`."""
    if isinstance(spec, dict):
        yield from [spec[key]] if key in spec else []
        spec = list(spec.values())
    for part in spec if isinstance(spec, list) else []:
        yield from iter_spec_values(part, key)


def assert_well_formed(report):
    """Assert that all values are finite, and that every chart has rows, tooltips and the fields that it encodes."""
    assert not [text for text in report.texts if NON_FINITE.search(text)]
    for exhibit in report.exhibits:
        assert all(column.is_finite().all() for column in exhibit.table.select(cs.float())), exhibit.name
    for figure in get_exhibits(report, Figure).values():
        fields = {*figure.table.columns, *iter_spec_values(figure.chart, "as")}
        assert set(iter_spec_values(figure.chart, "field")) <= fields, figure.name
        assert figure.table.height and list(iter_spec_values(figure.chart, "tooltip")), figure.name
        assert len(figure.split_panels()) <= MAX_PANELS, figure.name
