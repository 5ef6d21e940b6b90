"""How many entries beat each benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from forescore.benchmarks import SIMULATED, against_benchmarks
from forescore.benchmarks.forecasts import list_reference_benchmarks
from forescore.benchmarks.losses import compute_benchmark_losses, select_best_benchmark
from forescore.errors import InsufficientDataError
from forescore.findings.finding import Finding
from forescore.findings.summaries.inputs import compare_with_rivals, list_loss_tables
from forescore.ranking.leaderboard import Leaderboard
from forescore.scoring.metrics import METRICS, Metric
from forescore.tournament import Tournament
from forescore.tournament.schedule import ROUND_QUESTION


@dataclass(frozen=True, eq=False)
class BenchmarkWinCounts:
    """How many competing entries had a strictly lower loss than each benchmark, on the same tasks.

    For probabilities the unit is the entrant, because a single yes or no is mostly luck. `counts` has per `benchmark`
    the units `compared` and their `wins`, fewest wins first. Of all `unit_count` units, `beat_all_count` beat every
    benchmark that they were compared with.
    """

    metric: Metric
    counts: pl.DataFrame
    best_benchmark: str
    unit_count: int
    beat_all_count: int


def count_benchmark_wins(tournament: Tournament, findings: Sequence[Finding] = ()) -> list[BenchmarkWinCounts]:
    """Return the counts for each family that has benchmarks.

    The best benchmark is the one that the family's `benchmarks` finding names, which follows the analysis plan.
    """
    named_benchmarks = {
        METRICS[finding.metric].family: name
        for finding in findings
        if finding.metric and "benchmarks" in finding.tables
        for name in finding.tables["benchmarks"].filter("best")["benchmark"]
    }
    results = []
    for table in list_loss_tables(tournament, for_pairs=True):
        entrants, task = table.rows.filter("is_reference"), "task" if table.config.by_period else "round_question"
        benchmarks = compute_benchmark_losses(table, tournament, list_reference_benchmarks(tournament))
        benchmarks = benchmarks.filter_rows(pl.col(task).is_in(entrants[task].unique().implode()))
        best_benchmark = named_benchmarks.get(table.metric.family) or select_best_benchmark(benchmarks)
        if best_benchmark is None or benchmarks.rows.is_empty():
            continue
        unit = "entry" if table.metric.family == "numbers" else "forecaster"
        pairs = compare_with_rivals(table, entrants, benchmarks.rows, [unit])
        counts = pairs.group_by(benchmark="rival").agg(compared=pl.len(), wins=pl.col("is_better").sum())
        counts = counts.sort(pl.col("wins") / pl.col("compared"), "benchmark")
        beats_all = pairs.group_by(unit).agg(pl.col("is_better").all())["is_better"]
        results.append(BenchmarkWinCounts(table.metric, counts, best_benchmark, len(beats_all), int(beats_all.sum())))
    if not results:
        raise InsufficientDataError("entrants on resolved questions that have a history or ask for probabilities")
    return results


def compute_draw_shares(tournament: Tournament, seed: int) -> pl.DataFrame:
    """Return per simulated `benchmark` the entries `compared`, and the mean `share` of its draws that they beat."""
    pairs = against_benchmarks(tournament, "simulated", seed=seed).filter(
        "competing", pl.col("benchmark").is_in(SIMULATED)
    )
    shares = pairs.group_by("benchmark").agg(compared=pl.len(), share=pl.col("share_beaten").mean())
    return shares.drop_nulls().sort("share", "benchmark")


def select_question_scores(board: Leaderboard, best_benchmark: str, top: int) -> pl.DataFrame:
    """Return from a per-question `board` the `score` of each `part`: benchmark, top, typical and best (benchmark)."""
    ranked, benchmarks = board.full_table.drop_nulls("rank"), board.full_table.filter(role="benchmark")
    ranked = ranked.join(benchmarks, ROUND_QUESTION, "semi", maintain_order="left")
    is_best = pl.col("forecaster") == best_benchmark
    parts = {
        "benchmark": benchmarks.filter(~is_best),
        "top": ranked.group_by(ROUND_QUESTION, maintain_order=True).head(top),
        "typical": ranked.group_by(ROUND_QUESTION, maintain_order=True).agg(
            pl.col("score").median(), forecaster=pl.lit(None, pl.String)
        ),
        "best": benchmarks.filter(is_best),
    }
    return pl.concat(
        rows.select(*ROUND_QUESTION, "forecaster", "score", part=pl.lit(part)) for part, rows in parts.items()
    )
