"""`forescore model` and `forescore agreement`, and the functions behind them."""

import io
import json

import pandas as pd
import polars as pl
import pytest
from pytest import approx

import forescore
from forescore import InputError, stats
from forescore.findings.any_model import model
from forescore.findings.coders import agreement
from tests.stats.assertions import assert_columns
from tests.stats.conftest import FIXTURES

SCORES = FIXTURES / "scores.csv"
FORMULA = "y ~ cohort + hours + (1 | forecaster)"


@pytest.mark.parametrize("df", [[], ["--df", "satterthwaite"]])
def test_model_json_has_criterion_coefficients_and_tests(cli, r_results, df):
    expected = r_results["models"]["three"]
    result = cli("model", SCORES, expected["formula"], "--format", "json", *df)
    actual = json.loads(result.out)
    assert actual["reml"] == approx(expected["criterion"])
    assert_columns(
        pl.DataFrame(actual["coefficients"]),
        expected["satterthwaite"]["coefficients"],
        ("term", "estimate", "se"),
    )
    assert_columns(
        pl.DataFrame(actual["anova"]),
        expected[df[1] if df else "kenward-roger"]["anova"],
        ("term", "F", "df1", "df2"),
    )
    assert "Left out 12 of" in result.err and actual["notes"][0] in result.err


def test_model_prints_requested_tables(cli, scores):
    arguments = ["model", SCORES, "log(loss) ~ cohort * round + (1 | team)", "--means", "cohort", "--by", "round"]
    arguments += [
        "--contrasts",
        "cohort",
        "--versus",
        "lay",
        "--reference",
        "round=r2",
        "--where",
        "method!=data",
    ]
    printed = cli(*arguments, "--effects", "team").out
    assert all(word in printed for word in ("Type III", "roundr1", "Marginal means", "student - lay", "t14"))
    expected = stats.fit(arguments[2], scores.filter(pl.col("method") != "data")).contrasts(
        "cohort", "round", versus="lay"
    )
    piped = pl.read_csv(io.StringIO(cli(*arguments, "--format", "csv").out)).sort("round", "level")
    assert piped["ratio"].to_list() == approx(expected["ratio"].to_list())
    assert json.loads(cli(*arguments, "--table", "anova", "--format", "json").out)[0]["term"] == "cohort"


@pytest.mark.parametrize(
    "options",
    [
        ["--by", "cohort"],
        ["--table", "means"],
        ["--means", "hours"],
        ["--level", "95"],
        ["--by-period"],
        ["--reference", "lay"],
    ],
)
def test_model_rejects_invalid_options(cli, options):
    result = cli("model", SCORES, FORMULA, *options)
    assert (result.code, result.out, result.err[:6]) == (2, "", "Error:")


def test_model_fit_is_independent_of_file_format(scores, tmp_path):
    uppercase_cohort = (
        pl.when(pl.col("year") == 2003).then(" " + pl.col("cohort").str.to_uppercase()).otherwise("cohort")
    )
    text = (
        scores.with_columns(cohort=uppercase_cohort)
        .rename(str.title)
        .write_csv(separator=";", decimal_comma=True, null_value="NA")
    )
    (tmp_path / "a.csv").write_bytes(f"Scores – all\n\n{text}".replace("\n", "\r\n").encode("cp1252"))
    scores.write_excel(tmp_path / "a.xlsx")
    scores.write_parquet(tmp_path / "a.parquet")
    for source in (*tmp_path.iterdir(), pd.read_csv(SCORES), scores.lazy()):
        assert model(source, FORMULA).criterion == approx(stats.fit(FORMULA, scores).criterion), source


def test_model_reports_typo_in_numeric_column(scores):
    with_typo = scores.with_columns(scores["hours"].cast(pl.String).scatter(5, "1.2h"))
    with pytest.raises(InputError, match=r"row 7, column hours: '1\.2h' is not"):
        model(with_typo, FORMULA)


def test_model_accepts_yes_no_outcome(scores):
    with_text_outcome = scores.with_columns(pl.col("updated").replace_strict({0: "no", 1: "Yes"}))
    assert model(with_text_outcome, "updated ~ y", logistic=True).deviance == approx(
        stats.logistic("updated ~ y", scores).deviance
    )


def test_model_uses_entries_that_count(cli, tmp_path):
    forecasts = pl.DataFrame(
        {"forecaster": list("aabbccdde"), "period": [1, 2] * 4 + [1], "value": [1, 1, 3, 3, 4, 4, 8, 8, 0]}
    ).with_columns(question=pl.lit("q"), observed=0)
    cohorts = {"forecaster": list("abcde"), "cohort": ["x", "x", "y", "y", "y"]}
    tournament = forescore.Tournament(forecasts, forecasters=cohorts)
    fitted = model(tournament, "mae ~ cohort")
    assert fitted.coefficients()["estimate"].to_list() == approx([2, 4])
    assert "Left out 1 of 5 rows" in fitted.notes[0]
    assert model(tournament, "MAE ~ Cohort", by_period=True).n == 8
    assert model(forecasts, "mae ~ 1").coefficients()["estimate"][0] == approx(4)
    forescore.save(tournament, tmp_path / "t")
    assert json.loads(cli("model", tmp_path / "t", "mae ~ 1", "--where", "cohort=x", "--format", "json").out)["n"] == 2


def test_model_does_not_report_other_kinds_as_missing(simulated):
    fitted = model(simulated, "brier ~ (1 | forecaster) + (1 | question)")
    assert fitted.n == forescore.score(simulated).filter("counts")["brier"].count()
    assert not any("lack brier" in note for note in fitted.notes)


def test_collaborative_model_matches_reference(collaborative, shared):
    expected = json.loads((shared / "reference" / "collaborative.json").read_text())["models"]["cohort_by_domain"]
    fitted = model(collaborative, "log(mase) ~ question * cohort + (1 | forecaster)", round=1)
    assert fitted.criterion == approx(expected["reml"], rel=1e-7)
    assert_columns(fitted.anova(), expected["type3_sum_coding"], ("F", "df1", "df2"))


def test_agreement_of_columns_equals_psych(cli, r_results):
    result = cli("agreement", FIXTURES / "survey.csv", "--coders", "first,second", "--format", "json")
    (actual,) = json.loads(result.out)
    plain, weighted = r_results["kappa"]["quadratic"]
    assert [actual[name] for name in ("lower", "kappa", "upper")] == approx(plain)
    assert actual["weighted_lower"] < actual["weighted_kappa"] == approx(weighted[1])


CODINGS = {
    "item": [1, 2, 3, 4, 4, 3, 2, 1, 1],
    "Coder": list("AAAABBBBC"),
    "depth": ["low", "mid", "high", "high", "Mid", "high", "mid", "mid", "NA"],
    "method": list("xxyyyyxxx"),
}


def test_agreement_of_rows_is_per_code_and_pair():
    actual = agreement(CODINGS, levels=["Low", "mid", "high"], weights="linear")
    assert actual["unpaired"].to_list() == [0, 0, 3, 3]
    assert actual.select("code", "first", "second", "n", "kappa", "weighted_kappa").rows() == [
        ("depth", "A", "B", 4, approx(3 / 11), approx(1 / 3)),
        ("method", "A", "B", 4, 1, None),
        ("method", "A", "C", 1, None, None),
        ("method", "B", "C", 1, None, None),
    ]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"item": [1, 1, 3, 4, 4, 3, 2, 1, 1]}, {}, "row 3: A has coded this item already"),
        ({"item": range(9)}, {}, "No item has two"),
        ({}, {"coders": ["A", "D"]}, "no coder 'D'"),
        ({}, {"coders": ["A"]}, "from 2 to"),
        ({}, {"codes": ["depth"], "levels": ["low", "high"]}, "'mid' is not among the levels"),
    ],
)
def test_agreement_rejects_invalid_input(changes, options, message):
    with pytest.raises(InputError, match=message):
        agreement(CODINGS | changes, **options)
