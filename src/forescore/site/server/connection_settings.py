"""Django's settings from the URLs of the site, its database and its mail server."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

import dj_database_url

from forescore.errors import InputError

SMTP_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
# FULL syncs each commit, so that a receipt survives a power failure. On macOS only fullfsync reaches the disk.
# A submission changes an index page per question, and a longer log lets one checkpoint cover many such changes.
SQLITE_PRAGMAS = (
    *("journal_mode=WAL", "synchronous=FULL", "fullfsync=ON", "secure_delete=ON"),
    *("wal_autocheckpoint=10000", "temp_store=MEMORY"),
)
SQLITE_BUSY_TIMEOUT_SECONDS = 600
# The credentials end at the last @, unless that is in a query parameter such as ?user=name@host.
_CREDENTIALS = re.compile(r"(?<=://)(?![^@]*/[^@]*\?\w+=[^@]*@[^@/]*$).*(?=@)")


def parse_site_host(url: str) -> str:
    parts = _split_url(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path or parts.query:
        raise InputError(
            f"{url!r} cannot be the site's address.",
            "Give a scheme and a host without a path, as in https://forecasts.example.org.",
        )
    return f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname


def build_database_settings(url: str | None, sqlite_path: Path) -> dict[str, Any]:
    if not url:
        options = {
            "init_command": "; ".join(f"PRAGMA {pragma}" for pragma in SQLITE_PRAGMAS),
            # Writers then queue at the start of a transaction, rather than fail in the middle of one.
            "transaction_mode": "IMMEDIATE",
            "timeout": SQLITE_BUSY_TIMEOUT_SECONDS,
        }
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": sqlite_path, "CONN_MAX_AGE": None, "OPTIONS": options}
    if url.partition(":")[0] not in ("postgres", "postgresql"):
        raise InputError(
            "The database URL is not a PostgreSQL URL.", "Write it as postgresql://USER:PASSWORD@HOST/NAME."
        )
    try:
        return dict(dj_database_url.parse(_quote_credentials(url), conn_max_age=None))
    except ValueError as error:
        raise InputError(f"The database URL cannot be read. {error}") from error


def build_mail_settings(url: str) -> dict[str, Any]:
    parts = _split_url(_quote_credentials(url))
    if parts.scheme not in SMTP_PORTS or not parts.hostname or parts.path.strip("/") or parts.query or parts.fragment:
        raise InputError(
            "The mail server's URL cannot be read.",
            "Write it as smtp://USER:PASSWORD@HOST:587 (STARTTLS), smtps://... (TLS) or smtp+plain://HOST.",
        )
    return {
        "EMAIL_HOST": parts.hostname,
        "EMAIL_PORT": parts.port or SMTP_PORTS[parts.scheme],
        "EMAIL_HOST_USER": unquote(parts.username or ""),
        "EMAIL_HOST_PASSWORD": unquote(parts.password or ""),
        "EMAIL_USE_TLS": parts.scheme == "smtp",
        "EMAIL_USE_SSL": parts.scheme == "smtps",
    }


def _quote_credentials(url: str) -> str:
    """Percent-encode the user and password, in which a literal #, / or ? would end the host."""
    return _CREDENTIALS.sub(lambda match: quote(match[0], safe="%:"), url, count=1)


def _split_url(url: str) -> SplitResult:
    """Return empty parts for an invalid `url`, so that the caller reports the expected format."""
    try:
        parts = urlsplit(url)
        return parts._replace(scheme="") if parts.port == 0 else parts
    except ValueError:
        return urlsplit("")
