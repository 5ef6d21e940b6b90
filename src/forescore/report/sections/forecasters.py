"""Participants and screening, and the findings on consistency, updating and side forecasts."""

from collections.abc import Iterator

import polars as pl

from forescore.errors import InsufficientDataError
from forescore.findings.messages.summaries import describe_screening
from forescore.report import charts
from forescore.report.charts import amount, mark, tooltip
from forescore.report.context import Context
from forescore.report.finding_layout import COMPARISON_TABLES, FindingView, build_finding_section
from forescore.report.kit import Figure, Section, Table
from forescore.report.selection import format_loss_axis, format_selection_note, select_rows_evenly
from forescore.wording import capitalize_first, format_metric_name

MAX_POINTS, MAX_SIDE_QUESTIONS = 1_000, 4
UPDATE_COMPARISONS = {
    "change": "Update against what it replaced",
    "overall": "Updated against carried over",
    "against new entries": "Updated against new",
}


def build_participant_section(context: Context) -> Section:
    tables = {"attributes": "Their attributes", "questions": "The questions that they chose"}
    return build_finding_section(context, "participants", _build_participant_tables, tables, headlines=0)


def build_screening_section(context: Context) -> Section:
    if not context.tournament.rules.screening:
        raise InsufficientDataError("screening steps in the rules")
    steps = context.tournament.screening
    caption = "The steps apply in order. Excluded entries stay in the data, but out of standings and findings."
    table = Table("screening", "Screening", steps, caption, {"people": "People left", "entries": "Entries left"})
    return Section([describe_screening(steps)], [] if context.public else [table], headlines=0)


def build_consistency_section(context: Context) -> Section:
    top = context.tournament.rules.analysis.top
    tables = {"repeats": f"Repeats in the top {top}", "top": f"Who reached the top {top}", "questions": "Each question"}
    return build_finding_section(context, "consistency", _build_consistency_charts, tables)


def build_updating_section(context: Context) -> Section:
    tables = {
        "change": "Each update against the forecast that it replaced",
        **COMPARISON_TABLES,
        "reasons": "The reasons for updating",
        "who": "The odds of updating",
    }
    return build_finding_section(context, "updating", _build_updating_charts, tables)


def build_side_forecast_section(context: Context) -> Section:
    tables = {"effect": "The effect of twice the side error", "tests": COMPARISON_TABLES["tests"]}
    return build_finding_section(context, "side-forecasts", _build_side_forecast_charts, tables, headlines=0)


def _build_participant_tables(view: FindingView) -> Iterator[Table]:
    yield view.build_table("rounds", "Forecasters and entries in each round")


def _build_consistency_charts(view: FindingView) -> Iterator[Figure]:
    if "correlations" not in view.tables:
        return
    round = pl.when(pl.col("round") != "all").then("round " + pl.col("round"))
    label = pl.concat_str("between", round, separator=", ", ignore_nulls=True)
    rows = view.tables["correlations"].select(label, "correlation", "lower", "upper").drop_nulls("correlation")
    chart = charts.build_interval_chart(rows, "between", "correlation", "Rank correlation", reference=0)
    caption = (
        "At 0, one part says nothing of the other; at 1 the order is the same. "
        f"Lines are {view.context.level_text} intervals."
    )
    yield view.build_figure("correlations", "How well accuracy repeats", rows, chart, caption)


def _build_updating_charts(view: FindingView) -> Iterator[Figure]:
    claims = (
        view.finding.build_claims_table().filter(pl.col("name").is_in(list(UPDATE_COMPARISONS))).drop_nulls("lower")
    )
    rows = claims.sort(pl.col("name").cast(pl.Enum(list(UPDATE_COMPARISONS))), maintain_order=True).select(
        pl.col("name").replace(UPDATE_COMPARISONS).alias("comparison"),
        "scope",
        pl.col("effect").alias(view.unit),
        "lower",
        "upper",
    )
    scopes = rows["scope"].unique(maintain_order=True).to_list()
    chart = view.build_effect_chart(rows, "comparison", group="scope", levels=scopes)
    caption = f"Left of the dashed line, the updates were more accurate. Lines are {view.context.level_text} intervals."
    yield view.build_figure("effects", "What updating gained", rows, chart, caption)


def _build_side_forecast_charts(view: FindingView) -> Iterator[Figure]:
    entries, metric = view.tables["entries"], view.metric
    is_shown = pl.col("side_question").rank("dense") <= MAX_SIDE_QUESTIONS
    rows = select_rows_evenly(entries.filter(is_shown), MAX_POINTS).sort("side_question", maintain_order=True)
    rows = view.context.titled(rows).with_columns(pl.col("side_question").replace(view.context.titles))
    chart = mark(
        {"type": "point", "opacity": 0.7},
        x=amount("side_error", "Error on the side forecast (log scale)", log=True),
        y=amount(metric, format_loss_axis(metric, view.is_ratio), log=view.is_ratio),
        tooltip=tooltip(
            "forecaster", "question", "side_error", **{metric: capitalize_first(format_metric_name(metric))}
        ),
    )
    caption = "Each dot is an entry. The test also allows for its question."
    caption += format_selection_note(rows.height, entries.height, "entries")
    yield view.build_figure("entries", "Side errors and main errors", rows, chart, caption, "side_question")
