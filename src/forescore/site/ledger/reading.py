"""Reading the record, and building the signed documents that attest to it."""

import json
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Protocol

from django.conf import settings
from django.db.models import QuerySet

from forescore.record import chain, planning, setup
from forescore.record.documents import build_statement
from forescore.record.export import write_seal
from forescore.record.signing import Json, SigningKey
from forescore.site.ledger import sql
from forescore.site.ledger.models import Chain, Entry

BATCH_SIZE = 2_000


class StoredEntry(Protocol):
    """An `Entry`, or a `NewEntry` from the writer."""

    seq: int
    hash: str
    header: str
    task: str
    data: str
    personal: str


@cache
def load_signing_key() -> SigningKey:
    return SigningKey.from_pem(settings.DATA_DIRECTORY.signing_key.read_text())


def get_record_id(chain_id: int) -> str:
    return Chain.objects.get(id=chain_id).uid.hex


def get_head(chain_id: int) -> tuple[int, str, datetime | None]:
    """Return the record's length, its last hash and the time of its last entry."""
    query = "SELECT seq, hash, header FROM ledger_entry WHERE chain_id = %s ORDER BY seq DESC LIMIT 1"
    if last := sql.fetch_one(query, chain_id):
        return last[0], last[1], datetime.fromisoformat(json.loads(last[2])["at"])
    return 0, chain.compute_origin_hash(get_record_id(chain_id)), None


def read_setup(chain_id: int, until: datetime | None = None) -> setup.Setup:
    state = setup.Setup()
    for _, kind, data in _read_setup_changes(_get_entries(chain_id, until), setup.KINDS):
        state.apply_change(kind, data)
    return state


def read_registered_plan(chain_id: int) -> planning.RegisteredPlan:
    return planning.find_plan_before_outcomes(_read_setup_changes(_get_entries(chain_id), planning.KINDS))


def format_receipt(record_id: str, entries: Sequence[StoredEntry]) -> str:
    """Return the signed receipt for the `entries` of one submission, as JSON. The result is deterministic."""
    last = entries[-1]
    statement = build_statement("receipt", record_id, json.loads(last.header)["at"], last.seq, last.hash)
    lines = ",".join([format_entry(entry) for entry in entries])
    return load_signing_key().sign_as_text(statement, entries=f"[{lines}]")


def format_entry(entry: StoredEntry, part_names: Container[str] = chain.PARTS) -> str:
    """Return the entry as canonical JSON, with those of `part_names` that it holds."""
    parts = {"data": entry.data, "personal": entry.personal, "task": entry.task}
    return chain.format_entry(
        entry.hash, entry.header, {n: text for n, text in parts.items() if text and n in part_names}
    )


def get_submitted_entries(chain_id: int, forecaster: str) -> QuerySet[Entry]:
    return _get_entries(chain_id).filter(forecaster=forecaster, kind__in=("forecast", "withdrawal"))


def find_submission(chain_id: int, forecaster: str, **lookup: object) -> list[Entry]:
    """Return all entries of the submission in which one matches `lookup`: `seq`, `at` or `retry_key`."""
    entries = get_submitted_entries(chain_id, forecaster)
    match = next(iter(entries.filter(**lookup)), None)
    return sorted(entries.filter(at=match.at), key=lambda entry: entry.seq) if match else []


def build_registration(chain_id: int, round: str, moment: str, at: datetime) -> Json:
    """Return the registration file for the past instant `at`. Call it inside a snapshot."""
    length, head = _get_entries(chain_id, at).values_list("seq", "hash").latest("seq")
    content = {"round": round, "moment": moment, "rules": read_setup(chain_id, at).rules}
    return load_signing_key().sign(
        build_statement("registration", get_record_id(chain_id), chain.format_instant(at), length, head, **content)
    )


def stream_public_record(chain_id: int) -> Iterator[str]:
    """Yield the record without any part, as JSON lines. Each batch is a separate query."""
    length, _, _ = get_head(chain_id)
    for start in range(1, length + 1, BATCH_SIZE):
        batch = _get_entries(chain_id).filter(seq__range=(start, min(start + BATCH_SIZE - 1, length))).order_by("seq")
        rows = batch.values_list("hash", "header")
        yield "".join(f"{chain.format_entry(hash, header, {})}\n" for hash, header in rows)


@dataclass(frozen=True)
class Snapshot:
    chain_id: int
    now: datetime

    def write_seal(
        self,
        directory: Path,
        still_open: Container[tuple[str, str]],
        pseudonymised: bool,
        redact: Callable[[Entry], str] | None = None,
    ) -> None:
        """Add the record and its seal to a saved tournament. Entries of `still_open` tasks show only their task.

        `redact` returns the text to write as an entry's `data` part.
        """
        part_names = ("task", "data") if pseudonymised else chain.PARTS

        def generate_lines() -> Iterator[str]:
            for entry in _get_entries(self.chain_id).order_by("seq").iterator():
                task = json.loads(entry.task)["value"] if entry.task else None
                is_sealed = task and (task["round"], task["question"]) in still_open
                if redact and not is_sealed:
                    entry.data = redact(entry)
                yield format_entry(entry, ("task",) if is_sealed else part_names)

        length, head, _ = get_head(self.chain_id)
        statement = build_statement("seal", get_record_id(self.chain_id), chain.format_instant(self.now), length, head)
        write_seal(directory, generate_lines(), statement | {"pseudonymised": pseudonymised}, load_signing_key())


def _get_entries(chain_id: int, until: datetime | None = None) -> QuerySet[Entry]:
    entries = Entry.objects.filter(chain_id=chain_id)
    return entries.filter(at__lte=until) if until else entries


def _read_setup_changes(entries: QuerySet[Entry], kinds: tuple[str, ...]) -> Iterator[tuple[datetime, str, Json]]:
    # Sorted in Python: with ORDER BY, the database would scan every forecast to find these few rows.
    rows = entries.filter(forecaster="", kind__in=kinds).values_list("seq", "at", "kind", "data")
    return ((at, kind, json.loads(data)["value"]) for _, at, kind, data in sorted(rows))
