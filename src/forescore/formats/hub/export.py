"""Export the forecasts that are scored, for other tools."""

from pathlib import Path

from forescore.formats.hub.writing import write_hub
from forescore.tournament import Tournament, labels
from forescore.tournament.active_intervals import get_active_forecasts
from forescore.tournament.columns import ENTRY, TASK


def export_hub(tournament: Tournament, destination: Path | str) -> list[str]:
    """Write `tournament` in the hubverse layout, and return notes on what was omitted or renamed.

    A hub has one forecast per model and task, so those that were active at the close are exported.
    """
    active = get_active_forecasts(tournament)
    screened = active.filter(
        tournament.roll["excluded"].is_null().gather(labels.match_rows(active, tournament.roll, ENTRY))
    )
    scheduled = screened.filter(labels.match_rows(screened, tournament.tasks, TASK) >= 0)
    omitted_counts = {
        "were replaced, withdrawn or late": tournament.forecasts.height - active.height,
        "were excluded by screening": active.height - screened.height,
        "are for periods that were not asked": screened.height - scheduled.height,
        "are side forecasts": tournament.side_forecasts.height,
    }
    notes = [
        f"{count:,} forecast rows {reason}, and are left out." for reason, count in omitted_counts.items() if count
    ]
    return notes + write_hub(tournament, scheduled, destination)
