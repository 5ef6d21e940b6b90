"""Population margins, and the weights that match each period's rows to them."""

from typing import Any

import numpy as np
import polars as pl

from forescore.errors import InputError, Problem, suggest_name
from forescore.formats.sources import open_table
from forescore.indicators import timing
from forescore.parsing import cells, periods
from forescore.parsing.sheets import Checker, Sheet, normalize_header
from forescore.stats.raking import rake_weights
from forescore.stats.variables import Factor

SHARE_TOLERANCE = 0.02  # published shares are rounded, so they need not add up exactly


class Margins:
    """A table of `variable`, `level` and `share` or `count`. With a `period`, a margin applies from then on."""

    def __init__(self, source: Any) -> None:
        sheet = open_table(source, "margins", ["variable", "level"], ["share", "count", "period"])
        size_column = "share" if "share" in sheet.frame else "count"
        if size_column not in sheet.frame:
            raise InputError([Problem("There is no column 'share' or 'count'.", "Add one.", sheet.name)])
        checker = Checker()
        start = timing.read_periods(sheet, "period", checker) if "period" in sheet.frame else pl.lit(None, pl.String)
        texts = {name: cells.to_text(sheet.frame[name]) for name in ("variable", "level")}
        sheet = sheet.with_columns(**texts, size=checker.parse_numbers(sheet, size_column), start=start)
        checker.raise_problems()
        variable = pl.col("variable")
        sheet = sheet.with_columns(
            variable=variable.first().over(variable.map_elements(normalize_header, pl.String)),
            key=cells.to_level_keys(texts["level"]),
        )
        is_incomplete = pl.any_horizontal(pl.col("variable", "level", "size").is_null()) | (pl.col("size") < 0)
        checker.report_rows(
            sheet,
            is_incomplete,
            None,
            lambda _: f"A margin needs a variable, a level and a {size_column} of 0 or more.",
        )
        is_duplicate = ~pl.struct("variable", "start", "key").is_first_distinct()
        checker.report_rows(sheet, is_duplicate, "level", lambda row: f"{row['level']!r} is given twice.", "Keep one.")
        checker.raise_problems()
        sheet = sheet.with_columns(total=pl.col("size").sum().over("variable", "start"))
        total = pl.col("total")
        has_invalid_total = (
            ((total - 1).abs() > SHARE_TOLERANCE) & ((total / 100 - 1).abs() > SHARE_TOLERANCE)
            if size_column == "share"
            else total == 0
        )
        checker.report_rows(
            sheet,
            has_invalid_total & pl.struct("variable", "start").is_first_distinct(),
            size_column,
            lambda row: f"The {size_column}s of {row['variable']} add up to {row['total']:g}.",
            "Give every level of the population; shares add up to 1 or 100.",
        )
        checker.raise_problems()
        self.table = sheet.frame
        self.variables: list[str] = self.table["variable"].unique(maintain_order=True).to_list()

    def get_levels(self, variable: str) -> pl.Series:
        return self.table.filter(variable=variable).unique("key", keep="first", maintain_order=True)["level"]

    def encode_levels(self, sheet: Sheet, variable: str, checker: Checker) -> pl.Series:
        """Return each row's index among the levels of `variable`, or null where its cell is missing."""
        levels, source = self.get_levels(variable), sheet.frame[variable]
        codes = cells.to_level_keys(cells.to_text(source)).cast(pl.Enum(cells.to_level_keys(levels)), strict=False)
        is_unknown = codes.is_null() & cells.parse_categories(source).is_not_null() & source.is_first_distinct()

        def format_unknown_level(row: dict[str, Any]) -> str:
            return f"The margins have no level {row[variable]!r}. {suggest_name(str(row[variable]), levels)}"

        checker.report_rows(sheet, is_unknown, variable, format_unknown_level)
        return codes.to_physical()

    def compute_weights(self, period: pl.Series, codes: list[pl.Series], base: np.ndarray) -> np.ndarray:
        """Return the `base` weights raked within each period."""
        calendar = periods.build_calendar([period.cast(pl.String)])
        levels = {variable: self.get_levels(variable) for variable in self.variables}
        targets = {variable: self._build_targets(variable, calendar) for variable in self.variables}
        columns = dict(zip(self.variables, (c.to_numpy().astype(np.intp) for c in codes), strict=True))
        order = np.argsort(period.to_physical().to_numpy(), kind="stable")
        ends = np.flatnonzero(np.diff(period.to_physical().to_numpy()[order])) + 1
        raked, problems = np.empty(len(base)), []
        for index, (label, rows) in enumerate(zip(calendar["period"], np.split(order, ends), strict=True)):
            margins = {name: (Factor(levels[name], columns[name][rows]), targets[name][index]) for name in columns}
            try:
                raked[rows] = rake_weights(base[rows], margins)
            except InputError as error:
                problems += [Problem(f"Period {label}: {problem.what}", problem.fix) for problem in error.problems]
        if problems:
            raise InputError(problems)
        return raked

    def _build_targets(self, variable: str, calendar: pl.DataFrame) -> np.ndarray:
        """Return the level sizes of `variable` per period. The earliest margin also applies to earlier periods."""
        variable_rows, keys = self.table.filter(variable=variable), cells.to_level_keys(self.get_levels(variable))
        starts = periods.build_calendar([variable_rows["start"]])["period"].to_list()
        if variable_rows["start"].has_nulls():
            starts.insert(0, None)
        targets = np.empty((calendar.height, len(keys)))
        for index, start in enumerate(starts):
            margin = variable_rows.filter(pl.col("start").eq_missing(start))
            applies = (
                calendar.select(timing.build_span_predicates(str(start))[0]).to_series().to_numpy()
                if index
                else slice(None)
            )
            targets[applies] = keys.replace_strict(margin["key"], margin["size"], default=0.0).to_numpy()
        return targets
