"""Rate limits: a token bucket for all requests, and attempt counters for logins and similar forms."""

import ipaddress
import re
import threading
import unicodedata
from collections import OrderedDict
from datetime import timedelta
from time import monotonic

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from forescore.site.protection import limits
from forescore.site.protection.models import Attempt

MAX_TRACKED_CALLERS = 100_000
_ADDRESS_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")


class RateLimitError(Exception):
    def __init__(self, retry_after_seconds: float) -> None:
        self.retry_after_seconds = retry_after_seconds


class RateLimiter:
    """A token bucket for each caller, stored as the time at which it is full again."""

    def __init__(self) -> None:
        self.full_at: OrderedDict[str, float] = OrderedDict()
        self.lock = threading.Lock()

    def acquire_token(self, caller: str) -> None:
        interval = 1 / limits.REQUESTS_PER_SECOND
        with self.lock:
            now = monotonic()
            full_at = max(self.full_at.get(caller, now), now) + interval
            if (delay := full_at - now - limits.REQUEST_BURST * interval) > interval / 1000:
                raise RateLimitError(delay)
            self.full_at[caller] = full_at
            self.full_at.move_to_end(caller)
            if len(self.full_at) > MAX_TRACKED_CALLERS:
                self.full_at.popitem(last=False)


def get_client_address(request: HttpRequest) -> str:
    """Return the caller's IP address. The last one in X-Forwarded-For is the one that the site's proxy saw."""
    peer = request.META.get("REMOTE_ADDR", "")
    if settings.HTTPS or peer in ("127.0.0.1", "::1"):
        peer = request.META.get("HTTP_X_FORWARDED_FOR", peer).rpartition(",")[2].strip()
    if match := _ADDRESS_WITH_PORT.fullmatch(peer):
        peer = match[1] or match[2]
    try:
        address = ipaddress.ip_address(peer)
    except ValueError:
        return "unknown"
    if isinstance(address, ipaddress.IPv4Address):
        return peer
    # One subscriber is assigned a whole /64.
    return str(address.ipv4_mapped or ipaddress.ip_network((int(address), 64), strict=False))


def record_attempt(request: HttpRequest, url_name: str) -> list[int]:
    """Count a POST before it is handled, so that concurrent guesses count too. Return the ids of the new rows."""
    email = request.POST.get("username" if url_name == "login" else "email", "")
    account, address = unicodedata.normalize("NFKC", email).strip().lower(), get_client_address(request)
    subjects = {"account": account, "address": address, "account at address": f"{account} {address}"}
    now = timezone.now()
    Attempt.objects.filter(expires_at__lte=now).delete()
    attempts = Attempt.objects.bulk_create(
        Attempt(
            counter=salted_hmac(f"{url_name} {scope}", subjects[scope], algorithm="sha256").hexdigest(),
            expires_at=now + timedelta(minutes=minutes),
        )
        for scope, _, minutes in limits.ATTEMPTS[url_name]
    )
    attempt_ids = [attempt.id for attempt in attempts]
    for attempt, (_, max_count, _) in zip(attempts, limits.ATTEMPTS[url_name], strict=True):
        expiry_times = sorted(Attempt.objects.filter(counter=attempt.counter).values_list("expires_at", flat=True))
        if len(expiry_times) > max_count:
            delete_attempts(attempt_ids)
            raise RateLimitError((expiry_times[0] - now).total_seconds())
    return attempt_ids


def delete_attempts(attempt_ids: list[int]) -> None:
    Attempt.objects.filter(id__in=attempt_ids).delete()
