"""Entries of the record. Each holds the hash of the one before, and a salted commitment to each of its parts.

The parts are `task` (round and question), `data` and `personal`. A part can be withheld or erased, and the
chain still holds, since only its commitment is hashed.
"""

import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from forescore.record.signing import Json, format_canonical_json

FORMAT = 1
PARTS = ("task", "data", "personal")
HASHED = ("seq", "at", "kind", "previous", "commitments")
_SALT_BATCH_SIZE = 1_024
_salts: list[str] = []


@with_config(ConfigDict(extra="forbid", strict=True))
class Part(TypedDict):
    salt: str
    value: Json


@with_config(ConfigDict(extra="forbid", strict=True))
class Entry(TypedDict):
    seq: int
    at: str
    kind: str
    previous: str
    commitments: dict[str, str]
    hash: str
    parts: NotRequired[dict[str, Part]]


def format_entry(hash: str, header: str, parts: Mapping[str, str]) -> str:
    """Return an entry as canonical JSON, spliced from the canonical text of its `header` and `parts`."""
    before_kind, _, from_kind = header.partition(',"kind":')
    kind, _, from_previous = from_kind.partition(',"previous":')
    members = ",".join([f'"{name}":{parts[name]}' for name in sorted(parts)])
    return f'{before_kind},"hash":"{hash}","kind":{kind},"parts":{{{members}}},"previous":{from_previous}'


def compute_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def compute_origin_hash(record: str) -> str:
    """Return the first entry's `previous`, which ties the chain to one tournament."""
    return compute_digest(f"forescore record {FORMAT} {record}")


def format_instant(instant: datetime) -> str:
    """Return `instant` in the record's format, which sorts chronologically as text."""
    return instant.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def encode_entry(
    seq: int, previous: str, at: str, kind: str, values: Mapping[str, Json | str]
) -> tuple[str, str, dict[str, str]]:
    """Return the hash, the header and the parts of the entry after `previous`, with a part for each of `values`.

    A value that is a string is canonical JSON already. The header holds the HASHED fields, and is formatted directly,
    since none of them needs escaping.
    """
    parts, commitments = {}, []
    for name in sorted(values):
        value = values[name]
        encoded = value if isinstance(value, str) else format_canonical_json(value)
        text = parts[name] = f'{{"salt":"{_generate_salt()}","value":{encoded}}}'
        commitments.append(f'"{name}":"{compute_digest(text)}"')
    header = (
        f'{{"at":"{at}","commitments":{{{",".join(commitments)}}},"kind":"{kind}","previous":"{previous}","seq":{seq}}}'
    )
    return compute_digest(header), header, parts


def _generate_salt() -> str:
    """Return 128 random bits. They are read in batches, since each system call releases and awaits the GIL."""
    while True:
        try:
            return _salts.pop()
        except IndexError:
            digits = secrets.token_hex(16 * _SALT_BATCH_SIZE)
            _salts.extend([digits[start : start + 32] for start in range(0, len(digits), 32)])


def compute_entry_hash(entry: Entry) -> str:
    return compute_digest(format_canonical_json({name: value for name, value in entry.items() if name in HASHED}))


def find_mismatched_parts(entry: Entry) -> list[str]:
    """Return the names of the parts whose hash differs from their commitment."""
    return [
        name
        for name, part in entry.get("parts", {}).items()
        if compute_digest(format_canonical_json(part)) != entry["commitments"].get(name)
        and not is_redacted(entry, name)
    ]


def is_redactable(kind: str, data: Json) -> bool:
    """Return whether personal attributes may be removed from `data`. A forecast made on the site never changes."""
    return kind == "forecaster" or (kind == "forecast" and "imported" in data)


def is_redacted(entry: Entry, name: str = "data") -> bool:
    """Return whether the part `name` was rewritten without some attributes. It then has an empty salt."""
    part = entry.get("parts", {}).get(name)
    if part is None or part["salt"] or name == "task":
        return False
    return is_redactable(entry["kind"], get_part(entry, "data") or {})


def get_part(entry: Entry, name: str) -> Json | None:
    """Return the value of the part `name`, or None if it is withheld."""
    part = entry.get("parts", {}).get(name)
    return part["value"] if part else None


def format_minute(instant: str) -> str:
    return f"{instant[:10]} {instant[11:16]} UTC"
