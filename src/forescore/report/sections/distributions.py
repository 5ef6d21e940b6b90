"""Forecasts that are distributions: fans over series, and each entrant's intervals on single numbers."""

import polars as pl

from forescore.errors import InsufficientDataError
from forescore.findings.summaries.coverage import describe_distributions, list_interval_percents
from forescore.report import charts
from forescore.report.charts import amount, build_layers, category, encode_color, filter_values, mark, tooltip
from forescore.report.context import Context
from forescore.report.kit import Figure, Section
from forescore.report.sections.series import add_time_axis, select_observed_window
from forescore.report.selection import MAX_ROUND_PANELS, select_rows_evenly, select_values_evenly

MAX_QUESTIONS, MAX_ENTRANTS = 6, 12
HISTORY_PERIODS = 10
OUTCOME, FORECAST = "Outcome", "Entrants' distribution"
BOUNDS = ("lower", "upper", "inner_lower", "inner_upper")


def build_distribution_section(context: Context) -> Section:
    rows = context.tournament.get_cached(describe_distributions)
    if rows["resolved"].any():
        rows = rows.filter(pl.col("resolved").any().over("question"))
    if not (percents := list_interval_percents(rows)):
        raise InsufficientDataError("a central 50%, 80%, 90% or 95% interval in the forecasts")
    outer, inner = percents[0], min(percents)
    rows = rows.select(
        *("round", "question", "period", "forecaster", "observed", "median"),
        lower=f"lower_{outer}",
        upper=f"upper_{outer}",
        inner_lower=f"lower_{inner}",
        inner_upper=f"upper_{inner}",
    ).drop_nulls(["lower", "upper"])
    label = f"{inner}% and {outer}% intervals" if inner < outer else f"{outer}% intervals"
    is_series = (pl.col("period").drop_nulls().n_unique().over("question") > 1) & pl.col("period").is_not_null()
    parts = [(_build_fan_chart, rows.filter(is_series)), (_build_range_chart, rows.filter(~is_series))]
    return Section([], [build_chart(context, part, label) for build_chart, part in parts if part.height], headlines=0)


def _build_fan_chart(context: Context, rows: pl.DataFrame, interval_label: str) -> Figure:
    tournament = context.tournament
    # Dated and numbered periods cannot share an axis.
    is_dated = tournament.calendar["date"].is_not_null().gather(rows["period"].to_physical())
    rows, question_note = select_values_evenly(rows.filter(is_dated == is_dated.any()), "question", MAX_QUESTIONS)
    rows, round_note = select_values_evenly(rows, "round", MAX_ROUND_PANELS)
    fans = rows.group_by("question", "round", "period").agg(pl.col(BOUNDS).median(), value=pl.col("median").median())
    observed = select_observed_window(tournament, fans, HISTORY_PERIODS)
    parts = [fans.with_columns(part=pl.lit(FORECAST)), observed.with_columns(part=pl.lit(OUTCOME))]
    table = pl.concat(parts, how="diagonal").sort("question", "part", "round", "period")
    table, x = add_time_axis(tournament, table, is_dated.any())
    color = encode_color("part", [FORECAST, OUTCOME], [charts.BLUE, charts.INK])
    position = {"x": x, "color": color, "detail": {"field": "round"}}
    is_forecast = filter_values("part", FORECAST)
    layers = []
    for prefix, opacity in (("", 0.18), ("inner_", 0.28)):
        band = {"y": amount(f"{prefix}lower"), "y2": {"field": f"{prefix}upper"}}
        # An area over a single period has no width.
        has_single_period = fans.group_by("question", "round").len()["len"].min() == 1
        style = {"type": "rule", "strokeWidth": 6} if has_single_period else {"type": "area"}
        layers.append(mark(style | {"opacity": opacity}, is_forecast, **band, **position))
    tooltips = tooltip("round", "period", value="Value", lower="From", upper="To")
    chart = build_layers(
        *layers,
        mark("line", y=amount("value"), **position),
        mark({"type": "point", "size": 14}, y=amount("value"), tooltip=tooltips, **position),
    )
    caption = (
        f"A fan for each round: the entrants' own medians and {interval_label}, each taken as the median over "
        f"entrants.{question_note}{round_note}"
    )
    return Figure("fans", "How sure the entrants were", context.titled(table), chart, caption, "question")


def _build_range_chart(context: Context, rows: pl.DataFrame, interval_label: str) -> Figure:
    rows, note = select_values_evenly(rows, "question", MAX_QUESTIONS)
    latest = rows.filter(pl.col("round") == pl.col("round").max().over("question"))
    if latest.height < rows.height:
        note += " Shown is each question's latest round."
    parts = latest.sort("question", "median", "forecaster").partition_by("question")
    table = pl.concat(select_rows_evenly(part, MAX_ENTRANTS) for part in parts)
    table = table.drop("round", "period").cast({"forecaster": pl.String})
    if table.height < latest.height:
        note += f" At most {MAX_ENTRANTS} entrants are shown, from the lowest median to the highest."
    y, tooltips = category("forecaster"), tooltip("forecaster", "median", lower="From", upper="To", observed=OUTCOME)
    chart = build_layers(
        *(
            mark(
                {"type": "rule", "strokeWidth": width, "opacity": 0.45},
                y=y,
                x=amount(f"{prefix}lower", padding=8),
                x2={"field": f"{prefix}upper"},
            )
            for prefix, width in (("", 2), ("inner_", 7))
        ),
        mark({"type": "rule", "color": charts.INK, "strokeWidth": 2}, x=amount("observed")),
        mark({"type": "point", "size": 40}, y=y, x=amount("median"), tooltip=tooltips),
        height={"step": 18},
    )
    caption = f"Each entrant's last median and {interval_label}. The dark line is the outcome, if it is known.{note}"
    return Figure("ranges", "The entrants' own intervals", context.titled(table), chart, caption, "question", 2)
