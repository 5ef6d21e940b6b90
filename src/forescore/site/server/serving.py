"""Start the site: prepare its data, then run the web server and the background jobs."""

import ipaddress
import multiprocessing
import shutil
import socket
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from forescore.errors import InputError
from forescore.site.server import bootstrap, processes
from forescore.site.server.data_directory import DataDirectory

SHUTDOWN_TIMEOUT_SECONDS = 20


def run_server(
    data: Path, host: str, port: int, url: str | None, database_url: str | None, workers: int, demo: bool
) -> None:
    address, port = _check_address(host, port)
    if address.is_unspecified and not url:
        message = f"With --host {host}, the site cannot tell which address to put in its links."
        raise InputError(message, f"Give the one that people will type, as in --url http://192.0.2.7:{port}")
    directory = DataDirectory(data)
    if directory.postgres_marker.exists() and not database_url:
        message = f"The site in {data} runs on PostgreSQL, and would start empty without it."
        raise InputError(message, "Give --database-url, or set FORESCORE_DATABASE_URL.")
    directory.initialize()
    bootstrap.configure_django(directory, database_url, url or f"http://{f'[{host}]' if ':' in host else host}:{port}")
    with _lock_data_directory(directory):
        with bootstrap.translate_database_errors():
            bootstrap.apply_migrations()
            bootstrap.check_signing_key(directory)
            if database_url:
                directory.postgres_marker.touch()
            lines = _build_startup_lines(directory, demo)
        if not address.is_loopback and not settings.HTTPS:
            lines.append("Passwords and forecasts travel unencrypted. Put an HTTPS proxy in front of the site.")
        # A forked child would inherit polars' thread pool without its threads.
        multiprocessing.set_start_method("spawn", force=True)
        probe_host = ("127.0.0.1" if address.version == 4 else "::1") if address.is_unspecified else str(address)
        threading.Thread(target=_print_when_listening, args=[(probe_host, port), lines], daemon=True).start()
        shutil.rmtree(directory.arrivals, ignore_errors=True)
        server = Granian(
            "forescore.site.server.processes:create_application",
            factory=True,
            address=str(address),
            port=port,
            interface=Interfaces.ASGINL,
            http=HTTPModes.http1,
            websockets=False,
            workers=workers,
            backlog=4096,
            respawn_failed_workers=True,
            workers_kill_timeout=SHUTDOWN_TIMEOUT_SECONDS,
            log_level=LogLevels.error,
        )
        try:
            with processes.supervise_jobs():
                server.serve()
        finally:
            if not database_url:
                _merge_wal(directory.database)


def check_deployment(data: Path, url: str | None, database_url: str | None) -> None:
    """Run Django's checks for a public site, with these settings."""
    from django.core.management.base import SystemCheckError

    directory = DataDirectory(data)
    directory.initialize()
    bootstrap.configure_django(directory, database_url, url)
    try:
        with bootstrap.translate_database_errors():
            call_command("check", deploy=True, fail_level="WARNING", databases=["default"])
    except SystemCheckError as error:
        raise InputError(str(error).strip(), "\nA public site needs a --url that starts with https://.") from error


def _merge_wal(database: Path) -> None:
    """Checkpoint the write-ahead log, so that the database file of a stopped site is complete by itself."""
    with closing(sqlite3.connect(database, timeout=SHUTDOWN_TIMEOUT_SECONDS)) as connection:
        connection.executescript("PRAGMA fullfsync=ON; PRAGMA wal_checkpoint(TRUNCATE)")


def _build_startup_lines(directory: DataDirectory, demo: bool) -> list[str]:
    from forescore.site.services.accounts import get_first_organiser_path

    lines = [f"Forescore is running at {settings.SITE_URL} with its data in {directory.path}. Ctrl+C stops it."]
    if demo:
        from forescore.site.demo import load_demo

        lines += load_demo()
    if path := get_first_organiser_path():
        lines.append(f"Create the first organiser with this link, which works once:\n  {settings.SITE_URL}{path}")
    return lines


def _check_address(host: str, port: int) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    """Bind the port once and release it: granian would share a port in use rather than fail."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            address, port = probe.getsockname()[:2]
    except OSError as error:
        message = f"Cannot listen on {host}, port {port}: {(error.strerror or '').partition(' (')[0]}."
        raise InputError(message, "Choose another --port or --host.") from error
    return ipaddress.ip_address(address), port


@contextmanager
def _lock_data_directory(directory: DataDirectory) -> Iterator[None]:
    """Two servers on one directory would each send every mail. SQLite's lock ends with its process."""
    with closing(sqlite3.connect(directory.path / "serving.lock", timeout=0, isolation_level=None)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            message = f"Cannot lock {directory.path} ({error}): is another server using it?"
            raise InputError(message, "Stop that one, or give --data another directory.") from error
        yield


def _print_when_listening(address: tuple[str, int], lines: list[str]) -> None:
    """Print the links once they work."""
    while True:
        with suppress(OSError), socket.create_connection(address, timeout=1):
            print(*lines, sep="\n", flush=True)
            return
        time.sleep(0.05)
