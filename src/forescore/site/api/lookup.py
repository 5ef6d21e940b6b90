"""Resolving the names in a request to its team and tasks.

Every change to a tournament's questions, deadlines or questionnaire increments its revision, so each process caches
them by revision.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from django.core.exceptions import PermissionDenied

from forescore.errors import InputError, Problem, suggest_name
from forescore.site.access import get_access
from forescore.site.api.schemas import TaskName
from forescore.site.ledger import sql
from forescore.site.models import Task, Team, Tournament, User

MAX_SUGGESTIONS = 5  # searching for a near match is slow
_SELECT_MEMBERSHIP = """
    SELECT team.id, team.code, team.status, team.lay, CAST(chain.uid AS TEXT), tournament.revision
    FROM site_tournament tournament
    JOIN ledger_chain chain ON chain.id = tournament.chain_id
    JOIN site_membership member ON member.tournament_id = tournament.id
    JOIN site_team team ON team.id = member.team_id
    WHERE member.user_id = %s AND tournament.slug = %s
"""


def get_team(user: User, slug: str) -> Team:
    """Return the team of `user`. Its `tournament` is shared between requests, and must not be modified."""
    row = sql.fetch_one(_SELECT_MEMBERSHIP, user.id, slug)
    if row is None:
        get_access(user, slug)
        raise PermissionDenied("You are in no team in this tournament. Join it in the browser first.")
    team = Team.from_db("default", ["id", "code", "status", "lay"], row[:4])
    team.tournament = _load_tournament(*row[4:])
    return team


def resolve_tasks(tournament: Tournament, names: Sequence[TaskName]) -> list[Task]:
    """Return the task of each of `names`. A name without a round means the round that is open."""
    tasks_by_question = _load_tasks(tournament, tournament.chain.uid, tournament.revision)
    tasks: list[Task] = []
    problems: list[Problem] = []
    for name in names:
        matches = all_tasks = tasks_by_question.get(name.question, [])
        if name.round is not None:
            matches = [task for task in all_tasks if task.round.key == str(name.round)]
        elif len(all_tasks) > 1:
            # If none is open, the latest is selected, and then refused as closed.
            matches = [task for task in all_tasks if task.is_open] or all_tasks[-1:]
        if len(matches) == 1:
            tasks += matches
        elif not all_tasks:
            fix = suggest_name(name.question, tasks_by_question) if len(problems) < MAX_SUGGESTIONS else ""
            problems.append(Problem("There is no such question.", fix, name.question))
        else:
            what = "Several open rounds ask it." if matches else f"Round {name.round} does not ask it."
            round_keys = ", ".join(task.round.key for task in all_tasks)
            problems.append(Problem(what, f"Give `round` as one of: {round_keys}.", name.question))
    if problems:
        raise InputError(problems)
    return tasks


def clear_caches() -> None:
    _load_tournament.cache_clear()
    _load_tasks.cache_clear()


@lru_cache(maxsize=16)
def _load_tournament(record_id: str, revision: int) -> Tournament:
    return Tournament.objects.select_related("chain").get(chain__uid=record_id)


@lru_cache(maxsize=16)
def _load_tasks(tournament: Tournament, record_id: object, revision: int) -> dict[str, list[Task]]:
    tasks_by_question = defaultdict(list)
    for task in Task.objects.filter_opened(tournament).defer("history", "horizons"):
        tasks_by_question[task.question.key].append(task)
    return dict(tasks_by_question)
