"""Clients that submit continuously, and the audit of their responses against the export."""

import json
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from itertools import count

import polars as pl

from forescore.record.verification import verify

from .server import TOURNAMENT_PATH

PERIODS = range(47, 57)
MAX_SUBMISSIONS_PER_CLIENT = 5_000
REQUEST_TIMEOUT_SECONDS = 120


@dataclass
class TrafficLog:
    """Each submission's id is also its forecast value, so that the export shows whether it was stored."""

    receipts: dict = field(default_factory=dict)  # by submission id
    refusals: dict = field(default_factory=dict)  # status by submission id
    latencies: list = field(default_factory=list)
    read_statuses: list = field(default_factory=list)  # of the leaderboard
    retry_counts: Counter = field(default_factory=Counter)  # by status, 0 for no response
    recovered_count: int = 0  # stored before the response was lost
    elapsed_seconds: float = 0
    margin_seconds: float | None = None  # from the last accepted submission to the deadline


def send_request(connection, method, path, body=None, headers=None):
    """Return the status, the content and the latency in seconds. The status is 0 if there was no response."""
    start_time = time.perf_counter()
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        status, content = response.status, response.read()
    except (OSError, HTTPException):
        connection.close()
        status, content = 0, b""
    return status, content, time.perf_counter() - start_time


def open_connection(site):
    return closing(HTTPConnection("127.0.0.1", site.port, timeout=REQUEST_TIMEOUT_SECONDS))


def post_forecasts(connection, token, key, body):
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "Idempotency-Key": key}
    return send_request(connection, "POST", "/api/v1/tournaments/simulated/forecasts", body, headers)


def encode_submission(submission_id):
    rows = [{"period": str(period), "value": submission_id} for period in PERIODS]
    return json.dumps({"forecasts": [{"question": f"q{submission_id % 2}", "rows": rows}]}).encode()


@contextmanager
def generate_traffic(site, reader_count=1):
    """Run one client per token until the block ends. A submission without a response is retried."""
    log, stopped, submission_ids = TrafficLog(), threading.Event(), count(1)

    def submit_once(connection, token):
        submission_id, status, deadline = next(submission_ids), 0, time.monotonic() + REQUEST_TIMEOUT_SECONDS
        while status in (0, 429) and time.monotonic() < deadline:
            status, content, latency = post_forecasts(
                connection, token, submission_id, encode_submission(submission_id)
            )
            if status in (0, 429):
                log.retry_counts[status] += 1
                time.sleep(0.25)
        if status in (200, 201):
            log.receipts[submission_id] = content
            log.latencies.append(latency)
            log.recovered_count += status == 200
        else:
            log.refusals[submission_id] = status
            time.sleep(0.05)

    def run_submitter(token):
        with open_connection(site) as connection:
            for _ in range(MAX_SUBMISSIONS_PER_CLIENT):
                submit_once(connection, token)
                if stopped.is_set():
                    break

    def run_reader():
        with open_connection(site) as connection:
            while not stopped.wait(0.2):
                log.read_statuses.append(send_request(connection, "GET", f"{TOURNAMENT_PATH}leaderboard/")[0])

    threads = [threading.Thread(target=run_submitter, args=[token], daemon=True) for token in site.tokens]
    threads += [threading.Thread(target=run_reader, daemon=True) for _ in range(reader_count)]
    start_time = time.perf_counter()
    for thread in threads:
        thread.start()
    try:
        yield log
    finally:
        stopped.set()
    for thread in threads:
        thread.join()
    log.elapsed_seconds = time.perf_counter() - start_time


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"The condition was not met within {timeout_seconds} seconds"
        time.sleep(0.02)


def verify_export(site, receipts):
    """Export the tournament. Return the directory, and whether it verifies together with `receipts`."""
    export_directory, receipt_directory = site.directory / "export", site.directory / "receipts"
    site.run_action("write_export", export_directory)
    receipt_directory.mkdir()
    for index, content in enumerate(receipts):
        (receipt_directory / f"{index}.json").write_bytes(content)
    return export_directory, verify(export_directory, *receipt_directory.iterdir()).ok


def audit_submissions(site, log):
    """Count the closed round's submissions that are lost, duplicated or stored without a receipt."""
    directory, is_verified = verify_export(site, log.receipts.values())
    forecasts = pl.read_csv(directory / "forecasts.csv", infer_schema_length=None).filter(round=2, period=PERIODS[0])
    stored_counts = Counter(int(value) for value in forecasts["value"])
    return {
        "lost": len(log.receipts.keys() - stored_counts.keys()),
        "twice": sum(stored_count > 1 for stored_count in stored_counts.values()),
        "without a receipt": len(stored_counts.keys() - log.receipts.keys()),
        "verifies": is_verified,
    }


def compute_percentile_ms(seconds, quantile=0.95):
    return 1000 * pl.Series(seconds).quantile(quantile, "higher")


def print_table(rows):
    print("|", " | ".join(rows[0]), "|")
    print("|---" * len(rows[0]) + "|")
    for row in rows:
        cells = (f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in row.values())
        print("|", " | ".join(cells), "|")
