"""What `check` says about a valid tournament."""

from datetime import date

import pytest

import forescore
from forescore import Tournament
from forescore.findings.diagnostics import list_diagnostics, list_scoring_caveats
from forescore.findings.outliers import find_outliers
from tests.factories import make_series_tournament

POINT = {"forecaster": "a", "question": "q", "period": 3, "value": 1.0}
OBSERVATIONS = [{"question": "q", "period": period, "value": period} for period in (1, 2, 3)]


def make_point_tournament(values, outcome=None):
    return make_series_tournament([1, 2], [outcome], {f"f{index}": [value] for index, value in enumerate(values)})


@pytest.mark.parametrize("outcome", [None, 100])
@pytest.mark.parametrize(("value", "text"), [(110_000, "110,000"), (0.11, "0.110")])
def test_check_names_likely_slip(cli, tmp_path, outcome, value, text):
    directory = forescore.save(make_point_tournament([95, 100, 100, 120, value], outcome), tmp_path / "saved")
    output = cli("check", directory).out
    assert f"Likely slip: f4 forecast {text} on q (round 1, period 3), where the median forecast is 100." in output
    assert output.count("Likely slip") == 1


@pytest.mark.parametrize("values", [[95, 100, 105, 900], [-3, -1, 0.01, 2, 4], [0, 100, 101, 102], [1, 1000]])
def test_find_outliers_accepts_plausible_disagreement(values):
    assert find_outliers(make_point_tournament(values)).is_empty()


def test_find_outliers_uses_middle_of_quantiles():
    rows = [
        {"forecaster": name, "question": "q", "quantile": level, "value": value * factor}
        for name, factor in (("a", 1), ("b", 1.1), ("c", 0.9), ("d", 1000))
        for level, value in ((0.01, 0.001), (0.5, 10), (0.99, 900))
    ]
    assert find_outliers(Tournament(rows)).select("forecaster", "value").rows() == [("d", 10_000)]


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ({"forecasts": None}, "There are no forecasts"),
        ({"forecasts": None, "observations": OBSERVATIONS}, "There are no forecasts"),
        (
            {
                "forecasts": None,
                "observations": OBSERVATIONS[:2],
                "rules": {"rounds": [{"id": 1, "periods": [3, 4], "closes": date(2024, 1, 1)}]},
            },
            "Not resolved yet: 1 question (q).",
        ),
        ({"forecasts": [POINT]}, "Not resolved yet: 1 question (q)."),
        (
            {"forecasts": [POINT | {"forecaster": f"f{period}", "period": period} for period in (1, 2, 3)]},
            "Without a period that half the entries give: 1 question (q).",
        ),
    ],
)
def test_commands_explain_tournament_without_scores(cli, tmp_path, tables, expected):
    directory = forescore.save(Tournament(**tables), tmp_path / "saved")
    assert expected in cli("check", directory).out
    assert cli("score", directory).code == cli("score", directory, "--by-period").code == 0


def test_scoring_caveats_do_not_name_screened_forecasters():
    rules = {"screening": [{"rule": "incomplete"}]}
    tournament = make_series_tournament([1, 2], [3], {"kept": [3, 4], "screened": [3]}, rules=rules)
    assert any("screened on q" in note for note in list_diagnostics(tournament))
    assert list_scoring_caveats(tournament) == ["Provisional, with periods still to be observed: 1 question (q)."]
