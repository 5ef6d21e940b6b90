import io
import json
import os
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import forescore
from tests.factories import make_series_tournament


@pytest.fixture(scope="module")
def directory(simulated, tmp_path_factory):
    return forescore.save(simulated, tmp_path_factory.mktemp("t"))


def test_help_loads_no_heavy_library():
    slow_modules = {"polars", "numpy", "pydantic", "django", "rich"}
    code = f"import sys, forescore.cli; print(sorted({slow_modules} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_every_public_name_exists():
    assert all(getattr(forescore, name).__name__ == name for name in forescore.__all__)


@pytest.mark.parametrize(
    ("arguments", "call"),
    [
        (["score", "--round", "2"], lambda tournament: forescore.score(tournament, round=2)),
        (
            ["score", "--by-period", "--where", "cohort=lay"],
            lambda tournament: forescore.score(tournament, by_period=True, where="cohort=lay"),
        ),
        (
            ["leaderboard", "--metric", "rmse", "--seed", "3"],
            lambda tournament: forescore.leaderboard(tournament, "rmse", seed=3),
        ),
        (
            ["leaderboard", "--per-question", "--top", "5"],
            lambda tournament: forescore.leaderboard(tournament, per_question=True, top=5),
        ),
        (["benchmarks", "--draws", "100"], lambda tournament: forescore.score_benchmarks(tournament, draws=100)),
        (
            ["benchmarks", "--entrants", "--benchmark", "drift"],
            lambda tournament: forescore.against_benchmarks(tournament, "drift"),
        ),
    ],
)
def test_commands_match_library_tables(cli, directory, simulated, tmp_path, arguments, call):
    expected = call(simulated)
    assert_frame_equal(
        pl.read_csv(io.StringIO(cli(*arguments, directory, "--format", "csv").out), schema=expected.schema),
        expected,
    )
    assert len(json.loads(cli(*arguments, directory, "--format", "json").out)) == expected.height
    assert cli(*arguments, directory, "-o", tmp_path / "out.parquet").out == ""
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), expected)
    assert cli(*arguments, directory).out.count("\n") >= expected.height + 2


def test_imported_tournament_is_ranked_and_not_overwritten(cli, shared, tmp_path):
    assert cli("import", "collaborative", shared / "data/collaborative", tmp_path / "fc").code == 0
    rows = json.loads(cli("leaderboard", tmp_path / "fc", "--per-question", "--format", "json").out)
    assert sum(row["rank"] == 1 for row in rows) == 24
    second_import = cli("import", "m4", shared / "data/m4-hourly", tmp_path / "fc")
    assert (second_import.code, "already exists" in second_import.err) == (2, True)


def test_invalid_input_exits_with_status_2_and_message(cli, directory, tmp_path):
    for arguments in (
        ["score", tmp_path / "none"],
        ["score", directory, "--round", "9"],
        ["score", directory, "-o", tmp_path / "x.pdf"],
    ):
        result = cli(*arguments)
        assert (result.code, result.out, result.err.startswith("Error: ")) == (2, "", True)
    assert list(tmp_path.iterdir()) == []


def test_check_outputs_problems_as_json(cli, tmp_path):
    (tmp_path / "t.csv").write_text("forecaster,question,value,observed\na,q,x,1\nb,q,y,1\n")
    result = cli("check", tmp_path / "t.csv", "--format", "json")
    assert result.code == 2
    assert [(row["file"], row["row"], row["column"]) for row in json.loads(result.out)] == [
        ("t.csv", 2, "value"),
        ("t.csv", 3, "value"),
    ]


def test_leaderboard_notes_provisional_scores_and_strips_control_characters(cli, tmp_path):
    result = cli(
        "leaderboard", forescore.save(make_series_tournament([1, 2], [3], {"a\x1b[2Jb": [3, 4]}), tmp_path / "t")
    )
    assert "provisional" in result.err
    assert "\x1b" not in result.out and "a [2Jb" in result.out


def test_output_is_utf8_in_any_locale(tmp_path):
    directory = forescore.save(make_series_tournament([1, 2], [3], {"Zoë": [3]}), tmp_path / "t")
    command = [sys.executable, "-m", "forescore", "score", directory, "--format", "csv"]
    assert "Zoë".encode() in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
