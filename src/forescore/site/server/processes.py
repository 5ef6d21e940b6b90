"""Entry points of the server's child processes: the web application, and the background jobs."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import django

JOB_INTERVAL_SECONDS, RESTART_DELAY_SECONDS = 0.5, 10
GIL_SWITCH_INTERVAL_SECONDS = 0.001
GC_THRESHOLD = 10_000  # above the number of objects that a large submission allocates and frees


def create_application() -> Callable:
    from django.core.wsgi import get_wsgi_application
    from django.urls import get_resolver

    from forescore.site.ledger import clock
    from forescore.site.server.gateway import Gateway

    _exit_with_parent()
    gateway = Gateway(get_wsgi_application())
    get_resolver().reverse_dict  # noqa: B018  Imports every view now, rather than in the first request.
    clock.get_pending_requests()
    # The event loop must get the GIL promptly to timestamp a request: switch often, and keep collections short.
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    return gateway


def run_jobs() -> None:
    """Run analyses and send mail at low priority, so that they never delay a submission."""
    _exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(10)
    django.setup()
    from django.db import close_old_connections

    from forescore.site.jobs import run_due_jobs

    while True:
        try:
            run_due_jobs()
            time.sleep(JOB_INTERVAL_SECONDS)
        except Exception:
            logging.getLogger(__name__).exception("A background job failed, and will be retried")
            time.sleep(RESTART_DELAY_SECONDS)
        close_old_connections()


@contextmanager
def supervise_jobs() -> Iterator[None]:
    """Run the jobs' process until the block ends. Restart it if it dies, as when an analysis runs out of memory."""
    stopped = threading.Event()

    def restart_until_stopped() -> None:
        while not stopped.is_set():
            process = multiprocessing.Process(target=run_jobs, name="jobs", daemon=True)
            process.start()
            while process.is_alive() and not stopped.wait(JOB_INTERVAL_SECONDS):
                pass
            process.kill()
            process.join()
            stopped.wait(RESTART_DELAY_SECONDS)

    supervisor = threading.Thread(target=restart_until_stopped, daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopped.set()
        supervisor.join()


def _exit_with_parent() -> None:
    """A killed server must not leave children that hold its port."""

    def wait_for_parent(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    if parent := multiprocessing.parent_process():
        threading.Thread(target=wait_for_parent, args=[parent], daemon=True).start()
