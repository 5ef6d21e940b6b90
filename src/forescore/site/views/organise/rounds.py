"""Draft, open and monitor a round. Organisers see who has forecast, but not the forecasts."""

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from forescore.errors import InputError
from forescore.site.access import AccessContext, require_organiser
from forescore.site.forms import capture_input_errors, get_action, get_bound_data
from forescore.site.forms.rounds import DeadlineForm, RoundForm
from forescore.site.models import Round, Submission, Team
from forescore.site.services import links, notices, rounds
from forescore.site.views.common import paginate, redirect_with_message, render_page
from forescore.wording import format_count

OPENING_TIMEOUT_SECONDS = 3  # the background job carries over the rest


@require_organiser
def manage_round(request: HttpRequest, access: AccessContext, round_id: int | None = None) -> HttpResponse:
    round = get_object_or_404(access.tournament.rounds, id=round_id) if round_id else Round()
    if not round.opened_at:
        return _edit_draft(request, access, round)
    if get_action(request) in ("save", "open", "confirm", "delete"):
        raise InputError(f"{round} had already been opened, so nothing was changed.")
    return _monitor_round(request, access, round)


def _edit_draft(request: HttpRequest, access: AccessContext, round: Round) -> HttpResponse:
    tournament, action = access.tournament, get_action(request)
    form = RoundForm(tournament, round, is_update="update" in request.GET, **get_bound_data(request, "save", "open"))
    if form.is_valid():
        with capture_input_errors(form):
            url = reverse("round", args=[tournament.slug, form.save_draft().id])
            if action == "open":
                return redirect(f"{url}?review")
            return redirect_with_message(request, "Saved as a draft.", url)
    if round.id and action == "confirm":
        try:
            rounds.open_round(tournament, round, request.POST.get("digest", ""), OPENING_TIMEOUT_SECONDS)
        except InputError as error:
            messages.error(request, " ".join(_format_problems(error)))
            return redirect(f"{request.path}?review")
        return redirect_with_message(request, f"{round} is open.", request.path)
    if round.id and action == "delete":
        rounds.delete_draft(round)
        return redirect_with_message(request, "Deleted.", "organise", tournament.slug)
    errors = []
    if round.id and "review" in request.GET and not form.is_bound:
        try:
            return render_page(
                request, access, "organise/review", round=round, plan=rounds.plan_round(tournament, round)
            )
        except InputError as error:
            errors = _format_problems(error)
    return render_page(request, access, "organise/draft", round=round, form=form, errors=errors)


def _monitor_round(request: HttpRequest, access: AccessContext, round: Round) -> HttpResponse:
    tournament, action = access.tournament, get_action(request)
    form = DeadlineForm(initial={"closes_at": round.closes_at}, **get_bound_data(request, "move"))
    if form.is_valid():
        with capture_input_errors(form):
            if form.has_changed() and rounds.move_deadline(tournament, round, form.cleaned_data["closes_at"]):
                return redirect_with_message(request, "The deadline has moved, and the teams are told.")
            return redirect_with_message(request, "The deadline is unchanged.")
    if action == "close":
        rounds.move_deadline(tournament, round, None)
        return redirect_with_message(request, f"{round} is closed.")
    if action == "remind":
        if round.state != "open":
            raise InputError(f"{round} has closed, so nobody was reminded.")
        return _report_notices(
            request,
            notices.send_reminder(round),
            "Reminded",
            "No team is due a reminder: each gets at most one an hour.",
        )
    if action == "feedback":
        fallback = "Feedback is released. No team has anything new to be told."
        return _report_notices(request, rounds.release_feedback(round), "Feedback is released. Told", fallback)

    active = Submission.objects.filter(task__round=round, latest=True, withdrawn_at=None)
    counts = {
        "team_count": Count("id", Q(team__lay=False)),
        "lay_count": Count("id", Q(team__lay=True)),
        "carried_count": Count("id", Q(source=Submission.Source.CARRIED)),
    }
    page = paginate(request, tournament.teams.filter(lay=False, status=Team.Status.APPROVED).order_by("name"), 25)
    task_counts = {row["task"]: row for row in active.values("task").annotate(**counts)}
    team_counts = {row["team"]: row for row in active.filter(team__in=list(page)).values("team").annotate(**counts)}
    zeros = dict.fromkeys(counts, 0)
    tasks = round.tasks.select_related("question").defer("history", "horizons")
    context = {
        "task_rows": [(task, task_counts.get(task.id, zeros)) for task in tasks],
        "team_rows": [(team, team_counts.get(team.id, zeros)) for team in page],
        "has_series": any(task.periods for task in tasks),
        "has_lay_entries": any(row["lay_count"] for row in task_counts.values()),
        "link": links.build_join_url(tournament),
    }
    return render_page(request, access, "organise/round", round=round, form=form, page=page, **context)


def _format_problems(error: InputError) -> list[str]:
    return [f"{problem.what} {problem.fix}" for problem in error.problems]


def _report_notices(request: HttpRequest, team_count: int, prefix: str, fallback: str) -> HttpResponse:
    """Report how many teams were notified, or `fallback` if none was."""
    if team_count:
        return redirect_with_message(request, f"{prefix} {format_count(team_count, 'team')}.")
    messages.info(request, fallback)
    return redirect(request.path)
