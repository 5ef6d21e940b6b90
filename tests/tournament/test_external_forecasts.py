"""Forecasts from outside a tournament, and single forecasts, get the same checks as a forecasts file."""

import polars as pl
import pytest

from forescore import Tournament
from forescore.tournament.external_forecasts import validate_external_forecasts
from forescore.tournament.validation import constraints
from tests.factories import capture_input_error

BINARY = {"round": "1", "forecaster": "x", "question": "rain", "probability": 0.7}
NUMBER = {"round": "2", "forecaster": "x", "question": "rate", "period": "2024-03", "value": 5.0}
CHOICE = {"round": "1", "forecaster": "x", "question": "colour", "option": "red", "probability": 0.5}


@pytest.fixture(scope="module")
def tournament():
    observations = [{"question": "rate", "period": f"2024-0{month}", "value": 5.0} for month in (1, 2, 3)]
    return Tournament([BINARY, NUMBER, CHOICE, CHOICE | {"option": "blue"}], observations)


def test_own_forecasts_are_returned_unchanged(tournament):
    shuffled = tournament.forecasts.reverse().cast(pl.String).with_columns(members=3)
    assert validate_external_forecasts(tournament, shuffled).equals(tournament.forecasts)


def test_cells_are_parsed_by_their_question(tournament):
    rows = validate_external_forecasts(tournament, [NUMBER | {"period": "Mar-24", "value": "5.4%"}])
    assert rows.select("period", "value").rows() == [("2024-03", 5.4)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([BINARY | {"probability": 70}], "Probabilities run from 0 to 1"),
        ([BINARY, BINARY], "row 3: There is a second forecast"),
        ([BINARY | {"round": None}], "no column 'round'"),
        ([BINARY | {"round": "2"}], "Round 2 does not ask 'rain'"),
        ([BINARY | {"question": "rainn"}], "Did you mean 'rain'?"),
        ([BINARY | {"period": "2024-03"}], "'rain' has no periods"),
        ([BINARY | {"probability": None, "value": 0.7}], "is a binary question"),
        ([NUMBER | {"period": None}], "this row has no period"),
        ([NUMBER | {"value": float("inf")}], "not a finite number"),
        ([NUMBER | {"quantile": 0.1}, NUMBER | {"quantile": 0.9, "value": 4.0}], "falls from 5.0"),
        ([CHOICE], "add up to 0.5"),
        ([CHOICE, CHOICE | {"option": "green"}], "'green' is not an option"),
        ([{"question": "rain", "probability": 0.5}], "no column 'forecaster'"),
    ],
)
def test_invalid_forecasts_are_rejected(tournament, rows, message):
    assert message in str(capture_input_error(validate_external_forecasts, tournament, rows))


def test_periods_outside_the_tournament_cause_a_warning(tournament):
    with pytest.warns(UserWarning, match="such as 2030-01"):
        rows = validate_external_forecasts(tournament, [NUMBER, NUMBER | {"period": "2030-01"}])
    assert rows.height == 1


@pytest.mark.parametrize(
    ("probabilities", "is_valid"), [([0.17] * 6, True), ([0.33] * 3, True), ([0.5, 0.52], False), ([0.053] * 20, False)]
)
def test_option_totals_have_one_tolerance(probabilities, is_valid):
    rows = [CHOICE | {"option": f"o{index}", "probability": p} for index, p in enumerate(probabilities)]
    normalized = constraints.normalize_probabilities(probabilities)
    if is_valid:
        assert sum(normalized) == pytest.approx(1)
        assert Tournament(rows).forecasts.height == len(rows)
    else:
        assert normalized is None
        assert "add up to" in str(capture_input_error(Tournament, rows))


def test_cdf_may_exceed_one_by_floating_point_error():
    rows = [
        {"forecaster": "a", "question": "q", "threshold": t, "probability": p} for t, p in ((1, 0.5), (2, 1 + 2e-16))
    ]
    assert Tournament(rows).forecasts["probability"].to_list() == [0.5, 1]


def test_find_decreases_allows_ties():
    assert constraints.find_decreases([1, 1, 0.5, 2, 1]) == [2, 4]
