"""The findings on cohorts, approaches and traits."""

from collections.abc import Iterator

import polars as pl

from forescore.report import charts
from forescore.report.charts import amount, build_layers, category, encode_color, mark, tooltip
from forescore.report.context import Context
from forescore.report.finding_layout import COMPARISON_TABLES, FindingView, build_finding_section
from forescore.report.kit import MAX_CATEGORIES, Figure, Section
from forescore.report.selection import format_selection_note, select_questions, select_rows_evenly

MAX_PAIRS = 3
GROUP_TABLES = COMPARISON_TABLES | {"questions": "Each question (Bayes factors: a Cauchy prior of scale 0.707 on d)"}


def build_cohort_section(context: Context) -> Section:
    tables = GROUP_TABLES | {
        "pooled": "Each group's members and its crowd",
        "metrics": "The comparison on other metrics",
        "relations": "How the other metrics go with the main one, within questions",
    }
    return build_finding_section(context, "cohorts", _build_cohort_charts, tables)


def build_approach_section(context: Context) -> Section:
    tables = GROUP_TABLES | {"top": "The best entries, beside all entries"}
    return build_finding_section(context, "approaches", _build_approach_charts, tables)


def build_trait_section(context: Context) -> Section:
    tables = {"traits": "Each trait, with the others held fixed", "tests": COMPARISON_TABLES["tests"]}
    return build_finding_section(context, "traits", _build_trait_charts, tables)


def _build_cohort_charts(view: FindingView) -> list[Figure]:
    return [*_build_gap_charts(view), *_build_mean_charts(view)]


def _build_approach_charts(view: FindingView) -> list[Figure]:
    return [*_build_mean_charts(view), _build_usage_chart(view), *_build_gap_charts(view)]


def _build_mean_charts(view: FindingView) -> Iterator[Figure]:
    """Yield each group's mean loss in each round or, if no round has its own model, overall."""
    if "means" not in view.tables:
        return
    means = view.tables["means"].drop_nulls("mean")
    rows = means.filter(pl.col("model").str.starts_with("round "))
    rows = rows if rows.height else means.filter(model="overall")
    levels = rows["model"].unique(maintain_order=True).to_list()
    chart = charts.build_interval_chart(
        rows,
        "group",
        "mean",
        view.format_mean_axis(view.is_ratio),
        group="model" if len(levels) > 1 else None,
        levels=levels,
        log=view.is_ratio,
    )
    caption = (
        f"{view.mean_name.capitalize()}s that allow for how hard each question is, with the model's "
        f"{view.context.level_text} intervals. Intervals can overlap though the gap is clear."
    )
    yield view.build_figure("means", "The error of each group", rows, chart, caption)


def _build_gap_charts(view: FindingView) -> Iterator[Figure]:
    if "questions" not in view.tables or (rows := view.tables["questions"].drop_nulls("lower")).is_empty():
        return
    pair = pl.format("{} against {}", "level", "versus")
    rows = rows.select("round", "question", view.unit, "lower", "upper", pair=pair)
    all_pairs = rows["pair"].unique(maintain_order=True).to_list()
    pairs = all_pairs[:MAX_PAIRS]
    rows, note = select_questions(
        view.context, rows.filter(pl.col("pair").is_in(pairs)), view.unit, "by the size of the gap"
    )
    if len(pairs) > 1:
        chart = view.build_effect_chart(rows, "question", group="pair", levels=pairs)
    else:
        chart = view.build_effect_chart(rows, "question", f", {pairs[0]}")
    caption = (
        f"Left of the dashed line, the group named first was more accurate. Lines are {view.context.level_text} "
        f"intervals.{note}{format_selection_note(len(pairs), len(all_pairs), 'pairs', 'the first ones')}"
    )
    yield view.build_figure("questions", "The gap on each question", rows, chart, caption, "round")


def _build_usage_chart(view: FindingView) -> Figure:
    usage = view.tables["usage"]
    levels = usage["group"].unique().sort().to_list()
    first_share = (pl.col("share") * (pl.col("group") == levels[0])).sum().over("round", "question")
    usage, note = select_questions(view.context, usage.with_columns(order=first_share), "order", "by the first share")
    bars = mark(
        {"type": "bar", "stroke": "white", "strokeWidth": 1},
        y=category("question"),
        x=amount("share", "Share of entries", format=".0%", domain=[0, 1]),
        color=encode_color("group", levels),
        tooltip=tooltip("question", "group", n="Entries", share="Share|.0%"),
    )
    chart, caption = build_layers(bars, height={"step": 20}), f"Each bar is the entries on one question.{note}"
    return view.build_figure("usage", "Which approaches were used where", usage.drop("order"), chart, caption, "round")


def _build_trait_charts(view: FindingView) -> Iterator[Figure]:
    effects = view.tables["traits"].filter(model="overall").select("trait", view.unit, "lower", "upper")
    effects = effects.drop_nulls(view.unit).sort(view.unit, "trait")
    rows = select_rows_evenly(effects, MAX_CATEGORIES)
    caption = (
        "Left of the dashed line, a trait goes with smaller errors, the others being equal. A number is raised by two "
        "standard deviations, and a category is set against the commonest. "
        f"Lines are {view.context.level_text} intervals, each on its own."
    )
    caption += format_selection_note(rows.height, effects.height, "traits")
    yield view.build_figure("effects", "Traits and error", rows, view.build_effect_chart(rows, "trait"), caption)
