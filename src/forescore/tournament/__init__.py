"""A tournament: a few validated long tables, and its rules."""

from forescore.parsing.sheets import Sheet
from forescore.tournament.core import Tournament
from forescore.tournament.rules import Rules

__all__ = ["Rules", "Sheet", "Tournament"]
