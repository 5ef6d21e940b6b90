"""Fifty clients submit continuously while the server is killed, runs out of disk space, or reaches the deadline."""

import sys
from collections import Counter

from site_harness import scenarios
from site_harness.server import create_temporary_site
from site_harness.traffic import print_table

KILL_COUNT = min(int(sys.argv[1]), 100) if len(sys.argv) > 1 else 20


def measure_scenario(name, run_scenario):
    with create_temporary_site(postgres_url="") as site:
        site.seed_tournament(team_count=200, question_count=2, account_count=50)
        log, audit = run_scenario(site)
    refusals = ", ".join(f"{count} with {status}" for status, count in Counter(log.refusals.values()).items())
    margin = "" if log.margin_seconds is None else f" (last accepted {log.margin_seconds * 1000:.1f} ms before)"
    return {
        "Trial": name + margin,
        "Acknowledged": len(log.receipts),
        "Of them on a retry": log.recovered_count,
        "Refused": refusals or 0,
        **{column.capitalize(): value for column, value in (audit | {"late": audit.get("late", "–")}).items()},
    }


print_table(
    [
        measure_scenario(f"SIGKILL, {KILL_COUNT} times", lambda site: scenarios.run_kills(site, KILL_COUNT)),
        measure_scenario("No room to write", scenarios.run_full_disk),
        measure_scenario("Deadline", scenarios.run_deadline),
    ]
)
