"""The page with all of a round's questions, and the page that lists the answers given."""

from django.db.models import prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from forescore.site.access import AccessContext, require_forecaster
from forescore.site.forms.answer_sheet import AnswerSheet, get_page_size
from forescore.site.models import Submission
from forescore.site.services import live_crowd, tasks
from forescore.site.views.common import paginate, redirect_with_message, render_page
from forescore.site.views.overview import get_opened_round, get_task_statuses
from forescore.site.views.unsent import pop_unsent_post, store_unsent_post


@store_unsent_post
@require_forecaster
def edit_answers(request: HttpRequest, access: AccessContext, round: int) -> HttpResponse:
    tournament, team, opened_round = access.tournament, access.current_team, get_opened_round(access, round)
    round_tasks = list(opened_round.tasks.select_related("question"))
    open_tasks = [task for task in round_tasks if task.is_open]
    page = paginate(request, open_tasks, get_page_size(tournament, open_tasks))
    data = request.POST if request.method == "POST" else pop_unsent_post(request)
    if data is None and not open_tasks:
        return redirect("answers", tournament.slug, round)
    sheet = AnswerSheet(tournament, team, list(page) if data is None else round_tasks, data)
    if request.method != "POST":
        sheet.check_answers()
    elif sheet.submit(Submission.Source.BROWSER, request.user) is not None:
        return redirect_with_message(request, sheet.format_result(), "answers", tournament.slug, round)
    earlier = tasks.get_earlier_versions(team, [form.task for form in sheet.forms if form.latest is None])
    for form in sheet.forms:
        form.grid.crowd = live_crowd.get_crowd_values(tournament, form.task) if form.task.is_open else {}
        form.earlier = earlier.get(form.task.id)
    context = {"round": opened_round, "sheet": sheet, "page": page, "offset": max(0, page.start_index() - 1)}
    return render_page(request, access, "forecast/answer_sheet", **context)


@require_forecaster
def show_answers(request: HttpRequest, access: AccessContext, round: int) -> HttpResponse:
    opened_round = get_opened_round(access, round)
    round_tasks = list(opened_round.tasks.select_related("question").defer("history", "horizons"))
    statuses = get_task_statuses(access.current_team, round_tasks)
    versions = [status.latest for status in statuses if status.latest]
    prefetch_related_objects(versions, "author", "withdrawn_by")
    submitted_versions = [v for v in versions if v.source not in (Submission.Source.CARRIED, Submission.Source.FOLDER)]
    return render_page(
        request,
        access,
        "forecast/answers",
        round=opened_round,
        statuses=statuses,
        answered_count=sum(status.is_answered for status in statuses),
        unanswered_count=sum(status.task.is_open and not status.is_answered for status in statuses),
        is_open=any(task.is_open for task in round_tasks),
        receipt_seq=max((version.seq for version in submitted_versions), default=None),
    )
