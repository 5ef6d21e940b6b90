"""The findings on the imported Collaborative, against lme4, pbkrtest, car and emmeans."""

import json
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from forescore import compare

# R's model: the finding, its attribute, and our model.
MODELS = {
    "cohort_by_domain": ("cohorts", "cohort", "round 1, by question"),
    "cohort_additive": ("cohorts", "cohort", "overall"),
    "domain_round1": ("difficulty", None, "round 1"),
    "domain_round2": ("difficulty", None, "round 2"),
    "rounds": ("rounds", None, "unadjusted"),
    "halves": ("horizons", None, "round 1"),
    "same_months": ("rounds", None, "same periods, each round's scale"),
    "method_round1": ("approaches", "method", "round 1"),
    "method_round2": ("approaches", "method", "round 2"),
    "data_round1": ("approaches", "uses_data", "round 1"),
    "data_round2": ("approaches", "uses_data", "round 2"),
    "data_by_domain_round1": ("approaches", "uses_data", "round 1, by question"),
    "data_by_domain_round2": ("approaches", "uses_data", "round 2, by question"),
    "approach_and_lay": ("approaches", "uses_data", "with outsiders, unadjusted"),
    "covariates": ("traits", None, "ignoring rounds"),
    "updating": ("updating", None, "unadjusted"),
    "update_reasons": ("updating", None, "reasons, unadjusted"),
    "right_reasons": ("side-forecasts", None, "unadjusted"),
}


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference" / "collaborative.json").read_text())["models"]


@pytest.fixture(scope="module")
def get_finding(collaborative):
    return cache(lambda name, by=None: compare(collaborative, by, finding=name))


def is_close(actual, expected, rel=5e-4):
    return list(actual) == pytest.approx(list(expected), rel=rel, abs=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_finding_model_matches_reference_model(name, get_finding, reference):
    *arguments, key = MODELS[name]
    model, expected = get_finding(*arguments).models[key], reference[name]
    assert (model.n, model.groups["forecaster"]) == (expected["n"], expected["groups"])
    assert is_close(
        [model.variances["forecaster"], model.variances["residual"], model.r2_marginal],
        [expected["var_group"], expected["var_residual"], expected["r2_marginal"]],
    )
    tests = sorted((row["F"], row["df1"], row["df2"]) for row in expected["type3_sum_coding"])
    actual = sorted(model.anova().select("F", "df1", "df2").rows())
    if name == "covariates":  # R sets three disciplines against the one team that states none
        dummies = [
            row["F"] for row in expected["type3_sum_coding"] if row["term"] in ("data_science", "social", "multi")
        ]
        tests = [test for test in tests if test[0] not in dummies]
        actual = sorted(model.anova().filter(~pl.col("term").str.contains("field")).select("F", "df1", "df2").rows())
    assert is_close(np.ravel(actual), np.ravel(tests))


def test_every_reference_model_is_checked(reference):
    assert set(MODELS) == set(reference)


def test_cohort_contrasts_match_table_1(get_finding, reference):
    actual, expected = get_finding("cohorts", "cohort").tables["questions"], reference["cohort_by_domain"]
    contrasts, sizes = pl.DataFrame(expected["contrasts_fdr"]), pl.DataFrame(expected["cohens_d_mvt"])
    assert actual["question"].to_list() == contrasts["domain"].to_list()
    assert is_close(-actual["t"], contrasts["t.ratio"])
    assert is_close(actual["df"], contrasts["df"])
    assert is_close(actual["p_adjusted"], contrasts["p.value"])
    assert is_close(-actual["d"], sizes["effect.size"])
    assert is_close(actual["d_upper"] - actual["d_lower"], sizes["upper.CL"] - sizes["lower.CL"], 0.01)
    assert actual.filter("clear")["question"].to_list() == ["egend", "igend", "lifesat", "polar"]


@pytest.mark.parametrize("round", "12")
def test_approach_contrasts_and_question_means_match_table_s4_and_figure_1(round, get_finding, reference):
    actual = get_finding("approaches", "uses_data").tables["questions"].filter(round=round)
    expected = pl.DataFrame(reference[f"data_by_domain_round{round}"]["contrasts_fdr"])
    assert is_close(actual["t"], expected["t.ratio"])
    assert is_close(actual["p_adjusted"], expected["p.value"])
    actual = get_finding("difficulty").table.filter(round=round)
    expected = pl.DataFrame(reference[f"domain_round{round}"]["means_mvt"])
    assert is_close(actual["mean"], expected["response"])
    assert (actual["upper"] >= expected["upper.CL"] * 0.99).all()
    assert (actual["lower"] <= expected["lower.CL"] * 1.01).all()


def test_trait_coefficients_match_table_s5(get_finding, reference):
    finding = get_finding("traits")
    actual = dict(finding.table.filter(model="ignoring rounds").select("trait", "estimate").iter_rows())
    expected = {row["term"]: -row["estimate"] for row in reference["covariates"]["coefficients"]}
    names = {"complexity": "complexity", "published": "published", "questions answered": "n_domains"}
    assert is_close([actual[name] for name in names], [expected[name] for name in names.values()])
    assert actual["field: data science"] == pytest.approx(expected["data_science"] - expected["social"], rel=5e-4)
    assert any("“field: not stated” rest on one or two forecasters" in note for note in finding.notes)


def test_cohorts_differ_in_members_but_not_in_pooled_forecasts(get_finding):
    finding = get_finding("cohorts", "cohort")
    pooled = finding.tables["pooled"].sort("group")
    assert is_close([*pooled["member_mean"], pooled["pooled"][0]], [3.81, 2.65, 2.27], 0.003)
    assert finding.claim("overall").clear
    assert not finding.claim("pooled", "questions in general").clear


def test_participant_counts_match_table_s1(get_finding):
    finding = get_finding("participants")
    teams = finding.table.filter(role="entrants")
    assert teams.select("forecasters", "entries", pl.col("questions_each", "questions_sd").round(2)).rows() == [
        (86, 359, 4.17, 3.78),
        (120, 546, 4.55, 3.88),
    ]
    sizes = finding.tables["attributes"].filter(role="entrants", attribute="team_size")
    assert sizes["total"].to_list() == [135, 190]


def test_replication_page_equals_script_output(collaborative, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.syspath_prepend(root / "benchmarks" / "replication")
    build_page = runpy.run_path(root / "benchmarks" / "replication" / "page.py")["build_page"]
    assert build_page(collaborative) == (root / "docs" / "replication.md").read_text(encoding="utf-8")
