"""Capability URLs. Their tokens derive from the secret key, and are not stored."""

from django.conf import settings
from django.http import Http404
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from forescore.site.models import Team, Tournament


def derive_token(purpose: str, seed: str = "") -> str:
    return salted_hmac(f"forescore.link.{purpose}", seed, algorithm="sha256").hexdigest()[:32]


def require_token(token: str, purpose: str, seed: str = "") -> None:
    if not constant_time_compare(token, derive_token(purpose, seed)):
        raise Http404


def build_url(name: str, *arguments: object) -> str:
    """Return the absolute URL of the route `name`."""
    return settings.SITE_URL + reverse(name, args=arguments)


def build_join_url(tournament: Tournament) -> str:
    return build_url("join_by_link", tournament.slug, derive_token("join", tournament.link_seed))


def build_panel_url(tournament: Tournament) -> str:
    return build_url("panel", tournament.slug, derive_token("panel", tournament.link_seed))


def build_teammate_url(team: Team) -> str:
    return build_url("join_team", team.tournament.slug, team.code, derive_token("team", team.link_seed))
