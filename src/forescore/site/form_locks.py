"""Serialize the saves of one form, so that none passes its stale-form check while another is being stored.

The record's write lock would do this too, but a view that held it while it validates would delay forecasts.
"""

import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

BASELINE_FIELD = "baseline"  # posted by each form that is checked for staleness
LOCK_COUNT = 64

_thread_locks = [threading.Lock() for _ in range(LOCK_COUNT)]


@contextmanager
def lock_form(path: str) -> Iterator[None]:
    """Exclude the other threads and server processes that lock the URL `path`. Not reentrant."""
    index = zlib.crc32(path.encode()) % LOCK_COUNT
    directory = settings.DATA_DIRECTORY.form_locks
    directory.mkdir(exist_ok=True)
    with _thread_locks[index], (directory / str(index)).open("ab") as file:
        if sys.platform != "win32":  # only one process serves requests there
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield
