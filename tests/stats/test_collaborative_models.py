import json

import numpy as np
import polars as pl
import pytest
from pytest import approx

from forescore import stats
from tests.stats.assertions import RELATIVE_TOLERANCE, assert_columns
from tests.stats.collaborative import MODELS, build_tables


@pytest.fixture(scope="module")
def study(shared):
    reference = json.loads((shared / "reference" / "collaborative.json").read_text())["models"]
    assert reference.keys() == MODELS.keys()
    frames = build_tables(shared / "data" / "collaborative")
    return {
        name: (stats.fit(expected["formula"], frames[MODELS[name][0]]), expected)
        for name, expected in reference.items()
    }


@pytest.mark.parametrize("name", MODELS)
def test_fit_and_type_three_tests_equal_r(study, name):
    model, expected = study[name]
    assert (model.n, *model.groups.values()) == (expected["n"], expected["groups"])
    assert model.criterion == approx(expected["reml"], rel=1e-7)
    assert list(model.variances.values()) == approx(
        [expected["var_group"], expected["var_residual"]], rel=RELATIVE_TOLERANCE
    )
    assert (model.r2_marginal, model.r2_conditional) == approx(
        (expected["r2_marginal"], expected["r2_conditional"]), rel=RELATIVE_TOLERANCE
    )
    assert_columns(model.coefficients(), expected["coefficients"], ("term", "estimate", "se"))
    assert_columns(model.anova(), expected["type3_sum_coding"], ("term", "F", "df1", "df2"))
    assert np.log(model.anova()["p"].to_numpy()) == approx(
        np.log([t["p"] for t in expected["type3_sum_coding"]]), rel=1e-4
    )


@pytest.mark.parametrize("name", [name for name, (_, means, _) in MODELS.items() if means])
def test_marginal_means_equal_emmeans(study, name):
    (model, expected), factor = study[name], MODELS[name][1]
    means = model.means(factor, simultaneous=True)
    assert_columns(
        means, expected["means_mvt"], {factor: factor, "response": "response", "response_se": "SE", "df": "df"}
    )
    assert_columns(means, expected["means_mvt"], {"response_lower": "lower.CL", "response_upper": "upper.CL"}, rel=0.01)


@pytest.mark.parametrize("name", [name for name, (_, _, compared) in MODELS.items() if compared])
def test_contrasts_and_effect_sizes_equal_emmeans(study, name):
    model, expected = study[name]
    actual = model.contrasts(*MODELS[name][2], adjust="benjamini-hochberg", simultaneous=True)
    names = {"contrast": "contrast", "estimate": "estimate", "se": "SE", "df": "df", "t": "t.ratio"}
    assert_columns(actual, expected["contrasts_fdr"], names)
    assert_columns(actual, expected["contrasts_fdr"], {"p_adjusted": "p.value"}, rel=1e-3)
    assert_columns(actual, expected["cohens_d_mvt"], {"d": "effect.size"})
    # emmeans passes through the means' absolute values, and so flips a covariance if their signs differ.
    assert_columns(
        actual, expected["cohens_d_mvt"], {"d_se": "SE"}, rel=0.004 if "data_by" in name else RELATIVE_TOLERANCE
    )
    widths = [row["upper.CL"] - row["lower.CL"] for row in expected["cohens_d_mvt"]]
    assert (actual["d_upper"] - actual["d_lower"]).to_list() == approx(widths, rel=0.01)


def test_life_satisfaction_has_the_strongest_evidence_as_published(study):
    actual = study["cohort_by_domain"][0].contrasts("cohort", "domain").sort("bayes_factor", descending=True)
    assert actual["domain"][0] == "lifesat"
    assert set(actual["domain"][1:4]) == {"polar", "egend", "igend"}
    assert actual.filter(pl.col("t").abs() < 1)["bayes_factor"].max() < 1
