"""Why an entry does not count: one code per reason, and the messages that are looked up from it."""

import numpy as np
import polars as pl

from forescore.tournament import Tournament
from forescore.tournament.validation.observations import ANNULLED
from forescore.wording import format_count, format_list

# Per code: the note on a row, and the reason in a sentence that counts such rows. Earlier codes take precedence.
_MESSAGES = {
    "annulled": ("annulled", "annulled"),
    "no_period": ("no period is given by half the entries", "with no period that half the entries give"),
    "unresolved": ("not resolved yet", "not resolved yet"),
    "screened": ("excluded", "excluded by screening"),
    "no_active_forecast": ("no forecast stood for a resolved period", "with no forecast in time for a resolved period"),
    "incomplete": ("incomplete", "missing an observed period"),
    "undefined": ("the metric is undefined for this forecast", "for which the metric is undefined"),
    "no_scale": ("no MASE", "with no scale from the history"),
    "zero_weight": ("the question has weight 0", "with a weight of 0"),
    "no_reference": ("no entrant has a score on it", "on which no entrant has a score"),
}
EXCLUSION_CODE = pl.Enum(list(_MESSAGES))
# These apply to every entry on a question. The others apply to single entries.
QUESTION_CODES = ("annulled", "no_period", "unresolved", "no_scale", "zero_weight", "no_reference")


def to_exclusion_code(code: str) -> pl.Expr:
    return pl.lit(code, EXCLUSION_CODE)


def get_resolution_status(tournament: Tournament) -> pl.DataFrame:
    """Return per round_question the periods `asked` and `resolved`, and whether it is `provisional` or `annulled`."""
    tasks = tournament.tasks
    round_question = tasks["round_question"].to_numpy()

    def count_tasks(mask: pl.Series | None) -> np.ndarray:
        selected = round_question if mask is None else round_question[mask.to_numpy()]
        return np.bincount(selected, minlength=tournament.schedule.height).astype(np.int32)

    asked = count_tasks(None)
    return pl.DataFrame(
        {
            "asked": asked,
            "resolved": count_tasks(tasks["resolved"]),
            "provisional": count_tasks(tasks["pending"]) > 0,
            "annulled": (count_tasks(tasks["outcome"].eq_missing(ANNULLED)) == asked) & (asked > 0),
        }
    )


def assign_exclusion_codes(tournament: Tournament, scores: pl.DataFrame) -> pl.Series:
    """Return the code that excludes each row of the engine's `scores` under every metric, or null if the row counts."""
    question_codes = tournament.get_cached(get_resolution_status).select(
        pl.when("annulled").then(to_exclusion_code("annulled"))
        .when(pl.col("asked") == 0).then(to_exclusion_code("no_period"))
        .when(pl.col("resolved") == 0).then(to_exclusion_code("unresolved"))
    )  # fmt: skip
    conditions = {
        "screened": pl.col("excluded").is_not_null() if "excluded" in scores else pl.lit(False),
        "no_active_forecast": pl.col("periods") == 0 if "periods" in scores else pl.lit(False),
        "incomplete": ~pl.col("complete") & (tournament.rules.standings.incomplete == "exclude"),
    }
    entry_codes = (pl.when(condition).then(to_exclusion_code(code)) for code, condition in conditions.items())
    codes = pl.coalesce(question_codes.to_series().gather(scores["round_question"]), *entry_codes)
    return scores.select(exclusion_code=codes).to_series()


def format_row_notes(tournament: Tournament, rows: pl.DataFrame) -> pl.Series:
    """Return the `note` of rows with an `exclusion_code`, a `round_question` and, if screened, the step `excluded`."""
    code = pl.col("exclusion_code")
    if not rows["exclusion_code"].count():
        return pl.Series("note", dtype=pl.String).clear(rows.height)
    notes = code.replace_strict({name: note for name, (note, _) in _MESSAGES.items()}, return_dtype=pl.String)
    detail = (
        pl.when(code == "screened").then(pl.col("excluded") if "excluded" in rows else None)
        .when(code == "no_scale").then(tournament.schedule["scale_problem"].gather(rows["round_question"]))
    )  # fmt: skip
    return rows.select(note=pl.when(code.is_not_null()).then(pl.coalesce(notes + ": " + detail, notes))).to_series()


def format_exclusion_notes(rows: pl.DataFrame) -> list[str]:
    """Return a sentence per `exclusion_code` in `rows`, which counts and names the questions or entries left out."""
    entries = rows.drop_nulls("exclusion_code").select("exclusion_code", "round", "question", "forecaster").unique()
    notes = []
    for group in entries.sort(pl.all()).partition_by("exclusion_code"):
        code = group["exclusion_code"][0]
        questions = group["question"].unique(maintain_order=True).cast(pl.String)
        if code in QUESTION_CODES:
            subject, names = format_count(len(questions), "question"), format_list(questions)
            if rows["round"].n_unique() > 1:
                rounds = group["round"].unique(maintain_order=True).cast(pl.String)
                names += f" ({'round' if len(rounds) == 1 else 'rounds'} {format_list(rounds)})"
        else:
            subject = format_count(group.height, "entry", "entries")
            forecasters = group["forecaster"].unique().sort().cast(pl.String)
            names = f"by {format_list(forecasters, 3)}, on {format_list(questions, 3)}"
        notes.append(f"Left out {subject} {_MESSAGES[code][1]}: {names}.")
    return notes
