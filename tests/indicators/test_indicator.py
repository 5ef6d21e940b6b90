import json
from datetime import datetime

import polars as pl
import pytest
from pytest import approx

from forescore import InputError, Tournament
from forescore.indicators import indicator
from tests.support import ROOT

FIXTURES = ROOT / "tests" / "stats" / "fixtures"
MARGINS = {
    "variable": ["sex", "sex", "age", "age", "age"],
    "level": ["F", "M", "young", "middle", "old"],
    "share": [0.51, 0.49, 30, 45, 25],
}
SEXES = {"variable": ["sex", "sex"], "level": ["f", "m"], "count": [1, 1]}


def compute_values(*arguments, **options):
    return dict(indicator(*arguments, **options).series.select("period", "value").rows())


def test_indicator_matches_hand_computed_weighted_means():
    rows = {
        "date": ["2020-02-03", "2020-01-31 23:59", "2020-01-05", "2020-01-09"],
        "x": [7, 1, 5, None],
        "w": [2, 3, 1, 9],
    }
    result = indicator(rows, "x", every="month", weight="w", question="warmth")
    assert result.series.rows() == [("warmth", "2020-01", 2, 2, 1.6), ("warmth", "2020-02", 7, 1, 1)]
    assert result.notes == ("Left out 1 of 4 rows, with no x (1).",)


@pytest.mark.parametrize(
    ("every", "expected"),
    [
        (None, {"2019-12-31": 1, "2020-01-05": 3, "2020-04-01": 8}),
        ("week", {"2019-12-30": 2, "2020-03-30": 8}),
        ("quarter", {"2019-Q4": 1, "2020-Q1": 3, "2020-Q2": 8}),
        ("year", {"2019": 1, "2020": 5.5}),
    ],
)
@pytest.mark.parametrize(
    "dates",
    [
        ["31/12/2019", "5/1/2020 9:30", "1/4/2020"],
        ["Dec 31, 2019", "2020-01-05T23:00:00-05:00", "1 April 2020"],
        [datetime.fromisoformat(day) for day in ("2019-12-31", "2020-01-05 08:00", "2020-04-01")],
    ],
)
def test_indicator_groups_dates_into_periods(dates, every, expected):
    assert compute_values({"Date": dates, "x": [1, 3, 8]}, "x", every=every) == expected


def test_indicator_sorts_integer_periods_and_reads_yes_as_one():
    assert list(compute_values({"wave": [10, 9, 9], "x": ["Yes", "no", "yes"]}, "x", period="wave").items()) == [
        ("9", 0.5),
        ("10", 1),
    ]


def test_raked_means_and_gaps_match_r_survey():
    r_results = json.loads((FIXTURES / "r.json").read_text())["raked"]
    options = {"weight": "base", "margins": MARGINS}
    series = indicator(FIXTURES / "survey.csv", "warmth", **options).series
    assert series["value"].to_list() == approx([month["mean"] for month in r_results.values()])
    weights = [pl.Series(month["weights"]) for month in r_results.values()]
    assert series["effective_n"].to_list() == approx([w.sum() ** 2 / (w**2).sum() for w in weights])
    gaps = compute_values(FIXTURES / "survey.csv", "warmth", between=("sex", "f", "m"), **options)
    assert gaps == approx({name: month["by_sex"][0] - month["by_sex"][1] for name, month in r_results.items()})


def test_dated_margin_applies_until_next():
    rows = {"month": ["2018-06", "2019-12", "2020-01"] * 2, "sex": list("fffmmm"), "x": [1, 1, 1, 0, 0, 0]}
    margins = {
        "period": [2020, 2020, 2019, 2019],
        "variable": ["Sex"] * 4,
        "level": list("fmfm"),
        "count": [3, 1, 2, 3],
    }
    assert compute_values(rows, "x", margins=margins) == approx({"2018-06": 0.4, "2019-12": 0.4, "2020-01": 0.75})


def test_polls_are_weighted_by_size_rating_and_frequency():
    polls = {
        "month": ["2020-01"] * 4,
        "house": ["Daily", "daily", "Rare", "New"],
        "size": [1000, 3000, 500, 1000],
        "grade": ["C", "C", "A", None],
        "support": [40, 44, 50, 46],
    }
    result = indicator(polls, "support", sample_size="size", rating="grade", pollster="house")
    # Weights: 1000 x 2 / 2, 3000 x 2 / 2, 500 x 4, and 1000 x the lowest rating.
    assert result.series["value"][0] == approx((40 * 1 + 44 * 3 + 50 * 2 + 46 * 2) / 8)
    assert "without a rating (1)" in result.notes[0]


def test_indicator_computes_gaps_between_groups_and_columns():
    rows = {
        "period": [1, 1, 1, 1, 2, 2, 3],
        "party": list("RRDIRDR"),
        "a": [90, 80, 10, 50, 5, 95, 1],
        "b": [85] * 7,
    }
    result = indicator(rows, "a", between=("party", "R", "D"))
    assert result.series.select("value", "n").rows() == [(75, 3), (-90, 2)]
    assert result.notes == ("No value for 3: no usable row of one of the groups.",)
    assert compute_values(rows, "a", between=("party", "R", "D"), absolute=True) == {"1": 75, "2": 90}
    assert compute_values(rows, "a", minus="b", where="party=R", absolute=True) == {"1": 0, "2": 80, "3": 84}


def test_lexicon_scores_mean_word_weight():
    lexicon = {
        "term": ["Good", "can't", "happ*", "happen*", ":)", "_intercept", "not bad"],
        "weight": [2, -1, 3, 0, 5, 10, 1],
    }
    texts = ["GOOD, good day!", "I can’t be happy", "it happens :)", "goodness", "...", None]
    result = indicator({"period": range(6), "post": texts}, "post", lexicon=lexicon)
    assert result.series["value"].to_list() == approx([10 + 4 / 3, 10 + 2 / 4, 10 + 5 / 3, 10])
    assert "'not bad'" in result.notes[0] and "no post (2)" in result.notes[1]


@pytest.mark.parametrize("span", [("2019-10", "2019-12"), (2019, 2019), ("2019-Q4", "Dec 2019")])
def test_standardize_uses_reference_span_only(span):
    rows = {"month": ["2018-12", "2019-10", "2019-11", "2019-12", "2020-01"], "x": [0, 2, 4, 6, 10]}
    assert list(compute_values(rows, "x", standardize=span).values()) == approx([-2, -1, 0, 1, 3])


def test_indicator_series_is_valid_observations_table():
    series = indicator(FIXTURES / "survey.csv", "warmth").series
    forecasts = {"forecaster": ["a"], "question": ["warmth"], "period": ["2020-03"], "value": [0.0]}
    assert Tournament(forecasts, series).tasks["observed"].to_list() == [series["value"][-1]]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"x": ["1", "2", "many"]}, {}, "row 4, column x: 'many' is not"),
        ({"month": ["2020-01", "soon", "2020-01"]}, {}, "row 3, column month"),
        ({"month": ["1/2/2020"] * 3}, {}, "1/2/2020"),
        ({"month": ["2020-01", "2020-01-05", "2020-01"]}, {}, "different kinds"),
        ({"year": [2020] * 3}, {}, "which column holds the period"),
        ({}, {"every": "week"}, "does not fall in one week"),
        ({}, {"weight": "wieght"}, "no column 'wieght'"),
        ({"w": [1, -1, 1]}, {"weight": "w"}, "row 3, column w: A weight cannot be negative"),
        ({"w": [0, 0, None]}, {"weight": "w"}, "Every row has"),
        ({}, {"absolute": True}, "Only a gap"),
        ({}, {"between": ("sex", "f", "x")}, "No sex is 'x'"),
        ({}, {"standardize": ("2021-01", "2021-12")}, "runs from 2020-01"),
        ({"sex": list("fff")}, {"margins": SEXES}, "Period 2020-01: No row has sex = m, which is 50.0%"),
        ({"sex": list("fmx")}, {"margins": SEXES}, "row 4, column sex: The margins have no level 'x'"),
        ({}, {"margins": SEXES | {"share": [0.5, 0.3]}}, "shares of sex add up to 0.8"),
        ({}, {"margins": SEXES | {"level": ["f", "F"]}}, "'F' is given twice"),
        ({"age": ["young", "middle", "old"]}, {"margins": MARGINS}, "does not converge.*sex and age"),
        ({}, {"lexicon": {"word": ["a", "A"], "weight": [1, 2]}}, "'a' has two weights"),
    ],
)
def test_indicator_rejects_invalid_input(changes, options, message):
    with pytest.raises(InputError, match=message):
        indicator({"month": ["2020-01"] * 3, "sex": list("ffm"), "x": [1, 2, 3]} | changes, "x", **options)


def test_indicator_command_reads_spreadsheet_csv(cli, tmp_path):
    text = "Umfrage März\r\n\r\nDate;Party;Score\r\n13.01.2020;Grüne;1,5\r\n02.01.2020; SPD ;4,0\r\n;;\r\n"
    (tmp_path / "rows.csv").write_bytes(text.encode("cp1252"))
    result = cli(
        "indicator",
        tmp_path / "rows.csv",
        "score",
        "--every",
        "month",
        "--between",
        "party",
        "grüne",
        "SPD",
        "--format",
        "json",
    )
    assert json.loads(result.out) == [
        {"question": "score", "period": "2020-01", "value": -2.5, "n": 2, "effective_n": 2}
    ]
