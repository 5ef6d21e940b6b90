"""Set Django up on a data directory, and bring its database up to date."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connections, router
from django.db.migrations.executor import MigrationExecutor

from forescore.errors import InputError
from forescore.site.server.data_directory import DataDirectory


class _SingleDatabaseRouter:
    """Sends the queries of data migrations to the database being migrated, which may be a backup's copy."""

    def __init__(self, alias: str) -> None:
        self.alias = alias

    def db_for_read(self, model: type, **hints: object) -> str:
        return self.alias

    db_for_write = db_for_read


def configure_django(directory: DataDirectory, database_url: str | None, url: str | None = None) -> None:
    """Settings are passed through the environment, so that the server's child processes inherit them."""
    os.umask(0o077)
    os.environ.update(
        DJANGO_SETTINGS_MODULE="forescore.site.settings",
        FORESCORE_DATA=str(directory.path.resolve()),
        FORESCORE_DATABASE_URL=database_url or "",
    )
    if url:
        os.environ["FORESCORE_URL"] = url
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise InputError(f"{error}.", "For PostgreSQL: pip install 'psycopg[binary]'") from error


@contextmanager
def translate_database_errors() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        what = f"The database cannot be used: {str(error).splitlines()[0]}."
        raise InputError(what, "Check its URL, that it is running, and that its disk has room.") from error
    finally:
        connections.close_all()


def has_pending_migrations(alias: str = "default") -> bool:
    """Raises InputError for a database from a later release."""
    executor = MigrationExecutor(connections[alias])
    graph = executor.loader.graph
    if set(executor.loader.applied_migrations) - set(graph.nodes):
        raise InputError("This database was made by a later release of Forescore.", "Upgrade Forescore.")
    return bool(executor.migration_plan(graph.leaf_nodes()))


def apply_migrations(alias: str = "default") -> None:
    if has_pending_migrations(alias):
        router.routers.insert(0, _SingleDatabaseRouter(alias))
        try:
            call_command("migrate", database=alias, interactive=False, verbosity=0)
        finally:
            router.routers.pop(0)


def check_signing_key(directory: DataDirectory) -> None:
    """Receipts already given out verify only under the key that signed them."""
    from forescore.site.ledger.models import Signer
    from forescore.site.ledger.reading import load_signing_key

    signer, _ = Signer.objects.get_or_create(id=1, defaults={"key": load_signing_key().public})
    if signer.key != load_signing_key().public:
        raise InputError(
            f"{directory.signing_key} is not the key that signed this database's receipts ({signer.key}).",
            "Point --data at the site's own directory, or put signing.key back from a backup.",
        )
