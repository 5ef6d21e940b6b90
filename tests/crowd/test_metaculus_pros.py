"""Time-averaged scores, against those that Metaculus published."""

import polars as pl
import pytest

import forescore

TEXTS, NUMBERS = pl.List(pl.String), pl.List(pl.Float64)


@pytest.fixture(scope="module")
def joined_scores(shared):
    def read_table(name):
        table = pl.read_csv(shared / "data" / "metaculus-pros" / f"{name}.csv", infer_schema=False)
        return table.rename({"question_id": "question"})

    question_rows = read_table("questions").filter(pl.col("type") != "numeric")
    questions = question_rows.select(
        "question",
        pl.when(pl.col("type") != "binary").then("options").str.json_decode(TEXTS),
        opens="published_at",
        closes="scheduled_close_time",
        closed_at="actual_close_time",
        spot_at="spot_scoring_time",
    )
    forecast_rows = read_table("forecasts").join(questions, on="question")
    per_option = pl.col("probability_yes_per_category").str.json_decode(NUMBERS)
    keys = ["question", "forecaster", pl.col("forecast_timestamp").alias("made_at")]
    binary = forecast_rows.filter(pl.col("options").is_null()).select(
        *keys, probability=pl.col("probability_yes").cast(float)
    )
    choice = forecast_rows.drop_nulls("options").select(*keys, option="options", probability=per_option)
    forecasts = pl.concat([binary, choice.explode("option", "probability")], how="diagonal")
    tournament = forescore.Tournament(forecasts, question_rows.select("question", value="resolution"), questions)
    official = (
        read_table("official_scores").join(question_rows, on="question").with_columns(pl.col("score").cast(float))
    )
    return official.join(forescore.score(tournament), on=["question", "forecaster"], how="left")


@pytest.mark.parametrize("kind", ["binary", "multiple_choice"])
@pytest.mark.parametrize("metric", ["baseline", "peer", "spot_baseline", "spot_peer"])
def test_scores_match_official_metaculus_scores(joined_scores, kind, metric):
    rows = joined_scores.filter(type=kind, score_type=metric)
    assert rows.height > 250
    # Metaculus writes 0 where no forecast was active at the spot time.
    assert rows[metric].fill_null(0).to_list() == pytest.approx(rows["score"].to_list(), abs=1e-6)
