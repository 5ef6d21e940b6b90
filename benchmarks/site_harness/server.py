"""`forescore serve` in a temporary directory. FORESCORE_TEST_DATABASE_URL names a PostgreSQL server to use."""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

POSTGRES_URL = os.environ.get("FORESCORE_TEST_DATABASE_URL", "")
TOURNAMENT_PATH = "/t/simulated/"
START_TIMEOUT_SECONDS = 120


class SiteProcess:
    def __init__(self, directory, database_url=""):
        self.directory, self.data_directory, self.port, self.process = directory, directory / "data", 0, None
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FORESCORE_")}
        self.environment = inherited | {
            "FORESCORE_DATA": str(self.data_directory),
            "FORESCORE_DATABASE_URL": database_url,
        }

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def run_action(self, action, *arguments):
        """Run the function `action` of control.py, and return its result."""
        script = Path(__file__).with_name("control.py")
        command = [sys.executable, script, self.data_directory, action, *map(str, arguments)]
        result = subprocess.run(command, env=self.environment, stdout=subprocess.PIPE, check=True, timeout=1200)
        return json.loads(result.stdout)

    def seed_tournament(self, team_count, question_count, account_count):
        credentials = self.run_action("seed_series", team_count, question_count, account_count)
        self.tokens, self.session = credentials["tokens"], credentials["session"]

    def run_command(self, *arguments):
        command = [sys.executable, "-m", "forescore", *map(str, arguments)]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=300)

    def start_server(self, process_count=1, *options, stderr=None):
        """Return once the server prints that it is running. A restart uses the same port."""
        command = [sys.executable, "-m", "forescore", "serve", f"--port={self.port}", f"--processes={process_count}"]
        self.process = subprocess.Popen(
            [*command, *options],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            start_new_session=True,
        )
        watchdog = threading.Timer(START_TIMEOUT_SECONDS, self.send_signal, [signal.SIGKILL])
        watchdog.start()
        line = self.process.stdout.readline()
        watchdog.cancel()
        self.port = int(re.search(r"127\.0\.0\.1:(\d+)", line)[1])

    def send_signal(self, signal_number):
        """Signal the server's process group, which holds no other process."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal_number)

    def kill_server(self):
        if self.process:
            self.send_signal(signal.SIGKILL)
            self.process.communicate()
            self.process = None

    def list_pids(self):
        result = subprocess.run(["pgrep", "-g", str(self.process.pid)], capture_output=True, text=True)
        return [int(pid) for pid in result.stdout.split()]

    def measure_cpu_seconds(self):
        """Return the CPU time of the server's processes, except that of the jobs, which has a lower priority."""
        tick_count, priority = 0, os.getpriority(os.PRIO_PROCESS, self.process.pid)
        for pid in self.list_pids():
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            if os.getpriority(os.PRIO_PROCESS, pid) == priority:
                tick_count += int(fields[11]) + int(fields[12])
        return tick_count / os.sysconf("SC_CLK_TCK")


@contextmanager
def create_temporary_database(server_url):
    if not server_url:
        yield ""
        return
    import psycopg

    name = f"harness_{secrets.token_hex(6)}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            parts = urlsplit(server_url)
            yield f"{parts.scheme}://{parts.netloc}/{name}?{parts.query}"
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def create_temporary_site(postgres_url=POSTGRES_URL):
    with TemporaryDirectory(prefix="forescore-harness-") as directory, create_temporary_database(postgres_url) as url:
        site = SiteProcess(Path(directory), url)
        try:
            yield site
        finally:
            site.kill_server()
