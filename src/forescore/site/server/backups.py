"""A backup is one zip: the two keys, and the database as a SQLite file whichever kind the site runs on."""

import json
import shutil
import sqlite3
import zlib
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from django.apps import apps
from django.core.management.color import no_style
from django.db import connections, transaction

from forescore import __version__
from forescore.errors import InputError
from forescore.files import is_empty_directory, stage_output
from forescore.progress import track_progress
from forescore.site.server import bootstrap, connection_settings
from forescore.site.server.data_directory import DataDirectory, sync_file

FORMAT, MANIFEST = 1, "backup.json"
BATCH_SIZE = 2_000


def create_backup(data: Path, database_url: str | None, destination: Path) -> None:
    """Write a snapshot to `destination`. It blocks no writer, so the site may be running."""
    directory = DataDirectory(data)
    if not (directory.secret_key.exists() and directory.signing_key.exists()):
        raise InputError(f"{data} is not a site's data directory.", "Give --data as you do for `forescore serve`.")
    if not database_url and (directory.postgres_marker.exists() or not directory.database.exists()):
        raise InputError(
            f"{data} does not hold the site's database.",
            "If the site runs on PostgreSQL, give --database-url.",
        )
    if destination.exists():
        raise InputError(f"{destination} exists already.", "Choose a new name, so that no backup is lost.")
    with stage_output(destination) as staged_path, TemporaryDirectory(dir=staged_path.parent) as temporary_directory:
        copy = DataDirectory(Path(temporary_directory)).database
        if database_url:
            _copy_from_postgres(directory, database_url, copy)
        else:
            _copy_from_sqlite(directory.database, copy)
        staged_path.touch(mode=0o600)
        with ZipFile(staged_path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(MANIFEST, json.dumps({"format": FORMAT, "forescore": __version__}))
            for path in (directory.secret_key, directory.signing_key, copy):
                archive.write(path, path.name)
        sync_file(staged_path)


def restore_backup(source: Path, data: Path, database_url: str | None) -> None:
    """Create a data directory, and fill the empty PostgreSQL database if one is named. Overwrites nothing."""
    if data.exists() and not is_empty_directory(data):
        raise InputError(f"{data} is not empty.", "Give --data a new or empty directory, or move the old one aside.")
    with stage_output(data) as staged_path:
        staged_path.mkdir(mode=0o700)
        directory = DataDirectory(staged_path)
        _extract_backup(source, directory)
        bootstrap.configure_django(directory, database_url)
        with bootstrap.translate_database_errors():
            if database_url and connections["default"].introspection.table_names():
                raise InputError("That database holds tables already.", "Restore into an empty one.")
            bootstrap.apply_migrations(_register_sqlite_alias(directory.database))
            if database_url:
                with transaction.atomic():
                    bootstrap.apply_migrations()
                    _copy_tables("copy", "default")
        if database_url:
            directory.database.unlink()
            directory.postgres_marker.touch()


def _copy_from_sqlite(database: Path, copy: Path) -> None:
    try:
        with closing(sqlite3.connect(database, timeout=30)) as connection:
            connection.execute("VACUUM INTO ?", [str(copy)])
    except sqlite3.DatabaseError as error:
        raise InputError(f"Cannot copy {database}: {error}.", "Check that the disk has room.") from error


def _copy_from_postgres(directory: DataDirectory, url: str, copy: Path) -> None:
    bootstrap.configure_django(directory, url)
    from forescore.site.ledger.transactions import read_consistently

    with bootstrap.translate_database_errors():
        if bootstrap.has_pending_migrations():
            message = "That database is empty, or from an earlier release."
            raise InputError(message, "Check the URL, and back up with the release that the site runs.")
        bootstrap.check_signing_key(directory)
        bootstrap.apply_migrations(_register_sqlite_alias(copy))
        with read_consistently():
            _copy_tables("default", "copy")


def _extract_backup(source: Path, directory: DataDirectory) -> None:
    try:
        with ZipFile(source) as archive:
            if json.loads(archive.read(MANIFEST))["format"] > FORMAT:
                raise InputError(f"{source} is from a later release of Forescore.", "Upgrade Forescore.")
            for path in (directory.secret_key, directory.signing_key, directory.database):
                path.touch(mode=0o600)
                with archive.open(path.name) as member, path.open("wb") as file:
                    shutil.copyfileobj(member, file)
                sync_file(path)
    except (
        FileNotFoundError,
        IsADirectoryError,
        BadZipFile,
        KeyError,
        zlib.error,
        json.JSONDecodeError,
    ) as error:
        raise InputError(f"{source} is not a whole backup.", "Give a file made by `forescore backup`.") from error


def _register_sqlite_alias(file: Path) -> str:
    databases = connections.configure_settings({"default": connection_settings.build_database_settings(None, file)})
    connections.settings["copy"] = databases["default"]
    return "copy"


def _copy_tables(source: str, target: str) -> None:
    models = apps.get_models(include_auto_created=True)
    database = connections[target]
    with transaction.atomic(using=target), database.cursor() as cursor:
        # Migrating fills a few of Django's own tables. Foreign keys are checked only at the commit.
        for model in models:
            cursor.execute(f"DELETE FROM {database.ops.quote_name(model._meta.db_table)}")
        for model in track_progress(models, "Copying tables"):
            rows = model._base_manager.using(source).order_by("pk").iterator(BATCH_SIZE)
            while batch := list(islice(rows, BATCH_SIZE)):
                model._base_manager.using(target).bulk_create(batch)
        for statement in database.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
