"""A user's roles in a tournament, and the view decorators that require them."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, OuterRef
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone

from forescore.errors import InputError
from forescore.site.form_locks import BASELINE_FIELD, lock_form
from forescore.site.models import Team, Tournament
from forescore.site.storage import strip_server_paths

View = Callable[..., HttpResponse]


@dataclass(frozen=True)
class AccessContext:
    tournament: Tournament
    team: Team | None = None
    is_organiser: bool = False
    is_coder: bool = False

    @property
    def is_forecaster(self) -> bool:
        return self.team is not None and self.team.status == Team.Status.APPROVED

    @property
    def current_team(self) -> Team:
        """`team`, for the views that require one."""
        assert self.team
        return self.team

    @property
    def can_view_questions(self) -> bool:
        return self.tournament.public or self.is_organiser or self.is_coder or self.is_forecaster

    @property
    def can_view_tournament(self) -> bool:
        """Whether the user may learn that the tournament exists."""
        return self.can_view_questions or self.team is not None

    @property
    def can_view_leaderboard(self) -> bool:
        return self.is_organiser or (self.can_view_questions and self.tournament.leaderboard_published)

    @property
    def can_view_report(self) -> bool:
        return self.is_organiser or (self.can_view_questions and self.tournament.report_published)


def get_access(user: Any, slug: str) -> AccessContext:
    """Return the roles of `user`. Raise Http404 for a private tournament in which they have none."""
    access = _load_access(user, slug)
    if not access.can_view_tournament:
        raise Http404
    return access


def require_permission(is_allowed: bool) -> None:
    if not is_allowed:
        raise PermissionDenied


def get_template_context(request: HttpRequest) -> dict[str, AccessContext | None]:
    """The context processor that gives templates `access`."""
    return {"access": getattr(request, "access", None)}


def _load_access(user: Any, slug: str) -> AccessContext:
    tournaments = Tournament.objects.select_related("chain")
    if not user.is_authenticated:
        return AccessContext(get_object_or_404(tournaments, slug=slug))
    lookup = {"tournament": OuterRef("pk"), "user": user}
    annotated = tournaments.annotate(
        is_organiser=Exists(Tournament.organisers.through.objects.filter(**lookup)),
        is_coder=Exists(Tournament.coders.through.objects.filter(**lookup)),
    )
    tournament = get_object_or_404(annotated, slug=slug)
    team = tournament.teams.filter(memberships__user=user, memberships__tournament=tournament).first()
    return AccessContext(tournament, team, tournament.is_organiser, tournament.is_coder)


def _build_decorator(is_allowed: Callable[[AccessContext], bool]) -> Callable[[View], View]:
    """The decorator turns `view(request, access, ...)` into a view under /t/<slug>/, in the tournament's time zone."""

    def decorate(view: View) -> View:
        @wraps(view)
        def handle_request(request: HttpRequest, slug: str, **arguments: Any) -> HttpResponse:
            # The lock precedes `_load_access`, whose tournament is among the values that a baseline is compared with.
            has_baseline = BASELINE_FIELD in request.POST and request.user.is_authenticated
            with lock_form(request.path) if has_baseline else nullcontext():
                return run_view(request, slug, **arguments)

        def run_view(request: HttpRequest, slug: str, **arguments: Any) -> HttpResponse:
            access = _load_access(request.user, slug)
            if not is_allowed(access):
                if not request.user.is_authenticated:
                    return redirect_to_login(request.get_full_path())
                raise PermissionDenied if access.can_view_tournament else Http404
            request.access = access
            with timezone.override(access.tournament.time_zone):
                try:
                    response = view(request, access, **arguments)
                except InputError as error:
                    # From a button without a form. Forms catch their own errors, to keep the user's input.
                    messages.error(request, strip_server_paths(str(error)))
                    response = redirect(request.path if request.method == "POST" else access.tournament)
            return response

        return handle_request

    return decorate


allow_anyone = _build_decorator(lambda access: True)  # the view checks its link's token or the session
require_tournament_access = _build_decorator(lambda access: access.can_view_tournament)
require_question_access = _build_decorator(lambda access: access.can_view_questions)
require_member = _build_decorator(lambda access: access.team is not None)
require_forecaster = _build_decorator(lambda access: access.is_forecaster)
require_leaderboard_access = _build_decorator(lambda access: access.can_view_leaderboard)
require_report_access = _build_decorator(lambda access: access.can_view_report)
require_coder = _build_decorator(lambda access: access.is_coder)
require_organiser = _build_decorator(lambda access: access.is_organiser)
