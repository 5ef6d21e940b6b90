"""A tournament's tables and rules in the record's encoding, and how two tournaments differ."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl
import polars.selectors as cs
from pydantic_core import to_jsonable_python

from forescore.formats.directory import get_output_tables
from forescore.parsing import cells
from forescore.record.setup import TABLES, Setup
from forescore.record.signing import Json, format_canonical_json
from forescore.record.verdict import Discrepancy
from forescore.tournament import Tournament
from forescore.tournament.columns import ENTRY
from forescore.tournament.rules import RULES_FILE
from forescore.tournament.validation.forecasts import ROW_KEY

KEYS = {
    "forecasts": ROW_KEY,
    "observations": ("question", "round", "period", "as_of"),
    "questions": ("question",),
    "forecasters": ("forecaster",),
    "entries": ENTRY,
    "events": ("period", "question", "label"),
    "side_forecasts": (*ENTRY, "side_question", "period"),
}
MAX_LISTED_ROWS = 20  # rows of one table


def extract_setup(tournament: Tournament) -> Setup:
    """Return the parts of `tournament` that its organisers decide."""
    written = get_output_tables(tournament) | {
        "history": tournament.history.select("round", "question", "period", "value"),
        "deadlines": tournament.schedule.select("round", "question", "ends"),
    }
    tables = {
        name: Counter(map(format_canonical_json, _iterate_rows(written.get(name, pl.DataFrame())))) for name in TABLES
    }
    return Setup(_dump_rules(tournament), tables, int(tournament.tasks["resolved"].sum()))


def find_differences(recorded: Tournament, exported: Tournament) -> Iterator[Discrepancy]:
    """Yield a discrepancy for each rule and row in which `exported` differs from `recorded`."""
    expected, actual = dict(_flatten_rules(_dump_rules(recorded))), dict(_flatten_rules(_dump_rules(exported)))
    for name in sorted(expected.keys() | actual.keys()):
        if expected.get(name) != actual.get(name):
            change = "added" if name not in expected else "dropped" if name not in actual else "changed"
            yield Discrepancy(change, RULES_FILE, _format_difference(name, expected.get(name), actual.get(name)))
    recorded_tables, exported_tables = get_output_tables(recorded), get_output_tables(exported)
    for name in KEYS:
        yield from _find_row_differences(
            name, recorded_tables.get(name, pl.DataFrame()), exported_tables.get(name, pl.DataFrame())
        )


def _dump_rules(tournament: Tournament) -> Json:
    return to_jsonable_python(tournament.rules.dump_non_defaults() | {"name": tournament.name})


def _flatten_rules(rules: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(rules, dict) and rules:
        for name, rule in rules.items():
            yield from _flatten_rules(rule, f"{path}.{name}".lstrip("."))
    elif isinstance(rules, list) and rules and isinstance(rules[0], dict):
        for index, rule in enumerate(rules, start=1):
            yield from _flatten_rules(rule, f"{path}[{index}]")
    else:
        yield path, rules


def _cast_to_text(table: pl.DataFrame) -> pl.DataFrame:
    """Cast every column to text, and normalize line endings as reading a file does."""
    formatted = table.with_columns(cs.datetime().dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ"))
    return pl.DataFrame([cells.to_text(column).str.replace_all("\r\n?", "\n") for column in formatted])


def _iterate_rows(table: pl.DataFrame) -> Iterator[Json]:
    for row in _cast_to_text(table).iter_rows(named=True):
        yield {name: cell for name, cell in row.items() if cell is not None}


def _find_row_differences(name: str, recorded: pl.DataFrame, exported: pl.DataFrame) -> Iterator[Discrepancy]:
    if recorded.schema == exported.schema and recorded.equals(exported):
        return
    expected, actual = _cast_to_text(recorded), _cast_to_text(exported)
    both = pl.concat([expected, actual], how="diagonal")
    key = [column for column in KEYS[name] if column in both]
    value_columns = [column for column in both.columns if column not in key]
    expected, actual = both.head(expected.height), both.slice(expected.height)
    pairs: dict[tuple, dict[str, Json]] = {}
    for side, table, other in [("recorded", expected, actual), ("exported", actual, expected)]:
        unmatched = table.join(other, both.columns, how="anti", nulls_equal=True, maintain_order="left")
        for row in unmatched.iter_rows(named=True):
            # An entry's row without attributes says nothing.
            if name != "entries" or any(row[column] is not None for column in value_columns):
                pairs.setdefault(tuple(row[column] for column in key), {})[side] = row
    for pair in list(pairs.values())[:MAX_LISTED_ROWS]:
        yield _describe_row_difference(name, key, value_columns, pair.get("recorded"), pair.get("exported"))
    if len(pairs) > MAX_LISTED_ROWS:
        yield Discrepancy("changed", name, f"{len(pairs) - MAX_LISTED_ROWS:,} more rows differ from the record.")


def _describe_row_difference(
    table: str, key: list[str], value_columns: list[str], expected: Json | None, actual: Json | None
) -> Discrepancy:
    row = expected or actual or {}
    location = ", ".join(f"{column} {row[column]!r}" for column in key if row[column] is not None)
    if expected and actual:
        changes = "; ".join(
            _format_difference(c, expected[c], actual[c]) for c in value_columns if expected[c] != actual[c]
        )
        return Discrepancy("changed", table, f"{location}: {changes}")
    content = ", ".join(
        f"{column} {_abbreviate_value(row[column])}" for column in value_columns if row[column] is not None
    )
    return Discrepancy("dropped" if expected else "added", table, f"{location}: {content}" if content else location)


def _format_difference(name: str, expected: Any, actual: Any) -> str:
    return f"{name} is {_abbreviate_value(actual)}, and the record has {_abbreviate_value(expected)}"


def _abbreviate_value(value: Any) -> str:
    text = "nothing" if value is None else repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
