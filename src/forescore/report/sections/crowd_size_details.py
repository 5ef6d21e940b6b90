"""The further figures of Bosse's crowd-size study: a faint line per question, and their mean."""

from contextlib import suppress

import numpy as np
import polars as pl

from forescore.errors import InsufficientDataError
from forescore.findings.crowd_size import CrowdSize
from forescore.findings.messages.crowd import format_crowd_metric
from forescore.report import charts
from forescore.report.charts import amount, build_layers, encode_color, filter_values, mark, tooltip
from forescore.report.context import Context
from forescore.report.kit import Block, Figure, Spec, Table
from forescore.report.selection import format_loss_axis, format_selection_note, select_rows_evenly
from forescore.tournament.schedule import ROUND_QUESTION
from forescore.wording import capitalize_first, format_metric_name

MAX_LINES, MAX_POINTS, GROWTH_STEP_COUNT = 30, 500, 25
MAX_GROWTH_INSTANTS = 200  # per question
QUESTION_LINE, MEAN_LINE = "One question", "Mean of all"
_LOG_SUFFIX = " (log scale)"


def encode_size(sizes: pl.Series, field: str = "size", title: str = "Forecasters in the crowd") -> Spec:
    """Return a logarithmic channel with integer ticks."""
    low, high = sizes.to_numpy().min(), sizes.to_numpy().max()
    steps = (1, 2, 5) if high >= 10 * low else (1, 1.5, 2, 3, 4, 5, 7)
    ticks = sorted({int(step * 10**power) for power in range(7) for step in steps})
    ticks = [tick for tick in ticks if low <= tick <= high]
    axis = {"values": ticks if len(ticks) > 1 else [int(low), int(high)], "format": ",d"}
    return amount(field, title + _LOG_SUFFIX, log=True) | {"axis": axis}


def format_crowd_axis(study: CrowdSize) -> str:
    return f"{capitalize_first(format_crowd_metric(study.sample))} (lower is better)"


def build_detail_blocks(context: Context, study: CrowdSize) -> list[Block]:
    name, x, smallest = format_crowd_metric(study.sample), encode_size(study.curve["size"]), study.curve["size"][0]
    views = [
        (amount("change", f"Change in {name}"), f"Change from a crowd of {smallest}", "Below zero is better."),
        (
            amount("ratio", "Ratio"),
            f"Score relative to a crowd of {smallest}",
            "Questions with scores near 0 are left out.",
        ),
        (
            amount("variance", f"Variance of {name}", zero=True),
            "Variance from draw to draw",
            "The lower, the less it matters who is in the crowd.",
        ),
        (
            amount("newest", "Share of the forecasts' span of time", format=".0%"),
            "Timing of the newest forecast",
            "A larger crowd is likelier to hold a late forecast, so size and time are confounded.",
        ),
    ]
    blocks: list[Block] = [
        _build_line_chart(context, y["field"], title, study.per_question, study.curve, x, y, caption)
        for y, title, caption in views
        if study.curve[y["field"]].count()
    ]
    if study.curve["newest"].count():
        blocks += _build_growth_charts(context, study)
    with suppress(InsufficientDataError):
        blocks += _build_across_question_blocks(context, study)
    return blocks


def _compute_weighted_mean(values: pl.Expr) -> pl.Expr:
    return (values * pl.col("weight")).sum() / pl.col("weight").sum()


def _build_line_chart(
    context: Context,
    name: str,
    title: str,
    per_question: pl.DataFrame,
    mean: pl.DataFrame,
    x: Spec,
    y: Spec,
    caption: str,
) -> Figure:
    per_question, fields = per_question.drop_nulls(y["field"]), [x["field"], y["field"]]
    round_questions = per_question.select(ROUND_QUESTION).unique(maintain_order=True)
    selected = select_rows_evenly(round_questions, MAX_LINES).with_row_index("curve")
    lines = context.titled(per_question.join(selected, ROUND_QUESTION, maintain_order="left"))
    lines = lines.select("curve", *ROUND_QUESTION, *fields, line=pl.lit(QUESTION_LINE))
    table = pl.concat([lines, mean.select(*fields, line=pl.lit(MEAN_LINE))], how="diagonal_relaxed")
    position = {"x": x, "y": y, "color": encode_color("line", [QUESTION_LINE, MEAN_LINE], [charts.SKY, charts.INK])}
    titles = {x["field"]: x["title"].removesuffix(_LOG_SUFFIX), y["field"]: y["title"]}
    chart = build_layers(
        mark(
            {"type": "line", "strokeWidth": 1, "opacity": 0.6},
            filter_values("line", QUESTION_LINE),
            **position,
            detail={"field": "curve"},
            tooltip=tooltip("question", **titles),
        ),
        mark(
            {"type": "line", "strokeWidth": 3}, filter_values("line", MEAN_LINE), **position, tooltip=tooltip(**titles)
        ),
    )
    caption += format_selection_note(selected.height, round_questions.height, "questions")
    return Figure(f"crowd-{name}", title, table, chart, caption)


def _build_growth_charts(context: Context, study: CrowdSize) -> list[Block]:
    growth = study.growth(MAX_GROWTH_INSTANTS).with_columns(pl.col("forecasters").cum_max().over(ROUND_QUESTION))
    if growth.is_empty():
        return []
    round_questions = growth.select(*ROUND_QUESTION, "weight").unique(maintain_order=True)
    max_count = max(growth["forecasters"].to_numpy().max(), 2)
    counts = np.unique(np.geomspace(1, max_count, GROWTH_STEP_COUNT).round()).astype(np.int64)
    axes = {
        "time": (
            amount("elapsed", "Time from first to last forecast", format=".0%"),
            np.linspace(0, 1, GROWTH_STEP_COUNT),
        ),
        "number": (encode_size(pl.Series(counts), "forecasters", "Forecasters so far"), counts),
    }
    y = amount("change", f"Change in {format_metric_name(study.metric)}")
    caption = "The crowd that really stood, against its first forecast. Below zero is better."
    figures: list[Block] = []
    for noun, (x, steps) in axes.items():
        # Every question is read at the same steps and keeps its last score, so each mean covers all questions.
        column = x["field"]
        grid = round_questions.join(pl.DataFrame({column: steps}), how="cross", maintain_order="left_right")
        changes = growth.select(*ROUND_QUESTION, column, "change")
        lines = grid.join_asof(changes, on=column, by=ROUND_QUESTION, check_sortedness=False)
        lines = lines.with_columns(pl.col("change").fill_null(0))
        mean = lines.group_by(column).agg(_compute_weighted_mean(pl.col("change"))).sort(column)
        title = f"The real crowd's score against {noun}"
        figures.append(_build_line_chart(context, f"score-by-{noun}", title, lines, mean, x, y, caption))
    return figures


def _build_across_question_blocks(context: Context, study: CrowdSize) -> list[Block]:
    result = study.across_questions()
    if (fits := result.fits.drop_nulls("gain_per_doubling")).is_empty():
        return []
    when = pl.when(pl.col("cutoff") == 1).then(pl.lit("At the close")).otherwise(pl.lit("At 25% of life")).alias("when")
    gains = fits.filter(forecasters_over=0).select("cutoff", "gain_per_doubling")
    scores = result.scores.join(gains, "cutoff", "left", maintain_order="left")
    doublings = pl.col("forecasters").log(2)
    gain = pl.col("gain_per_doubling") * (doublings - _compute_weighted_mean(doublings))
    fitted = (_compute_weighted_mean(pl.col("score")) - gain).over("cutoff")
    points = context.titled(scores).select(when, "question", "forecasters", "score", fitted=fitted)
    selected = select_rows_evenly(points, MAX_POINTS)
    x = encode_size(points["forecasters"], "forecasters", "Forecasters")
    y = amount("score", format_loss_axis(study.metric))
    chart = build_layers(
        mark({"type": "point", "opacity": 0.6}, x=x, y=y, tooltip=tooltip("question", "forecasters", "score")),
        mark({"type": "line", "color": charts.INK}, x=x, y=y | {"field": "fitted"}),
    )
    caption = "A dot per question. Popular questions may be easier or harder, so the slope is not the effect of size."
    caption += format_selection_note(selected.height, points.height, "dots")
    minimum = pl.col("forecasters_over")
    crowds = pl.when(minimum == 0).then(pl.lit("All")).otherwise(pl.format("Over {}", minimum)).alias("forecasters")
    fits = fits.select(when, crowds, pl.exclude("cutoff", "forecasters_over"))
    return [
        Figure("crowd-across-questions", "Whole crowds across questions", selected, chart, caption, "when", 2),
        Table("crowd-across-questions", "Score regressed on doublings of the crowd", fits, formats={"p": "p"}),
    ]
