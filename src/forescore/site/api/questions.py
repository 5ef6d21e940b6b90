"""Read-only endpoints: tournaments, questions, history, standings and the site's key."""

import json
from typing import Any

import polars as pl
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, JsonResponse
from ninja import Query, Router

from forescore.errors import InputError, suggest_name
from forescore.site.access import AccessContext, get_access
from forescore.site.api import schemas
from forescore.site.api.application import ERROR_RESPONSES
from forescore.site.ledger.reading import load_signing_key
from forescore.site.models import Task, Tournament
from forescore.site.services import results, tasks

router = Router(tags=["Tournaments"])


@router.get("/key", response={200: schemas.Key, **ERROR_RESPONSES}, auth=None)
def get_key(request: HttpRequest) -> dict[str, str]:
    """The public key that signs this site's receipts, registration files and exports."""
    return {"key": load_signing_key().public}


@router.get("/tournaments", response={200: list[schemas.Tournament], **ERROR_RESPONSES})
def list_tournaments(request: HttpRequest) -> list[dict[str, Any]]:
    """The tournaments in which you forecast, each with the questionnaire that goes with a forecast."""
    joined = Tournament.objects.filter(memberships__user=request.user, memberships__team__status="approved")
    return list(joined.order_by("id").values(*schemas.Tournament.model_fields))


@router.get("/tournaments/{slug}/questions", response={200: list[schemas.Question], **ERROR_RESPONSES})
def list_questions(request: HttpRequest, slug: str, round: str | None = None) -> list[dict[str, Any]]:
    """What each round asks, and until when."""
    access = get_access(request.user, slug)
    return tasks.describe_tasks(access.tournament, list(_select_tasks(access, round).defer("history", "horizons")))


@router.get("/tournaments/{slug}/history", response={200: list[schemas.HistoryRow], **ERROR_RESPONSES})
def get_history(request: HttpRequest, slug: str, round: str | None = None, question: str | None = None) -> Any:
    """The history as each round shows it."""
    selected = _select_tasks(get_access(request.user, slug), round, question)
    histories = selected.values_list("round__key", "question__key", "history")
    rows = [
        {"round": round, "question": question, "period": period, "value": value}
        for round, question, history in histories
        for period, value in history
    ]
    return JsonResponse(rows, safe=False)


@router.get("/tournaments/{slug}/standings", response={200: schemas.Standings, **ERROR_RESPONSES})
def get_standings(
    request: HttpRequest,
    slug: str,
    round: str | None = None,
    offset: int = Query(0, ge=0, lt=2**31),
    limit: int = Query(100, ge=1, le=100_000),
) -> Any:
    """The leaderboard, once it is published. It is empty until there are outcomes."""
    access = get_access(request.user, slug)
    if not access.can_view_leaderboard:
        raise PermissionDenied("The leaderboard is not published.")
    _select_tasks(access, round)
    computed = results.read_results(access.tournament)
    board = computed.get_board(round, access).drop("team", strict=False) if computed else pl.DataFrame()
    rows = json.loads(board.slice(offset, limit).write_json())
    is_current = results.is_current(computed, access.tournament)
    return JsonResponse({"current": is_current, "total": board.height, "rows": rows})


def _select_tasks(access: AccessContext, round: str | None, question: str | None = None) -> QuerySet[Task]:
    if not access.can_view_questions:
        raise PermissionDenied("Your team is not approved.")
    selected = Task.objects.filter_opened(access.tournament)
    for relation, key in [("round", round), ("question", question)]:
        if key is not None:
            known_keys = list(selected.order_by().values_list(f"{relation}__key", flat=True).distinct())
            if key not in known_keys:
                raise InputError(f"There is no {relation} {key[:200]!r}.", suggest_name(key[:200], known_keys))
            selected = selected.filter(**{f"{relation}__key": key})
    return selected
