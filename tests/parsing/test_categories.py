"""A category cell has one meaning in tournaments, models, indicators and coder agreement."""

import polars as pl
import pytest
from pytest import approx

import forescore
from forescore import Tournament, stats
from forescore.findings.coders import agreement
from forescore.parsing.cells import infer_type


def make_tournament(cohorts, rules=None):
    forecasts = [{"forecaster": name, "question": "NA", "value": 1, "observed": 2} for name in cohorts]
    return Tournament(
        forecasts, forecasters={"forecaster": list(cohorts), "cohort": list(cohorts.values())}, rules=rules
    )


@pytest.mark.parametrize("marker", ["NA", "N/A", "#N/A", "NaN", "NULL", "."])
def test_missing_marker_is_null_in_attributes_but_not_in_identifiers(marker):
    tournament = make_tournament({"a": "lay", "b": "none", "NA": marker})
    assert dict(tournament.forecasters.rows()) == {"a": "lay", "b": "none", "NA": None}
    assert tournament.questions["question"].to_list() == ["NA"]
    assert tournament.reading_notes == ("forecasters: markers such as NA or N/A are read as missing values in cohort.",)


@pytest.mark.parametrize(
    "rules",
    [
        {"standings": {"competing": {"cohort": "NA"}}},
        {"screening": [{"rule": "flagged", "attribute": "cohort", "values": ["Europe"], "where": {"cohort": ["NA"]}}]},
        {"screening": [{"rule": "flagged", "attribute": "cohort", "values": ["NA"]}]},
    ],
)
def test_marker_that_the_rules_select_stays_a_category(rules):
    tournament = make_tournament({"a": "Europe", "b": "NA", "c": "N/A"}, rules)
    assert tournament.forecasters["cohort"].to_list() == ["Europe", "NA", None]


def test_na_among_two_letter_codes_is_a_code_and_survives_saving(tmp_path):
    tournament = make_tournament({"a": "ZA", "b": "NA", "c": "N/A"})
    assert tournament.forecasters["cohort"].to_list() == ["ZA", "NA", None]
    assert any("'NA' is read as a code" in note for note in tournament.notes)
    assert forescore.load(forescore.save(tournament, tmp_path / "saved")) == tournament


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [(["3.1", "3.10", "3.2"], pl.String), (["3.1", "3.10", "3.25"], pl.Float64), (["0.5", "0.50"], pl.Float64)],
)
def test_section_numbers_stay_text_and_measurements_do_not(cells, dtype):
    assert infer_type(pl.Series(cells)).dtype == dtype


def test_section_numbers_are_distinct_in_agreement_and_filters():
    codes = agreement({"A": ["4.1", "4.10", "4.2"], "B": ["4.10", "4.10", "4.2"]})
    assert codes.select("agreement", "weighted_kappa").row(0) == (approx(2 / 3), None)
    rows = {"period": [2024] * 3, "topic": ["4.1", "4.10", "4.10"], "y": [1, 5, 7]}
    assert forescore.indicator(rows, "y", where="topic=4.10").series["value"].to_list() == [6]


def test_dot_is_a_missing_code():
    codes = agreement({"A": ["1", "2", ".", "3"], "B": ["1", "2", ".", "3"]})
    assert codes.select("n", "weighted_kappa").row(0) == (3, 1)


def test_model_reads_missing_markers_and_section_numbers():
    rows = {"topic": ["4.1", "4.1", "4.10", "4.10", ".", "NA"], "y": [1, 3, 7, 9, 50, 60]}
    model = forescore.model(pl.DataFrame(rows), "y ~ factor(topic)")
    assert (model.n, model.coefficients()["estimate"].to_list()) == (4, approx([2, 6]))


def test_whole_number_with_a_point_matches_its_level():
    codes = agreement({"A": ["1.0", "2.0", "3.0"], "B": ["1", "2", "3"]}, levels=[1, 2, 3])
    assert codes.select("agreement", "weighted_kappa").row(0) == (1, 1)
    rows = {"period": [2024] * 3, "age": ["1.0", "2.0", "2.0"], "y": [10, 0, 2]}
    margins = {"variable": ["age", "age"], "level": ["1", "2"], "share": [0.5, 0.5]}
    assert forescore.indicator(rows, "y", margins=margins).series["value"][0] == approx(5.5)


@pytest.mark.parametrize("weights", ["linear", "quadratic"])
def test_weighted_kappa_uses_the_distance_between_numbers(weights):
    first, second = [1, 2, 7, 7, 1, 2], [2, 1, 7, 7, 1, 2]
    power = 1 if weights == "linear" else 2
    observed = sum(abs(a - b) ** power for a, b in zip(first, second, strict=True)) / 6
    by_chance = sum(abs(a - b) ** power for a in first for b in second) / 36
    on_full_scale = stats.kappa(first, second, weights, levels=range(1, 8))
    assert on_full_scale.kappa == approx(1 - observed / by_chance)
    for cast in (int, str):
        result = stats.kappa([cast(a) for a in first], [cast(b) for b in second], weights)
        assert (result.kappa, result.se) == approx((on_full_scale.kappa, on_full_scale.se))
    assert agreement({"A": first, "B": second}, weights=weights)["weighted_kappa"][0] == approx(on_full_scale.kappa)
