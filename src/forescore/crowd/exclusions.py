"""Why a question or an entry is not in a crowd, beyond the loss table's reasons: a code each, and its message."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from forescore.tournament import Tournament
from forescore.wording import format_count, format_list

# `{}` is an exclusion's `detail`.
_QUESTION_MESSAGES = {
    "other_family": "Left out {subject} that {} cannot score",
    "unsupported_form": "Left out {subject} in a form that this aggregator or metric does not take",
    "no_member": "Left out {subject} with no forecast at the cut-off",
    "too_long": "Left out {subject} with over {} days from opening to cut-off",
    "too_few_members": "Left out {subject} with fewer than {} forecasters",
    "sparse_period": "Left out the periods that few members forecast, on {subject}",
    "near_zero": "The ratios leave out {subject} with a score too near 0",
    "not_studied": "Left out {subject} that the overall curve does not cover",
    "missing_cohort": "Left out {subject} that not every group forecast",
    "too_few_times": "The timing leaves out {subject} without {} forecasts made at different times",
}
_ENTRY_MESSAGES = {
    "screened": "Left out {subject} excluded by screening",
    "not_competing": "Left out {subject} not competing, which --where can select",
    "inactive": "Left out {subject} with no forecast at the cut-off",
    "other_form": "Left out {subject} in another form than most on the question",
    "missing_period": "Left out {subject} lacking a scored period",
    "no_cohort": "Left out {subject} with no {}",
    "small_cohort": "Left out {subject} in groups too small to compare ({})",
}


@dataclass(frozen=True, eq=False)
class Exclusion:
    """The rows that `code` excludes: `indices` of the schedule for a question's code, and of the roll otherwise."""

    code: str
    indices: np.ndarray | Sequence[int]
    detail: str = ""


def format_exclusions(tournament: Tournament, exclusions: Sequence[Exclusion]) -> list[str]:
    """Return a sentence for each of `exclusions` that has rows, which counts and names them."""
    return [_format_exclusion(tournament, exclusion) for exclusion in exclusions if len(exclusion.indices)]


def _format_exclusion(tournament: Tournament, exclusion: Exclusion) -> str:
    is_question = exclusion.code in _QUESTION_MESSAGES
    rows = (tournament.schedule if is_question else tournament.roll)[np.asarray(exclusion.indices)]

    def list_names(column: str) -> pl.Series:
        return rows[column].unique().sort().cast(pl.String)

    questions = list_names("question")
    if is_question:
        subject, names, rounds = format_count(len(questions), "question"), format_list(questions), list_names("round")
        if len(tournament.rounds) > 1:
            names += f" ({'round' if len(rounds) == 1 else 'rounds'} {format_list(rounds)})"
    else:
        subject = format_count(rows.height, "entry", "entries")
        names = f"by {format_list(list_names('forecaster'), 3)}, on {format_list(questions, 3)}"
    message = (_QUESTION_MESSAGES | _ENTRY_MESSAGES)[exclusion.code]
    return f"{message.format(exclusion.detail, subject=subject)}: {names}."
