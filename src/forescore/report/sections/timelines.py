"""The crowd's probability over time."""

import polars as pl

from forescore.findings.messages.summaries import describe_largest_move
from forescore.findings.summaries.timelines import compute_timelines, find_largest_move
from forescore.report import charts
from forescore.report.charts import amount, build_layers, encode_color, encode_time, mark, tooltip
from forescore.report.context import Context
from forescore.report.kit import Figure, Section
from forescore.report.selection import format_selection_note, select_evenly

MAX_TIMELINES = 12
CROWD, BAND = "The crowd", "Middle half of forecasters"


def build_timeline_section(context: Context) -> Section:
    lines = compute_timelines(context.tournament)
    sentence = describe_largest_move(find_largest_move(lines), context.titles)
    round_questions = lines["round_question"].unique().sort().to_list()
    selected = select_evenly(round_questions, MAX_TIMELINES)
    rows = context.titled(lines.filter(pl.col("round_question").is_in(selected)))
    table = rows.select(_build_panel_title(), "made_at", "probability", "lower", "upper", "forecasters")
    y = amount("probability", format=".0%", domain=[0, 1])
    position = {"x": encode_time("made_at"), "color": encode_color("part", [CROWD, BAND], [charts.BLUE, "#c5e2f5"])}
    tooltips = tooltip("forecasters", probability="Crowd|.0%", lower="Lower quartile|.0%", upper="Upper quartile|.0%")
    band, line = ({"calculate": repr(part), "as": "part"} for part in (BAND, CROWD))
    step = {"interpolate": "step-after"}
    chart = build_layers(
        mark({"type": "area", **step}, band, **position, y=y | {"field": "lower"}, y2={"field": "upper"}),
        mark({"type": "line", **step}, line, **position, y=y, tooltip=tooltips),
    )
    caption = f"The crowd is the {lines['forecaster'][0]}. Each line ends with the last change before the close."
    caption += format_selection_note(len(selected), len(round_questions), "questions")
    figure = Figure("crowd-timelines", "The crowd's probability over time", table, chart, caption, "panel")
    return Section([sentence], [figure], headlines=0)


def _build_panel_title() -> pl.Expr:
    answer = pl.format("“{}”", "option").fill_null("yes")
    round = pl.when(pl.col("round").n_unique() > 1).then(pl.format(", round {}", "round")).otherwise(pl.lit(""))
    result = (
        pl.when(~pl.col("resolved")).then(pl.col("outcome").fill_null("not resolved"))
        .when(pl.col("observed") == 0).then(pl.lit("it did not happen"))
        .otherwise(pl.lit("it happened"))
    )  # fmt: skip
    return pl.format("{}\nChance of {}{}: {}", "question", answer, round, result).alias("panel")
