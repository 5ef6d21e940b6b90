import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from forescore import build_leaderboards, leaderboard
from forescore.ranking import relative_skill
from tests.factories import get_column_by, make_loss_tournament, make_series_tournament

UNEVEN = {"A": (2, 4, None), "B": (1, 3, 20), "C": (4, 4, 40)}
UNEVEN_SKILL = {"A": 1.040042, "B": 0.693361, "C": 1.386723}
SHARED_TASKS = {"standings": {"incomplete": "shared-tasks"}}


def to_loss_lists(losses):
    return {f"f{index}": [None if np.isnan(loss) else loss for loss in row] for index, row in enumerate(losses)}


def draw_losses(seed, forecaster_count, task_count, share=0.6):
    rng = np.random.default_rng(seed)
    is_answered = rng.random((forecaster_count, task_count)) < share
    is_answered[np.arange(forecaster_count), np.arange(forecaster_count) % task_count] = True
    return np.where(is_answered, rng.uniform(1, 9, is_answered.shape), np.nan)


def compute_skill_by_loop(losses):
    skills = []
    for row_losses in losses:
        shared = [(rival, ~np.isnan(row_losses + rival)) for rival in losses]
        skills.append(
            np.exp(
                np.mean([np.log(row_losses[both].sum() / rival[both].sum()) for rival, both in shared if both.any()])
            )
        )
    return dict(zip(to_loss_lists(losses), skills, strict=True))


def get_skills(losses, metric="mae", **options):
    return get_column_by(leaderboard(make_loss_tournament(losses, **options), metric), "relative_skill")


def test_relative_skill_does_not_reward_easy_questions():
    board = leaderboard(make_loss_tournament(UNEVEN), "mae")
    assert board.select("forecaster", "rank", "score", "n").rows() == [("B", 1, 8, 3), ("A", 2, 3, 2), ("C", 3, 16, 3)]
    assert get_column_by(board, "relative_skill") == approx(UNEVEN_SKILL, abs=1e-6)


@given(st.integers(0, 10_000), st.integers(1, 40), st.integers(1, 12))
def test_relative_skill_equals_a_loop_over_pairs(seed, forecaster_count, task_count):
    losses = draw_losses(seed, forecaster_count, task_count)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(relative_skill, "BLOCK_CELLS", 16)
        assert get_skills(to_loss_lists(losses)) == approx(compute_skill_by_loop(losses))


def test_sampled_rivals_approximate_relative_skill_and_are_noted(monkeypatch):
    losses = draw_losses(0, 400, 30)
    monkeypatch.setattr(relative_skill, "MAX_RIVALS", 100)
    (board,) = build_leaderboards(make_loss_tournament(to_loss_lists(losses)), "mae")
    assert get_column_by(board.table, "relative_skill") == approx(compute_skill_by_loop(losses), rel=0.08)
    assert any("evenly spaced" in note for note in board.notes)


@pytest.mark.parametrize("per_question", [False, True])
def test_shared_tasks_compares_on_shared_periods(per_question):
    tournament = make_series_tournament([0, 1], [0, 0, 0], UNEVEN, rules=SHARED_TASKS)
    board = leaderboard(tournament, per_question=per_question, benchmarks="none")
    assert get_column_by(board, "relative_skill") == approx(UNEVEN_SKILL, abs=1e-6)


@pytest.mark.parametrize("per_question", [False, True])
@pytest.mark.parametrize("partial", [{}, {"C": (5, None, None, None)}])
def test_rmse_takes_its_root_within_the_entry(per_question, partial):
    errors = {"A": (0, 0, 0, 8), "B": (3, 3, 3, 3)} | partial
    tournament = make_series_tournament([0, 1], [0] * 4, errors, rules=SHARED_TASKS)
    board = leaderboard(tournament, "rmse", per_question=per_question, benchmarks="none")
    assert [get_column_by(board, "score")[name] for name in "AB"] == approx([4, 3])
    if not partial:
        assert board["relative_skill"][1] / board["relative_skill"][0] == approx(4 / 3)


def test_zero_loss_is_floored_at_a_share_of_the_typical_loss():
    assert get_skills({"A": (0, None), "B": (1, 2), "C": (3, 1)})["A"] == approx((0.01 / 1 * 0.01 / 3) ** (1 / 3))


@pytest.mark.parametrize("per_question", [False, True])
def test_floor_preserves_the_order_of_tiny_losses(per_question):
    losses = {"perfect": [0], "tiny": [1e-4], "close": [1], "far": [2], "typo": [1e9]}
    board = leaderboard(make_loss_tournament(losses), per_question=per_question)
    assert get_column_by(board, "rank") == dict(zip(losses, range(1, 6), strict=True))


def test_perfect_entrants_tie():
    board = leaderboard(make_loss_tournament({"a": (0, 0), "b": (0, 0)}))
    assert board.select("rank", "relative_skill").rows() == [(1, 1), (1, 1)]


@pytest.mark.parametrize("typo", [10, 109_900])
def test_typo_does_not_swap_two_other_entrants(typo):
    ranks = get_column_by(leaderboard(make_loss_tournament({"A": (1, 12), "B": (50, 10), "C": (typo, 10)})), "rank")
    assert ranks["A"] < ranks["B"]


@pytest.mark.parametrize("metric", [None, "mae"])
@pytest.mark.parametrize("share", [1, 0.7])
@pytest.mark.parametrize("typo", [1e5, 1e50])
def test_typo_barely_moves_the_other_entrants(metric, share, typo):
    losses = draw_losses(1, 10, 12, share) * np.linspace(1, 3, 10)[:, None]
    before = leaderboard(make_loss_tournament(to_loss_lists(losses)), metric)
    losses[9, 9] = typo
    (after,) = build_leaderboards(make_loss_tournament(to_loss_lists(losses)), metric)
    assert after.table["forecaster"][-1] == "f9"
    for column in ("relative_skill", "lower", "upper"):
        expected, actual = (
            get_column_by(each.filter(pl.col("forecaster") != "f9"), column) for each in (before, after.table)
        )
        assert actual == approx(expected, rel=0.06)
    assert any("f9 on q10" in note for note in after.notes)
