import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx

import forescore
from forescore import Tournament, build_leaderboards, leaderboard
from tests.factories import capture_input_error, get_column_by, make_day, make_loss_tournament, make_series_tournament


def make_panel_tournament(histories, outcomes, forecasts, **options):
    """Return one round of series. `forecasts` maps a forecaster to their values per question."""
    observations = [
        {"question": question, "period": period, "value": value}
        for question, history in histories.items()
        for period, value in enumerate([*history, *outcomes[question]])
    ]
    rows = [
        {"forecaster": name, "question": question, "period": period, "value": value}
        for name, answers in forecasts.items()
        for question, values in answers.items()
        for period, value in enumerate(values, start=len(histories[question]))
    ]
    return Tournament(rows, observations, **options)


def make_rolling_tournament(errors, history_length=0, series_count=1):
    """Return a round per period of series that rise by 10. `errors` is shaped [forecaster, series, round]."""
    forecaster, series, round_index = np.indices(errors.shape).reshape(3, -1)
    period = round_index + history_length
    forecasts = {"forecaster": forecaster, "question": series, "round": round_index, "period": period}
    series, periods = np.indices((series_count, history_length + errors.shape[2])).reshape(2, -1)
    return Tournament(
        forecasts | {"value": 10 * period + errors.ravel()},
        {"question": series, "period": periods, "value": 10 * periods},
    )


def test_each_question_counts_once_however_many_periods_it_has():
    forecasts = {"A": {"short": [8], "long": [2] * 3}, "B": {"short": [2], "long": [4] * 3}}
    tournament = make_panel_tournament({"short": [0, 2], "long": [0, 2]}, {"short": [2], "long": [2] * 3}, forecasts)
    board = leaderboard(tournament, benchmarks="none")
    assert board.select("forecaster", "score", "n").rows() == [("B", 0.5, 4), ("A", 1.5, 4)]
    assert board["lower"].count() == 0


@pytest.mark.parametrize("metric", ["mase", "mae", "rmse", "smape", "brier", "log"])
def test_complete_design_ranks_by_the_plain_mean(metric):
    rng = np.random.default_rng(0)
    lengths = {"short": 1, "medium": 3, "long": 8}
    histories, outcomes = ({name: rng.normal(9, 2, size or n) for name, n in lengths.items()} for size in (4, None))
    forecasts = {f"f{index}": {name: rng.normal(9, 2, n) for name, n in lengths.items()} for index in range(12)}
    tournament = make_panel_tournament(histories, outcomes, forecasts)
    if metric in ("brier", "log"):
        forecaster, question = np.indices((12, 5)).reshape(2, -1)
        events = {
            "forecaster": forecaster,
            "question": question,
            "probability": rng.random(60),
            "observed": question % 2,
        }
        tournament = Tournament(events)
    expected = forescore.score(tournament).group_by("forecaster").agg(score=pl.col(metric).mean()).sort("score")
    assert_frame_equal(leaderboard(tournament, metric).drop_nulls("rank").select(expected.columns), expected)


def test_m4_leaderboard_equals_the_published_means(shared):
    published = {
        "024": 1.149,
        "sNaive": 1.193,
        "SES": 2.385,
        "Naive2": 2.395,
        "249": 10.791,
        "Naive": 11.608,
        "218": 11.806,
    }
    board = leaderboard(forescore.import_m4(shared / "data" / "m4-hourly", 24), "mase", benchmarks="none")
    assert board["forecaster"].to_list() == list(published)
    assert get_column_by(board, "score") == approx(published, abs=5e-4)


def test_skipping_a_hard_period_never_helps():
    others = {"b": [2, 2], "c": [3, 3]}
    complete = leaderboard(make_series_tournament([0, 1], [0, 0], {"a": [1, 9]} | others), benchmarks="none")
    assert get_column_by(complete, "rank") == {"b": 1, "c": 2, "a": 3}
    skipping = make_series_tournament([0, 1], [0, 0], {"a": [1, None]} | others)
    for per_question in (False, True):
        board = leaderboard(skipping, per_question=per_question, benchmarks="none")
        assert board.select("forecaster", "rank", "note").rows() == [
            ("b", 1, None),
            ("c", 2, None),
            ("a", None, "incomplete"),
        ]
    assert build_leaderboards(skipping)[0].notes[0] == "Left out 1 entry missing an observed period: by a, on q."


def test_ties_share_a_rank_and_the_unscored_come_last():
    forecasters = [{"forecaster": name} for name in "abcd"]
    tournament = make_loss_tournament({"b": (0.1, 0.2), "c": (0.2, 0.1), "d": (1, 1)}, forecasters=forecasters)
    assert leaderboard(tournament, "mae").select("forecaster", "rank").rows() == [
        ("b", 1),
        ("c", 1),
        ("d", 3),
        ("a", None),
    ]


def test_entrant_with_too_few_questions_is_unranked():
    losses = {"a": (0.1, None, None, None, None), "b": (1,) * 5, "c": (2,) * 5}
    (board,) = build_leaderboards(make_loss_tournament(losses))
    assert board.table.select("forecaster", "rank", "note").row(-1) == ("a", None, "too few questions")
    assert "A rank needs 2 of the 5 scored questions." in board.notes
    lenient = make_loss_tournament(losses, rules={"standings": {"min_share": 0.2}})
    assert get_column_by(leaderboard(lenient), "rank")["a"] == 1


def test_entrants_who_are_dealt_a_few_questions_are_ranked():
    rng = np.random.default_rng(0)
    losses = {f"f{index}": [1 + index if rank < 8 else None for rank in rng.permutation(50)] for index in range(40)}
    losses["dropout"] = [1, *[None] * 49]
    assert leaderboard(make_loss_tournament(losses)).filter(pl.col("rank").is_null())["forecaster"].to_list() == [
        "dropout"
    ]
    (strict,) = build_leaderboards(make_loss_tournament(losses, rules={"standings": {"min_share": 0.5}}), top=5)
    assert "Nobody is ranked: no entrant has a score on enough questions." in strict.notes


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([], "there are no forecasts"),
        ([{"forecaster": "a", "question": "q", "value": 1}], "no entry has a score that counts"),
        ([{"forecaster": "a", "question": "q", "probability": 1}], "no entry has a score that counts"),
    ],
)
@pytest.mark.parametrize("options", [(), ("--per-question",), ("--top", "3"), ("--format", "csv")])
def test_empty_leaderboard_says_why(cli, tmp_path, rows, reason, options):
    result = cli("leaderboard", forescore.save(Tournament(rows or None), tmp_path / "tournament"), *options)
    assert result.code == 0
    assert f"Nobody is ranked: {reason}." in result.err


def test_losses_without_a_history_are_scaled_by_the_median_loss():
    board = leaderboard(make_loss_tournament({"a": (1, 3000), "b": (4, 1000), "c": (8, 500)}))
    assert board["metric"][0] == "scaled_mae"
    assert get_column_by(board, "score") == approx({"a": 1.625, "b": 1, "c": 1.25})
    assert_frame_equal(
        board, leaderboard(make_loss_tournament({"a": (1, 3000), "b": (4, 1000), "c": (8, 500)}), "scaled_mae")
    )


def test_flat_history_counts_by_default_and_leaves_a_mase_board_with_a_note():
    forecasts = {"a": {"flat": [6], "moving": [3]}, "b": {"flat": [99], "moving": [2.5]}}
    tournament = make_panel_tournament({"flat": [5, 5], "moving": [0, 1]}, {"flat": [6], "moving": [1]}, forecasts)
    assert leaderboard(tournament, benchmarks="none").select("forecaster", "score", "n").rows() == [
        ("a", 1, 2),
        ("b", 1.75, 2),
    ]
    with pytest.warns(UserWarning, match="Left out 1 question with no scale from the history: flat."):
        assert leaderboard(tournament, "mase", benchmarks="none").select("forecaster", "n").rows() == [
            ("b", 1),
            ("a", 1),
        ]
    per_question = leaderboard(tournament, "mase", per_question=True).filter(question="flat")
    assert per_question["note"].to_list() == ["no MASE: the history never changes"] * 2


@given(st.integers(0, 1000), st.integers(0, 1))
def test_rounds_of_one_series_share_one_kind_of_scale(seed, history_length):
    errors = np.random.default_rng(seed).uniform(0.5, 5, (3, 1, 6))
    board = leaderboard(make_rolling_tournament(errors, history_length), benchmarks="none")
    assert board["forecaster"].cast(int).to_list() == np.argsort(errors.mean(axis=(1, 2))).tolist()


@pytest.mark.parametrize(("series_count", "round_count"), [(2, 30), (1, 200)])
def test_intervals_come_from_the_rounds_where_series_are_few(series_count, round_count):
    errors = np.random.default_rng(0).normal(size=(40, series_count, round_count))
    board = leaderboard(make_rolling_tournament(errors, 5, series_count), benchmarks="none")
    assert ((board["lower"] < 1) & (board["upper"] > 1)).mean() >= 0.93
    assert (board["upper"] / board["lower"]).median() < 1 + 10 / np.sqrt(series_count * round_count)


@pytest.mark.parametrize(("question_count", "share"), [(12, 1), (1200, 1), (60, 0.2)])
def test_intervals_cover_the_true_skill(question_count, share):
    rng = np.random.default_rng(1)
    skill = np.exp(np.linspace(-0.5, 0.5, 200))
    forecaster, question = np.nonzero(rng.random((200, question_count)) < share)
    value = skill[forecaster] * rng.gamma(4, size=len(forecaster))
    rows = pl.DataFrame({"forecaster": forecaster, "question": question, "value": value, "observed": 0})
    board = leaderboard(Tournament(rows), "mae").drop_nulls("lower")
    expected = skill[board["forecaster"].cast(int)]
    assert 0.93 <= ((board["lower"].to_numpy() < expected) & (expected < board["upper"].to_numpy())).mean() < 1


def test_question_weights_count_and_zero_weight_is_noted():
    questions = [{"question": f"q{number}", "weight": weight} for number, weight in ((1, 3), (2, 1), (3, 0))]
    tournament = make_loss_tournament({"a": (1, 5, 9), "b": (2, 3, 1)}, questions=questions)
    (board,) = build_leaderboards(tournament, "mae")
    assert get_column_by(board.table, "score") == {"a": 2, "b": 2.25}
    assert "Left out 1 question with a weight of 0: q3." in board.notes
    assert get_column_by(leaderboard(tournament, per_question=True).filter(question="q3"), "rank") == {"b": 1, "a": 2}


@pytest.mark.parametrize("options", [{}, {"per_question": True}, {"metric": "brier"}])
def test_benchmarks_and_a_lay_cohort_change_no_entrant(simulated, options):
    teams = simulated.replace(forecasts=simulated.pick(simulated.forecasts, "cohort=scientist"))
    alone, together = leaderboard(teams, benchmarks="none", **options), leaderboard(simulated, **options)
    assert together.filter(pl.col("role") != "entrant")["rank"].count() == 0
    assert_frame_equal(alone.drop_nulls("rank"), together.drop_nulls("rank"))


def test_benchmark_that_copies_an_entrant_has_the_same_skill():
    tournament = make_series_tournament([0, 2], [1, 4], {"drift": [2, 2], "b": [5, 5]})
    board = leaderboard(tournament, benchmarks="last-value,drift")
    skill = {(name, role): value for name, role, value in board.select("forecaster", "role", "relative_skill").rows()}
    assert skill["last-value", "benchmark"] == approx(skill["drift", "entrant"])
    assert skill["drift", "benchmark"] != approx(skill["drift", "entrant"])


def test_where_selects_people_after_ranking_and_questions_before(simulated):
    full, selected = leaderboard(simulated), leaderboard(simulated, where="method=hybrid")
    assert 0 < selected.height < full.height
    assert_frame_equal(selected, full.filter(simulated.evaluate_conditions(full, "method=hybrid")))
    overall = leaderboard(simulated, where="question=rents", round=2).drop_nulls("rank")
    per_question = leaderboard(simulated, per_question=True, round=2).filter(question="rents").drop_nulls("rank")
    assert get_column_by(overall, "rank") == get_column_by(per_question, "rank")


@pytest.mark.parametrize(("typed", "exact"), [("Team size=3", "team_size=3"), ("QUESTION=rents", "question=rents")])
def test_where_does_not_depend_on_the_spelling_of_an_attribute(simulated, typed, exact):
    assert_frame_equal(leaderboard(simulated, where=typed), leaderboard(simulated, where=exact))


def test_top_keeps_the_best_ranks_and_the_benchmarks(simulated):
    board = leaderboard(simulated, per_question=True, top=5).filter(round="1", question="rents")
    assert board["rank"].drop_nulls().to_list() == [1, 2, 3, 4, 5]
    assert board.filter(role="benchmark").height == 4
    assert (board["lower"] < board["relative_skill"]).all(ignore_nulls=False)
    assert (board["relative_skill"] < board["upper"]).all(ignore_nulls=False)


def test_ranks_recover_the_simulated_skill():
    simulation = forescore.simulate(3, lay=0, series=150, binary=0, rounds=1)
    joined = leaderboard(simulation.tournament).join(simulation.skill, on="forecaster")
    assert joined.select(pl.corr("rank", "log_error", method="spearman")).item() > 0.9


@pytest.mark.parametrize(("metric", "message"), [("signed_error", "does not rank"), ("brier", "does not apply")])
def test_leaderboard_refuses_an_unsuitable_metric(metric, message):
    assert message in str(capture_input_error(leaderboard, make_loss_tournament({"a": [1]}), metric))


def test_relative_to_scales_skill_by_one_forecaster():
    tournament = make_loss_tournament({"a": (1, 2), "b": (4, 2)})
    assert get_column_by(leaderboard(tournament, "mae", relative_to="b"), "scaled_relative_skill") == approx(
        {"a": 0.5, "b": 1}
    )
    assert "not on the leaderboard" in str(capture_input_error(leaderboard, tournament, relative_to="c"))


def test_seasonal_naive_is_listed_only_with_a_season(simulated):
    def list_benchmarks(tournament, **options):
        return set(leaderboard(tournament, "mase", **options).filter(role="benchmark")["forecaster"])

    assert "seasonal-naive" not in list_benchmarks(simulated)
    assert "seasonal-naive" in list_benchmarks(simulated, benchmarks="plain")
    assert "seasonal-naive" in list_benchmarks(simulated.replace(questions=simulated.questions.with_columns(season=12)))


@pytest.mark.parametrize("incomplete", ["exclude", "shared-tasks"])
def test_leaderboard_is_provisional_while_a_question_of_its_kind_is_open(incomplete):
    rows = [("known", 1, None, "2"), ("open", 1, None, None), ("event", None, 0.5, "yes")]
    table = pl.DataFrame(rows, ["question", "value", "probability", "observed"], orient="row")
    table = table.join(pl.DataFrame({"forecaster": ["A", "B"]}), how="cross")
    tournament = Tournament(table, rules={"standings": {"incomplete": incomplete}})
    assert dict(leaderboard(tournament).select("metric", "provisional").rows()) == {"scaled_mae": True, "peer": False}
    assert not leaderboard(tournament, "brier")["provisional"].any()
    assert not leaderboard(tournament, where="question=known")["provisional"].any()


def test_leaderboard_compares_entries_on_shared_periods_after_an_early_outcome():
    observations = [
        {"question": "q", "period": period, "value": value, "as_of": make_day(day)}
        for period, value, day in [(1, 0, 0), (2, 1, 0), (3, 10, 5), (4, 20, 30)]
    ]
    entries = [("early", 2, {3: 10, 4: 24}), ("late", 8, {3: 10, 4: 23})]
    forecasts = [
        {"forecaster": name, "question": "q", "period": period, "value": value, "made_at": make_day(day)}
        for name, day, values in entries
        for period, value in values.items()
    ]
    questions = [{"question": "q", "closes": make_day(10), "history_through": 2}]
    table = leaderboard(Tournament(forecasts, observations, questions), benchmarks="none")
    assert table.select("forecaster", "n").rows() == [("late", 1), ("early", 2)]
    assert table["relative_skill"][1] / table["relative_skill"][0] == pytest.approx(4 / 3)
