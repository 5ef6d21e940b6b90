"""Cache files: zips whose checksums detect damage, so that they need no sync to disk.

A damaged file is deleted when it is read, and the background job then writes it again.
"""

from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from forescore.files import stage_output

# What zipfile raises for a header with arbitrary bytes in it.
_DAMAGE_ERRORS = (BadZipFile, EOFError, NotImplementedError, OSError, RuntimeError, ValueError)


def write_cache_file(path: Path, version: str, members: Mapping[str, bytes]) -> None:
    with stage_output(path) as staged_path, ZipFile(staged_path, "w") as archive:
        archive.comment = version.encode()
        for name, content in members.items():
            archive.writestr(name, content)


def read_version(path: Path) -> str | None:
    """Return the `version` of the file without reading its members, or None if it is missing or truncated."""
    try:
        with ZipFile(path) as archive:
            return archive.comment.decode()
    except _DAMAGE_ERRORS:
        return None


def read_cache_file(path: Path) -> tuple[str, dict[str, bytes]] | None:
    """Return the version and the members, or None if the file is missing or damaged."""
    try:
        with ZipFile(path) as archive:
            return archive.comment.decode(), {name: archive.read(name) for name in archive.namelist()}
    except FileNotFoundError:
        return None
    except _DAMAGE_ERRORS:
        path.unlink(missing_ok=True)
        return None


def get_file_identity(path: Path) -> tuple[int, int, int] | None:
    """Return a key that changes whenever the file does, for caching its parsed content in memory."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
