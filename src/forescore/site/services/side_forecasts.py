"""Decide which tasks ask each side forecast of the entry questionnaire."""

from collections.abc import Mapping, Sequence

from forescore.errors import InputError, Problem
from forescore.site.models import Task, Tournament
from forescore.site.services import questionnaires, series
from forescore.wording import format_list


def assign_sides(tournament: Tournament, tasks: Sequence[Task], calendars: Mapping[str, series.SeriesCalendar]) -> None:
    """Add to each task's `sides` the other series that have its periods.

    Raise `InputError` if a required side forecast could be asked beside none of the other series in `tasks`.
    """
    for key, item in _get_side_items(tournament).items():
        candidates = [task for task in tasks if task.periods and task.question.key != key]
        matches = [task for task in candidates if key in calendars and calendars[key].has_periods(task.periods)]
        if item.required and candidates and not matches:
            what = (
                f"The side forecast of {key!r} is required, but that series does not have the periods of "
                f"{format_list([str(task.question) for task in candidates[:5]])}, so it would never be asked."
            )
            raise InputError([Problem(what, "Choose a series of the same frequency, or make the item optional.")])
        for task in matches:
            task.sides = sorted({*task.sides, key})


def format_gaps(tournament: Tournament, tasks: Sequence[Task]) -> list[str]:
    """Return a sentence for each side forecast that some series in `tasks` does not ask."""
    sentences = []
    for key in _get_side_items(tournament):
        titles = [str(task.question) for task in tasks if task.periods and key not in (task.question.key, *task.sides)]
        if titles:
            sentences.append(f"The side forecast of {key!r} is not asked beside {format_list(titles)}: periods differ.")
    return sentences


def _get_side_items(tournament: Tournament) -> dict[str, questionnaires.Item]:
    items = questionnaires.parse_items(tournament.entry_questionnaire)
    return {key: item for item in items if item.kind == "side" for key in item.options}
