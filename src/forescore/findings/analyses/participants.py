"""Who took part? This needs no outcomes."""

from dataclasses import dataclass

import polars as pl

from forescore.errors import InsufficientDataError
from forescore.findings import attributes
from forescore.findings.analyses.updating import UPDATED, classify_updates
from forescore.findings.finding import Evidence
from forescore.tournament import Tournament
from forescore.tournament.cohorts import encode_levels
from forescore.tournament.columns import ENTRY
from forescore.tournament.filters import Where

_KEY = ("round", "role")


@dataclass(frozen=True)
class ParticipantsResult:
    """`retained_share` of the first round's entrants have entries in the last, where `joined_count` are new."""

    forecaster_count: int
    comparison_count: int
    entry_count: int
    question_count: int
    round_count: int
    questions_per_entrant: float
    retained_share: float | None
    joined_count: int


def analyze_participants(
    evidence: Evidence,
    tournament: Tournament,
    by: str | None = None,
    round: str | int | None = None,
    where: Where = None,
) -> ParticipantsResult:
    """Tabulate counts, attributes and the choice of questions: for entrants and others, or for the groups of `by`."""
    selected = tournament.pick(tournament.roll, where, round) if tournament.roll.height else tournament.roll
    entries = selected.filter(pl.col("excluded").is_null())
    if entries.is_empty():
        raise InsufficientDataError("forecasts")
    if count := selected.height - entries.height:
        evidence.add_caveat("screened", entry_count=count)
    rows = entries.with_columns(role=pl.when("competing").then(pl.lit("entrants")).otherwise(pl.lit("others")))
    if by is not None:
        groups = attributes.build_groups(tournament, entries, by)
        rows = groups.rows.with_columns(role=pl.col("group").cast(pl.String))
        if count := entries.height - rows.height:
            evidence.add_caveat("missing_attribute", entry_count=count, name=groups.name)
    forecasters = (
        rows.group_by(*_KEY, "forecaster").agg(pl.col("question").first(), n=pl.len()).sort(*_KEY, "forecaster")
    )
    n = pl.col("n")
    counts = forecasters.group_by(_KEY, maintain_order=True).agg(
        forecasters=pl.len(), entries=n.sum(), questions_each=n.mean(), questions_sd=n.std()
    )
    updates = rows.join(tournament.get_cached(classify_updates).filter(group=UPDATED), ENTRY, "semi")
    updaters = updates.group_by(_KEY).agg(updaters=pl.col("forecaster").n_unique())
    evidence.add_rows(
        "rounds", counts.join(updaters, _KEY, "left", maintain_order="left") if updaters.height else counts
    )
    flags = _tabulate_attributes(evidence, tournament, rows, forecasters)
    questions = (
        rows.with_columns(**flags).group_by(*_KEY, "question").agg(pl.len().alias("n"), pl.col(list(flags)).mean())
    )
    questions = questions.join(counts, _KEY).sort(*_KEY, "question")
    evidence.add_rows(
        "questions", questions.select(*_KEY, "question", "n", (n / pl.col("forecasters")).alias("answered_by"), *flags)
    )
    return _count_participants(entries)


def _tabulate_attributes(
    evidence: Evidence, tournament: Tournament, entries: pl.DataFrame, forecasters: pl.DataFrame
) -> dict[str, pl.Series]:
    """Add the table `attributes`, and return the entries' boolean attributes by the name of their share."""
    flags, value = {}, pl.col("value")
    for name, is_numeric in tournament.get_cached(attributes.classify_attributes).items():
        rows, unit = (entries, "entries") if name in tournament.attributes["entries"] else (forecasters, "forecasters")
        column = attributes.get_values(tournament, rows, name)
        rows = rows.select(_KEY).with_columns(value=column if is_numeric else encode_levels(column)).drop_nulls("value")
        if is_numeric:
            table = rows.group_by(_KEY).agg(
                n=pl.len(), mean=value.mean(), sd=value.std(), total=value.cast(pl.Float64).sum()
            )
            table = table.sort(_KEY)
        else:
            table = rows.group_by(*_KEY, level=value).len("n").sort(*_KEY, "level")
            table = table.with_columns(share=pl.col("n") / pl.col("n").sum().over(_KEY))
        evidence.add_rows(
            "attributes",
            table.select(*_KEY, pl.lit(name).alias("attribute"), pl.lit(unit).alias("of"), pl.exclude(_KEY)),
        )
        if column.dtype == pl.Boolean and unit == "entries":
            flags[f"share_{name}"] = column
    return flags


def _count_participants(entries: pl.DataFrame) -> ParticipantsResult:
    entrants = entries.filter("competing") if entries["competing"].any() else entries
    counts = entrants.group_by("round", "forecaster").len("n").sort("round")
    first, last = (set(counts.filter(round=counts["round"][index])["forecaster"]) for index in (0, -1))
    return ParticipantsResult(
        forecaster_count=entries["forecaster"].n_unique(),
        comparison_count=entries["forecaster"].n_unique() - entrants["forecaster"].n_unique(),
        entry_count=entries.height,
        question_count=entries["question"].n_unique(),
        round_count=entries["round"].n_unique(),
        questions_per_entrant=float(counts["n"].to_numpy().mean()),
        retained_share=len(first & last) / len(first) if counts["round"].n_unique() > 1 else None,
        joined_count=len(last - first),
    )
