"""The findings on simulated and hand-made tournaments."""

import json
import math
import re
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats as scipy_stats

import forescore
from forescore import InputError, Tournament, compare, compare_all
from forescore.findings.analyses.histories import compute_permutation_entropy
from forescore.findings.analyses.updating import classify_updates
from forescore.findings.catalogue import NAMES
from forescore.findings.estimators.intervals import TEstimate, combine_estimates, compute_bounded_mean_interval
from forescore.findings.finding import GENERAL, THESE, Claim, Finding
from forescore.findings.messages.claims import format_comparison
from forescore.findings.planning import get_preregistration_status
from forescore.record.planning import RegisteredPlan
from forescore.tournament.plan import Plan
from tests.factories import make_series_tournament


@pytest.fixture(scope="module")
def findings(simulated):
    return {(finding.name, finding.metric): finding for finding in compare_all(simulated)}


def replace_plan(tournament, **plan):
    return tournament.replace(rules=tournament.rules.dump_non_defaults() | {"analysis": plan})


def assert_consistent(finding):
    """No sentence or claim says more than its numbers do."""
    text = " ".join([*finding.verdict, *finding.notes])
    assert finding.verdict
    assert not re.search(r"\b(nan|None|inf|no difference)\b", text), text
    assert finding.tables or "Needs" in text, text
    for claim in finding.claims:
        if claim.lower is not None:
            assert claim.lower - 1e-9 <= claim.effect <= claim.upper + 1e-9, claim
            assert not claim.clear or claim.excludes_null, claim
        assert claim.n > 0
        assert claim.model


def test_compare_all_answers_each_finding_for_both_families(findings):
    assert {name for name, metric in findings if metric == "mase"} == set(NAMES) - {
        "participants",
        "side-forecasts",
    }
    assert {name for name, metric in findings if metric == "brier"} == set(NAMES) - {
        "participants",
        "side-forecasts",
        "rounds",
    }
    for finding in findings.values():
        assert_consistent(finding)


def test_compare_all_detects_simulated_effects(findings):
    for key, name in [
        (("cohorts", "mase"), "overall"),
        (("cohorts", "brier"), "overall"),
        (("updating", "mase"), "change"),
    ]:
        claim = findings[key].claim(name)
        assert claim.clear
        assert claim.is_negative
    assert findings["horizons", "mase"].claim("overall").lower > 1


def test_probability_model_crosses_forecasters_with_questions(findings):
    finding = findings["cohorts", "brier"]
    assert finding.claim("overall").model == "brier ~ cohort + (1 | question) + (1 | forecaster)"
    assert "(1 | question:cohort)" in finding.claim("overall", GENERAL).model


def test_general_interval_is_never_narrower_than_conditional_interval(findings):
    for finding in findings.values():
        for general in (claim for claim in finding.claims if claim.scope == GENERAL):
            if these := finding.claim(general.name, THESE):
                scale = np.log if general.unit == "ratio" else float
                assert scale(general.upper) - scale(general.lower) >= scale(these.upper) - scale(these.lower) - 1e-9


def test_probability_question_interval_spans_student_and_welch(simulated, findings):
    scores = simulated.with_attributes(forescore.score(simulated)).filter("counts").drop_nulls("brier")
    rows = findings["cohorts", "brier"].tables["questions"]
    assert rows.height == 16
    for row in rows.iter_rows(named=True):
        a, b = (scores.filter(question=row["question"], cohort=row[side])["brier"] for side in ("level", "versus"))
        student, welch = (scipy_stats.ttest_ind(a, b, equal_var=equal) for equal in (True, False))
        assert (row["t"], row["p"]) == pytest.approx((student.statistic, student.pvalue))
        assert row["upper"] == pytest.approx(max(test.confidence_interval().high for test in (student, welch)))


def test_benchmark_ratio_is_geometric_mean_over_entries(simulated, findings):
    rows = forescore.against_benchmarks(simulated)
    rows = rows.filter("competing", pl.col("benchmark") != "seasonal-naive", metric="mase")
    for name, ratio in rows.group_by("benchmark").agg(pl.col("ratio").log().mean().exp()).iter_rows():
        assert findings["benchmarks", "mase"].claim(name).effect == pytest.approx(ratio)


def test_updating_compares_last_version_with_first(simulated, findings):
    rows = simulated.forecasts.drop_nulls("probability").join(simulated.tasks, ["round", "question"]).sort("made_at")
    brier = (pl.col("probability") - pl.col("observed")) ** 2
    changes = rows.filter(simulated.get_attribute(rows, "cohort") == "scientist")
    changes = changes.group_by("question", "forecaster").agg(change=brier.last() - brier.first(), n=pl.len())
    assert findings["updating", "brier"].claim("change").effect == pytest.approx(
        changes.filter(pl.col("n") > 1)["change"].mean()
    )


def test_classify_updates_infers_state_from_forecasts(simulated):
    reported = simulated.entries.drop_nulls("update")
    inferred = classify_updates(simulated.replace(entries=simulated.entries.drop("update")))
    joined = reported.join(inferred, ["round", "question", "forecaster"])
    assert joined.height == reported.height
    assert joined["update"].to_list() == joined["group"].to_list()


def test_group_tests_are_invariant_to_level_names(simulated, findings):
    renamed = simulated.forecasters.with_columns(pl.col("method").replace({"data-driven": "z", "intuition": "a"}))
    actual = compare(simulated.replace(forecasters=renamed), "method", finding="approaches")
    expected = findings["approaches", "mase"]
    assert actual.tables["tests"]["F"].to_list() == pytest.approx(expected.tables["tests"]["F"].to_list(), rel=1e-5)
    assert actual.claim("overall").p == pytest.approx(expected.claim("overall").p, rel=1e-4)


def test_side_forecasts_recovers_proportional_error(simulated):
    scores = forescore.score(simulated, round="1").drop_nulls("mase")
    side_error = pl.col("mase") * np.exp(np.random.default_rng(0).normal(0, 0.1, scores.height))
    side = scores.select("round", "question", "forecaster", side_question=pl.lit("rain"), value=side_error)
    extra_rows = {
        "questions": {"question": ["rain"], "kind": ["number"]},
        "observations": {"question": ["rain"], "value": [0.0]},
    }
    tables = {
        name: pl.concat(
            [simulated.tables[name].cast({"question": pl.String}), pl.DataFrame(rows)], how="diagonal_relaxed"
        )
        for name, rows in extra_rows.items()
    }
    finding = compare(simulated.replace(side_forecasts=side, **tables), finding="side-forecasts")
    assert finding.claim("side error").effect == pytest.approx(2, rel=0.05)
    assert "did worse on the main one" in finding.verdict[0]


def test_compare_dispatches_on_by(simulated):
    assert compare(simulated, "round").name == "rounds"
    assert compare(simulated, "team_size,published", finding="traits").attributes == [
        "team_size",
        "published",
    ]
    assert set(compare(simulated, "cohort", finding="participants").table["role"]) == {"lay", "scientist"}
    assert compare(simulated, finding="updating", round=2).claim("overall").about == "updated against carried over"
    by_cohort = compare(simulated, "cohort", finding="benchmarks", round=1)
    lay = compare(simulated, finding="benchmarks", where="cohort=lay")
    assert by_cohort.claim("lay: drift").effect == pytest.approx(lay.claim("drift").effect)


def test_compare_splits_numeric_attribute_and_groups_questions(simulated):
    assert compare(simulated, "confidence", round=1).claim("overall").about == "over 4 against up to 4"
    topics = simulated.questions.with_columns(topic=pl.Series(["a", "b"] * (simulated.questions.height // 2)))
    finding = compare(simulated.replace(questions=topics), "topic")
    assert finding.claim("overall", GENERAL)
    assert finding.table["df"][0] < 8


@pytest.mark.parametrize("name", ["group", "loss", "y", "level", "n", "<b>`odd` name</b>"])
def test_compare_accepts_any_attribute_name(simulated, findings, name):
    tournament = simulated.replace(forecasters=simulated.forecasters.rename({"published": name}))
    assert compare(tournament, name, round=1).table.equals(simulated.get_cached(_compare_by_published).table)
    traits = compare(replace_plan(tournament, covariates=["team_size", name, "confidence"]), finding="traits")
    assert traits.table["p"].to_list() == pytest.approx(findings["traits", "mase"].table["p"].to_list())
    assert "<b>" not in compare(tournament, name, round=1)._repr_html_()


def _compare_by_published(tournament):
    return compare(tournament, "published", round=1)


def test_provisional_headline_starts_with_so_far(simulated):
    observations = simulated.observations.filter(pl.col("period").cast(pl.String) < "2024-04")
    results = compare_all(simulated.replace(observations=observations))
    assert results[1].verdict[0].startswith("So far: ")
    for finding in results:
        assert_consistent(finding)


@settings(max_examples=4)
@given(
    seed=st.integers(0, 1000),
    teams=st.integers(1, 7),
    lay=st.integers(0, 3),
    sizes=st.sampled_from([(1, 0), (0, 1), (2, 2), (5, 0), (0, 10)]),
    participation=st.sampled_from([0.5, 1.0]),
    is_identical=st.booleans(),
)
def test_small_tournament_gives_finding_or_requirement(seed, teams, lay, sizes, participation, is_identical):
    tournament = forescore.simulate(
        seed, teams=teams, lay=lay, series=sizes[0], binary=sizes[1], participation=participation
    ).tournament
    if is_identical:
        numbers = [name for name in ("value", "probability") if name in tournament.forecasts]
        tournament = tournament.replace(
            forecasts=tournament.forecasts.with_columns(pl.col(numbers).first().over("question", "period"))
        )
    for finding in compare_all(tournament):
        assert_consistent(finding)


def test_compare_all_handles_zero_losses_without_history():
    rows = [(f"f{i}", f"q{q}", 10.0 + i * (q + 1), 10.0) for i in range(8) for q in range(3)]
    tournament = Tournament(pl.DataFrame(rows, ["forecaster", "question", "value", "observed"], orient="row"))
    results = {finding.name: finding for finding in compare_all(tournament)}
    assert results["consistency"].claim("halves of the questions").effect == pytest.approx(1)
    assert "zero has no logarithm" in " ".join(results["consistency"].notes)
    assert "takes a history" in results["difficulty"].verdict[0]
    assert "attribute" in results["cohorts"].verdict[0]


def test_compare_all_without_outcomes_answers_only_participants(simulated):
    results = compare_all(simulated.replace(observations=simulated.observations.clear(), rules=None))
    assert [finding.name for finding in results if finding.tables] == ["participants"]


def test_permutation_entropy_matches_published_example():
    assert compute_permutation_entropy(np.arange(10.0)) == 0
    # Bandt and Pompe's example: 1.522 bits.
    assert compute_permutation_entropy(np.array([4, 7, 9, 10, 6, 11, 3])) * math.log2(6) == pytest.approx(
        1.522, abs=1e-3
    )


def test_bounded_mean_interval_of_binary_values_equals_clopper_pearson():
    values = np.array([1.0] * 3 + [0.0] * 17)
    ends = compute_bounded_mean_interval(np.array(20.0), values.mean(), values.var(ddof=1), np.array(1.0), 0.95)
    assert ends == pytest.approx(tuple(scipy_stats.binomtest(3, 20).proportion_ci()))


def test_combine_estimates_uses_widest_interval():
    def combine_errors(*errors):
        return combine_estimates([TEstimate(1.0, se, np.inf) for se in errors], 0.95, "difference").row(0, named=True)

    finding = combine_errors(0.1, 0.6)
    assert finding["upper"] == pytest.approx(1 + 1.959964 * 0.6)
    assert not finding["clear"]
    assert not combine_errors(0.1, np.nan)["clear"]


@pytest.mark.parametrize(
    ("numbers", "clear", "expected_text"),
    [
        ((0.74, 0.64, 0.85), True, "was 26% lower than that of B (95% interval: 15% to 36% lower)"),
        ((2.5, 2.1, 3.0), True, "2.5 times as high as that of B (95% interval: 2.1 to 3.0 times as high)"),
        (
            (0.9, 0.7, 1.2),
            False,
            "no clear evidence of a gap: against B, the error of A could be 30% lower to 20% higher",
        ),
        ((0.8, 0.7, 0.95), False, "may be chance"),
        ((0.8, 0.01, 64.0), False, "too little data to compare A with B"),
    ],
)
def test_format_comparison_matches_strength_of_evidence(numbers, clear, expected_text):
    claim = Claim("", THESE, "", "ratio", *numbers, 0.01, clear, 10, "")
    assert expected_text in format_comparison(claim, "error", "A", "B")


@pytest.mark.parametrize(
    ("sealed", "current", "expected_text"),
    [
        (None, {"compare": "cohort"}, "no sealed record"),
        (None, {}, "Exploratory: not in"),
        (
            {"compare": ["cohort"]},
            {"compare": ["cohort", "method"]},
            "Planned before the first outcome (sealed on 2024-01-02)",
        ),
        ({"compare": ["method"], "findings": ["cohorts"]}, {"compare": "cohort"}, "not planned before"),
        ({"compare": ["cohort"]}, {"compare": "cohort", "metric": "rmse"}, "metric changed after"),
    ],
)
def test_preregistration_status_compares_sealed_and_current_plan(sealed, current, expected_text):
    planned = sealed and RegisteredPlan(sealed, datetime(2024, 1, 2, tzinfo=UTC))
    assert expected_text in get_preregistration_status(
        Finding("cohorts", "", attributes=["cohort"]), Plan(**current), planned
    )


def test_plan_sets_metric_and_reports_misspelt_attribute(simulated):
    assert compare(replace_plan(simulated, metric="rmse"), "round").metric == "rmse"
    with pytest.raises(InputError, match="Did you mean 'cohort'"):
        compare(replace_plan(simulated, compare="cohorts"))


def test_compare_command_prints_tables_and_rejects_bad_options(cli, simulated, tmp_path):
    forescore.save(simulated, directory := tmp_path / "t")
    text = cli("compare", directory, "--by", "cohort")
    assert text.code == 0
    assert "the “scientist” group" in text.out
    rows = json.loads(cli("compare", directory, "--by", "cohort", "--format", "json").out)
    assert [row["question"] for row in rows[:2]] == ["all", "consumer-confidence"]
    assert "part_r2" in cli("compare", directory, "--by", "round", "--table", "tests", "--format", "csv").out
    for options, expected_text in [
        (["--by", "cohrt"], "'cohort'"),
        (["--finding", "trait"], "'traits'"),
        (["--metric", "peer"], "not a loss"),
    ]:
        result = cli("compare", directory, *options)
        assert result.code == 2
        assert expected_text in result.err


def test_forecaster_attribute_may_share_name_with_other_column():
    tournament = forescore.simulate(teams=6, lay=0, series=2, binary=0).tournament
    half = pl.int_range(pl.len()) % 2
    tournament = tournament.replace(
        forecasters=tournament.forecasters.with_columns(
            kind=half, title=pl.when(half == 0).then(pl.lit("Dr")), hours=half
        ),
        entries=tournament.entries.with_columns(hours=pl.when(half == 0).then(pl.lit("many"))),
    )
    scores = tournament.with_attributes(forescore.score(tournament))
    assert [set(scores[name]) for name in ("kind", "forecaster_kind", "title")] == [
        {"number"},
        {0, 1},
        {"Dr", None},
    ]
    assert "hours" in compare(tournament, finding="participants").tables["attributes"]["attribute"]


def test_planned_plain_benchmarks_include_last_value_once(simulated):
    tournament = simulated.replace(rules=simulated.rules.dump_non_defaults() | {"analysis": {"benchmarks": ["plain"]}})
    finding = compare(tournament, finding="benchmarks")
    assert finding.claim("last-value") and not finding.claim("seasonal-naive")


def test_compare_command_without_options_names_excluded_entries(cli, tmp_path):
    tournament = make_series_tournament(
        [0, 1], [3, 5], {"A": [3, 4], "B": [2, 7], "C": [1, None], "D": [0, 9], "E": [8, 1]}
    )
    result = cli("compare", forescore.save(tournament, tmp_path / "tournament"))
    assert result.err.count("Left out 1 entry missing an observed period: by C, on q.") == 1
