"""A simulated site that release 0.1 stored opens in this one. The files in tests/stored are never regenerated."""

import gzip
import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import forescore
from benchmarks.site_harness import traffic
from benchmarks.site_harness.server import POSTGRES_URL, TOURNAMENT_PATH, create_temporary_site

STORED = Path(__file__).parents[2] / "stored" / "site-0.1"
CREDENTIALS = json.loads((STORED / "credentials.json").read_text())
TABLES = ("forecasts", "observations", "questions", "entries")


def copy_stored_site(site):
    """On SQLite, part of the data is in the write-ahead log, as the release left it when it stopped."""
    shutil.unpack_archive(STORED / "data-directory.zip", site.data_directory)
    if POSTGRES_URL:
        import psycopg

        for path in site.data_directory.glob("site.sqlite3*"):
            path.unlink()
        with psycopg.connect(site.environment["FORESCORE_DATABASE_URL"]) as connection:
            connection.execute(gzip.decompress((STORED / "postgresql.sql.gz").read_bytes()))


def restore_stored_backup(site):
    result = site.run_command("restore", STORED / "backup.zip")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("load_site", [copy_stored_site, restore_stored_backup])
def test_stored_site_keeps_its_data_links_and_receipts(load_site):
    with create_temporary_site() as site:
        load_site(site)
        site.start_server()
        with traffic.open_connection(site) as connection:

            def get_page(path):
                status, content, _ = traffic.send_request(connection, "GET", path)
                assert status == 200, path
                return content.decode()

            assert "Round 2" in get_page(TOURNAMENT_PATH) and "Simulated" in get_page(CREDENTIALS["join_path"])
            traffic.wait_until(lambda: "Équipe 02" in get_page(f"{TOURNAMENT_PATH}leaderboard/"), 300)
            body = json.dumps(CREDENTIALS["first_request"])
            status, repeated_receipt, _ = traffic.post_forecasts(connection, CREDENTIALS["token"], "first", body)
            assert (status, json.loads(repeated_receipt)) == (200, json.loads((STORED / "receipt.json").read_text()))
            rows = [{"period": period, "value": 9.5} for period in ("2020-06", "2020-07")]
            body = json.dumps({"forecasts": [{"question": "mood", "rows": rows}]})
            status, new_receipt, _ = traffic.post_forecasts(connection, CREDENTIALS["token"], "new", body)
            assert status == 201

        site.run_action("write_export", site.directory / "unchanged")
        upgraded, expected = forescore.load(site.directory / "unchanged"), forescore.load(STORED / "export.zip")
        for name in TABLES:
            assert_frame_equal(getattr(upgraded, name), getattr(expected, name))
        # The upgrade completes the erasure of team 4, whose free-form number the release had kept.
        assert_frame_equal(upgraded.forecasters, expected.forecasters.with_columns(pl.col("size").replace(4, None)))

        site.run_action("set_deadline", 0)
        stored_receipts = [path.read_bytes() for path in STORED.glob("*receipt.json")]
        directory, is_verified = traffic.verify_export(site, [*stored_receipts, new_receipt])
        assert is_verified and {9.125, 9.5} <= set(forescore.load(directory).forecasts["value"])
