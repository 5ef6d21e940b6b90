"""Entrants against the benchmarks, in counts and per question."""

import polars as pl

from forescore.benchmarks import score_benchmarks
from forescore.benchmarks.forecasts import DESCRIPTIONS
from forescore.findings.messages.summaries import describe_benchmark_wins, describe_entrants_ahead
from forescore.findings.summaries.benchmark_wins import (
    BenchmarkWinCounts,
    compute_draw_shares,
    count_benchmark_wins,
    select_question_scores,
)
from forescore.ranking.leaderboard import Leaderboard
from forescore.ranking.summary import summarize_leaderboard
from forescore.report import charts
from forescore.report.charts import amount, build_layers, category, encode_color, encode_shape, mark, tooltip
from forescore.report.context import Context
from forescore.report.kit import Block, Details, Figure, Note, Section, Table
from forescore.report.selection import format_loss_axis, select_questions
from forescore.tournament.schedule import ROUND_QUESTION
from forescore.wording import capitalize_first

SIMPLE, SIMULATED = "Simple rule", "Simulated"


def build_benchmark_wins_section(context: Context) -> Section:
    results = count_benchmark_wins(context.tournament, context.get_findings("benchmarks"))
    sentences = [describe_benchmark_wins(wins, len(results) > 1) for wins in results]
    blocks: list[Block] = []
    names = [name for wins in results for name in wins.counts["benchmark"]]
    for wins in (wins for wins in results if wins.metric.family == "numbers"):
        shares = wins.counts.select(
            "benchmark", "compared", share=pl.col("wins") / pl.col("compared"), kind=pl.lit(SIMPLE)
        )
        if wins.metric.name == "mase" and (draws := compute_draw_shares(context.tournament, context.seed)).height:
            shares = pl.concat([shares, draws.with_columns(kind=pl.lit(SIMULATED))])
            names.extend(draws["benchmark"])
            blocks.append(Details("The spread of the simulated benchmarks", [_build_draw_table(context)]))
        if shares.height > 1:
            blocks.append(_build_share_chart(wins, shares))
        for summary in filter(None, map(summarize_leaderboard, context.leaderboards)):
            if (summary.board.metric, summary.best_benchmark) == (wins.metric, wins.best_benchmark):
                sentences.append(describe_entrants_ahead(summary, len(context.leaderboards) > 1))
        if (board := context.question_leaderboard) and "benchmark" in board.table["role"]:
            blocks.append(_build_question_chart(context, board, wins.best_benchmark))
    blocks.append(Note(f"The benchmarks: {'; '.join(f'{name} is {DESCRIPTIONS[name]}' for name in names)}."))
    return Section(sentences, blocks, headlines=len(results))


def _build_share_chart(wins: BenchmarkWinCounts, shares: pl.DataFrame) -> Figure:
    table = shares.with_columns(rule=pl.Series(capitalize_first(DESCRIPTIONS[name]) for name in shares["benchmark"]))
    levels = table["kind"].unique(maintain_order=True).to_list()
    position = {
        "y": category("rule"),
        "x": amount("share", "Share of entries that did better", format=".0%", domain=[0, 1]),
    }
    chart = build_layers(
        mark(
            {"type": "bar", "height": 14},
            **position,
            color=encode_color("kind", levels, [charts.BLUE, charts.SKY]),
            tooltip=tooltip("rule", "benchmark", compared="Entries", share="Did better|.0%"),
        ),
        mark({"type": "text", "align": "left", "dx": 4}, **position, text={"field": "share", "format": ".0%"}),
    )
    caption = (
        "Benchmarks see only the history that forecasters saw. A tie does not count as better. The best benchmark "
        "has the lowest average error, so it need not be the one beaten least often."
    )
    if SIMULATED in levels:
        caption += (
            " For a simulated benchmark the bar is the mean share of its random draws that an entry beat; "
            "their noise tends to make them easier to beat."
        )
    return Figure(
        f"benchmarks-beaten-{wins.metric.name}", "How often entries beat each benchmark", table, chart, caption
    )


def _build_question_chart(context: Context, board: Leaderboard, best_benchmark: str) -> Figure:
    top, metric = context.tournament.rules.analysis.top, board.metric.name
    styles = {
        "top": (f"Top {top}", charts.BLUE, "circle"),
        "typical": ("Median entry", charts.ORANGE, "square"),
        "best": (f"Best benchmark overall ({best_benchmark})", charts.INK, "diamond"),
        "benchmark": ("Other benchmarks", "#aab1b9", "triangle-up"),
    }
    scores = select_question_scores(board, best_benchmark, top)
    typical = scores.filter(part="typical").select(*ROUND_QUESTION, typical="score")
    table, note = select_questions(context, scores.join(typical, ROUND_QUESTION, maintain_order="left"), "typical")
    levels, colors, shapes = zip(*(style for part, style in styles.items() if part in table["part"]), strict=True)
    table = table.drop("typical").with_columns(pl.col("part").replace({part: each[0] for part, each in styles.items()}))
    chart = mark(
        {"type": "point", "size": 70, "opacity": 0.85},
        y=category("question") | {"axis": {"grid": True}},
        x=amount(
            "score", format_loss_axis(metric, True), log=True, domain=[table["score"].min(), table["score"].max()]
        ),
        color=encode_color("part", levels, colors),
        shape=encode_shape("part", levels, shapes),
        tooltip=tooltip("question", "score", part="Mark", forecaster="Name"),
    )
    caption = f"The top {top} on each question and the best benchmark are picked with hindsight, which flatters them."
    title = f"The top {top}, the median entry and the benchmarks"
    return Figure(f"against-benchmarks-{metric}", title, table, chart, caption + note, "round", 2)


def _build_draw_table(context: Context) -> Table:
    rows = score_benchmarks(context.tournament, "simulated", seed=context.seed)
    table = context.titled(rows).select(*ROUND_QUESTION, "benchmark", "mase", "lower", "upper")
    return Table(
        "simulated-benchmarks",
        f"MASE of the simulated benchmarks, over {rows['draws'][0]:,} draws",
        table if len(context.tournament.rounds) > 1 else table.drop("round"),
        labels={"mase": "Mean", "lower": f"Middle {context.level_text} from", "upper": "to"},
        visible_rows=9,
    )
