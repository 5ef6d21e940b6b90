"""Background jobs. `forescore serve` runs them in a separate process."""

import logging
import time
from collections.abc import Callable
from functools import partial

from forescore.site import storage
from forescore.site.ledger import transactions
from forescore.site.models import Tournament
from forescore.site.services import live_crowd, mail, maintenance, notices, results

RETRY_DELAY_SECONDS = 60
logger = logging.getLogger(__name__)
_failed_at: dict[str, float] = {}


def run_due_jobs() -> None:
    """Run each job once. A job with nothing to do returns quickly."""
    _run_job("reminders", notices.send_deadline_reminders)
    _run_job("mail", mail.send_queued_mail)
    _run_job("maintenance", maintenance.run_due_tasks)
    _run_job("expired uploads", storage.delete_expired_uploads)
    _run_job("checkpoint", transactions.retry_wal_truncation)
    for tournament in Tournament.objects.filter(import_started_at=None).select_related("chain"):
        _run_job(f"results of {tournament.slug}", partial(results.refresh_results, tournament))
        if tournament.show_crowd:
            _run_job(f"crowd of {tournament.slug}", partial(live_crowd.refresh_crowd, tournament))


def _run_job(name: str, job: Callable[[], None]) -> None:
    """A job that fails is skipped for RETRY_DELAY_SECONDS, and does not stop the others."""
    if name in _failed_at and time.monotonic() - _failed_at[name] < RETRY_DELAY_SECONDS:
        return
    try:
        job()
    except Exception:
        _failed_at[name] = time.monotonic()
        logger.exception("The job %r failed, and will be retried in %s seconds", name, RETRY_DELAY_SECONDS)
