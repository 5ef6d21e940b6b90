"""Send notices by SMTP, with retries after temporary failures."""

import logging
from datetime import timedelta
from smtplib import SMTPDataError, SMTPRecipientsRefused

from django.core import mail
from django.core.mail.backends.base import BaseEmailBackend
from django.db.models import Q
from django.utils import timezone

from forescore.site.models import Notice, User
from forescore.site.services import links

BATCH_SIZE = 200
MIN_RETRY_DELAY, MAX_RETRY_DELAY = timedelta(minutes=5), timedelta(hours=2)
RETRY_TIMEOUT = timedelta(days=5)
logger = logging.getLogger(__name__)


def send_queued_mail() -> None:
    """Mail one batch of the notices that are due. A connection error propagates, and they stay queued."""
    is_due = Q(mail_retry_at=None) | Q(mail_retry_at__lte=timezone.now())
    queue = Notice.objects.filter(is_due, to_mail=True).select_related("team__tournament").order_by("id")
    if notices := list(queue.prefetch_related("team__memberships__user")[:BATCH_SIZE]):
        with mail.get_connection() as connection:
            for notice in notices:
                _send_notice(notice, connection)


def _send_notice(notice: Notice, connection: BaseEmailBackend) -> None:
    """Mail the members who have not been mailed. The delay before a retry doubles, within the limits."""
    now = timezone.now()
    age = now - notice.created_at
    users = {membership.user_id: membership.user for membership in notice.team.memberships.all()}
    try:
        for user_id, user in users.items():
            if user_id not in notice.mailed_user_ids and _send_message(notice, user, connection):
                notice.mailed_user_ids.append(user_id)
    finally:
        is_incomplete = bool(users.keys() - set(notice.mailed_user_ids))
        if is_incomplete and age >= RETRY_TIMEOUT:
            logger.warning("Notice %s is still deferred after %s, and is not retried.", notice.id, RETRY_TIMEOUT)
        Notice.objects.filter(id=notice.id).update(
            to_mail=is_incomplete and age < RETRY_TIMEOUT,
            mailed_user_ids=notice.mailed_user_ids,
            mail_retry_at=now + min(max(age, MIN_RETRY_DELAY), MAX_RETRY_DELAY) if is_incomplete else None,
        )


def _send_message(notice: Notice, user: User, connection: BaseEmailBackend) -> bool:
    """Return False after a 4xx reply, which asks for a retry, and True after success or a permanent refusal."""
    tournament = notice.team.tournament
    subject = " ".join(f"[{tournament.name}] {notice.subject}".split())
    body = f"{notice.body}\n\n{links.build_url('tournament', tournament.slug)}\n"
    try:
        mail.send_mail(subject, body, None, [user.email], connection=connection)
        return True
    except SMTPRecipientsRefused as error:
        ((reply_code, _),) = error.recipients.values()
    except SMTPDataError as error:
        reply_code = error.smtp_code
    except ValueError:  # an address that cannot be encoded
        reply_code = 0
    if 400 <= reply_code < 500:
        return False
    logger.warning("Notice %s was refused for account %s (SMTP code %s).", notice.id, user.id, reply_code)
    return True
