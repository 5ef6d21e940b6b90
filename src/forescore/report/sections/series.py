"""Charts of numbers: the history, the forecasts and the outcomes."""

import polars as pl

from forescore.findings.summaries.forecast_bands import compute_bands, get_observed_series
from forescore.report import charts
from forescore.report.charts import amount, build_layers, category, encode_color, filter_values, mark, tooltip
from forescore.report.context import Context
from forescore.report.kit import MAX_PANELS, Block, Details, Figure, Spec
from forescore.report.selection import MAX_ROUND_PANELS, format_cohort_label, select_values_evenly
from forescore.tournament import Tournament

OBSERVED, EVENT = "Observed", "Event"
MIN_HISTORY_PERIODS = 24
MAX_LINE_POINTS = 200
MAX_COLORED_LINES = 4
MAX_LISTED_EVENTS = 12


def build_number_charts(context: Context) -> list[Block]:
    tournament = context.tournament
    bands = tournament.get_cached(compute_bands, True).filter(kind="number")
    unit = tournament.calendar["unit"].gather(bands["period"].to_physical())
    series = [(bands.filter(unit != "integer"), True), (bands.filter(unit == "integer"), False)]
    blocks: list[Block] = [_build_series_chart(context, rows, is_dated) for rows, is_dated in series if rows.height]
    if (single_values := bands.filter(unit.is_null())).height:
        figure = _build_single_value_chart(context, single_values)
        is_secondary = blocks and not single_values["resolved"].any()
        blocks.append(Details("Numbers not yet known", [figure]) if is_secondary else figure)
    return blocks


def select_observed_window(tournament: Tournament, forecasts: pl.DataFrame, min_history: int) -> pl.DataFrame:
    """Return the observed values up to each question's last period in `forecasts`.

    Before the first such period come `min_history` values, or twice as many as there are forecast periods.
    """
    period = pl.col("period").to_physical()
    spans = forecasts.group_by("question").agg(first=period.min(), last=period.max(), period_count=period.n_unique())
    observed = get_observed_series(tournament, spans["question"]).join(spans, "question", maintain_order="left")
    steps_before = (period < pl.col("first")).cum_sum(reverse=True).over("question")
    is_recent = steps_before <= pl.max_horizontal(min_history, 2 * pl.col("period_count"))
    return observed.filter(period <= pl.col("last"), is_recent).select("question", "period", "value")


def add_time_axis(tournament: Tournament, table: pl.DataFrame, is_dated: bool) -> tuple[pl.DataFrame, Spec]:
    """Return `table` with each period's position `at` on the x axis, and that axis."""
    positions = tournament.calendar["date" if is_dated else "ordinal"].gather(table["period"].to_physical())
    table = table.with_columns(pl.col("round", "period").cast(pl.String), at=positions)
    return table, charts.encode_time("at") if is_dated else amount("at", format="d", nice=False)


def _select_lines(context: Context, bands: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """Return the rows to draw, each with the label of its `line`, and the caption's note on the selection."""
    question_limit = MAX_PANELS if bands["question"].n_unique() <= MAX_PANELS else MAX_PANELS // 2
    bands, question_note = select_values_evenly(bands, "question", question_limit)
    bands, round_note = select_values_evenly(bands, "round", 2 * MAX_ROUND_PANELS)
    lines = bands.select("round", "cohort").unique()
    by_round = lines["round"].n_unique() > 1 and lines.height <= MAX_COLORED_LINES
    labels = [format_cohort_label(context, cohort, round if by_round else None) for round, cohort in lines.rows()]
    bands = bands.join(lines.with_columns(line=pl.Series(labels)), ["round", "cohort"], maintain_order="left")
    return bands.sort("round", "cohort", maintain_order=True), question_note + round_note


def _add_panel_titles(context: Context, table: pl.DataFrame) -> pl.DataFrame:
    table = table.sort("question", maintain_order=True)
    unit = context.tournament.questions["unit"].gather(table["question"].to_physical())
    return context.titled(table).with_columns(pl.concat_str("question", unit, separator="\n", ignore_nulls=True))


def _build_series_chart(context: Context, bands: pl.DataFrame, is_dated: bool) -> Figure:
    tournament = context.tournament
    bands, note = _select_lines(context, bands)
    lines = bands["line"].unique(maintain_order=True).to_list()
    observed = select_observed_window(tournament, bands, MIN_HISTORY_PERIODS).with_columns(line=pl.lit(OBSERVED))
    forecasts = bands.select("question", "round", "line", "period", "lower", "upper", "forecasts", value="median")
    points = pl.concat([forecasts, observed], how="diagonal")
    stride = (pl.len() - 1) // MAX_LINE_POINTS + 1
    table = points.filter((pl.int_range(pl.len()) % stride == 0).over("question", "round", "line"))
    if table.height < points.height:
        note += f" A line shows at most {MAX_LINE_POINTS} evenly spaced periods."
    events = _select_events(tournament, table)
    table, x = add_time_axis(
        tournament, pl.concat([table, events], how="diagonal") if events.height else table, is_dated
    )

    color = encode_color("line", [OBSERVED, *lines], [charts.INK, *charts.PALETTE])
    position, y = {"x": x, "color": color, "detail": {"field": "round"}}, amount("value")
    is_forecast = filter_values("line", *lines)
    # A line or an area over a single period is invisible.
    has_single_period = bands.group_by("question", "round", "cohort").len()["len"].min() == 1
    band = {"y": amount("lower"), "y2": {"field": "upper"}}
    tooltips = tooltip("period", line="Line", round="Round", value="Value", lower="Middle half from", upper="to")
    layers = _build_event_layers(x) if events.height else []
    single_period_points = []
    if has_single_period:
        single_period_points = [
            mark({"type": "point", "size": 8}, filter_values("line", OBSERVED), **position, y=y),
            mark({"type": "point", "size": 30}, is_forecast, **position, y=y),
        ]
        layers.append(mark({"type": "rule", "strokeWidth": 5, "opacity": 0.25}, is_forecast, **position, **band))
    chart = build_layers(
        *layers,
        mark({"type": "area", "opacity": 0.16}, is_forecast, **position, **band),
        mark("line", is_forecast, **position, y=y),
        mark({"type": "line", "strokeWidth": 1.4}, filter_values("line", OBSERVED), **position, y=y),
        *single_period_points,
        mark(
            {"type": "point", "size": 90, "opacity": 0},
            filter_values("line", OBSERVED, *lines),
            **position,
            y=y,
            tooltip=tooltips,
        ),
    )
    caption = "Coloured marks are the median of the last forecasts, and bands hold their middle half."
    if events.height:
        labels = events.unique("mark").sort("mark").select(pl.format("{}\u00a0{} ({})", "mark", "event", "period"))
        ellipsis = "; …" if labels.height > MAX_LISTED_EVENTS else ""
        caption += f" Events: {'; '.join(labels.to_series().head(MAX_LISTED_EVENTS))}{ellipsis}."
    return Figure(
        "series" if is_dated else "series-by-step",
        "History, forecasts and outcomes",
        _add_panel_titles(context, table),
        chart,
        caption + note,
        "question",
        columns=3 if bands["question"].n_unique() > 4 else 2,
    )


def _select_events(tournament: Tournament, points: pl.DataFrame) -> pl.DataFrame:
    """Return each event within the time span of a question's `points`, numbered by `mark`."""
    # An event may be a day on a monthly series, so dates are compared wherever they exist.
    times = tournament.calendar.select(
        time=pl.coalesce(pl.col("date").cast(pl.Int64), "ordinal"), is_dated=pl.col("date").is_not_null()
    )
    points, events = (
        rows.hstack(times[rows["period"].to_physical()])
        for rows in (points, tournament.events.select("question", "period", "label"))
    )
    spans = points.group_by("question", "is_dated").agg(first=pl.col("time").min(), last=pl.col("time").max())
    applies = pl.col("question_right").is_null() | (pl.col("question_right") == pl.col("question"))
    pairs = spans.join(events, "is_dated").filter(applies, pl.col("time").is_between("first", "last"))
    number = pl.struct("time", "label").rank("dense")
    return pairs.select("question", "period", line=pl.lit(EVENT), event="label", mark=number).sort("question", "mark")


def _build_event_layers(x: Spec) -> list[Spec]:
    encoding, is_event = {"x": x, "tooltip": tooltip("event", "period")}, filter_values("line", EVENT)
    label = {"type": "text", "y": -3, "baseline": "bottom", "fontSize": 9, "color": charts.GREY}
    return [
        mark({"type": "rule", "color": "#c4cad1", "strokeDash": [2, 2]}, is_event, **encoding),
        mark(label, is_event, **encoding, text={"field": "mark"}),
    ]


def _build_single_value_chart(context: Context, bands: pl.DataFrame) -> Figure:
    bands, note = _select_lines(context, bands)
    lines = bands["line"].unique(maintain_order=True).to_list()
    row = pl.concat_str(pl.col("round", "cohort").cast(pl.String), separator=", ")
    table = bands.select("question", "round", "line", "median", "lower", "upper", "observed", "forecasts", row=row)
    position = {"y": category("row") | {"axis": None}, "color": encode_color("line", lines)}
    tooltips = tooltip("line", "round", "median", "forecasts", lower="Middle half from", upper="to", observed=OBSERVED)
    band = {"x": amount("lower", padding=8), "x2": {"field": "upper"}}
    chart = build_layers(
        mark({"type": "rule", "strokeWidth": 8, "opacity": 0.3}, **position, **band),
        mark({"type": "rule", "color": charts.INK, "strokeWidth": 2}, x=amount("observed"), tooltip=tooltips),
        mark("point", **position, x=amount("median"), tooltip=tooltips),
    )
    caption = "Dots are the median of the last forecasts, and bars hold their middle half."
    if table["observed"].count():
        caption += " The dark line is the outcome."
    if bands["round"].n_unique() > 1:
        caption += " Rounds run from top to bottom."
    return Figure(
        "numbers", "Forecasts and outcomes", _add_panel_titles(context, table), chart, caption + note, "question"
    )
