"""The notes on the data. Participants read the report, so it counts screened entries but never says whose they are."""

from collections.abc import Iterable

import polars as pl

from forescore.crowd.selection import Selection
from forescore.findings.diagnostics import list_scoring_caveats
from forescore.findings.messages.summaries import describe_screened_entries
from forescore.findings.summaries.inputs import list_loss_tables
from forescore.report.kit import Note
from forescore.scoring.losses import LossTable
from forescore.tournament import Tournament

IS_SCREENED = pl.col("exclusion_code") == "screened"


def list_report_notes(tournament: Tournament) -> list[str]:
    """Return the source, what reading altered, and what scoring leaves out."""
    notes = [*filter(None, [tournament.rules.source]), *tournament.notes]
    for table in list_loss_tables(tournament):
        notes += remove_screening_notes(table.notes, table)
    if screened_count := tournament.roll["excluded"].count():
        notes.append(describe_screened_entries(screened_count))
    return list(dict.fromkeys([*notes, *list_scoring_caveats(tournament)]))


def remove_screening_notes(notes: list[str], table: LossTable) -> list[str]:
    """Return `notes` without the one that names the screened entries of `table`."""
    private_notes = table.filter_rows(IS_SCREENED).notes
    return [note for note in notes if note not in private_notes]


def build_crowd_note(tournament: Tournament, notes: Iterable[str]) -> list[Note]:
    """Return a block of a crowd study's `notes`, without those that name screened and non-competing entries."""
    private_notes = Selection(tournament).notes
    text = " ".join(note for note in notes if note not in private_notes)
    return [Note(text)] if text else []
