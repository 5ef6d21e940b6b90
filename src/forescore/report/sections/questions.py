"""The findings on benchmarks, hard questions, rounds and horizons."""

from collections.abc import Iterator

import polars as pl

from forescore.findings.analyses.against_benchmarks import AVERAGE
from forescore.findings.finding import GENERAL, THESE
from forescore.report import charts
from forescore.report.charts import amount, build_layers, encode_color, encode_shape, mark, tooltip
from forescore.report.context import Context
from forescore.report.finding_layout import COMPARISON_TABLES, FindingView, build_finding_section
from forescore.report.kit import Figure, Section
from forescore.report.selection import MAX_ROUND_PANELS, format_selection_note, select_evenly, select_questions

CLEAR, NOT_CLEAR = "Clear", "Not clear"


def build_benchmark_test_section(context: Context) -> Section:
    tables = {"benchmarks": "Entrants against each benchmark", "questions": "Each question and benchmark"}
    return build_finding_section(context, "benchmarks", _build_benchmark_charts, tables, is_compact=True)


def build_difficulty_section(context: Context) -> Section:
    tables = {
        "questions": "The error on each question, hardest ranked first",
        "tests": COMPARISON_TABLES["tests"],
        "stability": "Difficulty in one round against the next",
        "history": "Median error against each measure of the history",
        "histories": "How each history varied",
        "shifts": "Distance from the history's last values, in its usual steps",
        "shift test": "That distance in the early against the late periods",
    }
    return build_finding_section(context, "difficulty", _build_difficulty_charts, tables)


def build_round_section(context: Context) -> Section:
    tables = COMPARISON_TABLES | {"questions": "Each question", "means": "The error in each round"}
    return build_finding_section(context, "rounds", _build_round_charts, tables)


def build_horizon_section(context: Context) -> Section:
    tables = COMPARISON_TABLES | {"means": "The error in each half"}
    return build_finding_section(context, "horizons", _build_horizon_charts, tables, headlines=0)


def _build_benchmark_charts(view: FindingView) -> Iterator[Figure]:
    unit, level, suffix = view.unit, view.context.level_text, ", entrants against benchmark"
    direction = f"Left of the dashed line, the entrants' {view.mean_name} error was lower than the benchmark's."
    if "benchmarks" in view.tables and view.tables["benchmarks"]["benchmark"].n_unique() > 1:
        rows = view.tables["benchmarks"].select("benchmark", "scope", unit, "lower", "upper").drop_nulls(unit)
        rows = rows.sort(pl.col(unit).first().over("benchmark"), "benchmark", maintain_order=True)
        scopes = [scope for scope in (THESE, GENERAL) if scope in rows["scope"]]
        chart = view.build_effect_chart(rows, "benchmark", suffix, "scope", scopes)
        caption = f"{direction} Lines are {level} intervals."
        if GENERAL in scopes:
            caption += " Those for questions in general also allow for luck in the outcomes."
        yield view.build_figure("overall", "Entrants against each benchmark", rows, chart, caption)
    if "questions" in view.tables:
        rows = view.tables["questions"].filter(pl.col("best") | (pl.col("benchmark") == AVERAGE)).drop_nulls(unit)
        against = (
            pl.when("best")
            .then(pl.lit("most accurate benchmark on the question"))
            .otherwise(pl.lit("average benchmark"))
        )
        rows = rows.select("round", "question", unit, "lower", "upper", against=against)
        rows, note = select_questions(view.context, rows, unit, "by the size of the gap")
        levels = rows["against"].unique().sort(descending=True).to_list()
        chart = view.build_effect_chart(rows, "question", suffix, "against" if len(levels) > 1 else None, levels)
        caption = f"{direction} The {level} intervals all hold at once.{note}"
        title = "Entrants against the benchmarks on each question"
        yield view.build_figure("questions", title, rows, chart, caption, "round")


def _build_difficulty_charts(view: FindingView) -> Iterator[Figure]:
    rows = view.tables["questions"].select("round", "question", "mean", "lower", "upper")
    rows, note = select_questions(view.context, rows, "mean")
    rounds = rows["round"].unique(maintain_order=True).to_list()
    rows = rows.sort(pl.col("mean").mean().over("question"), maintain_order=True)
    chart = charts.build_interval_chart(
        rows,
        "question",
        "mean",
        view.format_mean_axis(view.is_ratio),
        group="round" if len(rounds) > 1 else None,
        levels=rounds,
        reference=1 if view.metric == "mase" else None,
        log=view.is_ratio,
    )
    caption = (
        f"The {view.mean_name} of the entrants' errors, with {view.context.level_text} intervals that all hold at "
        f"once within a round.{note}"
    )
    yield view.build_figure("means", "Easy and hard questions", rows, chart, caption)


def _build_round_charts(view: FindingView) -> Iterator[Figure]:
    """Yield each question's change from the first round, or span of rounds, to the last."""
    if "questions" not in view.tables or (gaps := view.tables["questions"].drop_nulls(view.unit)).is_empty():
        return
    context = view.context
    later, first = (context.round_titles.get(name, f"Rounds {name}") for name in gaps.select("level", "versus").row(0))
    change = pl.when("clear").then(pl.lit(CLEAR)).otherwise(pl.lit(NOT_CLEAR))
    rows = gaps.select(pl.col("level").alias("round"), "question", view.unit, "lower", "upper", change=change)
    rows, note = select_questions(context, rows, view.unit, "by the size of the change")
    style = {"colors": [charts.BLUE, charts.GREY], "dodge": False}
    chart = view.build_effect_chart(
        rows, "question", f", {later} against {first}", "change", [CLEAR, NOT_CLEAR], **style
    )
    caption = (
        f"Left of the dashed line, errors were smaller in {later}. Lines are {context.level_text} intervals, each on "
        f"its own; a clear change also allows for the number of questions.{note}"
    )
    yield view.build_figure("questions", "The change on each question", rows.drop("round"), chart, caption)


def _build_horizon_charts(view: FindingView) -> Iterator[Figure]:
    curve = view.tables["curve"]
    rounds = curve["round"].unique(maintain_order=True).to_list()
    titles = {round: view.context.round_titles[round] for round in select_evenly(rounds, MAX_ROUND_PANELS)}
    curve = curve.filter(pl.col("round").is_in(list(titles))).with_columns(pl.col("round").replace(titles))
    if "horizon" in curve:
        x = amount("horizon", "Steps after the history ends", format="d", nice=False)
    else:
        x = amount("elapsed", "Share of the question's life gone", format=".0%", domain=[0, 1])
    position = {"x": x, "y": amount("mean", view.format_mean_axis(False), zero=True)}
    point_style = {}
    if len(titles) > 1:
        position["color"] = encode_color("round", list(titles.values()))
        point_style["shape"] = encode_shape("round", list(titles.values()))
    chart = build_layers(
        mark("line", **position),
        mark("point", **position, **point_style, tooltip=tooltip("round", x["field"], "mean", n="Forecasts")),
    )
    caption = f"Each point is the {view.mean_name} over entries."
    caption += format_selection_note(len(titles), len(rounds), "rounds")
    yield view.build_figure("curve", "Error along the way", curve, chart, caption)
