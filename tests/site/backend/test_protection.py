import io
from datetime import timedelta
from unittest import mock
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import OperationalError
from django.test import Client
from django.urls import get_resolver, reverse
from django.utils import timezone

from forescore.errors import InputError
from forescore.site.models import User
from forescore.site.protection import limits, throttles, uploads
from forescore.site.protection.models import Attempt

PASSWORD = "correct horse battery"


@pytest.fixture
def user(db):
    return User.objects.create_user("team01@example.org", PASSWORD)


def post_login(password, email="team01@example.org", address="192.0.2.1"):
    return Client().post(reverse("login"), {"username": email, "password": password}, REMOTE_ADDR=address)


def test_security_headers_forbid_inline_and_evaluated_scripts(db, client):
    for path in ("/", "/api/v1/docs", "/nowhere"):
        response = client.get(path)
        assert "script-src 'self';" in response["Content-Security-Policy"]
        assert "private" in response["Cache-Control"]
        assert response["X-Frame-Options"] == "DENY"


def test_post_without_csrf_token_is_refused(user):
    client = Client(enforce_csrf_checks=True)
    client.force_login(user)
    assert client.post(reverse("tokens"), {"name": "forged"}).status_code == 403
    assert not user.tokens.exists()


def test_failed_logins_are_throttled_per_account_and_address(user):
    assert {post_login("wrong").status_code for _ in range(10)} == {200}
    refused = post_login(PASSWORD, " Team01@example.org")
    assert (refused.status_code, int(refused["Retry-After"]) // 60) in [(429, 14), (429, 15)]
    assert post_login(PASSWORD, address="192.0.2.2").status_code == 302
    later = timezone.now() + timedelta(minutes=16)
    with mock.patch("django.utils.timezone.now", lambda: later):
        assert post_login(PASSWORD).status_code == 302
    assert "192.0.2" not in str(list(Attempt.objects.values()))


def test_successful_logins_are_not_counted(user):
    assert {post_login(PASSWORD).status_code for _ in range(12)} == {302}


def test_reset_requests_are_limited_per_account(user, client):
    codes = [client.post(reverse("password_reset"), {"email": user.email}).status_code for _ in range(6)]
    assert [code == 429 for code in codes] == [False] * 5 + [True]


def test_throttled_routes_exist():
    assert set(limits.ATTEMPTS) <= set(get_resolver().reverse_dict)


def test_rate_limiter_allows_a_burst_then_a_steady_rate(user, monkeypatch):
    clock, client = [0.0], Client()
    monkeypatch.setattr(throttles, "monotonic", lambda: clock[0])
    monkeypatch.setattr(limits, "REQUEST_BURST", 5)
    assert [client.get("/api/v1/key").status_code for _ in range(6)] == [200] * 5 + [429]
    assert client.get("/api/v1/key", REMOTE_ADDR="192.0.2.9").status_code == 200
    clock[0] += 1 / limits.REQUESTS_PER_SECOND
    assert [client.get("/api/v1/key").status_code for _ in range(2)] == [200, 429]


@pytest.mark.parametrize(
    ("peer", "forwarded", "caller"),
    [
        ("127.0.0.1", "198.51.100.1, 192.0.2.1", "192.0.2.1"),
        ("192.0.2.1", "198.51.100.1", "192.0.2.1"),
        ("::1", "2001:db8::1:2", "2001:db8::/64"),
        ("127.0.0.1", "192.0.2.1:50123", "192.0.2.1"),
        ("127.0.0.1", "[2001:db8::1:2]:50123", "2001:db8::/64"),
        ("::ffff:192.0.2.1", "", "192.0.2.1"),
    ],
)
def test_client_address_trusts_only_the_local_proxy(rf, peer, forwarded, caller):
    assert throttles.get_client_address(rf.get("/", REMOTE_ADDR=peer, HTTP_X_FORWARDED_FOR=forwarded)) == caller


def test_oversized_request_is_refused_unread(client):
    response = client.post("/api/v1/tournaments/any/forecasts", "{}", "application/json", CONTENT_LENGTH="10000001")
    assert (response.status_code, "10 MB" in response.json()["problems"][0]["what"]) == (413, True)
    response = client.post("/", CONTENT_LENGTH="60000000")
    assert (response.status_code, "50 MB" in response.text) == (413, True)


def build_zip(name, content):
    with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def test_upload_limit_applies_to_unpacked_size(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.MEGABYTE)
    workbook = build_zip("sheet.xml", b"0" * 2_000_000)
    pl.select(value=pl.zeros(200_000)).write_parquet(parquet := io.BytesIO())
    for content in (
        workbook,
        build_zip("forecasts.xlsx", workbook),
        build_zip("forecasts.parquet", parquet.getvalue()),
    ):
        with pytest.raises(InputError, match="unpacks to more than 1 MB"):
            uploads.read_upload(SimpleUploadedFile("upload", content))
    assert uploads.read_upload(SimpleUploadedFile("history.csv", b"period,value")) == b"period,value"


def test_health_check_reflects_the_database(db, client):
    assert client.get("/health").json() == {"status": "ok"}
    with mock.patch("django.db.models.QuerySet.exists", side_effect=OperationalError):
        assert client.get("/health").status_code == 503
