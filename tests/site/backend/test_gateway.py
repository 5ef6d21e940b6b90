"""Arrival times, the watermark, and the buffering of request bodies."""

import asyncio
import subprocess
import sys
from contextvars import Context
from datetime import timedelta
from unittest import mock

import pytest
from django.core.wsgi import get_wsgi_application
from django.utils import timezone

import forescore
from forescore.record.verification import verify
from forescore.site.ledger import clock
from forescore.site.protection import limits
from forescore.site.server.gateway import Gateway, select_queue
from forescore.site.services import results


def freeze_time(now):
    return mock.patch("django.utils.timezone.now", lambda: now)


def post_to_gateway(chunks, headers=()):
    """Send `chunks` of a body that never ends, and return the status of the response."""
    scope = {"type": "http", "http_version": "1.1", "method": "POST", "path": "/login/", "query_string": b""}
    pending_chunks, sent_messages = list(chunks), []

    async def receive():
        if not pending_chunks:
            await asyncio.Event().wait()
        return {"type": "http.request", "body": pending_chunks.pop(0), "more_body": True}

    async def send(message):
        sent_messages.append(message)

    gateway = Gateway(get_wsgi_application())
    asyncio.run(gateway(scope | {"headers": [(b"host", b"localhost"), *headers]}, receive, send))
    assert gateway.buffered_bytes == 0
    return sent_messages[0]["status"]


def test_stalled_body_times_out(db, monkeypatch):
    monkeypatch.setattr(limits, "BODY_IDLE_TIMEOUT_SECONDS", 0.05)
    assert post_to_gateway([b"a=1"], [(b"content-length", b"100")]) == 408


def test_oversized_body_is_refused_whether_declared_or_chunked(db):
    assert post_to_gateway([], [(b"content-length", b"10000001")]) == 413
    assert post_to_gateway([bytes(limits.MEGABYTE)] * 11) == 413


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        *(("POST", f"/t/trial/{path}", "forecasts") for path in ("forecast/1/", "rounds/1/workbook/", "study/")),
        ("POST", "/api/v1/tournaments/trial/withdrawals", "forecasts"),
        ("POST", "/t/trial/organise/rounds/1/", "pages"),
        ("GET", "/t/trial/forecast/1/", "pages"),
        ("GET", "/health", "health"),
    ],
)
def test_select_queue_separates_forecasts_from_other_requests(method, path, expected):
    assert select_queue(method, path) == expected


def test_round_stays_sealed_while_a_timely_forecast_is_pending(api_site):
    deadline = api_site.round.closes_at
    api_site.create_api_client(api_site.tokens[1]).submit(api_site.build_forecast(value=61.5))
    sealed_version = results.get_data_version(api_site.tournament)

    def export_round_values(name):
        directory = api_site.write_export(name)
        assert verify(directory).discrepancies == []
        return set(forescore.load(directory).forecasts.filter(round="2")["value"])

    with freeze_time(deadline - timedelta(seconds=1)), clock.track_arrival():  # noqa: SIM117
        with freeze_time(deadline + timedelta(minutes=5)):
            # A new context stands for a concurrent request, which arrives after the deadline.
            assert Context().run(results.get_data_version, api_site.tournament) == sealed_version
            assert Context().run(export_round_values, "pending") == set()
            assert Context().run(api_site.api.submit, api_site.build_forecast(value=63.5)).status_code == 409
            assert api_site.api.submit(api_site.build_forecast(value=62.5)).status_code == 201
    with freeze_time(deadline + timedelta(minutes=6)):
        assert results.get_data_version(api_site.tournament) != sealed_version
        assert export_round_values("committed") == {61.5, 62.5}


def test_watermark_follows_other_processes_until_they_exit(settings):
    clock.get_pending_requests()
    arrival_time = timezone.now() - timedelta(hours=1)
    microseconds = (arrival_time - clock._EPOCH) // clock.TICK
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        slot = settings.DATA_DIRECTORY.arrivals / str(process.pid)
        slot.write_bytes(microseconds.to_bytes(8, sys.byteorder))
        assert clock.get_watermark() == arrival_time
        process.communicate(b"\n")
    assert clock.get_watermark() > arrival_time + timedelta(minutes=59)
    slot.unlink()
