"""Load and failure scenarios. Each takes a seeded site, and returns the traffic log and its audit."""

import json
import random
import resource
import time
from datetime import datetime

from .traffic import audit_submissions, generate_traffic, wait_until


def run_steady_load(site, duration_seconds, process_count):
    site.start_server(process_count)
    with generate_traffic(site, reader_count=2) as log:
        time.sleep(duration_seconds)
    return _close_and_audit(site, log)


def run_kills(site, kill_count, process_count=1):
    """Send SIGKILL to every process of the server `kill_count` times, each under load."""
    generator = random.Random(0)
    site.start_server(process_count)
    with generate_traffic(site) as log:
        for _ in range(kill_count):
            _wait_for_receipts(log, len(site.tokens))
            time.sleep(generator.uniform(0, 0.3))
            site.kill_server()
            site.start_server(process_count)
    return _close_and_audit(site, log)


def run_full_disk(site):
    """Simulate a full disk by a limit on the size of the server's files, and then lift the limit."""

    def set_file_size_limit(size):
        for pid in site.list_pids():
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    site.start_server()
    with generate_traffic(site) as log:
        wait_until(lambda: log.receipts)
        set_file_size_limit((site.data_directory / "site.sqlite3-wal").stat().st_size)
        wait_until(lambda: len(log.refusals) >= 2 * len(site.tokens))
        set_file_size_limit(resource.RLIM_INFINITY)
        _wait_for_receipts(log, 2 * len(site.tokens))
    return _close_and_audit(site, log)


def run_deadline(site, process_count=1):
    site.start_server(process_count)
    with generate_traffic(site) as log:
        wait_until(lambda: log.receipts)
        deadline = datetime.fromisoformat(site.run_action("set_deadline", 2))
        wait_until(lambda: len(log.refusals) >= 2 * len(site.tokens))
    times = [datetime.fromisoformat(json.loads(receipt)["at"]) for receipt in log.receipts.values()]
    log.margin_seconds = (deadline - max(times)).total_seconds()
    return log, audit_submissions(site, log) | {"late": sum(time >= deadline for time in times)}


def _wait_for_receipts(log, additional_count):
    target_count = len(log.receipts) + additional_count
    wait_until(lambda: len(log.receipts) > target_count)


def _close_and_audit(site, log):
    site.run_action("set_deadline", 0)
    return log, audit_submissions(site, log)
