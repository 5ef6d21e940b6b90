"""Views for the record and the API: receipts, registration files, tokens, and the health check."""

import json

from django import forms
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from forescore.record.documents import format_document
from forescore.site.access import (
    AccessContext,
    require_member,
    require_organiser,
    require_permission,
    require_question_access,
)
from forescore.site.api.models import Token
from forescore.site.ledger import reading
from forescore.site.ledger.models import Signer
from forescore.site.ledger.writer import open_snapshot
from forescore.site.services import record_clock
from forescore.site.views.common import build_download_response, redirect_with_message
from forescore.site.views.idempotency import make_post_idempotent


class TokenForm(forms.Form):
    name = forms.CharField(label="What is the token for?", max_length=100, help_text="Such as: my R script")


@require_safe
def check_health(request: HttpRequest) -> HttpResponse:
    """Return 200 if the database can be read. Otherwise the middleware returns 503."""
    Signer.objects.exists()
    return JsonResponse({"status": "ok"})


@make_post_idempotent
@never_cache
@login_required
def manage_tokens(request: HttpRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST or None), None
    if form.is_valid():
        _, secret = Token.issue(request.user, form.cleaned_data["name"])
        form = TokenForm()
    context = {"form": form, "secret": secret, "tokens": request.user.tokens.order_by("-id")}
    return render(request, "api/tokens.html", context)


@make_post_idempotent
@require_POST
@login_required
def revoke_token(request: HttpRequest, token: int) -> HttpResponse:
    get_object_or_404(request.user.tokens, id=token).delete()
    return redirect("tokens")


@require_question_access
def show_record(request: HttpRequest, access: AccessContext) -> HttpResponse:
    tournament = access.tournament
    if request.method == "POST" and request.POST.get("action") == "reset_clock":
        require_permission(access.is_organiser)
        record_clock.reset_record_clock(tournament)
        return redirect_with_message(request, "The record follows the clock again. Check each round's deadline.")
    length, head, _ = reading.get_head(tournament.chain_id)
    context = {
        "key": reading.load_signing_key().public,
        "length": length,
        "head": head,
        "rounds": tournament.rounds.filter(opened_at__isnull=False),
    }
    return render(request, "api/record.html", context)


@require_question_access
def download_public_record(request: HttpRequest, access: AccessContext) -> StreamingHttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, f"{access.tournament.slug}-record.jsonl")}
    lines = reading.stream_public_record(access.tournament.chain_id)
    return StreamingHttpResponse(lines, "application/jsonl", headers=headers)


@require_organiser
def download_registration(request: HttpRequest, access: AccessContext, round: int, moment: str) -> HttpResponse:
    tournament = access.tournament
    with open_snapshot(tournament.chain_id) as snapshot:
        opened_round = get_object_or_404(tournament.rounds, id=round, opened_at__isnull=False)
        *_, last_time = reading.get_head(tournament.chain_id)
        at = {"opening": opened_round.opened_at, "close": opened_round.closes_at, "interim": last_time}.get(moment)
        # An imported round closed before its record began.
        if at is None or at < opened_round.opened_at or (moment == "close" and at > snapshot.now):
            raise Http404
        document = reading.build_registration(tournament.chain_id, opened_round.key, moment, at)
    name = f"{tournament.slug}-round-{slugify(opened_round.key)}-{moment}.json"
    return build_download_response(format_document(document), name, "application/json")


@require_member
def download_receipt(request: HttpRequest, access: AccessContext, seq: int) -> HttpResponse:
    tournament = access.tournament
    entries = reading.find_submission(tournament.chain_id, access.current_team.code, seq=seq)
    if not entries:
        raise Http404
    document = json.loads(reading.format_receipt(tournament.chain.uid.hex, entries))
    name = f"receipt-{tournament.slug}-{document['length']}.json"
    return build_download_response(format_document(document), name, "application/json")
