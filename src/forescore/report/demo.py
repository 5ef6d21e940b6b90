"""A simulated tournament on disk, with its report."""

from pathlib import Path

from forescore.errors import InputError
from forescore.files import require_empty_directory, stage_output
from forescore.formats.directory import load, save
from forescore.report.page import write_report
from forescore.tournament import Tournament
from forescore.tournament.simulator import simulate

REPORT_FILE = "report.html"


def write_demo(directory: Path, seed: int = 0) -> tuple[Tournament, Path]:
    """Return the tournament and its report's path. If `directory` holds this demo, write only the report."""
    tournament = simulate(seed).tournament
    if directory.suffix.lower() == ".zip":
        raise InputError("The demo is a folder, not a zip.", "Leave .zip off the name.")
    if _contains_tournament(directory, tournament):
        write_report(tournament, directory / REPORT_FILE)
    else:
        require_empty_directory(directory)
        with stage_output(directory) as staging_directory:
            save(tournament, staging_directory)
            write_report(tournament, staging_directory / REPORT_FILE)
    return tournament, directory / REPORT_FILE


def _contains_tournament(directory: Path, tournament: Tournament) -> bool:
    try:
        return directory.is_dir() and load(directory) == tournament
    except InputError:
        return False
