"""The page of one question: submitting, withdrawing, and the team's versions."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from forescore.errors import InputError
from forescore.site.access import AccessContext, require_permission, require_question_access
from forescore.site.forms.cells import summarize_crowd, summarize_forecast
from forescore.site.forms.entries import EntryForm, check_forms, parse_base_version, submit_forms
from forescore.site.models import Submission, Task, Team
from forescore.site.services import live_crowd, results, submissions, tasks
from forescore.site.services.validation import Cell
from forescore.site.views.common import paginate, parse_id, redirect_with_message, render_page
from forescore.site.views.overview import TaskStatus, get_task_statuses
from forescore.site.views.unsent import pop_unsent_post, store_unsent_post

VERSIONS_PER_PAGE = 20


@store_unsent_post
@require_question_access
def edit_forecast(request: HttpRequest, access: AccessContext, task: int) -> HttpResponse:
    tournament, team = access.tournament, access.team if access.is_forecaster else None
    current_task = get_object_or_404(Task.objects.filter_opened(tournament), id=task)
    (status,) = get_task_statuses(team, [current_task])
    require_permission(request.method != "POST" or team is not None)
    action = request.POST.get("action")
    if team and action == "withdraw":
        return _withdraw_forecast(request, team, current_task)
    initial_version = (_get_recalled_version(request, team, current_task) or status.latest) if team else None
    if team and initial_version is None and current_task.is_open:
        initial_version = tasks.get_earlier_versions(team, [current_task]).get(current_task.id)
    unsent = pop_unsent_post(request) if team else None
    data = request.POST if action == "submit" else unsent
    form = EntryForm(tournament, current_task, initial_version, latest=status.latest, data=data)
    if team and unsent:
        check_forms(team, [form])
    elif team and form.is_bound:
        entries = submit_forms(team, [form], Submission.Source.BROWSER, request.user)
        if entries is not None:
            if form.get_resolution() == "keep":
                message = "The other version is kept."
            elif current_task.is_open:
                message = "Your forecast is in. You can change it until the deadline."
            else:
                message = "Your forecast is in."
            return redirect_with_message(request, message, "forecast", tournament.slug, current_task.id)
    elif not (team and current_task.is_open):
        form.disable_fields()
    if team and current_task.is_open:
        form.grid.crowd = live_crowd.get_crowd_values(tournament, current_task)
    closing_crowd = _get_closing_crowd(access, status)
    if closing_crowd and current_task.periods:
        form.grid.crowd = closing_crowd
    versions = team.submissions.filter(task=current_task) if team else Submission.objects.none()
    return render_page(
        request,
        access,
        "forecast/task",
        task=current_task,
        status=status,
        form=form,
        initial_version=initial_version,
        crowd_summary=summarize_crowd(current_task.question, closing_crowd),
        page=paginate(request, versions.select_related("author", "withdrawn_by").order_by("-id"), VERSIONS_PER_PAGE),
        next_task=_find_next_task(current_task, team),
    )


def _get_closing_crowd(access: AccessContext, status: TaskStatus) -> dict[Cell, float]:
    """Until a task is resolved, its crowd could inform a later round, so it is shown only with released results."""
    task = status.task
    if task.is_open or not (status.is_resolved or task.round.feedback_at or access.can_view_leaderboard):
        return {}
    return results.get_closing_crowd(access.tournament, task)


def _get_recalled_version(request: HttpRequest, team: Team, task: Task) -> Submission | None:
    version_id = parse_id(request.GET, "version")
    return team.submissions.filter(task=task, id=version_id).first() if version_id else None


def _withdraw_forecast(request: HttpRequest, team: Team, task: Task) -> HttpResponse:
    try:
        submissions.withdraw_forecast(team, task, request.user, parse_base_version(request.POST, None))
        messages.success(request, "Your forecast is withdrawn. Submit again to take part.")
    except submissions.ConflictError:
        latest = submissions.get_latest_versions(team, [task.id])[task.id]
        change = submissions.describe_change(latest, team.tournament.time_zone)
        summary = summarize_forecast(task.question, latest.rows)
        what = f"Nothing was withdrawn, because the forecast changed after you opened the page. It is now {summary}"
        messages.error(request, f"{what}, {change}. Choose Withdraw again to withdraw that version.")
    except InputError as error:
        messages.error(request, " ".join(f"{problem.what} {problem.fix}".strip() for problem in error.problems))
    return redirect(request.path)


def _find_next_task(task: Task, team: Team | None) -> Task | None:
    """Return the team's next unanswered task of the round, wrapping around; or else the round's next task."""
    round_tasks = list(task.round.tasks.select_related("question").defer("history", "horizons"))
    unanswered = [t for t in tasks.find_unanswered_tasks(team, round_tasks) if t.id != task.id] if team else []
    later_tasks = (t for t in unanswered or round_tasks if t.question_id > task.question_id)
    return next(later_tasks, unanswered[0] if unanswered else None)
