"""Select what a chart shows when there is too much, and label it. No sentence depends on such a selection."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from forescore.report.charts import PALETTE, encode_color
from forescore.report.context import Context
from forescore.report.kit import MAX_CATEGORIES, Spec
from forescore.scoring.metrics import METRICS
from forescore.tournament.cohorts import get_cohorts
from forescore.wording import capitalize_first, format_metric_name

Item = TypeVar("Item")
MAX_ROUND_PANELS = 4


def select_evenly(items: Sequence[Item], limit: int) -> list[Item]:
    """Return at most `limit` evenly spaced `items`, including the first and the last."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(limit, len(items))).round().astype(int)]


def select_rows_evenly(table: pl.DataFrame, limit: int) -> pl.DataFrame:
    return table[select_evenly(range(table.height), limit)]


def select_values_evenly(table: pl.DataFrame, column: str, limit: int) -> tuple[pl.DataFrame, str]:
    """Return the rows with one of `limit` evenly spaced values of `column`, and the caption's note on that."""
    values = table[column].unique().sort().to_list()
    selected = select_evenly(values, limit)
    return table.filter(pl.col(column).is_in(selected)), format_selection_note(len(selected), len(values), f"{column}s")


def format_selection_note(count: int, total: int, plural: str, rule: str = "evenly spaced") -> str:
    """Return a sentence to append to a caption if only `count` of `total` items are shown."""
    return f" Shown are {count:,} of {total:,} {plural}, {rule}." if count < total else ""


def select_questions(
    context: Context, table: pl.DataFrame, sort_column: str, ordering: str = "from easiest to hardest"
) -> tuple[pl.DataFrame, str]:
    """Return the titled rows for a panel per round and a line per question, and the caption's note on them.

    Questions are sorted by their median `sort_column`, which `ordering` describes. A single round has no title.
    """
    table = table.cast({"round": pl.String, "question": pl.String})
    round_order = {round: index for index, round in enumerate(context.tournament.rounds)}
    rounds = sorted(table["round"].unique(maintain_order=True), key=lambda round: round_order.get(round, 0))
    selected_rounds = select_evenly(rounds, MAX_ROUND_PANELS)
    question_count, table = table["question"].n_unique(), table.filter(pl.col("round").is_in(selected_rounds))
    questions = table.group_by("question").agg(pl.col(sort_column).median()).sort(sort_column, "question")["question"]
    selected = select_evenly(questions.to_list(), MAX_CATEGORIES if len(rounds) <= 2 else MAX_CATEGORIES // 2)
    table = table.filter(pl.col("question").is_in(selected)).sort(
        pl.col("round").cast(pl.Enum(rounds)), pl.col("question").cast(pl.Enum(selected)), maintain_order=True
    )
    titles = {round: context.round_titles.get(round, "") if len(round_order) > 1 else "" for round in selected_rounds}
    note = format_selection_note(len(selected), question_count, "questions", f"evenly spaced {ordering}")
    note += format_selection_note(len(selected_rounds), len(rounds), "rounds")
    return context.titled(table).with_columns(pl.col("round").replace(titles)), note


def format_cohort_label(context: Context, cohort: str, round: str | None = None) -> str:
    """Return a label such as "Lay, round 1"."""
    name = capitalize_first(cohort)
    return name if round is None else f"{name}, {context.round_titles[round].replace('Round', 'round')}"


def encode_cohort_color(context: Context, table: pl.DataFrame) -> Spec:
    """Return the color channel of the cohorts in `table`. A cohort has the same color in every chart."""
    colors = dict(zip(get_cohorts(context.tournament).names, PALETTE, strict=False))
    levels = [name for name in colors if name in table["cohort"].cast(pl.String)]
    return encode_color("cohort", levels, [colors[name] for name in levels])


def format_loss_axis(metric: str, is_logarithmic: bool = False) -> str:
    return f"{capitalize_first(format_metric_name(metric))} ({'log scale; ' if is_logarithmic else ''}lower is better)"


def format_family_suffix(metric: str, names_family: bool) -> str:
    """Return the end of a title that tells apart the two families of a mixed tournament."""
    return f": {METRICS[metric].family}" if names_family else ""
