"""Messages about an import that are shown once, and not saved with the tournament."""

from collections.abc import Iterable

from forescore.tournament import Tournament


def attach_hints(tournament: Tournament, hints: Iterable[str]) -> Tournament:
    """Put `hints` first in the `notes` of a tournament that was just built, and return it."""
    tournament.notes = tuple(dict.fromkeys([*hints, *tournament.notes]))
    return tournament
