"""A table as HTML, with numbers rounded for reading."""

from collections.abc import Callable
from html import escape
from typing import Any

import polars as pl
from markupsafe import Markup

from forescore.report.embed import TEMPLATES
from forescore.report.kit import MAX_FIXED_POINT, MIN_FIXED_POINT, Table
from forescore.wording import capitalize_first, count_decimals, format_metric_name, format_number

MAX_TABLE_ROWS = 5_000  # on the page; the exported CSV has all
MAX_UNWRAPPED_LENGTH = 18  # characters; longer text may wrap


def render_table(table: Table, label: str = "") -> Markup:
    rows = table.table.head(MAX_TABLE_ROWS)
    columns = rows.drop(table.muted or []).get_columns()
    specs: list[str | None] = []
    for column in columns:
        # The bounds of an interval have the format of the estimate that precedes them.
        is_bound = column.name.endswith(("lower", "upper")) and specs and columns[len(specs) - 1].dtype.is_float()
        default_spec = specs[-1] if is_bound and specs[-1] != "p" else _infer_format(column)
        specs.append(table.formats.get(column.name) or default_spec)
    texts = list(map(_format_cells, columns, specs))
    classes = list(map(_get_css_class, columns, texts))
    # Joining cells here is several times faster than a loop in the template.
    cells = [
        [f"<td{css_class}>{escape(text)}" for text in column] for css_class, column in zip(classes, texts, strict=True)
    ]
    html = TEMPLATES.get_template("table.html").render(
        table=table,
        label=label,
        headings=[table.labels.get(column.name, _format_heading(column.name)) for column in columns],
        classes=classes,
        rows=[Markup("".join(row)) for row in zip(*cells, strict=True)],
        muted=rows[table.muted].to_list() if table.muted else [False] * rows.height,
    )
    return Markup(html)


def _format_cells(column: pl.Series, spec: str | None) -> list[str]:
    format_value = _get_formatter(column, spec)
    return ["" if value is None or value != value else format_value(value) for value in column]


def _get_css_class(column: pl.Series, texts: list[str]) -> str:
    if column.dtype.is_numeric():
        return " class=n"
    return " class=long" if any(len(text) > MAX_UNWRAPPED_LENGTH for text in texts) else ""


def _format_heading(name: str) -> str:
    return name if name in ("n", "p", "t", "z", "df", "df1", "df2") else capitalize_first(format_metric_name(name))


def _infer_format(column: pl.Series) -> str | None:
    """Return a fixed-point format that aligns `column`, or None if its magnitudes differ too much."""
    if not column.dtype.is_float():
        return None
    magnitudes = column.abs().filter(column.is_finite() & (column != 0))
    low, median, high = (magnitudes.quantile(level) or 1.0 for level in (0.1, 0.5, 0.9))
    return (
        f"z,.{count_decimals(median)}f" if high <= 1000 * low and MIN_FIXED_POINT <= median < MAX_FIXED_POINT else None
    )


def _get_formatter(column: pl.Series, spec: str | None) -> Callable[[Any], str]:
    if spec == "p":
        return lambda p: "<0.001" if p < 0.001 else f"{p:.3f}"
    if column.dtype == pl.Boolean:
        return lambda value: "yes" if value else "no"
    if column.dtype == pl.Datetime:
        return lambda instant: f"{instant:%Y-%m-%d %H:%M %Z}".rstrip()
    if column.dtype == pl.List:
        return lambda items: ", ".join(map(str, items))
    if not column.dtype.is_numeric():
        return str
    if spec is None and column.dtype.is_float():
        return format_number

    def format_value(value: float) -> str:
        return format(value, spec or ",").replace("-", "−") if abs(value) < MAX_FIXED_POINT else format_number(value)

    return format_value
