"""Degenerate data gives a correct result or a note on what is not estimable, and never an unexpected exception."""

import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx

from forescore import InputError, stats
from forescore.errors import InsufficientDataError

col = pl.col


def get_test_statistics(table):
    return table.select("F", "df2", "p").to_numpy()


def has_note(model, text):
    return any(text in note for note in model.notes)


def test_zero_variance_gives_least_squares():
    table = pl.DataFrame({"g": list("aabbcc"), "y": [1.0, 5, 2, 4, 0, 6.5]})
    model = stats.fit("y ~ (1 | g)", table, df="satterthwaite")
    assert model.variances == {"g": 0, "residual": approx(table["y"].var())}
    assert model.coefficients()["df"][0] == approx(5)
    assert has_note(model, "variance of g is estimated as zero")
    assert (model.effects("g")["effect"] == 0).all() and model.effects("g")["se"].max() > 0


def test_one_row_per_group_gives_least_squares(scores):
    model = stats.fit("y ~ cohort + (1 | index)", scores.with_row_index())
    assert get_test_statistics(model.anova()) == approx(get_test_statistics(stats.fit("y ~ cohort", scores).anova()))
    assert list(model.variances) == ["residual"] and has_note(model, "each of its groups has one row")
    with pytest.raises(InputError, match="no variance for 'index'"):
        model.effects("index")


@pytest.mark.parametrize(("extra", "reason"), [(pl.lit("all"), "one group"), (col("forecaster") + "!", "same groups")])
def test_redundant_grouping_is_dropped(scores, extra, reason):
    model = stats.fit("y ~ cohort + (1 | forecaster) + (1 | extra)", scores.with_columns(extra=extra))
    assert get_test_statistics(model.anova()) == approx(
        get_test_statistics(stats.fit("y ~ cohort + (1 | forecaster)", scores).anova())
    )
    assert has_note(model, reason)


def test_cohort_confounded_with_team_is_not_tested(scores):
    model = stats.fit("y ~ cohort + round + (1 | team)", scores.with_columns(team="cohort"))
    assert model.anova()["p"].is_null().to_list() == [True, False]
    assert model.contrasts("cohort")["estimate"].count() == 3 and model.contrasts("cohort")["se"].count() == 0
    assert has_note(model, "already tell all its groups apart")


def test_empty_cell_affects_only_dependent_estimates(scores):
    model = stats.fit("sparse ~ cohort * method + (1 | forecaster)", scores)
    assert model.means("cohort")["estimate"].is_null().to_list() == [False, True, False]
    assert model.means("cohort", by="method").filter(col("estimate").is_null()).select(
        "cohort", "method", "n"
    ).rows() == [("lay", "hybrid", 0)]
    assert model.anova()["df1"].to_list() == [2, 2, 3]
    assert has_note(model, "No rows for 1 of the 9 cells of cohort:method")


def test_collinear_columns_are_named_and_not_tested(scores):
    table = scores.with_columns(age=2030 - col("year"), one=pl.lit(0.1), only=pl.lit("x"))
    model = stats.fit("y ~ year + age + one + only + round + (1 | forecaster)", table)
    plain = stats.fit("y ~ year + round + (1 | forecaster)", table)
    assert model.coefficients().drop_nulls()["estimate"].to_list() == approx(plain.coefficients()["estimate"].to_list())
    assert model.anova()["df1"].to_list() == [0, 0, 0, 0, 1]
    assert model.anova()["p"].to_list() == [None] * 4 + [approx(plain.anova()["p"][1])]
    assert has_note(model, "Cannot estimate age and one") and has_note(model, "only has one level")


def test_incomplete_rows_are_dropped_and_counted(scores):
    table = scores.with_columns(col("hours").fill_null(float("nan")), team=pl.when(col("team") != "t01").then("team"))
    model = stats.fit("y ~ hours + (1 | team)", table)
    complete = table.drop_nulls("team").drop_nans("hours")
    assert model.criterion == approx(stats.fit("y ~ hours + (1 | team)", complete).criterion)
    assert has_note(
        model, f"Left out {table.height - complete.height} of {table.height} rows that lack hours (12), team"
    )


@pytest.mark.parametrize("zero", [0.0, 1e-17])
def test_log_replaces_zero_by_smallest_value(zero):
    model = stats.fit("log(y) ~ g", pl.DataFrame({"g": list("aabb"), "y": [zero, 8.0, 4.0, 16.0]}))
    assert model.n == 4 and model.means("g")["response"].to_list() == approx([4, 8])
    assert has_note(model, "in 1 of 4 rows y is taken as 2")


def test_small_reference_group_is_noted(scores):
    table = scores.with_row_index().with_columns(field=pl.when(col("index") == 0).then(pl.lit("a")).otherwise("cohort"))
    model = stats.fit("y ~ field", table)
    assert model.coefficients()["support"].to_list() == [table.height, 1, 1, 1]
    assert has_note(model, "at most 3 rows: fieldexpert, fieldlay and fieldstudent")


def test_main_effect_at_zero_is_noted(scores):
    assert has_note(stats.fit("y ~ cohort * year", scores), "cohort is tested where year is 0")
    assert not stats.fit("y ~ cohort * scale(year)", scores).notes


def test_single_cluster_effect_has_no_robust_error(scores):
    model = stats.fit("y ~ year + lone", scores.with_columns(lone=col("team") == "t04"), cluster="team")
    assert model.coefficients()["se"].is_null().to_list() == [False, False, True]
    assert has_note(model, "rest on a single team")


@pytest.mark.parametrize("cluster", [None, "team"])
def test_separated_group_does_not_affect_other_odds(scores, cluster):
    table = scores.with_columns(updated=(col("updated") == 1) | (col("method") == "theory"))
    model = stats.logistic("updated ~ y + method", table, cluster=cluster)
    unseparated = stats.logistic("updated ~ y + method", table.filter(col("method") != "theory"), cluster=cluster)
    actual, expected = (m.coefficients().select("estimate", "se", "p").to_numpy() for m in (model, unseparated))
    assert actual[:3] == approx(expected, rel=1e-5) and np.isnan(actual[3]).all()
    assert has_note(model, "no finite estimate")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("log(y) ~ cohort", {}, "negative values"),
        ("y ~ sqrt(flat)", {}, "negative values"),
        ("cohort ~ y", {}, "must be a number"),
        ("y ~ cohrt", {}, "Did you mean 'cohort'"),
        ("one ~ cohort", {}, "is constant"),
        ("log(zero) ~ cohort", {}, "every value of zero is zero"),
        ("y ~ infinite", {}, "infinite values"),
        ("y ~ nothing", {}, "every row lacks"),
        ("y ~ factor(index)", {}, "too few"),
        ("y ~ factor(index):forecaster", {}, "Make it a random intercept"),
        ("team_mean ~ year + (1 | team)", {}, "one row per group"),
        ("y ~ cohort", {"df": "kenward-roger", "reml": False}, "need a fit by REML"),
        ("y ~ cohort", {"df": "satterthwait"}, "Did you mean 'satterthwaite'"),
        ("y ~ cohort", {"reference": {"cohort": "Lay"}}, "Did you mean 'lay'"),
        ("y ~ year", {"reference": {"year": 2000}}, r"factor\(year\)"),
        ("y ~ cohort", {"cluster": "one"}, "has one value"),
        ("y ~ cohort + (1 | question)", {"cluster": "team"}, "Clusters must be independent"),
    ],
)
def test_fit_rejects_invalid_model_with_reason(scores, formula, options, message):
    table = scores.with_row_index().with_columns(
        one=1, zero=0, infinite=1 / col("updated"), nothing=None, team_mean=col("y").mean().over("team")
    )
    with pytest.raises(InputError, match=message):
        stats.fit(formula, table, **options)


@pytest.mark.parametrize(
    ("formula", "is_insufficient"), [("constant ~ cohort", True), ("y ~ factor(index)", True), ("y ~ cohrt", False)]
)
def test_fit_distinguishes_insufficient_data_from_invalid_input(scores, formula, is_insufficient):
    with pytest.raises(InputError) as raised:
        stats.fit(formula, scores.with_row_index().with_columns(constant=1))
    assert isinstance(raised.value, InsufficientDataError) == is_insufficient


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ year", "not a yes/no"),
        ("updated ~ (1 | team)", "no random"),
        ("positive ~ y", "give it exactly"),
    ],
)
def test_logistic_rejects_invalid_model(scores, formula, message):
    with pytest.raises(InputError, match=message):
        stats.logistic(formula, scores.with_columns(positive=col("y") > 0))


@settings(max_examples=150)
@example(654, 7, "a / b", " + (1 | g) + (1 | h)", {"reml": False})
@example(3218, 7, "a * b", " + (1 | g) + (1 | h)", {})
@example(3015, 5, "0 + a + x", " + (1 | g/h)", {"cluster": "g"})
@given(
    st.integers(0, 10**6),
    st.integers(2, 14),
    st.sampled_from(["a", "a * b", "a * x", "0 + a + x", "a / b"]),
    st.sampled_from(["", " + (1 | g)", " + (1 | g) + (1 | h)", " + (1 | g/h)"]),
    st.sampled_from([{}, {"df": "satterthwaite"}, {"reml": False}, {"cluster": "g"}, "logistic"]),
)
def test_small_tables_give_valid_results_or_input_error(seed, n, fixed, random, options):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame({name: rng.integers(3, size=n) for name in "abghx"} | {"y": rng.integers(5, size=n)})
    table = table.with_columns(col("a", "b").cast(pl.String), yes=col("y") > 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            if options == "logistic":
                model = stats.logistic(f"yes ~ {fixed}", table, cluster="g" if random else None)
            else:
                model = stats.fit(f"y ~ {fixed}{random}", table, **options)
        except InputError:
            return
        results = [model.coefficients(), model.anova(), model.contrasts("a", simultaneous=True)]
        assert model.means("a", simultaneous=True).select((col("lower") <= col("upper")).all()).item()
        for name in list(getattr(model, "variances", ()))[:-1]:
            assert model.effects(name)["se"].null_count() == 0
    for result in results:
        assert result["p"].is_between(0, 1).all()
        assert result.select((col("^df2?$") > 0).all()).item()
