"""Is accuracy consistent: across questions, periods and rounds, and at the top?"""

from dataclasses import dataclass
from typing import Any

import polars as pl

from forescore.errors import InsufficientDataError
from forescore.findings.estimators.correlation import (
    MIN_PAIRS,
    correlate_pairs,
    correlate_question_halves,
    correlate_within_cells,
    standardize_ranks,
)
from forescore.findings.estimators.intervals import build_claim, require_forecasters
from forescore.findings.finding import THESE, Claim, Evidence
from forescore.findings.frame import ModelFrame, split_rounds

HALVES, PERIODS, ROUNDS = "halves of the questions", "odd and even periods", "one round and the next"
MIN_QUESTION_PAIRS = 9  # for a question's own correlation
_WITHIN_QUESTIONS = "rank correlation within questions, errors clustered by forecaster and by question"


@dataclass(frozen=True)
class RepeatCount:
    """How many of `total` cases repeated a top rank, and how many would if ranks were random."""

    observed: int
    expected: float
    total: int


@dataclass
class ConsistencyResult:
    """`across_questions` counts forecasters, and `across_rounds` top ranks."""

    question_count: int
    round_count: int
    halves: Claim | None = None
    periods: Claim | None = None
    rounds: Claim | None = None
    across_questions: RepeatCount | None = None
    across_rounds: RepeatCount | None = None


def analyze_consistency(evidence: Evidence, frame: ModelFrame) -> ConsistencyResult:
    rows = frame.entries
    require_forecasters(rows, MIN_PAIRS)
    result = ConsistencyResult(rows["question"].n_unique(), rows["round"].n_unique())
    with evidence.try_part("the correlation between halves of the questions"):
        row = correlate_question_halves(frame, frame.rows)
        model = "split-half correlation of ranks over all splits, from the variances between and within forecasters"
        result.halves = _record_correlation(evidence, frame, HALVES, row, model)
    if (rows["period_count"] > 1).any():
        with evidence.try_part("the correlation between odd and even periods"):
            result.periods = _correlate_periods(evidence, frame)
    if result.round_count > 1:
        with evidence.try_part("the correlation between one round and the next"):
            result.rounds = correlate_rounds(evidence, frame)
    with evidence.try_part("the count of top ranks"):
        result.across_questions, result.across_rounds = _count_top_repeats(evidence, frame)
    if not any([result.halves, result.periods, result.rounds, result.across_questions, result.across_rounds]):
        raise InsufficientDataError(
            "five or more forecasters whose scores differ on two or more questions, periods or rounds"
        )
    return result


def _record_correlation(evidence: Evidence, frame: ModelFrame, name: str, row: dict[str, Any], model: str) -> Claim:
    evidence.add_rows("correlations", pl.DataFrame([{"between": name, "round": "all", **row}]))
    return evidence.add_claim(build_claim(frame, name, THESE, "all", row, row["n"], model, "correlation"))


def _record_each_question(evidence: Evidence, frame: ModelFrame, name: str, pairs: pl.DataFrame) -> None:
    """Add each question's own correlation of `y` with `y_other`: per round or, if there are many, over all."""
    if not split_rounds(pairs):
        pairs = standardize_ranks(pairs, "y", "y_other").with_columns(round=pl.lit("all"))
    questions = pairs.group_by("round", "question").agg("y", "y_other", n=pl.col("forecaster").n_unique())
    questions = questions.filter(pl.col("n") >= MIN_QUESTION_PAIRS).sort("round", "question")
    table = correlate_pairs(questions.select("y", "y_other").rows(), frame.level).drop("p_robust", "clear")
    if table.height:
        evidence.add_rows("questions", questions.select("round", "question", between=pl.lit(name)).hstack(table))


def _correlate_periods(evidence: Evidence, frame: ModelFrame) -> Claim:
    periods = frame.get_period_rows(frame.rows).with_columns(is_odd=pl.col("horizon") % 2 == 1)
    # Only entries with the same periods are ranked against each other.
    periods = periods.with_columns(cell=pl.col("task").hash().sum().over("entry"))
    halves = frame.average_periods(periods, "cell", "is_odd")
    even = halves.filter(is_odd=False).select("entry", y_other="y")
    pairs = halves.filter("is_odd").join(even, "entry", maintain_order="left")
    claim = _record_correlation(
        evidence, frame, PERIODS, correlate_within_cells(frame, pairs, "y", "y_other"), _WITHIN_QUESTIONS
    )
    rounds = split_rounds(pairs)
    for round, rows in rounds.items() if len(rounds) > 1 else ():
        with evidence.try_part(f"the correlation between odd and even periods in round {round}"):
            row = correlate_within_cells(frame, rows, "y", "y_other")
            evidence.add_rows("correlations", pl.DataFrame([{"between": PERIODS, "round": round, **row}]))
    _record_each_question(evidence, frame, PERIODS, pairs)
    return claim


def _join_next_round(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Join each row to that of the next round with the same `keys`, whose columns end in `_other`."""
    rows = rows.with_columns(position=pl.col("round").to_physical().rank("dense").cast(pl.Int64))
    following = rows.with_columns(pl.col("position") - 1)
    return rows.join(following, ["position", *keys], suffix="_other", maintain_order="left")


def correlate_rounds(evidence: Evidence, frame: ModelFrame) -> Claim:
    pairs = _join_next_round(frame.entries, "question", "forecaster")
    if pairs.height:
        row = correlate_within_cells(frame, pairs, "y", "y_other")
        _record_each_question(evidence, frame, ROUNDS, pairs)
        evidence.add_caveat("rounds_share_periods")
    else:  # each round asks other questions, so compare the forecasters' mean ranks
        ranks = standardize_ranks(frame.rows, "y").with_columns(pl.col("round_question").min().over("round"))
        means = (
            ranks.group_by("round", "round_question", "forecaster").agg(pl.col("y").mean()).sort("round", "forecaster")
        )
        pairs = _join_next_round(means, "forecaster").with_columns(cell="round_question")
        row = correlate_within_cells(frame, pairs, "y", "y_other")
    return _record_correlation(evidence, frame, ROUNDS, row, _WITHIN_QUESTIONS)


def mark_top_entries(frame: ModelFrame) -> pl.DataFrame:
    """Return the entries on questions where at most half are in the top: whether each is `top`, and its `chance`."""
    top_count = frame.tournament.rules.analysis.top
    rows = frame.entries.with_columns(top=pl.col("loss").round_sig_figs(12).rank("min").over("cell") <= top_count)
    rows = rows.with_columns(chance=pl.col("top").mean().over("cell"))
    rows = rows.filter(pl.col("chance") <= 0.5, pl.col("top").sum().over("cell") <= 2 * top_count)
    if rows.is_empty():
        raise InsufficientDataError(f"questions with {2 * top_count} or more entrants, and few ties for the top")
    return rows


def _count_top_repeats(evidence: Evidence, frame: ModelFrame) -> tuple[RepeatCount | None, RepeatCount | None]:
    rows, chance = mark_top_entries(frame), pl.col("chance")
    counts = rows.group_by("round", "forecaster").agg(
        questions=pl.len(),
        places=pl.col("top").sum(),
        expected=chance.sum(),
        repeat_chance=(1 - (1 - chance).log().sum().exp() * (1 + (chance / (1 - chance)).sum())).clip(0, 1),
    )
    counts = counts.sort("round", "places", "expected", "forecaster", descending=[False, True, False, False])
    evidence.add_rows("top", counts.filter(pl.col("places") > 0).drop("repeat_chance"))
    evidence.add_caveat("top_ranks_untested")
    across_questions = across_rounds = None
    has_repeat, repeat_chance = pl.col("places") > 1, pl.col("repeat_chance")
    if (counts["questions"] > 1).any():
        rounds = counts.group_by("round", maintain_order=True)
        top = pl.lit("on two or more questions")
        evidence.add_rows("repeats", rounds.agg(top=top, observed=has_repeat.sum(), expected=repeat_chance.sum()))
        forecasters = counts.group_by("forecaster").agg(
            has_repeat.any(), (1 - (1 - repeat_chance).product()).alias("p")
        )
        across_questions = RepeatCount(*forecasters.select(pl.col("places", "p").sum(), pl.len()).row(0))
    pairs = _join_next_round(rows, "question", "forecaster").filter("top")
    if pairs.height:
        totals = {"observed": pl.col("top_other").sum(), "expected": pl.col("chance_other").sum()}
        rounds = pairs.group_by("round", maintain_order=True)
        evidence.add_rows("repeats", rounds.agg(top=pl.lit("again in the next round"), **totals))
        across_rounds = RepeatCount(*pairs.select(**totals, total=pl.len()).row(0))
    return across_questions, across_rounds
