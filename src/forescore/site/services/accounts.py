"""Accounts: the first organiser, password links, address changes and erasure."""

import logging
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.tokens import default_token_generator
from django.core import mail, signing
from django.db import transaction
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from forescore.errors import InputError
from forescore.site.ledger import transactions
from forescore.site.models import Invitation, LastPost, User
from forescore.site.services import links, staff, teams

EMAIL_LINK_LIFETIME = timedelta(days=3)
logger = logging.getLogger(__name__)


def get_first_organiser_path() -> str | None:
    """Return the path that creates the site's administrator, or None once there is one."""
    if User.objects.filter(is_administrator=True).exists():
        return None
    return reverse("first_organiser", args=[links.derive_token("first")])


def appoint_administrator(user: User) -> None:
    user.is_administrator = user.may_organise = True
    user.save()


def build_reset_url(user: User) -> str:
    """The URL is valid until it is used, for at most three days."""
    uid = urlsafe_base64_encode(str(user.pk).encode())
    return links.build_url("password_reset_confirm", uid, default_token_generator.make_token(user))


def send_reset_link(email: str) -> None:
    if user := User.objects.filter(email=email.lower(), is_active=True).first():
        body = (
            f"Choose a new password for {user.email} here, within three days:\n\n{build_reset_url(user)}\n\n"
            "If you did not ask for this, you need do nothing.\n"
        )
        _send_mail(user.email, "Reset your Forescore password", body)


def request_email_change(user: User, email: str) -> bool:
    """Mail a confirmation link to `email`. On a site without mail, change the address at once and return True."""
    if not settings.MAIL_ENABLED:
        _set_email(user, email)
        return True
    url = build_email_confirmation_url(user, email)
    body = (
        f"To use this address for your Forescore account, open this link within three days:\n\n{url}\n\n"
        "If you did not ask for this, you need do nothing.\n"
    )
    _send_mail(email, "Confirm your new address", body)
    return False


def build_email_confirmation_url(user: User, email: str) -> str:
    return links.build_url("confirm_email", signing.dumps(email, salt=_get_email_salt(user)))


def read_email_token(user: User, token: str) -> str | None:
    """Return the address in a confirmation `token` for `user`, or None if it is invalid, used or expired."""
    try:
        return signing.loads(token, salt=_get_email_salt(user), max_age=EMAIL_LINK_LIFETIME)
    except signing.BadSignature:
        return None


def confirm_email_change(user: User, email: str) -> None:
    previous_email = user.email
    _set_email(user, email)
    body = f"Your Forescore account now uses {email}. If you did not change it, tell the site's administrator.\n"
    mail.send_mail("Your Forescore address was changed", body, None, [previous_email], fail_silently=True)


@transaction.atomic
def erase_account(user: User) -> None:
    """Erase an account, and the personal data of each team that has no other member."""
    if user.is_administrator:
        raise InputError("The site's administrator cannot be erased.")
    for tournament in user.organised.all():
        staff.remove_staff_member(tournament, user, Invitation.Role.ORGANISER)
    for membership in user.memberships.all():
        if membership.team.memberships.count() == 1:
            teams.erase_team(membership.team)
    user.memberships.all().delete()
    user.coded.clear()
    user.tokens.all().delete()
    LastPost.objects.filter(user=user).delete()
    # The row stays, without a name, so that this user's codings still count as one coder's.
    user.email, user.name, user.is_active = f"erased-{user.pk}@example.invalid", "", False
    user.set_unusable_password()
    user.save()
    transaction.on_commit(transactions.truncate_wal)


@transaction.atomic
def _set_email(user: User, email: str) -> None:
    if User.objects.filter(email=email).exclude(id=user.id).exists():
        raise InputError("There is already an account with this address.")
    user.email = email
    user.save(update_fields=["email"])


def _get_email_salt(user: User) -> str:
    """A change of address or password invalidates the tokens signed with this salt."""
    return f"forescore.email {user.id} {user.email} {user.password}"


def _send_mail(email: str, subject: str, body: str) -> None:
    try:
        mail.send_mail(subject, body, None, [email])
    except (OSError, ValueError) as error:  # smtplib's errors are OSErrors
        logger.warning("The mail server did not accept a message: %s", type(error).__name__)
        fix = "Try again later, or ask the site's administrator."
        raise InputError("The mail server did not accept the message, so no link was sent.", fix) from error
