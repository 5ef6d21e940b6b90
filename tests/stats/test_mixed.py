"""Test mixed models by hand, against a reference implementation, and for invariance."""

import tracemalloc
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize
from scipy import stats as scipy_stats

from forescore import stats
from tests.stats.reference_model import ReferenceModel

CROSSED = "y ~ cohort * method + hours + (1 | forecaster) + (1 | question)"


def simulate_table(seed, n, levels, nested=False):
    rng = np.random.default_rng(seed)
    groups = [rng.integers(count, size=n) for count in levels]
    if nested:
        groups[1:] = [groups[0] * count // levels[0] for count in levels[1:]]
    x = rng.normal(size=n) + groups[0] % 2
    effects = (rng.normal(0, rng.uniform(0, 1.5), count)[g] for count, g in zip(levels, groups, strict=True))
    table = pl.DataFrame({"y": x + sum(effects) + rng.normal(size=n), "x": x})
    formula = "y ~ x" + "".join(f" + (1 | g{k})" for k in range(len(levels)))
    return formula, table.with_columns(pl.Series(f"g{k}", g) for k, g in enumerate(groups))


def build_reference(table, variances):
    x = np.column_stack([np.ones(table.height), table["x"]])
    return ReferenceModel(x, table["y"].to_numpy(), [column.to_numpy() for column in table.drop("x", "y")], variances)


def test_fit_matches_hand_computed_balanced_groups():
    # Mean squares: 2 within groups, 32 between; so the group variance is (32 - 2) / 2.
    model = stats.fit("y ~ (1 | g)", pl.DataFrame({"g": list("aabbcc"), "y": [0, 2, 4, 6, 8, 10]}))
    assert model.variances == approx({"g": 15, "residual": 2})
    assert model.coefficients().select("estimate", "se", "df").row(0) == approx((5, np.sqrt(32 / 6), 2))
    assert model.effects("g")["effect"].to_list() == approx([-4 * 15 / 16, 0, 4 * 15 / 16], abs=1e-7)
    assert (model.r2_marginal, model.r2_conditional) == approx((0, 15 / 17))


@pytest.mark.parametrize("df", ["kenward-roger", "satterthwaite"])
def test_pairs_give_the_paired_t_test(df):
    before, after = np.array([1.0, 4, 6, 9, 13]), np.array([2.0, 4.5, 8, 9.5, 16])
    table = pl.DataFrame({"y": [*before, *after], "when": ["a"] * 5 + ["b"] * 5, "subject": [*range(5)] * 2})
    actual = stats.fit("y ~ when + (1 | subject)", table, df=df).contrasts("when").row(0, named=True)
    paired = scipy_stats.ttest_rel(after, before)
    assert (actual["t"], actual["df"], actual["p"]) == approx((paired.statistic, 4, paired.pvalue))
    assert (actual["lower"], actual["upper"]) == approx(tuple(paired.confidence_interval()))
    assert actual["d"] == approx(1.4 / np.sqrt(np.var(after - before, ddof=1) / 2))


@pytest.mark.parametrize("teams", [4, 5, 7, 12])
def test_balanced_design_gives_exact_f_test(teams):
    rng = np.random.default_rng(teams)
    y = rng.normal(size=(teams, 3)) + 5 * rng.normal(size=(teams, 1))
    kind = np.arange(teams) % 3
    table = pl.DataFrame({"y": y.ravel(), "team": np.repeat(range(teams), 3), "kind": np.repeat(kind, 3)})
    exact = scipy_stats.f_oneway(*(y[kind == k].mean(axis=1) for k in range(3)))
    for df in ("kenward-roger", "satterthwaite"):
        test = stats.fit("y ~ factor(kind) + (1 | team)", table, df=df).anova()
        assert test.select("F", "df2", "p").row(0) == approx((exact.statistic, teams - 3, exact.pvalue), rel=1e-5)


def assert_matches_reference(formula, table):
    model = stats.fit(formula, table)
    reference = build_reference(table, list(model.variances.values()))
    actual = model.coefficients()
    assert model.criterion == approx(reference.reml)
    assert actual["estimate"].to_numpy() == approx(reference.beta)
    assert approx(np.array(reference.compute_kenward_roger())) == actual.select("se_adjusted", "df").to_numpy().T
    for k, name in enumerate(model.groups):
        with patch("forescore.stats.shrinkage.KNOWN_RATIO_ERROR", 1e300):
            effects = model.effects(name).select("effect", "se").to_numpy().T
        expected = np.array(reference.predict_effects(k))
        assert effects[0] == approx(expected[0], abs=1e-7)
        assert not model.variances[name] or effects[1] == approx(expected[1])
    return model


@given(st.integers(0, 10**6), st.sampled_from([(8,), (4, 12), (12, 5, 3)]))
def test_fit_is_optimal_and_matches_reference(seed, levels):
    formula, table = simulate_table(seed, 50, levels)
    model = assert_matches_reference(formula, table)
    optimum = optimize.minimize(lambda v: build_reference(table, v**2 + 1e-9).reml, np.ones(len(levels) + 1))
    assert model.criterion <= optimum.fun + 1e-6


@pytest.mark.parametrize(("levels", "nested"), [((420, 260, 90), True), ((300, 230), False)])
def test_sparse_covariance_matches_reference(levels, nested, monkeypatch):
    monkeypatch.setattr("forescore.stats.covariance.MIN_SPARSE_CELLS", 0)
    assert_matches_reference(*simulate_table(1, 600, levels, nested))


def test_sparse_design_matches_dense_design(scores, monkeypatch):
    formula = "y ~ question * cohort + (1 | team) + (1 | forecaster)"

    def fit_coefficients():
        fits = [stats.fit(formula, scores), stats.fit(formula, scores, cluster="team")]
        fits.append(stats.logistic("updated ~ question * round + y", scores, cluster="team"))
        return np.vstack([m.coefficients().select("estimate", "se", "df").to_numpy() for m in fits])

    expected = fit_coefficients()
    monkeypatch.setattr("forescore.stats.matrices.MIN_SPARSE_CELLS", 0)
    monkeypatch.setattr("forescore.stats.covariance.MIN_SPARSE_CELLS", 0)
    assert fit_coefficients() == approx(expected, rel=1e-6, nan_ok=True)


@given(
    st.integers(0, 10**6),
    st.sampled_from(["kenward-roger", "satterthwaite"]),
    st.sampled_from(["y", "sparse"]),
)
def test_results_are_invariant_to_level_names_and_row_order(scores, seed, df, response):
    rng = np.random.default_rng(seed)
    names = {}
    for column in ("cohort", "method", "forecaster", "question"):
        levels = scores[column].unique().sort()
        names[column] = dict(zip(levels, map("level {}".format, rng.permutation(len(levels))), strict=True))
    renamed = scores.sample(fraction=1, shuffle=True, seed=seed).with_columns(
        pl.col(column).replace(mapping) for column, mapping in names.items()
    )

    def compute_results(table):
        model = stats.fit(response + CROSSED[1:], table, df=df)
        contrasts = model.contrasts("cohort", "method", simultaneous=True).drop_nulls().sort("p")
        sizes = contrasts.select(pl.col("d").abs(), "p_adjusted", "bayes_factor", pl.col("upper") - pl.col("lower"))
        return np.concatenate([model.anova().drop("term").to_numpy().ravel(), sizes.to_numpy().ravel()])

    assert compute_results(renamed) == approx(compute_results(scores), rel=1e-5)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-9), (0, 1e12), (1.6e9, 3600), (1e7, 1)])
def test_anova_is_invariant_to_units(scores, origin, unit):
    formula = "y ~ cohort * hours + method + (1 | forecaster) + (1 | question)"
    moved = scores.with_columns(pl.col("y", "hours") * unit + origin)
    original, rescaled = (
        stats.fit(formula, table).anova().filter(pl.col("term") != "cohort") for table in (scores, moved)
    )
    assert rescaled.drop("term").to_numpy() == approx(original.drop("term").to_numpy(), rel=1e-5)


def test_fit_finds_lower_of_two_minima(monkeypatch):
    formula, table = simulate_table(269, 10, (5,))
    best = stats.fit(formula, table)
    monkeypatch.setattr("forescore.stats.likelihood.MAX_SCAN_OPERATIONS", 0)
    nearest = stats.fit(formula, table)
    assert best.variances["g0"] == 0 < nearest.variances["g0"]
    assert build_reference(table, list(best.variances.values())).reml < nearest.criterion - 0.01


def test_fit_handles_extreme_variance_ratio():
    rng = np.random.default_rng(0)
    y = 1e4 * rng.normal(size=(30, 1)) + rng.normal(size=(30, 4))
    model = stats.fit("y ~ (1 | g)", pl.DataFrame({"y": y.ravel(), "g": np.repeat(range(30), 4)}))
    within = y.var(axis=1, ddof=1).mean()
    assert model.variances == approx({"g": y.mean(axis=1).var(ddof=1) - within / 4, "residual": within}, rel=1e-5)


def test_part_r2_equals_decrease_without_term(scores):
    full_model = stats.fit("y ~ cohort + year", scores)
    squares = [m.sigma**2 * (m.n - m.coefficients().height) for m in (stats.fit("y ~ year", scores), full_model)]
    total = full_model.sigma**2 / (1 - full_model.r2_marginal)
    assert full_model.anova()["part_r2"][0] == approx((squares[0] - squares[1]) / (full_model.n - 1) / total)


def test_standardize_scales_by_two_sds_or_binary_range(scores):
    formula = "y ~ year + updated + (1 | forecaster)"
    raw, scaled = (stats.fit(formula, scores, standardize=s).coefficients()[1:] for s in (False, True))
    assert scaled["estimate"].to_list() == approx(
        (raw["estimate"] * pl.Series([2 * scores["year"].std(), 1])).to_list()
    )
    assert scaled["p"].to_list() == approx(raw["p"].to_list())


def test_reference_level_follows_enum_or_argument(scores):
    ordered = scores.with_columns(pl.col("cohort").cast(pl.Enum(["unused", "student", "expert", "lay"])))
    named = stats.fit("y ~ cohort", scores, reference={"cohort": "student"}).coefficients()
    assert named["term"].to_list() == ["(Intercept)", "cohortexpert", "cohortlay"]
    assert stats.fit("y ~ cohort", ordered).coefficients().equals(named)


@pytest.mark.parametrize(
    ("response", "means", "ratio"),
    [
        ("log(y)", [2, 18], 9),
        ("-log(y)", [2, 18], 9),
        ("sqrt(y)", [2.25, 20.25], None),
        ("scale(log(y))", [2, 18], None),
        ("-y", [2.5, 22.5], None),
    ],
)
def test_means_are_back_transformed(response, means, ratio):
    model = stats.fit(f"{response} ~ g", pl.DataFrame({"g": list("aabb"), "y": [1, 4, 9, 36]}))
    actual, contrast = model.means("g"), model.contrasts("g", versus="a").row(0, named=True)
    assert actual["response"].to_list() == approx(means)
    assert ((actual["response_lower"] < actual["response"]) & (actual["response"] < actual["response_upper"])).all()
    assert contrast.get("ratio") == (ratio and approx(ratio))
    assert not ratio or contrast["ratio_lower"] < ratio < contrast["ratio_upper"]


def test_factor_may_share_name_with_result_column(scores):
    model = stats.fit("y ~ level * n", scores.rename({"cohort": "level", "round": "n"}))
    assert model.means("level", by="n").columns[:3] == ["n_", "level", "n"]
    assert model.contrasts("n", by="level")["level_"].to_list() == ["expert", "lay", "student"]


@pytest.mark.parametrize(("levels", "nested"), [((4_000, 100), False), ((20_000, 8_000), True)])
def test_memory_is_linear_in_rows(levels, nested):
    formula, table = simulate_table(2, 60_000, levels, nested)
    tracemalloc.start()
    model = stats.fit(formula, table)
    slope, effects = model.coefficients().row(1, named=True), model.effects("g0")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert slope["estimate"] == approx(1, abs=4 * slope["se"])
    assert effects.height == model.groups["g0"]
    assert peak < 50e6


def test_model_html_escapes_user_text(scores):
    model = stats.fit("y ~ `<b>`", scores.rename({"cohort": "<b>"}))
    assert "<b>lay" in repr(model)
    assert "&lt;b&gt;lay" in model._repr_html_() and "<b>" not in model._repr_html_()


def test_crossed_fit_handles_extreme_variance_ratio():
    rng = np.random.default_rng(0)
    y = 1e3 * (rng.normal(size=(30, 1)) + rng.normal(size=8)) + rng.normal(size=(30, 8))
    a, b = np.indices(y.shape).reshape(2, -1)
    model = stats.fit("y ~ (1 | a) + (1 | b)", pl.DataFrame({"y": y.ravel(), "a": a, "b": b}))
    rows, columns = y.mean(axis=1), y.mean(axis=0)
    residual = ((y - rows[:, None] - columns + y.mean()) ** 2).sum() / (29 * 7)
    expected = {
        "a": rows.var(ddof=1) - residual / 8,
        "b": columns.var(ddof=1) - residual / 30,
        "residual": residual,
    }
    assert model.variances == approx(expected)


@pytest.mark.parametrize("spread", [0.15, 0.5])
def test_effect_intervals_cover_simulated_skill(spread):
    rng, covered = np.random.default_rng(0), []
    forecaster = np.repeat(range(30), 5)
    for _ in range(150):
        skill = rng.normal(0, spread, 30)
        actual = stats.fit("y ~ (1 | f)", pl.DataFrame({"f": forecaster, "y": rng.normal(skill[forecaster])})).effects(
            "f"
        )
        covered.append(((actual["lower"].to_numpy() < skill) & (skill < actual["upper"].to_numpy())).mean())
    assert 0.94 < np.mean(covered) < (0.98 if spread == 0.5 else 1)
