"""Fifty clients submit continuously while the leaderboard is read. Each forecast is ten numbers.

For PostgreSQL too:
pg_virtualenv -t -o fsync=on env FORESCORE_TEST_DATABASE_URL=postgresql:///postgres python benchmarks/site_load.py
"""

import sys

from site_harness import scenarios
from site_harness.server import POSTGRES_URL, create_temporary_site
from site_harness.traffic import compute_percentile_ms, print_table

DURATION_SECONDS = min(float(sys.argv[1]), 60) if len(sys.argv) > 1 else 15


def measure_load(name, postgres_url, process_count):
    with create_temporary_site(postgres_url) as site:
        site.seed_tournament(team_count=200, question_count=2, account_count=50)
        log, audit = scenarios.run_steady_load(site, DURATION_SECONDS, process_count)
    return {
        "Database": name,
        "Processes": process_count,
        "Accepted a second": len(log.receipts) / log.elapsed_seconds,
        "95th percentile (ms)": compute_percentile_ms(log.latencies),
        "Refused": len(log.refusals) + log.retry_counts.total(),
        "Leaderboards read": log.read_statuses.count(200),
        **{column.capitalize(): value for column, value in audit.items()},
    }


configurations = [("SQLite", "", 1), *([("PostgreSQL", POSTGRES_URL, 2)] if POSTGRES_URL else [])]
print_table([measure_load(*configuration) for configuration in configurations])
