import io

import numpy as np
import polars as pl
import pytest

import forescore
from forescore import Tournament, aggregate
from forescore.crowd.aggregation import get_crowd, score_forecasts
from forescore.scoring.loss_config import select_loss_config
from forescore.scoring.losses import compute_losses
from forescore.scoring.metrics import METRICS
from forescore.tournament.cohorts import get_cohorts
from tests.factories import get_column_by, make_day, make_timed_tournament

# Per form: the outcome, and the rows of a first and a second version.
FORMS = {
    "point": (3, [{"value": 9}], [{"value": 4}]),
    "binary": ("yes", [{"probability": 0.2}], [{"probability": 0.99}]),
    "choice": (
        "x",
        [{"option": "x", "probability": 0.0}, {"option": "y", "probability": 1.0}],
        [{"option": "x", "probability": 0.7}, {"option": "y", "probability": 0.3}],
    ),
    "quantile": (3, *([{"quantile": q, "value": q * scale} for q in (0.25, 0.5, 0.75)] for scale in (20, 5))),
    "sample": (3, *([{"sample": i, "value": i * scale} for i in (3, 1, 2)] for scale in (9, 2))),
    "cdf": (3, *([{"threshold": x, "probability": x / scale} for x in (1, 2, 4)] for scale in (20, 5))),
}
FORMS["point and quantile"] = (3, *(FORMS["point"][i] + FORMS["quantile"][i] for i in (1, 2)))
DESIGNS = {
    "timed": {"opens": 0, "closes": 10},
    "closed early": {"opens": 0, "closes": 20, "resolved_at": 10},
    "sealed": {"closes": 10},
    "spot": {"closes": 10, "spot_at": 5},
    "no deadline": {},
}


def make_unanimous_tournament(form, design="timed"):
    outcome, first, second = FORMS[form]
    rows = [
        {"question": "q", "forecaster": name, "made_at": make_day(day), **row}
        for name in "ABC"
        for day, version in ((0, first), (9.9, second))
        for row in version
    ]
    question = {"question": "q"} | {name: make_day(day) for name, day in DESIGNS[design].items()}
    return Tournament(rows, [{"question": "q", "value": outcome}], [question])


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("form", FORMS)
def test_identical_members_score_as_their_crowd(form, design):
    tournament = make_unanimous_tournament(form, design)
    members = forescore.score(tournament)
    metrics = [name for name in members.columns if name in METRICS]
    for forecasts in (aggregate(tournament), get_crowd(tournament).scorable):
        scores = score_forecasts(tournament, forecasts)
        assert scores.select(metrics).rows() == [pytest.approx(members.select(metrics).row(0))]


def test_aggregate_is_scored_over_time_after_renaming_and_a_csv_round_trip():
    tournament = make_unanimous_tournament("binary")
    forecasts = aggregate(tournament, "mean", where={"forecaster": ["A", "B"]})
    assert forecasts["probability"].to_list() == [0.99]
    forecasts = pl.read_csv(io.StringIO(forecasts.with_columns(forecaster=pl.lit("pair")).write_csv()))
    scores = score_forecasts(tournament, forecasts)
    assert get_column_by(scores, "brier") == {"pair": pytest.approx(0.99 * 0.8**2 + 0.01 * 0.01**2)}


def test_edited_aggregate_is_scored_by_its_own_values():
    tournament = make_unanimous_tournament("binary")
    edited = aggregate(tournament).with_columns(probability=0.5)
    assert score_forecasts(tournament, edited)["brier"].to_list() == [0.25]


def test_default_method_weights_by_recency_only_on_timed_questions():
    rows = [
        {"question": question, "forecaster": f"f{day}", "value": day, "made_at": make_day(day)}
        for question in ("sealed", "timed")
        for day in range(1, 10)
    ]
    questions = [{"question": "sealed", "opens": None}, {"question": "timed", "opens": make_day(0)}]
    tournament = Tournament(rows, None, [question | {"closes": make_day(10)} for question in questions])
    for forecasts in (aggregate(tournament), get_crowd(tournament).closing):
        assert get_column_by(forecasts, "value", "question") == {"sealed": 5, "timed": 7}
    assert aggregate(tournament, where="question=sealed").select("forecaster", "value").rows() == [("median", 5)]
    assert aggregate(tournament, "recency-median")["value"].to_list() == [7, 7]


def test_timeline_keeps_every_form_when_members_give_different_forms():
    rows = [
        {"forecaster": "A", "quantile": level, "value": 4 * level, "made_at": make_day(0)} for level in (0.25, 0.75)
    ]
    rows.append({"forecaster": "B", "value": 7, "made_at": make_day(5)})
    questions = [{"question": "q", "opens": make_day(0), "closes": make_day(10)}]
    tournament = Tournament([row | {"question": "q", "observed": 2} for row in rows], None, questions)
    expected = get_column_by(forescore.score(tournament), "wis")["A"]
    assert score_forecasts(tournament, get_crowd(tournament).scorable)["wis"].item() == pytest.approx(expected)


def test_crowd_losses_have_a_row_per_cohort_or_group():
    tournament = make_timed_tournament([("A", 0.2, 0), ("A", 1.0, 5), ("B", 0.6, 0), ("C", 0.8, 0)])
    tournament = tournament.replace(
        forecasters=pl.DataFrame({"forecaster": list("ABC"), "cohort": ["lay", "pro", "pro"]})
    )
    table = compute_losses(tournament, select_loss_config(tournament))
    by_cohort = get_crowd(tournament, get_cohorts(tournament)).compute_losses(table).rows
    assert get_column_by(by_cohort, "loss") == pytest.approx({"pro": 0.09, "lay": 0.32})
    by_group = get_crowd(tournament, {"last": np.array([2])}).compute_losses(table).rows
    assert by_group.select("role", "forecaster", "loss").rows() == [("aggregate", "last", pytest.approx(0.04))]


def test_crowd_is_empty_when_every_forecast_is_late():
    tournament = make_timed_tournament([("A", 0.2, 11)])
    crowd = get_crowd(tournament)
    assert crowd.closing.is_empty() and crowd.scorable.is_empty()
    assert crowd.compute_losses(compute_losses(tournament, select_loss_config(tournament))).all_rows.is_empty()
