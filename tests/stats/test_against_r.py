"""Crossed, nested and unbalanced models on simulated scores, against lmerTest, pbkrtest and emmeans."""

import numpy as np
import pytest
from pytest import approx

from forescore import stats
from tests.stats.assertions import RELATIVE_TOLERANCE, assert_columns

REML = ["crossed", "nested", "three", "entries", "slopes", "zero_variance", "empty_cell", "three_way"]


@pytest.mark.parametrize("name", REML)
def test_kenward_roger_matches_r(r_results, scores, name):
    expected = r_results["models"][name]
    model = stats.fit(expected["formula"], scores)
    assert (model.n, model.criterion) == approx((expected["n"], expected["criterion"]), rel=1e-8)
    assert sorted(model.variances.values()) == approx(expected["variances"], rel=RELATIVE_TOLERANCE)
    names = {"term": "term", "estimate": "estimate", "se_adjusted": "se", "df": "df"}
    assert_columns(model.coefficients().drop_nulls(), expected["kenward-roger"]["coefficients"], names)
    assert_columns(model.anova(), expected["kenward-roger"]["anova"], ("term", "F", "df1", "df2"))
    for grouping, effects in expected["effects"].items():
        assert model.effects(grouping)["effect"].to_list() == approx(effects, abs=1e-6)


@pytest.mark.parametrize("name", [*REML, "crossed_ml"])
def test_satterthwaite_matches_r(r_results, scores, name):
    expected = r_results["models"][name]
    model = stats.fit(expected["formula"], scores, df="satterthwaite", reml=expected["reml"])
    assert model.criterion == approx(expected["criterion"], rel=1e-8)
    tables, anova = expected["satterthwaite"], model.anova()
    assert_columns(model.coefficients().drop_nulls(), tables["coefficients"], ("term", "estimate", "se", "df"))
    assert_columns(anova, tables["anova"], ("term", "F", "df1"))
    for df2, test in zip(anova["df2"], tables["anova"], strict=True):
        assert df2 == approx(test["df2"], rel=RELATIVE_TOLERANCE if test["df1"] == 1 else 0.1)
    if name != "empty_cell":  # where R's coefficients are no longer those of one term each
        assert anova["df2"].to_list() == approx(expected["orthonormal_df2"], rel=RELATIVE_TOLERANCE)


@pytest.mark.parametrize("name", ["crossed", "empty_cell"])
def test_means_and_contrasts_match_emmeans(r_results, scores, name):
    expected = r_results["models"][name]
    model = stats.fit(expected["formula"], scores)
    names = {
        "cohort": "cohort",
        "method": "method",
        "estimate": "emmean",
        "se": "SE",
        "df": "df",
        "lower": "lower.CL",
    }
    assert_columns(model.means("cohort", by="method"), expected["means"], names)
    names = {"contrast": "contrast", "estimate": "estimate", "se": "SE", "df": "df"}
    if name == "crossed":  # emmeans counts contrasts that it cannot estimate as tests
        names["p_adjusted"] = "p.value"
    assert_columns(model.contrasts("cohort", by="method"), expected["contrasts"], names)


def test_columns_are_coded_and_named_as_in_r(r_results, scores):
    for expected in r_results["codings"]:
        actual = stats.fit(expected["formula"], scores).coefficients()
        assert actual["term"].to_list() == expected["term"]
        for column in ("estimate", "se"):
            values = np.array(expected[column], dtype=float)
            assert actual[column].to_numpy() == approx(values, rel=1e-7, nan_ok=True), expected["formula"]


def test_logistic_regression_matches_r(r_results, scores):
    model = stats.logistic("updated ~ y + method", scores)
    actual = model.coefficients()
    assert model.deviance == approx(r_results["logistic"]["deviance"])
    for column in ("estimate", "se"):
        assert actual[column].to_list() == approx(r_results["logistic"][column], rel=1e-6)
    assert actual["ratio"].to_numpy() == approx(np.exp(r_results["logistic"]["estimate"]))


@pytest.mark.parametrize(
    ("name", "fitter", "formula", "rel"),
    [
        ("least_squares", stats.fit, "y ~ year + cohort", 1e-6),
        ("logistic", stats.logistic, "updated ~ y + method", 1e-6),
        # clubSandwich takes another square root of each cluster's covariance; both are unbiased.
        ("mixed", stats.fit, "y ~ year + cohort + (1 | team)", 0.02),
    ],
)
def test_robust_errors_equal_clubsandwich(r_results, scores, name, fitter, formula, rel):
    model, expected = fitter(formula, scores, cluster="team"), r_results["robust"][name]
    for column in ("estimate", "se", "df"):
        assert model.coefficients()[column].to_list() == approx(expected[column], rel=rel)
    assert model.anova().select("F", "df2").row(1) == approx((expected["F"], expected["df2"]), rel=rel)
