"""Commands keep their inputs and existing permissions, and fail cleanly when the machine gets in the way."""

import errno
import os
import signal
import stat
import subprocess
import sys
import threading
import time
import warnings

import pytest

import forescore
from forescore import files, parallel
from forescore.cli.output import print_warnings_as_notes
from tests.factories import capture_input_error

TABLE = "forecaster,question,value,observed\na,q,1,2\nb,q,3,2\nc,q,4,2\n"


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """A working directory with the table `source.csv`, and the same tournament saved as `source`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "source.csv").write_text(TABLE)
    forescore.save(forescore.load("source.csv"), "source")
    return tmp_path


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    "command",
    [
        "score source.csv -o source.csv",
        "score source.csv -o link.csv",
        "score source -o source/../source/forecasts.csv",
        "score source -o source/Entries.parquet",
        "score source -o questions-elsewhere.csv",
        "aggregate source -o source/forecasts.csv",
        "leaderboard source -o source/observations.csv",
        "report source -o source/tournament.toml",
        "agreement source.csv -o source.csv",
        "indicator source/forecasts.csv value --lexicon source.csv -o source.csv",
    ],
)
def test_command_refuses_to_overwrite_its_input(cli, directory, command):
    (directory / "link.csv").symlink_to("source.csv")
    (directory / "source/questions.csv").rename("questions-elsewhere.csv")
    (directory / "source/questions.csv").symlink_to("../questions-elsewhere.csv")
    before = read_files(directory)
    result = cli(*command.split())
    assert (result.code, "Cannot write" in result.err) == (2, True)
    assert read_files(directory) == before


def test_results_may_be_written_beside_the_tournament_tables(cli, directory):
    assert [cli("score", "source", "-o", "source/scores.csv").code for _ in range(2)] == [0, 0]


def test_output_file_keeps_its_permissions(cli, directory):
    (directory / "scores.csv").touch(mode=0o600)
    assert cli("score", "source", "-o", "scores.csv").code == 0
    assert get_mode(directory / "scores.csv") == 0o600
    assert "mae" in (directory / "scores.csv").read_text()


@pytest.mark.parametrize("destination", [".", "../empty"])
def test_import_fills_an_empty_directory_in_place(cli, directory, monkeypatch, destination):
    empty = directory / "empty"
    empty.mkdir(mode=0o700)
    (empty / "lost+found").mkdir()
    monkeypatch.chdir(empty)
    assert cli("import", "long", directory / "source.csv", destination).code == 0
    assert get_mode(empty) == 0o700
    assert forescore.load(".") == forescore.load(directory / "source")
    assert "already exists" in cli("import", "long", directory / "source.csv", destination).err


def test_failed_write_leaves_an_existing_directory_empty(tmp_path):
    def write():
        with files.stage_output(tmp_path) as staged_path:
            staged_path.mkdir()
            (staged_path / "forecasts.csv").write_text(TABLE)
            raise OSError(errno.ENOSPC, "No space left on device")

    assert "No space left" in str(capture_input_error(write))
    assert not list(tmp_path.iterdir())


def test_output_does_not_replace_a_special_file(cli, directory):
    os.mkfifo("pipe.csv")
    assert "not a regular file" in cli("score", "source", "-o", "pipe.csv").err
    assert (directory / "pipe.csv").is_fifo()


FULL_DISK_SCRIPT = """
import resource, signal, sys
from forescore.cli import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))
for arguments in (["-o", "out.csv"], ["-o", "out.parquet"], ["-o", "out.xlsx"], []):
    try:
        main(["score", "source", *arguments])
    except SystemExit as stop:
        print("status", stop.code, file=sys.stderr)
"""


def test_full_disk_gives_an_error_and_no_partial_file(directory):
    with (directory / "stdout.txt").open("w") as stdout:
        command = [sys.executable, "-B", "-c", FULL_DISK_SCRIPT]
        stderr = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=True).stderr
    assert (stderr.count("status 2"), stderr.count("Error: "), stderr.count("File too large")) == (4, 4, 4), stderr
    assert sorted(path.name for path in directory.iterdir()) == ["source", "source.csv", "stdout.txt"]


def test_kernel_runs_without_a_cache_directory():
    from forescore.jit import compile_kernel

    # numba has no cache location for a function without a source file, as on a read-only installation.
    increment = eval(compile("lambda x: x + 1", "<no file>", "eval"))
    assert compile_kernel()(increment)(1) == 2


def test_interrupt_cancels_running_items(request):
    # A process that a shell starts in the background ignores SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    stopped = threading.Event()

    def run_until_cancelled(_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        deadline = time.monotonic() + 30
        try:
            while time.monotonic() < deadline:
                parallel.report_steps()
                time.sleep(0.01)
        finally:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        parallel.map_items(run_until_cancelled, [0], "Waiting", total_steps=1)
    assert stopped.wait(timeout=5)


def test_library_warnings_are_printed_once_as_notes(capsys):
    with print_warnings_as_notes():
        for _ in range(2):
            warnings.warn("Rows by \x1b[31m are left out.", stacklevel=1)
    assert capsys.readouterr().err == "Note: Rows by  [31m are left out.\n"
