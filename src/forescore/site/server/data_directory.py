"""The data directory: the database and the two keys, readable only by the site's own user."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from forescore.errors import InputError
from forescore.files import stage_output
from forescore.record.signing import SigningKey


@dataclass(frozen=True)
class DataDirectory:
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "site.sqlite3"

    @property
    def secret_key(self) -> Path:
        return self.path / "secret.key"

    @property
    def signing_key(self) -> Path:
        return self.path / "signing.key"

    @property
    def postgres_marker(self) -> Path:
        """Exists once the site has run on PostgreSQL."""
        return self.path / "uses-postgresql"

    @property
    def checkpoint_marker(self) -> Path:
        """Exists while erased rows may remain in SQLite's write-ahead log."""
        return self.path / "checkpoint-pending"

    @property
    def arrivals(self) -> Path:
        """Holds a file for each server process; see `ledger.clock`."""
        return self.path / "arrivals"

    @property
    def form_locks(self) -> Path:
        """Holds empty files; see `form_locks.lock_form`."""
        return self.path / "locks"

    def is_empty(self) -> bool:
        """Hidden files are ignored, so that a service account's home directory qualifies."""
        return all(path.name == "lost+found" for path in self.path.glob("[!.]*"))

    def initialize(self) -> None:
        """Create the directory and any missing key."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (self.is_empty() or self.secret_key.exists() or self.database.exists()):
                raise InputError(f"{self.path} holds other files.", "Give --data a new or empty directory.")
            self.path.chmod(0o700)
        except OSError as error:
            message = f"Cannot use {self.path} as the data directory: {error.strerror}."
            raise InputError(message, "Give --data a directory with write permission.") from error
        for path, text in [
            (self.secret_key, secrets.token_urlsafe(50)),
            (self.signing_key, SigningKey.generate().pem),
        ]:
            if not path.exists():
                with stage_output(path) as staged_path:
                    staged_path.touch(mode=0o600)
                    staged_path.write_text(text)
                    sync_file(staged_path)


def sync_file(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file.fileno())
