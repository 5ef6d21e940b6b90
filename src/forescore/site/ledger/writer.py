"""Writing to a tournament's record, in the same transaction as the change that it records."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from django.db import connection, transaction

from forescore.record import chain
from forescore.record.signing import Json, format_canonical_json
from forescore.site.ledger import clock, sql, transactions
from forescore.site.ledger.models import Entry
from forescore.site.ledger.reading import Snapshot, get_head, read_setup

if TYPE_CHECKING:
    from forescore.tournament import Tournament

Cells = Mapping[str, Any]
BATCH_SIZE = 2_000
_COLUMNS = (
    *("chain_id", "at", "seq", "kind", "hash", "header"),
    *("task", "data", "personal", "forecaster", "retry_key", "request_digest"),
)
_NO_PERSONAL_ANSWERS = format_canonical_json({"answers": {}})

_get_row = attrgetter(*_COLUMNS[2:])
_current_writer: ContextVar[LedgerWriter | None] = ContextVar("current_writer", default=None)


@lru_cache(maxsize=4_096)
def _encode_task(round: str, question: str) -> str:
    return format_canonical_json({"round": round, "question": question})


@dataclass(slots=True)
class NewEntry:
    """A row of `Entry` without the cost of a model instance. The retry fields may be set until the next append."""

    seq: int
    kind: str
    hash: str
    header: str
    task: str
    data: str
    personal: str
    forecaster: str
    retry_key: str | None = None
    request_digest: str = ""


class LedgerWriter:
    """Appends entries to one record.

    `now` dates every entry of this transaction, and of no other. `received_at` is when the request arrived, and is
    never before `now`: compare it with deadlines.
    """

    def __init__(self, chain_id: int) -> None:
        self.chain_id = chain_id
        self.length, self.head, last_time = get_head(chain_id)
        watermark = clock.get_watermark()
        # Time in the record does not run backwards when the machine's clock does.
        self.now = max(watermark, last_time + clock.TICK) if last_time else watermark
        self.received_at = max(self.now, clock.get_arrival_time())
        self.pending: list[NewEntry] = []
        self._now_text = chain.format_instant(self.now)

    def set_time(self, now: datetime) -> None:
        """Date the following entries at `now`. Only an entry of kind `clock` may predate the one before."""
        self.flush()
        self.now, self.received_at, self._now_text = now, now, chain.format_instant(now)

    def append_setup(self, tournament: Tournament) -> None:
        """Record what the organisers changed: rules, questions, deadlines, history, observations."""
        from forescore.record.tables import extract_setup

        self.flush()
        for kind, data in read_setup(self.chain_id).compute_changes(extract_setup(tournament)):
            self.append(kind, data=data)

    def append_forecaster(
        self, key: str, name: str, attributes: Cells | None = None, personal: Cells | None = None
    ) -> NewEntry:
        """Record the current name and attributes of the forecaster whose permanent pseudonym is `key`."""
        data = {"forecaster": key, "attributes": attributes or {}}
        return self.append("forecaster", key, data=data, personal={"name": name, "attributes": personal or {}})

    def append_forecast(
        self,
        key: str,
        round: str,
        question: str,
        rows: Sequence[Cells],
        answers: Cells | None = None,
        personal: Cells | None = None,
        side: Sequence[Cells] = (),
        *,
        imported: bool = False,
        made_at: datetime | None = None,
        withdrawn_at: datetime | None = None,
    ) -> NewEntry:
        """Record one version. `made_at` and `withdrawn_at` are stored only if `imported`; others are dated `now`."""
        data: Json = {"forecaster": key, "rows": rows, "answers": answers or {}, "side": side}
        if imported:
            times = {"made_at": made_at, "withdrawn_at": withdrawn_at}
            data["imported"] = {name: chain.format_instant(time) for name, time in times.items() if time}
        personal_part = {"answers": personal} if personal else _NO_PERSONAL_ANSWERS
        return self.append("forecast", key, task=_encode_task(round, question), data=data, personal=personal_part)

    def append_withdrawal(self, key: str, round: str, question: str) -> NewEntry:
        return self.append("withdrawal", key, task=_encode_task(round, question), data={"forecaster": key})

    def append_codes(self, key: str, round: str, question: str, codes: Cells) -> None:
        """Record the attributes that coders gave the active version. They replace any earlier codes."""
        self.append("codes", key, task=_encode_task(round, question), data={"forecaster": key, "codes": codes})

    def erase_forecaster(self, key: str) -> None:
        """Delete a forecaster's personal parts, with the salts that could confirm a guess at them."""
        self.flush()
        Entry.objects.filter(chain_id=self.chain_id, forecaster=key).update(personal="", request_digest="")
        self.append("erasure", key, data={"forecaster": key})
        transaction.on_commit(transactions.truncate_wal)

    def append(self, kind: str, forecaster: str = "", **values: Json | str) -> NewEntry:
        """Buffer an entry with one part for each of `values`."""
        if len(self.pending) >= BATCH_SIZE:
            self.flush()
        self.length += 1
        self.head, header, parts = chain.encode_entry(self.length, self.head, self._now_text, kind, values)
        task, personal = parts.get("task", ""), parts.get("personal", "")
        entry = NewEntry(self.length, kind, self.head, header, task, parts["data"], personal, forecaster)
        self.pending.append(entry)
        return entry

    def flush(self) -> None:
        shared = self.chain_id, connection.ops.adapt_datetimefield_value(self.now)
        rows = [shared + _get_row(entry) for entry in self.pending]
        sql.insert_rows("ledger_entry", _COLUMNS, rows)
        self.pending = []


@contextmanager
def open_writer(chain_id: int) -> Iterator[LedgerWriter]:
    """Open a transaction that holds the tournament's lock. Nested blocks share the writer."""
    outer = _current_writer.get()
    if outer and outer.chain_id == chain_id:
        outer.flush()
        savepoint = outer.length, outer.head
        try:
            with transaction.atomic():
                yield outer
        except BaseException:
            (outer.length, outer.head), outer.pending = savepoint, []
            raise
        return
    with transactions.lock_record(chain_id):
        writer = LedgerWriter(chain_id)
        token = _current_writer.set(writer)
        try:
            yield writer
            writer.flush()
        finally:
            _current_writer.reset(token)


@contextmanager
def open_snapshot(chain_id: int) -> Iterator[Snapshot]:
    """Read one state of the tournament, which holds every write dated before the snapshot's `now`."""
    with open_writer(chain_id) as writer:
        writer.flush()
    with transactions.read_consistently():
        yield Snapshot(chain_id, writer.now)
