"""Convert pollster ratings to weights."""

import polars as pl

from forescore.parsing import cells
from forescore.parsing.sheets import Checker, Sheet

_LETTER_POINTS = {"A": 4.0, "B": 3.0, "C": 2.0, "D": 1.0}
GRADE_POINTS = {
    letter + sign: points + step
    for letter, points in _LETTER_POINTS.items()
    for sign, step in (("+", 0.3), ("", 0), ("-", -0.3))
} | {"A/B": 3.5, "B/C": 2.5, "C/D": 1.5, "F": 0.0}


def parse_ratings(sheet: Sheet, column: str, checker: Checker) -> pl.Series:
    """Return numeric ratings unchanged, and letter grades as grade points. An unrated poll gets the lowest in use."""
    grades = cells.to_text(sheet.frame[column]).str.to_uppercase().str.replace("[−–]", "-")
    points = grades.replace_strict(GRADE_POINTS, default=None, return_dtype=pl.Float64)
    if points.count():
        points = checker.report_unparsed(sheet, column, points, lambda cell: f"{cell!r} is not a grade from A+ to F.")
    else:
        points = checker.parse_numbers(sheet, column)
    lowest = points.filter(points > 0).min()
    if points.has_nulls() and lowest is not None:
        checker.notes.append(f"Polls without a rating ({points.null_count():,}) get the lowest in use, {lowest!s}.")
        points = points.fill_null(lowest)
    return points
