"""The deadline rush: 100 submissions a second of 100 questions each, until half a second before the deadline.

Meanwhile an organiser opens an update round for 2,000 teams in another tournament, and /health is polled.
The server runs on loopback, on SQLite, and syncs every commit.

python benchmarks/site_rush.py [--seconds 10] [--rate 100] [--teams 2000]
"""

import argparse
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import polars as pl
from site_harness import traffic
from site_harness.server import create_temporary_site

QUESTION_COUNT, ACCOUNT_COUNT = 100, 300
MAX_SUBMISSIONS = 3_000  # each has a thread and a connection while it waits
SETUP_SECONDS, MARGIN_SECONDS = 15, 0.5


def encode_submission(generator):
    rows = ([{"probability": generator.randint(1, 99) / 100}] for _ in range(QUESTION_COUNT))
    return json.dumps({"forecasts": [{"question": f"q{i}", "rows": row} for i, row in enumerate(rows)]}).encode()


def post_submission(site, token, key, body):
    with traffic.open_connection(site) as connection:
        return traffic.post_forecasts(connection, token, key, body)


def poll_health(site, is_finished):
    """Return the latency of each response from /health, or infinity for an error."""
    latencies = []
    with traffic.open_connection(site) as connection:
        while not is_finished():
            status, _, latency = traffic.send_request(connection, "GET", "/health")
            latencies.append(latency if status == 200 else float("inf"))
            time.sleep(0.1)
    return latencies


def run_rush(site, submission_count, rate, team_count):
    tokens = site.run_action("seed_rush", min(ACCOUNT_COUNT, submission_count), QUESTION_COUNT, team_count)
    generator = random.Random(0)
    bodies = [encode_submission(generator) for _ in range(submission_count + 1)]
    site.start_server()
    warm_up = post_submission(site, tokens[0], "warm-up", bodies.pop())
    duration = submission_count / rate + MARGIN_SECONDS
    deadline = datetime.fromisoformat(site.run_action("set_deadline", SETUP_SECONDS + duration)).timestamp()
    start_time, futures = deadline - duration, []
    with ThreadPoolExecutor(submission_count + 2) as executor:
        opening = executor.submit(site.run_action, "open_update_round", start_time)
        time.sleep(max(0, start_time - time.time()))
        initial_cpu_seconds = site.measure_cpu_seconds()
        health = executor.submit(
            poll_health, site, lambda: len(futures) == submission_count and all(f.done() for f in futures)
        )
        # Requests are sent on schedule, whether or not earlier ones have been answered.
        for index, body in enumerate(bodies):
            time.sleep(max(0, start_time + index / rate - time.time()))
            futures.append(executor.submit(post_submission, site, tokens[index % len(tokens)], index, body))
        responses = [future.result() for future in futures]
        elapsed_seconds, cpu_seconds = time.time() - start_time, site.measure_cpu_seconds() - initial_cpu_seconds
    receipts = [content for status, content, _ in responses if status == 201]
    time.sleep(max(0, deadline - time.time()))
    directory, is_verified = traffic.verify_export(site, [warm_up[1], *receipts])
    stored_count = pl.read_csv(directory / "forecasts.csv").height // QUESTION_COUNT - 1
    return {
        "Sent": submission_count,
        "Refused": submission_count - len(receipts),
        "Stored": stored_count,
        "Accepted a second": len(receipts) / elapsed_seconds,
        "95th percentile (ms)": traffic.compute_percentile_ms([latency for *_, latency in responses]),
        "Server CPU each (ms)": f"{1000 * cpu_seconds / submission_count:.1f}",
        "Slowest /health (ms)": 1000 * max(health.result()),
        "Carried over": f"{opening.result()['carried_count']:,} in {opening.result()['seconds']:.1f} s",
        "Verifies": is_verified,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--rate", type=float, default=100, help="submissions a second")
    parser.add_argument("--teams", type=int, default=2_000, help="in the update round")
    options = parser.parse_args()
    count = round(options.seconds * options.rate)
    if not (0 < count <= MAX_SUBMISSIONS and 0 < options.seconds <= 60 and 0 < options.teams <= 10_000):
        parser.error(f"The limits are {MAX_SUBMISSIONS:,} submissions, 60 seconds and 10,000 teams.")
    with create_temporary_site(postgres_url="") as temporary_site:
        traffic.print_table([run_rush(temporary_site, count, options.rate, options.teams)])
