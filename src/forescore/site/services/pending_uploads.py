"""Hold a parsed upload between its preview and its confirmation."""

import json
import secrets
from pathlib import Path
from typing import Any

from forescore.errors import InputError
from forescore.site import storage
from forescore.site.models import Tournament


def save_upload(tournament: Tournament, kind: str, content: Any) -> int:
    """Store `content` as JSON, and return its id."""
    upload_id = secrets.randbelow(10**16)
    _get_path(tournament, kind, upload_id).write_text(json.dumps(content))
    return upload_id


def load_upload(tournament: Tournament, kind: str, upload_id: int) -> Any:
    try:
        return json.loads(_get_path(tournament, kind, upload_id).read_text())
    except (FileNotFoundError, ValueError):
        raise InputError("That upload is already added, or too old.", "Upload it again.") from None


def delete_upload(tournament: Tournament, kind: str, upload_id: int) -> None:
    _get_path(tournament, kind, upload_id).unlink(missing_ok=True)


def _get_path(tournament: Tournament, kind: str, upload_id: int) -> Path:
    return storage.get_upload_directory() / f"{tournament.id}-{kind}-{upload_id}.json"
