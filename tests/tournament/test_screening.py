import forescore
from tests.factories import get_column_by, make_series_tournament

FORECASTS = {
    "fine": [2, 2],
    "gap": [0, None],
    "first": [3, 3],
    "twice": [0, 0],
    "wild": [0, 101],
    "hasty": [0, 0],
    "bot": [0, 0],
    "team": [4, 4],
}
FORECASTERS = {
    "forecaster": list(FORECASTS),
    "panel": ["p1", "p2", "p3", "p3", "p4", "p5", "p6", None],
    "seconds": [50, 1, 90, 90, 90, 49, 90, 1],
    "code": ["ok", "ok", None, "ok", "ok", "ok", "Bogus", None],
    "cohort": ["lay"] * 7 + ["team"],
}
STEPS = [
    {"rule": "incomplete"},
    {"rule": "duplicate", "attribute": "panel"},
    {"rule": "out-of-range"},
    {"rule": "too-fast", "attribute": "seconds", "under": 50, "where": {"cohort": "lay"}},
    {"rule": "flagged", "attribute": "code", "values": ["bogus"], "label": "bogus answer"},
]


def make_screened_tournament(steps):
    return make_series_tournament(
        [0, 1],
        [0, 0],
        FORECASTS,
        forecasters=FORECASTERS,
        questions=[{"question": "q", "max": 100}],
        rules={"screening": steps},
    )


def test_screening_applies_steps_in_order_and_keeps_entries():
    tournament = make_screened_tournament(STEPS)
    assert get_column_by(forescore.score(tournament), "excluded") == {
        "fine": None, "first": None, "team": None,
        "gap": "incomplete", "twice": "duplicate", "wild": "out of range", "hasty": "too fast", "bot": "bogus answer",
    }  # fmt: skip
    assert tournament.screening.select("people", "entries_removed").rows() == [
        (8, 0),
        (7, 1),
        (6, 1),
        (5, 1),
        (4, 1),
        (3, 1),
    ]
    assert get_column_by(forescore.score(make_screened_tournament(STEPS[::-1])), "excluded")["gap"] == "too fast"


def test_leaderboard_does_not_rank_screened_entries():
    board = forescore.leaderboard(make_screened_tournament(STEPS), benchmarks="none")
    assert get_column_by(board.drop_nulls("rank"), "rank") == {"fine": 1, "first": 2, "team": 3}
    assert get_column_by(board, "note")["bot"] == "excluded: bogus answer"


def test_check_counts_screened_entries(cli, tmp_path):
    out = cli("check", forescore.save(make_screened_tournament(STEPS), tmp_path / "t")).out
    assert "excluded: too fast): 1 entry (hasty on q)" in out
    assert out.splitlines()[-1].split() == ["bogus", "answer", "3", "1", "3", "1"]
