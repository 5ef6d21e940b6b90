"""Export a tournament directory with its record. Sealed forecasts and columns of e-mail addresses are omitted."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings

from forescore.formats.directory import save
from forescore.site.ledger.models import Entry
from forescore.site.ledger.writer import open_snapshot
from forescore.site.models import Task, Tournament
from forescore.site.services import privacy, site_file, tables


def write_export(tournament: Tournament, directory: Path, pseudonymised: bool = False) -> None:
    with open_snapshot(tournament.chain_id) as snapshot:
        tournament.refresh_from_db()
        attributes = [] if pseudonymised else privacy.list_attributes(tournament)
        email_keys = {attribute.key for attribute in attributes if attribute.is_email}

        def redact_entry(entry: Entry) -> str:
            if pseudonymised:
                privacy.redact_entry(entry, tournament.is_safe_attribute, drops_personal=True)
            elif email_keys:
                privacy.redact_entry(entry, lambda key: key not in email_keys, drops_personal=False)
            return entry.data

        tasks = Task.objects.filter_opened(tournament)
        revealed = tasks.filter_revealed(snapshot.now)
        save(
            tables.build_tournament(tournament, revealed, pseudonymised=pseudonymised, excluded_keys=email_keys),
            directory,
        )
        (directory / site_file.FILE_NAME).write_text(site_file.format_site_file(tournament), encoding="utf-8")
        sealed = tasks.exclude(id__in=revealed.values("id")).values_list("round__key", "question__key")
        snapshot.write_seal(directory, set(sealed), pseudonymised, redact_entry)


def build_export_zip(tournament: Tournament, pseudonymised: bool = False) -> bytes:
    with TemporaryDirectory(dir=settings.DATA_DIRECTORY.path) as temporary_directory:
        directory = Path(temporary_directory) / tournament.slug
        write_export(tournament, directory, pseudonymised)
        return Path(shutil.make_archive(str(directory), "zip", directory)).read_bytes()
