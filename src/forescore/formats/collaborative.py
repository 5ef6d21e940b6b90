"""The Forecasting Collaborative's two tournaments (Grossmann and colleagues), from its published files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from forescore.errors import InputError
from forescore.formats import collaborative_study as study
from forescore.formats.download import download_file
from forescore.formats.reading import read_sheet
from forescore.parsing import cells
from forescore.parsing.sheets import Checker
from forescore.tournament import Sheet, Tournament

BASE_URL = (
    "https://raw.githubusercontent.com/grossmania/Forecasting-Tournament/169d73886edc791c6d01d1cda544dcd6015ec5cd"
)
HASHES = {
    "dat_for_analyses.csv": "669a81bfebb0fc1ec426cb34dc6277bf82e01ec219254a246ab16a7f66ccafe5",
    "historical_data.csv": "e6a66427964e40a51ccfbc45ebaba0f87b9f1e546ed2fb1a7548399dfb9f28be",
}
MONTH_COLUMNS = [f"Month.{month}" for month in range(1, 19)]
SIDE_MONTH_COLUMNS = [f"covidest_{month}" for month in range(1, 13)]
_CODE_COLUMNS = ["phase", "isExpert", "revised", "covidmeas"]
_IDENTIFIER_COLUMNS = ["ResponseId", "team_name", "domain", "TournamentStart"]
ENTRY_KEY = ("round", "forecaster", "question")


def import_collaborative(
    source: Path | str | None = None, address: str = BASE_URL, hashes: Mapping[str, str] = HASHES
) -> Tournament:
    """Read the two files from the directory `source` or, if it is None, download them from `address`."""
    if source is not None and not Path(source).is_dir():
        raise InputError(f"There is no directory {str(source)!r}.", f"Give the directory with {' and '.join(HASHES)}.")
    columns = (
        [*_IDENTIFIER_COLUMNS, *_CODE_COLUMNS, *MONTH_COLUMNS, *SIDE_MONTH_COLUMNS, *study.SOURCE_COLUMNS],
        ["Month", *study.SERIES],
    )
    checker = Checker()
    sheets = []
    for (name, digest), expected in zip(hashes.items(), columns, strict=True):
        content = download_file(f"{address}/{name}", digest) if source is None else None
        sheets.append(read_sheet(Path(source or "") / name, content, expected))
        checker.require_columns(sheets[-1], expected)
        if sheets[-1].frame.is_empty():
            checker.add_problem("The file has no rows.", "Use the published file.", name)
    checker.raise_problems()
    answers, history = sheets
    answers = answers.with_columns(
        *(checker.parse_numbers(answers, name) for name in (*_CODE_COLUMNS, *MONTH_COLUMNS, *SIDE_MONTH_COLUMNS)),
        *(_parse_attribute(answers.frame[name]) for name in (*_IDENTIFIER_COLUMNS, *study.SOURCE_COLUMNS)),
    )
    history = history.with_columns(*(checker.parse_numbers(history, name) for name in columns[1]))
    checker.raise_problems()

    entries = _build_entries(answers)
    observations = history.frame.unpivot(list(study.SERIES), index="Month", variable_name="question").drop_nulls()
    side_forecasts = entries.with_frame(
        entries.frame.with_columns(side_question=pl.col("covidmeas").replace_strict(study.SIDE_QUESTIONS, default=None))
    )
    side_forecasts = side_forecasts.drop_rows(pl.col("side_question").is_null() | (pl.col("round") == "2"))
    forecasts = _unpivot_months(entries, ENTRY_KEY, MONTH_COLUMNS)
    return Tournament(
        # An entry that was carried over counts in the second round from its first month.
        forecasts.drop_rows((pl.col("round") == "2") & (pl.col("period") < study.RULES["rounds"][1]["periods"][0])),
        observations.select(
            pl.col("question").replace_strict(study.SERIES), "value", period=_format_month(pl.col("Month"))
        ),
        study.build_questions(),
        entries.frame.select("forecaster", **study.FORECASTERS)
        .group_by("forecaster")
        .agg(pl.all().drop_nulls().first()),
        entries.frame.select(*ENTRY_KEY, **study.ENTRIES),
        study.build_events(),
        _unpivot_months(side_forecasts, (*ENTRY_KEY, "side_question"), SIDE_MONTH_COLUMNS),
        study.RULES,
    )


def _parse_attribute(column: pl.Series) -> pl.Series:
    """Return `column` with R's NA as null, and with an inferred type unless it is an identifier."""
    text = cells.parse_categories(column)
    return text if column.name in _IDENTIFIER_COLUMNS else cells.infer_type(text)


def _build_entries(answers: Sheet) -> Sheet:
    """Return a row per round, forecaster and question. Rows without `isExpert` hold outcomes, and are dropped."""
    is_team, is_first_phase, is_revised = pl.col("isExpert") == 1, pl.col("phase") == 1, pl.col("revised").eq_missing(1)
    answers = answers.with_columns(
        forecaster=pl.when(is_team).then("team_name").otherwise("ResponseId"), question=pl.col("domain")
    )
    round_masks = [
        answers.evaluate_mask(is_first_phase & pl.col("isExpert").is_not_null()),
        answers.evaluate_mask(is_team & ~(is_first_phase & is_revised)),
    ]
    entries = answers.take(np.concatenate([mask.arg_true().to_numpy() for mask in round_masks]))
    return entries.with_columns(round=pl.Series(np.repeat(["1", "2"], [int(mask.sum()) for mask in round_masks])))


def _format_month(number: pl.Expr) -> pl.Expr:
    """Return the label of month `number`, where 0 is April 2020."""
    return pl.date(2020, 4, 1).dt.offset_by(pl.format("{}mo", number.cast(pl.Int64))).dt.to_string("%Y-%m")


def _unpivot_months(entries: Sheet, key: tuple[str, ...], months: list[str]) -> Sheet:
    unpivoted = entries.unpivot(key, months)
    period = _format_month(pl.col("column").str.extract(r"(\d+)$"))
    return unpivoted.with_frame(unpivoted.frame.select(*key, "value", period=period)).drop_rows(
        pl.col("value").is_null()
    )
