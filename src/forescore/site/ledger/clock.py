"""Arrival times of the requests that may write a forecast, and the watermark that they imply.

A request is pending from its last byte until its response. The watermark is the arrival time of the oldest pending
request of any server process, or the current time if there is none. Record entries are dated at the watermark, so
they stay in order whichever request commits first, and a deadline before the watermark can gain no more forecasts.
"""

import mmap
import os
import shutil
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from django.conf import settings
from django.utils import timezone

TICK = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SLOT_BYTES = 8

_arrival_time: ContextVar[datetime | None] = ContextVar("arrival_time", default=None)


class PendingRequests:
    """This process's pending requests. Other processes read the oldest arrival time from a memory-mapped file.

    Updating it needs no system call, so the event loop keeps the GIL while it timestamps a burst of requests.
    """

    def __init__(self, directory: Path) -> None:
        if os.name != "posix":  # only one process serves requests there, so any other file is stale
            shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(exist_ok=True)
        with (directory / str(os.getpid())).open("w+b", buffering=0) as file:
            file.write(bytes(_SLOT_BYTES))
            self._slot = memoryview(mmap.mmap(file.fileno(), _SLOT_BYTES)).cast("q")
        self._arrival_times: OrderedDict[object, datetime] = OrderedDict()
        self._lock = threading.Lock()

    def add_request(self, request_id: object) -> datetime:
        with self._lock:
            self._arrival_times[request_id] = timezone.now()
            self._publish_oldest()
        # Read after publishing, so that it is not before a watermark that was computed without this request.
        return timezone.now()

    def remove_request(self, request_id: object) -> None:
        with self._lock:
            del self._arrival_times[request_id]
            self._publish_oldest()

    def _publish_oldest(self) -> None:
        oldest = next(iter(self._arrival_times.values()), _EPOCH)
        self._slot[0] = (oldest - _EPOCH) // TICK


@cache
def get_pending_requests() -> PendingRequests:
    return PendingRequests(settings.DATA_DIRECTORY.arrivals)


@contextmanager
def track_arrival() -> Iterator[datetime]:
    """Timestamp a request, and hold the watermark at or before that time until the block ends."""
    request_id, pending = object(), get_pending_requests()
    arrival_time = pending.add_request(request_id)
    token = _arrival_time.set(arrival_time)
    try:
        yield arrival_time
    finally:
        _arrival_time.reset(token)
        pending.remove_request(request_id)


def get_arrival_time() -> datetime:
    """Return the time at which the current request arrived, or the current time outside `track_arrival`."""
    return _arrival_time.get() or timezone.now()


def get_watermark() -> datetime:
    """Return the time before which every forecast that arrived is committed or refused. Use it to unseal."""
    watermark = timezone.now()
    with suppress(FileNotFoundError), os.scandir(settings.DATA_DIRECTORY.arrivals) as files:
        for file in files:
            with open(file, "rb", buffering=0) as slot:  # noqa: PTH123
                content = slot.read(_SLOT_BYTES)
            if any(content) and _is_running(int(file.name)):
                watermark = min(watermark, _EPOCH + memoryview(content).cast("q")[0] * TICK)
    return watermark


def _is_running(pid: int) -> bool:
    """A process that was killed with requests pending must not hold the watermark."""
    if os.name == "posix":
        try:
            os.kill(pid, 0)
        except OSError:
            return False
    return True
