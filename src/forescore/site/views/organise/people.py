"""Recruit and manage teams and the lay cohort."""

import polars as pl
from django.db.models import Case, Count, Q, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from forescore.formats.writing import format_csv
from forescore.parsing.timezones import INSTANT
from forescore.site.access import AccessContext, require_organiser
from forescore.site.forms import get_action, get_bound_data
from forescore.site.forms.setup import PanelForm, RegistrationForm
from forescore.site.models import Submission, Task, Team, Tournament
from forescore.site.models.tournaments import generate_seed
from forescore.site.services import links, questionnaires, teams, tournaments
from forescore.site.views.common import (
    CSV_TYPE,
    build_download_response,
    get_search_query,
    paginate,
    parse_id,
    redirect_with_message,
    render_page,
)
from forescore.wording import format_count


@require_organiser
def list_teams(request: HttpRequest, access: AccessContext) -> HttpResponse:
    tournament = access.tournament
    form = RegistrationForm(tournament, **get_bound_data(request, "save"))
    if form.is_valid():
        tournaments.update_settings(tournament, **form.cleaned_data)
        return redirect_with_message(request, "Saved.")
    if get_action(request) == "renew":
        tournaments.update_settings(tournament, link_seed=generate_seed())
        message = "The links for teams and lay participants are new. The old ones no longer work."
        return redirect_with_message(request, message)
    waiting = tournament.teams.filter(status=Team.Status.WAITING)
    if get_action(request) == "approve":
        selected = waiting.filter(id=parse_id(request.POST, "team")) if "team" in request.POST else waiting
        if "last_team" in request.POST:  # teams that joined after the page was rendered keep waiting
            selected = selected.filter(id__lte=parse_id(request.POST, "last_team"))
        count = teams.set_status(tournament, selected, Team.Status.APPROVED)
        return redirect_with_message(request, f"Approved {format_count(count, 'team')}.")
    matches = tournament.teams.filter(lay=False, name__icontains=get_search_query(request))
    matches = matches.order_by(Case(When(status=Team.Status.WAITING, then=0), default=1), "name")
    context = {
        "page": paginate(request, matches.prefetch_related("memberships__user")),
        "waiting_ids": list(waiting.values_list("id", flat=True)),
        "link": links.build_join_url(tournament),
    }
    return render_page(request, access, "organise/teams", form=form, **context)


@require_organiser
def manage_lay_cohort(request: HttpRequest, access: AccessContext) -> HttpResponse:
    tournament = access.tournament
    form = PanelForm(tournament, **get_bound_data(request, "save"))
    if form.is_valid():
        tournaments.update_settings(tournament, **form.cleaned_data)
        return redirect_with_message(request, "Saved.")
    if "download" in request.GET:
        return build_download_response(format_csv(_build_participant_table(tournament)), "participants.csv", CSV_TYPE)
    participants = tournament.teams.filter(lay=True)
    query = get_search_query(request)
    matches = participants.filter(Q(panel_id__icontains=query) | Q(name__icontains=query))
    matches = matches.annotate(answered_count=Count("submissions__task", distinct=True))
    context = {
        "counts": participants.aggregate(
            started=Count("id", ~Q(block=[])),
            finished=Count("id", Q(finished_at__isnull=False)),
            imported=Count("id", Q(block=[])),
        ),
        "page": paginate(request, matches.order_by("-id"), 25),
        "link": links.build_panel_url(tournament) + "?id=",
        "lay_items": questionnaires.get_entry_items(tournament, lay=True, updating=True),
    }
    return render_page(request, access, "organise/lay", form=form, **context)


@require_organiser
def manage_team(request: HttpRequest, access: AccessContext, team_id: int) -> HttpResponse:
    tournament = access.tournament
    team = get_object_or_404(tournament.teams, id=team_id)
    action = get_action(request)
    if action in ("approve", "decline"):
        teams.set_status(tournament, [team], Team.Status.APPROVED if action == "approve" else Team.Status.DECLINED)
        team.refresh_from_db()
        return redirect_with_message(
            request, f"{team} has left." if team.status == "left" else f"{team} is {team.state}."
        )
    if action in ("disqualify", "reinstate"):
        teams.set_disqualified(tournament, team, action == "disqualify")
        return redirect_with_message(request, "Saved, and entered in the record.")
    if action == "erase":
        teams.erase_team(team)
        return redirect_with_message(request, "The personal data is erased.")
    safe, personal = tournament.split_personal(team.attributes)
    context = {
        "attributes": [(key, value, key in personal) for key, value in sorted((safe | personal).items())],
        "members": [membership.user for membership in team.memberships.select_related("user")],
        "rounds": tournament.rounds.filter(tasks__submissions__team=team).distinct(),
        "link": links.build_teammate_url(team) if teams.is_unclaimed(team) else None,
    }
    return render_page(request, access, "organise/team", team=team, **context)


def _build_participant_table(tournament: Tournament) -> pl.DataFrame:
    """Return the payment list: a row per participant and round, with `finished_at` only if all was answered."""
    round_keys = dict(Task.objects.filter_opened(tournament).values_list("id", "round__key"))
    versions = Submission.objects.filter(team__tournament=tournament, team__lay=True, latest=True)
    answer_times = {(team, task): time for team, task, time in versions.values_list("team", "task", "made_at")}
    rows = []
    for team in tournament.teams.filter(lay=True):
        for round_key in dict.fromkeys(map(round_keys.get, team.block)) or [None]:
            assigned = [answer_times.get((team.id, task)) for task in team.block if round_keys.get(task) == round_key]
            times = list(filter(None, assigned))
            finished_at = max(times) if times and len(times) == len(assigned) else None
            rows.append((team.panel_id, team.code, team.joined_at, finished_at, round_key, len(times), len(assigned)))
    schema: dict = {"panel_id": pl.String, "code": pl.String, "joined_at": INSTANT, "finished_at": INSTANT}
    return pl.DataFrame(rows, schema | {"round": pl.String, "answered": pl.Int64, "assigned": pl.Int64}, orient="row")
