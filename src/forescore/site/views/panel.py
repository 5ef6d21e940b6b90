"""The lay participant's pages: consent, a block of questions, and the completion code."""

import re
from typing import Any
from urllib.parse import parse_qs

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from forescore.site.access import AccessContext, allow_anyone, require_organiser
from forescore.site.forms import capture_input_errors, get_bound_data
from forescore.site.forms.accounts import PLACEHOLDER, ParticipantForm
from forescore.site.forms.entries import EntryForm, submit_forms
from forescore.site.ledger.writer import open_writer
from forescore.site.models import Submission
from forescore.site.services import links, panel
from forescore.site.views.common import parse_id, render_page

# The query parameters in which Prolific, CloudResearch and Mechanical Turk pass the participant's id.
ID_PARAMETERS = ("id", "PROLIFIC_PID", "participantId", "workerId")


@allow_anyone
def enrol_participant(request: HttpRequest, access: AccessContext, token: str) -> HttpResponse:
    tournament = access.tournament
    links.require_token(token, "panel", tournament.link_seed)
    form = ParticipantForm(initial={"panel_id": _read_panel_id(request)}, **get_bound_data(request))
    if form.is_valid():
        with capture_input_errors(form):
            team = panel.enrol_participant(tournament, form.cleaned_data["panel_id"])
            request.session.cycle_key()
            request.session[f"panel {tournament.id}"] = team.id
            return redirect("panel_task", tournament.slug)
    task_count = min(tournament.block_size, len(panel.list_open_tasks(tournament))) if tournament.panel_open else 0
    return render_page(request, access, "panel/start", form=form, task_count=task_count)


@allow_anyone
def answer_task(request: HttpRequest, access: AccessContext) -> HttpResponse:
    tournament = access.tournament
    team = tournament.teams.filter(id=request.session.get(f"panel {tournament.id}", 0)).first()
    if team is None:
        raise Http404
    progress = panel.get_progress(team)
    task = next(iter(progress.remaining), None)
    if request.method == "POST" and (task_id := parse_id(request.POST, "task")) != (task and task.id):
        # Otherwise the answer is stored already: it was sent twice, or from the browser's history.
        if task_id in team.block and not team.submissions.filter(task=task_id).exists():
            messages.warning(request, "That question closed before your answer arrived, so the answer was not saved.")
            team.shown_at = None
            team.save(update_fields=["shown_at"])
        return redirect(request.path)
    if task is None:
        return _render_completion(request, access, progress, draft_owner=team.code)
    form = EntryForm(tournament, task, lay=True, **get_bound_data(request))
    if form.is_bound:
        seconds = panel.measure_time_on_task(team, _parse_seconds(request.POST.get("active-seconds", "")))
        form.full_clean()  # outside the lock
        with open_writer(tournament.chain_id):
            if team.submissions.filter(task=task).exists():  # a concurrent duplicate has just stored it
                return redirect(request.path)
            if submit_forms(team, [form], Submission.Source.BROWSER, None, seconds) is not None:
                panel.record_answer(team)
                return redirect(request.path)
    panel.start_timer(team)
    return _render_task(request, access, form, progress, draft_owner=team.code)


@require_organiser
def preview_study(request: HttpRequest, access: AccessContext) -> HttpResponse:
    """Show the participant's pages in order, by the parameter `step`. Nothing is stored."""
    tournament, step = access.tournament, parse_id(request.GET, "step")
    tasks = panel.list_preview_tasks(tournament)
    context = {"is_preview": True, "next_step": step + 1}
    if step == 0:
        return render_page(request, access, "panel/start", form=ParticipantForm(), task_count=len(tasks), **context)
    if step > len(tasks):
        return _render_completion(request, access, panel.Progress(len(tasks) or 1, len(tasks) or 1, []), **context)
    progress = panel.Progress(len(tasks), step - 1, tasks[step - 1 :])
    return _render_task(request, access, EntryForm(tournament, tasks[step - 1], lay=True), progress, **context)


def _render_task(
    request: HttpRequest, access: AccessContext, form: EntryForm, progress: panel.Progress, **context: Any
) -> HttpResponse:
    index = progress.assigned_count - len(progress.remaining)
    return render_page(
        request, access, "panel/task", form=form, task=form.task, progress=progress, index=index, **context
    )


def _render_completion(
    request: HttpRequest, access: AccessContext, progress: panel.Progress, **context: Any
) -> HttpResponse:
    url = access.tournament.completion_url
    completion_url = url if url.startswith(("https://", "http://")) else ""
    return render_page(request, access, "panel/done", progress=progress, completion_url=completion_url, **context)


def _read_panel_id(request: HttpRequest) -> str:
    """Return the first id in the URL that is no placeholder. A panel may append its parameters after a second `?`."""
    parameters = parse_qs(request.META.get("QUERY_STRING", "").replace("?", "&"))
    values = (value.strip() for name in ID_PARAMETERS for value in parameters.get(name, ()))
    return next((value for value in values if value and not PLACEHOLDER.search(value)), "")


def _parse_seconds(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]{1,7}(\.[0-9]{1,3})?", text) else None
