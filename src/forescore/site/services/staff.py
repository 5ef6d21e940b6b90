"""Invite and remove a tournament's organisers and coders."""

import secrets
from datetime import timedelta
from hashlib import sha256

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from forescore.errors import InputError
from forescore.site.models import Invitation, Tournament, User
from forescore.site.services import links

INVITATION_LIFETIME = timedelta(days=14)


def create_invitation(tournament: Tournament, role: str, created_by: User | None = None) -> str:
    """Return the URL of a single-use invitation. Only the hash of its token is stored."""
    token = secrets.token_urlsafe(24)
    tournament.invitations.create(
        role=Invitation.Role(role),
        digest=_hash_token(token),
        expires_at=timezone.now() + INVITATION_LIFETIME,
        created_by=created_by,
    )
    return links.build_url("invitation", token)


def find_invitation(token: str) -> Invitation | None:
    return Invitation.objects.filter(digest=_hash_token(token), expires_at__gt=timezone.now()).first()


@transaction.atomic
def accept_invitation(invitation: Invitation, user: User) -> None:
    deleted_count, _ = Invitation.objects.filter(id=invitation.id).delete()
    if deleted_count:
        tournament = invitation.tournament
        (tournament.organisers if invitation.role == Invitation.Role.ORGANISER else tournament.coders).add(user)


@transaction.atomic
def remove_staff_member(tournament: Tournament, user: User, role: str) -> None:
    if role == Invitation.Role.CODER:
        tournament.coders.remove(user)
        return
    if not tournament.organisers.exclude(id=user.id).exists():
        raise InputError("A tournament needs an organiser.", "Invite another one first.")
    tournament.organisers.remove(user)
    # `user` could rejoin through an invitation that they created. One without a creator may be theirs.
    tournament.invitations.filter(Q(created_by=user) | Q(created_by=None)).delete()


def _hash_token(token: str) -> str:
    return sha256(token.encode()).hexdigest()
