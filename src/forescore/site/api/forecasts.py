"""Endpoints for a team's forecasts, withdrawals and receipts."""

import json
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from django.db import IntegrityError
from django.http import Http404, HttpRequest, HttpResponse
from ninja import Header, Path, Query, Router

from forescore.errors import InputError
from forescore.record.chain import compute_digest
from forescore.record.signing import format_canonical_json
from forescore.site.api import schemas
from forescore.site.api.application import ERROR_RESPONSES, KeyReusedError
from forescore.site.api.lookup import get_team, resolve_tasks
from forescore.site.ledger import reading
from forescore.site.models import Submission, Team
from forescore.site.services import submissions

router = Router(tags=["Forecasts"])
Seq = Annotated[int, Path(ge=1, lt=2**31)]
IDEMPOTENCY_HELP = "Your own name for this request. Sent again, it returns the first receipt and stores nothing."
IDEMPOTENCY_KEY = Header(None, alias="Idempotency-Key", pattern="^[!-~]{1,100}$", description=IDEMPOTENCY_HELP)
WRITE_RESPONSES: dict[Any, Any] = {200: schemas.Receipt, 201: schemas.Receipt, **ERROR_RESPONSES}


@router.get("/tournaments/{slug}/forecasts", response={200: list[schemas.LatestForecast], **ERROR_RESPONSES})
def list_forecasts(request: HttpRequest, slug: str, round: str | None = None) -> list[dict[str, Any]]:
    """Your team's latest version of each forecast, including withdrawn ones."""
    versions = Submission.objects.filter(team=get_team(request.user, slug), latest=True)
    if round is not None:
        versions = versions.filter(task__round__key=round)
    related = versions.select_related("task__round", "task__question", "author", "withdrawn_by")
    return [_describe_version(v) for v in related.defer("task__history", "task__horizons").order_by("task_id")]


@router.post("/tournaments/{slug}/forecasts", response=WRITE_RESPONSES)
def submit_forecasts(request: HttpRequest, slug: str, batch: schemas.Batch, key: str | None = IDEMPOTENCY_KEY) -> Any:
    """Submit one or many forecasts: all are accepted, or none. The receipt comes once they are on disk."""
    team = get_team(request.user, slug)

    def write_entries(retry: submissions.Retry | None) -> Sequence[reading.StoredEntry]:
        pairs = list(zip(resolve_tasks(team.tournament, batch.forecasts), batch.forecasts, strict=True))
        kept = submissions.get_latest_answers(team, [task for task, forecast in pairs if forecast.keep_answers])
        drafts = [
            submissions.Draft(task, f.rows, kept.get(task.id, {}) | f.answers, f.side, base_version=f.base_version)
            for task, f in pairs
        ]
        return submissions.submit_forecasts(team, drafts, "api", request.user, retry, team.tournament.revision)

    return _write_once(team, key, batch, write_entries)


@router.post("/tournaments/{slug}/withdrawals", response=WRITE_RESPONSES)
def withdraw_forecast(
    request: HttpRequest, slug: str, name: schemas.TaskName, key: str | None = IDEMPOTENCY_KEY
) -> Any:
    """Withdraw your active forecast on a question. Its versions stay in the record."""
    team = get_team(request.user, slug)

    def write_entries(retry: submissions.Retry | None) -> Sequence[reading.StoredEntry]:
        (task,) = resolve_tasks(team.tournament, [name])
        withdrawn = submissions.withdraw_forecast(team, task, request.user, name.base_version, retry)
        return reading.find_submission(team.tournament.chain_id, team.code, seq=withdrawn.withdrawal_seq)

    return _write_once(team, key, name, write_entries)


@router.get("/tournaments/{slug}/receipts", response={200: list[schemas.ReceiptSummary], **ERROR_RESPONSES})
def list_receipts(
    request: HttpRequest,
    slug: str,
    after: int = Query(0, ge=0, lt=2**31, description="The last `seq` of the page before."),
    limit: int = Query(1_000, ge=1, le=10_000),
) -> list[dict[str, Any]]:
    """Your team's forecast versions and withdrawals, oldest first."""
    team = get_team(request.user, slug)
    entries = reading.get_submitted_entries(team.tournament.chain_id, team.code).filter(seq__gt=after)
    rows = sorted(entries.values_list("seq", "at", "kind", "task"))[:limit]
    return [{"seq": seq, "at": at, "kind": kind, **json.loads(task)["value"]} for seq, at, kind, task in rows]


@router.get("/tournaments/{slug}/receipts/{seq}", response={200: schemas.Receipt, **ERROR_RESPONSES})
def get_receipt(request: HttpRequest, slug: str, seq: Seq) -> HttpResponse:
    """The receipt of the submission that holds this entry, with the forecasts in full."""
    team = get_team(request.user, slug)
    if entries := reading.find_submission(team.tournament.chain_id, team.code, seq=seq):
        return _build_receipt_response(team, entries, 200)
    raise Http404


def _write_once(
    team: Team,
    key: str | None,
    body: schemas.Batch | schemas.TaskName,
    write_entries: Callable[[submissions.Retry | None], Sequence[reading.StoredEntry]],
) -> HttpResponse:
    """Return the receipt of `write_entries`, or that of the earlier request with the idempotency `key`."""
    retry = submissions.Retry(key, _compute_body_digest(body)) if key else None
    try:
        return _build_receipt_response(team, write_entries(retry), 201)
    except (InputError, IntegrityError):
        # A retry fails on its key, or on a deadline or version that has passed since. In each case it has a receipt.
        entries = reading.find_submission(team.tournament.chain_id, team.code, retry_key=key) if key else []
        if not retry or not entries:
            raise
    if entries[0].request_digest not in (retry.digest, _compute_v1_digest(body)):
        raise KeyReusedError("This Idempotency-Key was used for other forecasts.", "Use a new one.")
    return _build_receipt_response(team, entries, 200)


def _compute_body_digest(body: schemas.Batch | schemas.TaskName) -> str:
    """Return a digest that is independent of the spacing and key order of the request."""
    for forecast in body.forecasts if isinstance(body, schemas.Batch) else ():
        if forecast.answers:
            forecast.answers = dict(sorted(forecast.answers.items()))
    return compute_digest(body.model_dump_json())


def _compute_v1_digest(body: schemas.Batch | schemas.TaskName) -> str:
    """Return the digest that version 0.1 stored with a key. Keys do not expire."""
    new_fields = {"forecasts": {"__all__": {"base_version", "keep_answers"}}}
    return compute_digest(format_canonical_json(body.model_dump(exclude=new_fields)))


def _describe_version(version: Submission) -> dict[str, Any]:
    author = version.withdrawn_by if version.withdrawn_at else version.author
    return {
        "round": version.task.round.key,
        "question": version.task.question.key,
        "version": version.version,
        "rows": version.rows,
        "side": version.side_rows,
        "answers": version.answers,
        "withdrawn": version.withdrawn_at is not None,
        "author": str(author) if author else None,
        "at": version.withdrawn_at or version.made_at,
    }


def _build_receipt_response(team: Team, entries: Sequence[reading.StoredEntry], status: int) -> HttpResponse:
    receipt = reading.format_receipt(team.tournament.chain.uid.hex, entries)
    return HttpResponse(receipt, content_type="application/json", status=status)
