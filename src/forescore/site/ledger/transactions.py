"""Write transactions that exclude each other, and read transactions that block nobody."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from django.conf import settings
from django.db import connection, transaction

from forescore.site.ledger import sql

CHECKPOINT_TIMEOUT_MS = 500

# SQLite makes a blocked writer sleep and retry, which is slow and unfair. Threads queue on this lock instead.
_sqlite_write_lock = threading.Lock()


@contextmanager
def lock_record(chain_id: int) -> Iterator[None]:
    """Open a transaction in which no other writes to the record `chain_id`."""
    is_sqlite = connection.vendor == "sqlite"
    # Inside a transaction this thread holds SQLite's lock already, and waiting here could deadlock.
    with _sqlite_write_lock if is_sqlite and not connection.in_atomic_block else nullcontext(), transaction.atomic():
        if not is_sqlite:
            sql.execute("SELECT FROM ledger_chain WHERE id = %s FOR NO KEY UPDATE", chain_id)
        yield


@contextmanager
def read_consistently() -> Iterator[None]:
    """Open a read transaction with snapshot isolation."""
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "sqlite":
        connection.ensure_connection()
        write_mode, connection.transaction_mode = connection.transaction_mode, "DEFERRED"
        try:
            with transaction.atomic():
                yield
        finally:
            connection.transaction_mode = write_mode
    else:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield


def truncate_wal() -> None:
    """Empty SQLite's write-ahead log, which holds earlier copies of erased rows.

    The checkpoint blocks writers, so it does not wait for a long reader. A marker file then makes a job retry it.
    """
    if connection.vendor != "sqlite":
        return
    marker = settings.DATA_DIRECTORY.checkpoint_marker
    marker.unlink(missing_ok=True)
    with connection.cursor() as cursor:
        (busy_timeout_ms,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout={CHECKPOINT_TIMEOUT_MS}")
        was_blocked, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        cursor.execute(f"PRAGMA busy_timeout={busy_timeout_ms}")
    if was_blocked:
        marker.touch()


def retry_wal_truncation() -> None:
    if settings.DATA_DIRECTORY.checkpoint_marker.exists():
        truncate_wal()
