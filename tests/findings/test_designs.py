"""The findings on tournaments whose design could mislead them."""

import json

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from pytest import approx

import forescore
from forescore import InputError, InsufficientDataError, Tournament, compare, compare_all
from forescore.findings.finding import GENERAL
from forescore.findings.frame import build_model_frame

HISTORY_LENGTH = 8


def build_tournament(errors, rules=None, history_length=HISTORY_LENGTH, round_step=None, questions=None, **attributes):
    """Return series with a MASE scale of 1 and these `errors`, shaped [forecaster, question, round, horizon].

    NaN is no forecast. Rounds start `round_step` periods apart; by default they share no period.
    """
    forecaster, question, round, horizon = np.nonzero(np.isfinite(errors))
    period = history_length + round * (errors.shape[3] if round_step is None else round_step) + horizon
    series, periods = np.indices((errors.shape[1], period.max() + 1)).reshape(2, -1)
    forecasts = {"forecaster": forecaster, "question": question, "round": round + 1, "period": period}
    return Tournament(
        pl.DataFrame(forecasts | {"value": period % 2 + errors[np.isfinite(errors)]}),
        pl.DataFrame({"question": series, "period": periods, "value": periods % 2}),
        questions,
        pl.DataFrame({"forecaster": np.arange(len(errors)), **attributes}),
        rules=rules,
    )


def draw_errors(*shape, sd=0.2):
    return np.exp(np.random.default_rng(0).normal(0, sd, shape))


def alternate_groups(count):
    return ["first", "second"] * (count // 2)


@pytest.mark.parametrize("name", ["cohorts", "approaches", "traits"])
def test_groups_are_compared_on_shared_horizons(name):
    errors = draw_errors(20, 6, 1, 4) * np.arange(1, 5)
    errors[1::2, :, :, 1:] = np.nan
    tournament = build_tournament(errors, {"standings": {"incomplete": "shared-tasks"}}, group=alternate_groups(20))
    claim = compare(tournament, "group", finding=name).claims[0]
    gap = np.log(errors[1::2, :, 0, 0]).mean() - np.log(errors[::2, :, 0, 0]).mean()
    assert abs(np.log(claim.effect)) == approx(abs(gap))
    assert not claim.clear


def test_benchmark_is_compared_on_the_horizons_that_each_entry_forecast():
    errors = draw_errors(6, 5, 1, 3)
    errors[::2, :, :, 1:] = np.nan
    rules = {"standings": {"incomplete": "shared-tasks"}, "analysis": {"benchmarks": ["last-value"]}}
    # The last value errs by 1, 0 and 1. The cells are the first horizon, and the other two.
    ratios = np.r_[errors[..., 0].ravel(), errors[1::2, :, :, 1:].mean(axis=-1).ravel() / 0.5]
    claim = compare(build_tournament(errors, rules), finding="benchmarks").claim("last-value")
    assert claim.effect == approx(np.exp(np.log(ratios).mean()))


def test_rounds_are_compared_at_equal_horizons():
    errors = np.repeat(draw_errors(8, 5, 1, 4) * np.arange(1, 5), 2, axis=2) * draw_errors(8, 5, 2, 4, sd=0.01)
    errors[:, :, 1, 2:] = np.nan
    finding = compare(build_tournament(errors), "round")
    assert finding.claim("overall").effect == approx(1, abs=0.01)
    assert finding.headline.startswith("At equal horizons")


def test_second_round_does_not_widen_general_interval():
    errors = draw_errors(12, 10, 2, 1) * np.exp(np.arange(10) / 2)[:, None, None]
    errors[1::2] *= 2
    one_round, two_rounds = (
        compare(build_tournament(each, group=alternate_groups(12)), "group").claim("overall", GENERAL)
        for each in (errors[:, :, :1], errors)
    )
    assert two_rounds.lower < 2 < two_rounds.upper
    assert two_rounds.upper / two_rounds.lower <= one_round.upper / one_round.lower < 1.3


def test_consistency_is_invariant_to_names_and_seed():
    errors = draw_errors(10, 8, 1, 1) * np.exp(np.outer(np.arange(10) / 10, [1, -1] * 4))[..., None, None]
    expected = compare(build_tournament(errors), finding="consistency").claims
    renamed = build_tournament(errors[::-1, [0, 2, 4, 6, 1, 3, 5, 7]])
    for actual, claim in zip(compare(renamed, finding="consistency", seed=5).claims, expected, strict=True):
        assert (actual.effect, actual.lower, actual.upper) == approx((claim.effect, claim.lower, claim.upper))


def test_updating_headline_compares_updates_with_replaced_forecasts():
    errors = np.repeat(draw_errors(12, 6, 1, 1), 2, axis=2)
    errors[:6, :, 0] *= 4 * draw_errors(6, 6, 1, sd=0.01)  # the updaters only catch up with the others
    finding = compare(build_tournament(errors, round_step=0), finding="updating")
    assert finding.headline.startswith(
        "The error of updates was 75% lower than that of the forecasts that they replaced"
    )
    assert not finding.claim("overall").clear


@pytest.mark.parametrize("top_count", [2, 3])
def test_top_counts_cover_all_rounds_and_follow_the_plan(top_count):
    errors = draw_errors(8, 3, 7, 1)
    finding = compare(build_tournament(errors, {"analysis": {"top": top_count}}), finding="consistency")
    is_top = errors[..., 0].argsort(axis=0).argsort(axis=0) < top_count
    repeater_count = (is_top.sum(axis=1) > 1).any(axis=1).sum()
    text = " ".join(finding.verdict)
    assert f"Of 8 forecasters, {repeater_count} reached the top {top_count} " in text
    assert f"Of {top_count * 3 * 6} places in the top {top_count} " in text
    assert f"{(is_top[..., 1:] & is_top[..., :-1]).sum()} were kept" in text


def test_many_rounds_are_all_used_and_are_the_general_evidence():
    errors = draw_errors(6, 2, 30, 1)
    errors[1::2] *= 2
    tournament = build_tournament(errors, {"analysis": {"benchmarks": ["historical-mean"]}}, group=alternate_groups(6))
    cohorts = compare(tournament, "group")
    assert cohorts.claim("overall").n == errors.size
    assert cohorts.claim("overall", GENERAL).sampling_unit == "rounds"
    assert cohorts.verdict[1].startswith("In further rounds of these questions, expect this gap too")
    assert compare(tournament, finding="benchmarks").verdict[-1].startswith("Of 60 cases")
    assert compare(tournament, "round").claim("overall").n == errors.size


def test_consistency_uses_all_of_many_questions():
    errors = draw_errors(8, 2100, 1, 1, sd=1) * np.exp(np.arange(8) / 30)[:, None, None, None]
    finding = compare(build_tournament(errors, history_length=0), finding="consistency")
    assert finding.headline.startswith("Those who did well on half of these 2,100 questions tended to do well")


def test_frame_has_the_leaderboard_rows_and_notes():
    questions = pl.DataFrame({"question": range(4), "weight": [1, 1, 3, 0]})
    tournament = build_tournament(draw_errors(6, 4, 1, 2), questions=questions)
    (board,) = forescore.build_leaderboards(tournament, benchmarks="none")
    columns = ("question", "forecaster", "loss")
    assert build_model_frame(tournament).rows.select(columns).rows() == board.losses.rows.select(columns).rows()
    finding = compare(tournament, "question")
    assert finding.table["question"].to_list() == ["0", "1", "2"]
    assert board.losses.notes == [note for note in finding.notes if "weight of 0" in note] != []
    assert any(note.startswith("Questions count equally") for note in finding.notes)


def test_typical_member_is_the_median_and_other_means_are_named():
    errors = draw_errors(10, 5, 1, 1, sd=1)
    finding = compare(build_tournament(errors, group=alternate_groups(10)), "group")
    row = finding.tables["pooled"].row(0, named=True)
    assert row["typical"] == approx(np.exp(np.log(np.median(errors[::2], axis=0)).mean()))
    assert row["member_mean"] == approx(np.exp(np.log(errors[::2]).mean()))
    assert "typical" not in " ".join(finding.verdict)


def test_pooled_gap_allows_for_the_sample_of_members():
    skill = np.exp([0.0, 0.2, 0.6, -0.5, 0.1, 0.3, -0.6, 0.9])  # the groups' medians differ by less than their members
    errors = draw_errors(8, 30, 1, 1, sd=0.02) * skill[:, None, None, None]
    claim = compare(build_tournament(errors, group=alternate_groups(8)), "group").claim("pooled", GENERAL)
    assert claim.effect == approx(np.median(skill[1::2]) / np.median(skill[::2]), rel=0.02)
    assert not claim.clear


def test_traits_model_needs_more_forecasters_than_coefficients():
    traits = {f"trait_{index}": values for index, values in enumerate(draw_errors(7, 5))}
    with pytest.raises(InsufficientDataError, match="16 or more forecasters with scores to estimate 7 effects"):
        compare(build_tournament(draw_errors(5, 6, 1, 1), **traits), finding="traits")


def test_intervals_use_the_level_of_the_rules():
    errors = draw_errors(10, 6, 2, 2) * np.tile([1, 2], 5)[:, None, None, None]
    narrow, wide = (
        compare_all(build_tournament(errors, {"standings": {"level": level}}, group=alternate_groups(10)))
        for level in (0.8, 0.95)
    )
    pairs = [pair for a, b in zip(narrow, wide, strict=True) for pair in zip(a.claims, b.claims, strict=True)]
    assert len(pairs) > 20
    assert all(b.lower < a.lower <= a.upper < b.upper for a, b in pairs if b.lower is not None)
    text = " ".join(sentence for finding in narrow for sentence in finding.verdict)
    assert "80% interval" in text
    assert "95% interval" not in text


def test_rounds_with_equal_errors_have_ratio_one_without_initial_history():
    errors = np.stack([np.roll(np.arange(1.0, 7), shift) for shift in range(5)], axis=1)[:, None, :, None]
    finding = compare(build_tournament(10 * errors, history_length=0), "round")
    assert finding.tables["pairs"]["ratio"].to_numpy() == approx(1)


def test_rare_events_are_judged_against_their_observed_rate():
    rows = [
        {"forecaster": name, "question": index, "probability": probability, "observed": index % 10 == 0}
        for name, probability in {"A": 0.3, "B": 0.32, "C": 0.35, "D": 0.37}.items()
        for index in range(40)
    ]
    finding = compare(Tournament(rows), finding="benchmarks")
    assert "higher than that of the best benchmark “hindsight-rate”" in finding.headline
    assert finding.claim("even-odds").is_negative


def test_unbounded_interval_is_null_in_tables():
    errors = draw_errors(4, 2, 1, 1, sd=12)
    finding = compare(build_tournament(errors + 1e-3, group=alternate_groups(4)), "group", metric="mae")
    assert "too little data" in finding.headline
    for table in finding.tables.values():
        assert all(column.is_finite().all() for column in table.select(cs.float()))


def test_compare_all_does_not_swallow_invalid_options():
    tournament = build_tournament(draw_errors(4, 2, 1, 1))
    for options in ({"where": "colour=red"}, {"round": 9}, {"metric": "brier"}):
        with pytest.raises(InputError) as caught:
            compare_all(tournament, **options)
        assert not isinstance(caught.value, InsufficientDataError)


def test_compare_command_prints_the_claims_of_the_python_call(cli, tmp_path):
    tournament = build_tournament(draw_errors(6, 3, 1, 2))
    forescore.save(tournament, tmp_path / "tournament")
    result = cli("compare", tmp_path / "tournament", "--by", "horizon", "--table", "claims", "--format", "json")
    assert json.loads(result.out) == compare(tournament, "horizon").build_claims_table().to_dicts()
