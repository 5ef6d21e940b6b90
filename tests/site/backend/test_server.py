"""`forescore serve` as a real process, on the kind of database that the other tests use."""

import json
import os
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from types import SimpleNamespace
from urllib.request import urlopen

import pytest

from benchmarks.site_harness import scenarios, traffic
from benchmarks.site_harness.server import POSTGRES_URL, TOURNAMENT_PATH, SiteProcess, create_temporary_site
from forescore.errors import InputError
from forescore.site.server import connection_settings
from forescore.site.server.data_directory import DataDirectory
from forescore.site.server.gateway import THREAD_COUNTS
from tests.manual import run_commands

CLEAN_AUDIT = {"lost": 0, "twice": 0, "without a receipt": 0, "verifies": True}


@pytest.fixture(scope="module")
def seeded_site(tmp_path_factory):
    """Has a `backup`, made once on SQLite: restoring it is faster than seeding."""
    with create_temporary_site(postgres_url="") as site:
        site.seed_tournament(team_count=8, question_count=2, account_count=8)
        site.backup = tmp_path_factory.mktemp("seeded") / "backup.zip"
        assert site.run_command("backup", site.backup).returncode == 0
    return site


@pytest.fixture
def restore_site(seeded_site):
    with ExitStack() as stack:

        def restore_backup(postgres_url=POSTGRES_URL, backup=seeded_site.backup):
            site = stack.enter_context(create_temporary_site(postgres_url))
            result = site.run_command("restore", backup)
            assert result.returncode == 0, result.stderr
            site.tokens = seeded_site.tokens
            return site

        yield restore_backup


def submit_forecast(site, submission_id):
    token, body = site.tokens[submission_id % len(site.tokens)], traffic.encode_submission(submission_id)
    with traffic.open_connection(site) as connection:
        return traffic.post_forecasts(connection, token, submission_id, body)[:2]


def send_request(site, method, path, body=None, headers=None):
    with traffic.open_connection(site) as connection:
        return traffic.send_request(connection, method, path, body, headers)[:2]


@contextmanager
def hold_write_lock(site):
    if database_url := site.environment["FORESCORE_DATABASE_URL"]:
        import psycopg

        with psycopg.connect(database_url) as connection:
            connection.execute("SELECT FROM ledger_chain FOR UPDATE")
            yield
    else:
        with closing(sqlite3.connect(site.data_directory / "site.sqlite3", timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


def test_documented_backup_and_restore_commands_run_beside_lost_and_found(restore_site):
    site = restore_site(postgres_url="")
    mount_point = site.directory / "restored"
    (mount_point / "lost+found").mkdir(parents=True)
    mount_point.chmod(0o750)

    def run_cli(*arguments):
        result = site.run_command(*arguments)
        return SimpleNamespace(code=result.returncode, out=result.stdout, err=result.stderr)

    replacements = {
        "site-2030-01-31.zip": site.directory / "site.zip",
        "/var/lib/forescore/data": site.data_directory,
        "/var/lib/forescore/restored": mount_point,
    }
    run_commands(run_cli, "deployment.md", "backup", "restore", replacements=replacements)
    assert (mount_point / "signing.key").read_bytes() == (site.data_directory / "signing.key").read_bytes()
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [mount_point, *mount_point.iterdir()]}
    assert modes.pop("lost+found")
    assert modes == {"restored": 0o750} | dict.fromkeys(["secret.key", "signing.key", "site.sqlite3"], 0o600)


def test_first_start_creates_a_private_directory_and_guards_its_port_and_key():
    with create_temporary_site() as site:
        site.start_server()
        assert "first organiser" in site.process.stdout.readline()
        link = site.process.stdout.readline().strip()
        with urlopen(link) as page, urlopen(f"{site.url}/health") as health:
            assert (page.status, json.load(health)) == (200, {"status": "ok"})
        paths = [site.data_directory, *site.data_directory.rglob("*")]
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths} == {0}
        assert "Cannot listen" in site.run_command("serve", f"--port={site.port}").stderr
        assert "another server" in site.run_command("serve", "--port=0").stderr
        # The child processes hold this pipe open, so reading returns only when they have exited too.
        os.kill(site.process.pid, signal.SIGKILL)
        site.process.communicate(timeout=120)
        site.process = None
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", site.port))
        (site.data_directory / "signing.key").unlink()
        assert "not the key that signed" in site.run_command("serve", "--port=0").stderr


def test_kill_loses_and_duplicates_no_acknowledged_forecast(restore_site):
    log, audit = scenarios.run_kills(restore_site(), kill_count=2)
    assert audit == CLEAN_AUDIT
    assert log.retry_counts[0] and not log.refusals


def test_full_disk_gives_an_error_and_no_receipt(restore_site):
    log, audit = scenarios.run_full_disk(restore_site(postgres_url=""))
    assert (audit, set(log.refusals.values())) == (CLEAN_AUDIT, {503})


def test_two_processes_share_one_chain_and_one_deadline(restore_site):
    log, audit = scenarios.run_deadline(restore_site(), process_count=2)
    assert (audit, set(log.refusals.values())) == (CLEAN_AUDIT | {"late": 0}, {409})


def test_forecasts_queued_across_the_deadline_are_accepted(restore_site):
    site = restore_site()
    site.start_server()
    first_status, first_receipt = submit_forecast(site, 0)
    deadline = datetime.fromisoformat(site.run_action("set_deadline", 6)).timestamp()
    submission_ids = range(1, 5 * THREAD_COUNTS["forecasts"])
    with ThreadPoolExecutor(len(submission_ids) + 1) as executor:
        with hold_write_lock(site):
            futures = {index: executor.submit(submit_forecast, site, index) for index in submission_ids}
            time.sleep(deadline - time.time() + 0.5)
            late_future = executor.submit(submit_forecast, site, 999)
            assert send_request(site, "GET", "/health")[0] == send_request(site, "GET", TOURNAMENT_PATH)[0] == 200
            assert not any(future.done() for future in futures.values())
        assert {first_status, *(future.result()[0] for future in futures.values())} == {201}
        assert late_future.result()[0] == 409
    receipts = {0: first_receipt} | {index: future.result()[1] for index, future in futures.items()}
    assert traffic.audit_submissions(site, traffic.TrafficLog(receipts)) == CLEAN_AUDIT


def test_server_survives_stalled_uploads_logs_no_secret_and_stops_with_a_complete_database(restore_site):
    site = restore_site(postgres_url="")
    log_path = site.directory / "server.log"
    with log_path.open("w") as log_file:
        site.start_server(stderr=log_file)
    with ExitStack() as stack:
        for path in ["/login/", "/api/v1/tournaments/simulated/forecasts"] * sum(THREAD_COUNTS.values()):
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", site.port)))
            stalled.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\nx".encode())
        assert send_request(site, "GET", "/health")[0] == send_request(site, "GET", "/login/")[0] == 200
        # An iterable body is sent with chunked encoding.
        body = traffic.encode_submission(7)
        headers = {"Authorization": f"Bearer {site.tokens[0]}", "Content-Type": "application/json"}
        path = "/api/v1/tournaments/simulated/forecasts"
        assert send_request(site, "POST", path, iter([body[:9], body[9:]]), headers)[0] == 201
    secret = "0123456789abcdef" * 2
    prefixes = ["/start/", "/invitation/", "/reset/MQ/", f"{TOURNAMENT_PATH}join/", f"{TOURNAMENT_PATH}study/"]
    assert {send_request(site, "POST", f"{prefix}{secret}/")[0] for prefix in prefixes} == {403}
    os.kill(site.process.pid, signal.SIGTERM)
    assert site.process.wait(120) == 0
    assert log_path.read_text().count("[redacted]") == len(prefixes) and secret not in log_path.read_text()
    copy = site.directory / "copy.sqlite3"
    copy.write_bytes((site.data_directory / "site.sqlite3").read_bytes())
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("SELECT count(*) FROM site_submission WHERE source = 'api'").fetchone() == (1,)


def test_backup_under_load_holds_every_earlier_acknowledged_forecast(restore_site):
    site = restore_site()
    backup = site.directory / "backup.zip"
    site.start_server()
    with traffic.generate_traffic(site, reader_count=0) as log:
        traffic.wait_until(lambda: len(log.receipts) > 20)
        earlier_receipts = dict(log.receipts)
        assert site.run_command("backup", backup).returncode == 0
    assert not log.refusals
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "exists already" in site.run_command("backup", backup).stderr
    assert "is not empty" in site.run_command("restore", backup).stderr
    site.send_signal(signal.SIGINT)
    assert site.process.wait(120) == 0
    restored_site, log.receipts = restore_site(postgres_url="", backup=backup), earlier_receipts
    restored_site.run_action("set_deadline", 0)
    audit = traffic.audit_submissions(restored_site, log)
    assert (audit["lost"], audit["twice"], audit["verifies"]) == (0, 0, True)


def test_restore_of_a_truncated_backup_creates_nothing(seeded_site, tmp_path):
    site = SiteProcess(tmp_path)
    (tmp_path / "truncated.zip").write_bytes(seeded_site.backup.read_bytes()[:-100])
    result = site.run_command("restore", tmp_path / "truncated.zip")
    assert (result.returncode, "not a whole backup" in result.stderr, site.data_directory.exists()) == (2, True, False)


def test_deployment_check_passes_only_with_https():
    with create_temporary_site() as site:
        assert "no issues" in site.run_command("serve", "--check", "--url=https://forecasts.example.org").stdout
        result = site.run_command("serve", "--check")
        assert (result.returncode, "SESSION_COOKIE_SECURE" in result.stderr) == (2, True)


def test_schemathesis_finds_no_server_error(restore_site):
    site = restore_site()
    site.start_server()
    (site.directory / "schemathesis.toml").write_text('[parameters]\n"path.slug" = "simulated"\n')
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance,content_type_conformance"
    options = [f"--checks={checks}", "--max-examples=15", "--seed=1", "--phases=examples,coverage,fuzzing"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{site.url}/api/v1/openapi.json", *options]
    command += ["-H", f"Authorization: Bearer {site.tokens[0]}"]
    result = subprocess.run(command, cwd=site.directory, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout
    assert "Tested: 10" in result.stdout


def test_postgresql_site_refuses_to_start_without_its_url(tmp_path, cli):
    DataDirectory(tmp_path).initialize()
    DataDirectory(tmp_path).postgres_marker.touch()
    assert "would start empty" in cli("serve", "--data", tmp_path, "--port", 0).err
    assert "give --database-url" in cli("backup", tmp_path / "backup.zip", "--data", tmp_path).err


def test_initialize_refuses_a_directory_with_other_files(tmp_path):
    (tmp_path / "thesis.docx").touch()
    with pytest.raises(InputError, match="holds other files"):
        DataDirectory(tmp_path).initialize()


@pytest.mark.parametrize(
    ("typed", "expected"), [("p%2Fw", "p/w"), *((text, text) for text in ("p#w", "25#w", "p/w", "p?w", "p@w", "p:[w"))]
)
def test_urls_keep_special_characters_in_passwords(typed, expected):
    mail = connection_settings.build_mail_settings(f"smtps://me%40example.org:{typed}@mail.example.org")
    values = [mail[f"EMAIL_{name}"] for name in ("HOST", "HOST_USER", "HOST_PASSWORD", "PORT", "USE_SSL")]
    assert values == ["mail.example.org", "me@example.org", expected, 465, True]
    database = connection_settings.build_database_settings(f"postgresql://me:{typed}@db.example.org/site", None)
    assert [database[name] for name in ("HOST", "PASSWORD", "NAME")] == ["db.example.org", expected, "site"]


@pytest.mark.parametrize(
    ("parse_url", "url"),
    [
        (connection_settings.parse_site_host, "example.org"),
        (connection_settings.parse_site_host, "https://example.org/site"),
        (connection_settings.build_mail_settings, "example.org"),
        (connection_settings.build_mail_settings, "smtp://example.org:port"),
    ],
)
def test_malformed_urls_are_refused(parse_url, url):
    with pytest.raises(InputError):
        parse_url(url)
