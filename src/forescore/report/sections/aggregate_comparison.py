"""The crowd against its members."""

import polars as pl

from forescore.findings.messages.summaries import describe_aggregate_comparison
from forescore.findings.summaries.aggregate_comparison import AggregateComparison, compare_crowds_with_members
from forescore.report import charts
from forescore.report.charts import amount, build_layers, build_reference_line, category, tooltip
from forescore.report.context import Context
from forescore.report.kit import MAX_CATEGORIES, Figure, Section
from forescore.report.sections.score_distribution import PERCENTILE_TITLES, build_box_layers
from forescore.report.selection import (
    MAX_ROUND_PANELS,
    encode_cohort_color,
    format_cohort_label,
    format_family_suffix,
    format_selection_note,
    select_rows_evenly,
)
from forescore.wording import format_metric_name


def build_aggregate_comparison_section(context: Context) -> Section:
    comparisons = compare_crowds_with_members(context.tournament)
    names_family = len(comparisons) > 1
    groups = [describe_aggregate_comparison(comparison, names_family) for comparison in comparisons]
    sentences = [*(group[0] for group in groups), *(sentence for group in groups for sentence in group[1:])]
    return Section(sentences, [_build_chart(context, comparison, names_family) for comparison in comparisons])


def _select_rows(context: Context, comparison: AggregateComparison) -> tuple[pl.DataFrame, str]:
    """Return a labelled row per cohort and round or, if that is one row of numbers, per question; and a note."""
    by_round = 1 < comparison.members["round"].n_unique() <= MAX_ROUND_PANELS
    gaps = comparison.summarize_gaps("round") if by_round else comparison.summarize_gaps()
    if gaps.height == 1 and comparison.table.metric.family == "numbers":
        gaps = context.titled(comparison.summarize_gaps("question")).sort("median", "question")
        selected = select_rows_evenly(gaps, MAX_CATEGORIES // 2).rename({"question": "label"})
        return selected, format_selection_note(selected.height, gaps.height, "questions")
    labels = [format_cohort_label(context, row["cohort"], row.get("round")) for row in gaps.rows(named=True)]
    return gaps.with_columns(label=pl.Series(labels)), ""


def _build_chart(context: Context, comparison: AggregateComparison, names_family: bool) -> Figure:
    table, note = _select_rows(context, comparison)
    metric = comparison.table.metric
    is_ratio, name = metric.family == "numbers", format_metric_name(metric.name)
    axis_title = f"A member's {name} " + ("over the crowd's (log scale)" if is_ratio else "minus the crowd's")
    position = {
        "y": category("label"),
        "tooltip": tooltip(label="Crowd", members="Members", beaten="Members beaten", **PERCENTILE_TITLES),
    }
    color = encode_cohort_color(context, table) | {"legend": None}
    chart = build_layers(
        build_reference_line(x=int(is_ratio)),
        *build_box_layers(amount("p10", axis_title, log=is_ratio), color, position),
        height={"step": charts.ROW_HEIGHT + 4},
    )
    caption = (
        "Right of the dashed line, a member did worse than their cohort's crowd on the same questions. Dots are the "
        "typical (median) member; thick bars hold the middle half of members, and thin lines the middle 80%."
    )
    if context.tournament.schedule["timed"].gather(comparison.members["round_question"]).any():
        caption += " Members and crowd alike are scored over the time that their forecast stood."
    title = "The members against their crowd" + format_family_suffix(metric.name, names_family)
    return Figure(f"crowd-and-members-{metric.name}", title, table, chart, caption + note)
