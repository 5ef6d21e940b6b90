"""Code rationales. A coder sees the text and the question, but no name, score or other coder's codes."""

from typing import Any

from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from forescore.site.access import AccessContext, require_coder, require_organiser
from forescore.site.forms import capture_input_errors, get_action, get_bound_data
from forescore.site.forms.conflicts import ConflictCheckedForm
from forescore.site.models import Coding, Invitation, Submission, Tournament, User
from forescore.site.services import coding, staff
from forescore.site.views.common import paginate, parse_id, redirect_with_message, render_page
from forescore.site.views.organise.questionnaires import describe_questionnaire


@require_coder
def redirect_to_next_entry(request: HttpRequest, access: AccessContext) -> HttpResponse:
    if queue := coding.get_queue(access.tournament, request.user):
        return redirect("code", access.tournament.slug, queue[0])
    return render_page(request, access, "coding/none_left")


@require_coder
def code_entry(request: HttpRequest, access: AccessContext, entry_id: int) -> HttpResponse:
    tournament = access.tournament
    entry = get_object_or_404(coding.get_codable_entries(tournament, request.user), id=entry_id)
    codes = coding.load_codes(tournament, [entry.id]).get(entry.id, coding.EntryCodes())
    form = _build_form(tournament, initial=codes.by_coder.get(request.user.id), **get_bound_data(request))
    if form.is_valid():
        with capture_input_errors(form):
            coding.save_coding(tournament, entry, request.user, form.cleaned_data)
            return redirect("code_next", tournament.slug)
    codings = Coding.objects.filter(coder=request.user, submission__team__tournament=tournament)
    current = codings.filter(submission=entry).first()
    queue = coding.get_queue(tournament, request.user)
    context = {
        "coded_count": len(set(codings.values_list("submission", flat=True)) - set(queue)),
        "remaining_count": len(queue),
        "is_outdated": current is not None and entry.id in queue,
        "previous": (codings.filter(id__lt=current.id) if current else codings).order_by("id").last(),
    }
    return render_page(request, access, "coding/code", form=form, **context, **_get_text_context(tournament, entry))


@require_organiser
def show_progress(request: HttpRequest, access: AccessContext) -> HttpResponse:
    tournament, link = access.tournament, None
    if get_action(request) == "invite":
        link = staff.create_invitation(tournament, Invitation.Role.CODER, request.user)
    if get_action(request) == "dismiss":
        coder = get_object_or_404(tournament.coders, id=parse_id(request.POST, "user"))
        staff.remove_staff_member(tournament, coder, Invitation.Role.CODER)
        return redirect_with_message(request, f"{coder} no longer codes. The codes given stay.")
    progress = coding.compute_progress(tournament)
    page = paginate(request, progress.settled_ids, 20)
    settled = Submission.objects.filter(id__in=list(page)).select_related("task__question").order_by("id")
    context = {
        "questionnaire": describe_questionnaire(tournament, "codes"),
        "staff_members": tournament.coders.annotate(
            coded_count=Count("coding", Q(coding__submission__team__tournament=tournament))
        ),
        "agreement": coding.compute_agreement(tournament),
        "settled": [(entry, coding.get_texts(tournament, entry)) for entry in settled],
    }
    return render_page(request, access, "coding/progress", link=link, progress=progress, page=page, **context)


@require_organiser
def settle_entry(request: HttpRequest, access: AccessContext, entry_id: int) -> HttpResponse:
    tournament = access.tournament
    entry = get_object_or_404(coding.get_codable_entries(tournament), id=entry_id)
    codes = coding.load_codes(tournament, [entry.id]).get(entry.id, coding.EntryCodes())
    if len(codes.by_coder) < coding.CODERS_PER_ENTRY:
        raise Http404
    form = _build_form(tournament, initial=entry.codes, **get_bound_data(request))
    if form.is_valid():
        with capture_input_errors(form):
            coding.save_coding(tournament, entry, None, form.cleaned_data)
            if disputed_ids := coding.compute_progress(tournament).disputed_ids:
                return redirect_with_message(request, "Settled.", "settle", tournament.slug, disputed_ids[0])
            return redirect_with_message(request, "Settled.", "coding", tournament.slug)
    coders = User.objects.in_bulk(codes.by_coder)
    for key, field in form.fields.items():
        readings = (f"{coders[pk]}: {values.get(key, 'not coded')}" for pk, values in codes.by_coder.items())
        field.help_text = " · ".join(readings)
    return render_page(request, access, "coding/settle", form=form, **_get_text_context(tournament, entry))


def _build_form(tournament: Tournament, **options: Any) -> ConflictCheckedForm:
    form = ConflictCheckedForm(**options)
    form.fields = {item.key: item.build_field() for item in coding.get_codebook(tournament)}
    return form


def _get_text_context(tournament: Tournament, entry: Submission) -> dict[str, Any]:
    return {"question": entry.task.question, "texts": coding.get_texts(tournament, entry)}
