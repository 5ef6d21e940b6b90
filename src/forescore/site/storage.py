"""Paths of the files that the site can regenerate or discard. They need no backup."""

import os
import re
import tempfile
import time
from pathlib import Path

from django.conf import settings

from forescore.site.models import Tournament

UPLOAD_LIFETIME_SECONDS = 24 * 3600


def get_results_directory(tournament: Tournament) -> Path:
    # Named by the record's id, since after a restore a row's id could be another tournament's.
    return settings.DATA_DIRECTORY.path / "results" / tournament.chain.uid.hex


def get_upload_directory() -> Path:
    """Return the directory that holds an uploaded spreadsheet until its organiser confirms the preview."""
    directory = settings.DATA_DIRECTORY.path / "uploads"
    directory.mkdir(exist_ok=True)
    return directory


def delete_expired_uploads() -> None:
    for file in get_upload_directory().iterdir():
        if file.stat().st_mtime < time.time() - UPLOAD_LIFETIME_SECONDS:
            file.unlink(missing_ok=True)


def strip_server_paths(message: str) -> str:
    """Reduce each path under the data or temporary directory in an error `message` to its file name."""
    roots = "|".join(re.escape(f"{root}{os.sep}") for root in (settings.DATA_DIRECTORY.path, tempfile.gettempdir()))
    return re.sub(rf"(?<![\w.])(?:{roots})(?:[^\s/\\]+[/\\])*", "", message)
