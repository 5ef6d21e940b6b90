"""Join a tournament, and manage one's own team."""

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import url_has_allowed_host_and_scheme

from forescore.site.access import AccessContext, allow_anyone, require_member
from forescore.site.forms import capture_input_errors, get_action, get_bound_data
from forescore.site.forms.accounts import ConsentForm, TeamForm
from forescore.site.forms.conflicts import ConflictCheckedForm
from forescore.site.models import Team, Tournament
from forescore.site.services import links, teams
from forescore.site.views.common import parse_id, redirect_with_message, render_page


class TeamProfileForm(ConflictCheckedForm, TeamForm):
    """`TeamForm` for an existing team, which teammates may edit at the same time."""


@allow_anyone
def join_tournament(request: HttpRequest, access: AccessContext, token: str | None = None) -> HttpResponse:
    tournament = access.tournament
    if token is not None:
        links.require_token(token, "join", tournament.link_seed)
    elif not (tournament.public and tournament.open_registration):
        raise PermissionDenied if access.can_view_tournament else Http404
    if access.team:
        return redirect(_get_next_url(request, tournament))
    form = TeamForm(tournament, **get_bound_data(request))
    if request.user.is_authenticated and form.is_valid():
        with capture_input_errors(form):
            team = teams.create_team(tournament, request.user, form.cleaned_data["name"], form.get_answers())
            return redirect_with_message(request, f"Welcome, {team}.", _get_next_url(request, tournament))
    return render_page(request, access, "join", form=form)


@allow_anyone
def join_team(request: HttpRequest, access: AccessContext, code: str, token: str) -> HttpResponse:
    team = get_object_or_404(access.tournament.teams, code=code, lay=False)
    links.require_token(token, "team", team.link_seed)
    form = ConsentForm(access.tournament, **get_bound_data(request))
    if request.user.is_authenticated and form.is_valid():
        with capture_input_errors(form):
            teams.add_member(team, request.user)
            return redirect_with_message(request, f"You are now in {team}.", access.tournament)
    return render_page(request, access, "join", form=form, team=team)


@require_member
def edit_current_team(request: HttpRequest, access: AccessContext) -> HttpResponse:
    team = access.current_team
    initial = team.answers | {"name": team.name}
    form = TeamProfileForm(access.tournament, consenting=False, initial=initial, **get_bound_data(request, "save"))
    if form.is_valid():
        with capture_input_errors(form):
            teams.update_team(team, form.cleaned_data["name"], form.get_answers())
            return redirect_with_message(request, "Saved.")
    if get_action(request) == "remove":
        return _remove_member(request, team)
    members = [membership.user for membership in team.memberships.select_related("user")]
    link = links.build_teammate_url(team)
    return render_page(request, access, "team", team=team, form=form, members=members, link=link)


def _remove_member(request: HttpRequest, team: Team) -> HttpResponse:
    user_id, name = parse_id(request.POST, "user"), team.name
    teams.remove_member(team, user_id)
    if user_id == request.user.id:
        return redirect_with_message(request, f"You have left {name}.", "home")
    return redirect_with_message(request, "Removed. The team has a new link.")


def _get_next_url(request: HttpRequest, tournament: Tournament) -> str:
    url = request.GET.get("next", "")
    is_local = url.startswith("/") and url_has_allowed_host_and_scheme(url, allowed_hosts=None)
    return url if is_local else tournament.get_absolute_url()
