"""Check an export, receipts and registration files against each other, offline."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from itertools import combinations, pairwise, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from forescore.errors import InputError
from forescore.record import chain
from forescore.record.chain import format_minute
from forescore.record.documents import RECORD_FILE, SEAL_FILE, format_document, read_document
from forescore.record.export import has_seal, read_export
from forescore.record.integrity import Record, check_entry, describe_entry
from forescore.record.planning import RegisteredPlan
from forescore.record.signing import Json, is_signed
from forescore.record.verdict import Discrepancy, Verdict

if TYPE_CHECKING:
    from forescore.record.replay import Replay

MAX_DOCUMENT_BYTES = 100_000_000


def verify(*files: Path | str, key: str | None = None) -> Verdict:
    """Check any of: one export or public record, receipts, registration files.

    `key` is the public key that the site publishes. Without it, the files need only share one.
    """
    paths = [Path(file) for file in files]
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"There is no file or directory {str(missing[0])!r}.", "Check the path.")
    records = [path for path in paths if path.is_dir() or path.suffix.lower() in (".zip", ".jsonl")]
    if not paths or len(records) > 1:
        raise InputError("Give one export or record, any receipts and registration files, or both.")
    verifier = _Verifier({str(path): _load_document(path) for path in paths if path not in records})
    for path in records:
        if path.suffix.lower() == ".jsonl" and path.is_file():
            verifier.check_public_record(path)
        else:
            with _disable_gc():
                verifier.check_export(path, arguments=paths)
    verifier.check_documents(key and key.strip().lower())
    return verifier.verdict


def read_registered_plan(path: Path | str) -> RegisteredPlan | None:
    """Return the analysis plan in an export's record, or None unless there is a record and it verifies."""
    if not has_seal(Path(path)):
        return None
    verdict = verify(path)
    return verdict.planned if verdict.ok else None


@contextmanager
def _disable_gc() -> Iterator[None]:
    """A large record is millions of acyclic objects, on which garbage collection takes a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _load_document(path: Path) -> Json:
    content = path.read_bytes() if path.stat().st_size <= MAX_DOCUMENT_BYTES else b""
    return read_document(content, str(path))


class _Verifier:
    def __init__(self, documents: dict[str, Json]) -> None:
        self.documents = documents
        self.record: Record | None = None
        self.replay: Replay | None = None
        self.verdict = Verdict()

    def add_discrepancy(self, change: str, where: str, what: str) -> None:
        self.verdict.discrepancies.append(Discrepancy(change, where, what))

    def check_public_record(self, path: Path) -> None:
        if not self.documents:
            raise InputError(f"{path} is not signed.", "Give a receipt or registration file together with it.")
        self.read_record(path.read_bytes(), str(path))

    def read_record(self, content: bytes, name: str) -> Record:
        self.record = Record(content, name)
        self.verdict.discrepancies.extend(self.record.discrepancies)
        self.verdict.confirmed.append(f"The record is one unbroken chain of {self.record.length:,} entries.")
        self.verdict.notes.extend(
            f"The site's clock was set back from {format_minute(before['at'])} to {format_minute(entry['at'])} "
            f"at entry {entry['seq']}. Forecasts may have been unsealed early."
            for before, entry in pairwise(self.record.entries)
            if entry["kind"] == "clock"
        )
        return self.record

    def check_export(self, path: Path, arguments: list[Path]) -> None:
        files, other_names = read_export(path)
        if SEAL_FILE not in files and RECORD_FILE not in files:
            raise InputError(f"{path} holds no sealed record.", "Only an export from a Forescore site does.")
        try:
            written = files.pop(SEAL_FILE)
            seal = read_document(written, SEAL_FILE)
        except KeyError:
            return self.add_discrepancy("dropped", SEAL_FILE, "The file is missing.")
        except InputError as error:
            return self.add_discrepancy("changed", SEAL_FILE, error.problems[0].what)
        if seal["type"] != "seal" or not is_signed(seal):
            return self.add_discrepancy("changed", SEAL_FILE, "It is not the seal that the site signed.")
        if written != format_document(seal).encode():
            self.add_discrepancy("changed", SEAL_FILE, "Its bytes are not those that the site wrote.")
        self.documents = {SEAL_FILE: seal} | self.documents
        argument_paths = {file.resolve() for file in arguments}
        for name in sorted({*files, *other_names, *seal["files"]}):
            if name in other_names or name not in seal["files"]:
                if (path / name).resolve() not in argument_paths:
                    self.add_discrepancy("added", name, "The site did not write this file.")
            elif name not in files:
                self.add_discrepancy("dropped", name, "The file is missing.")
            elif sha256(files[name]).hexdigest() != seal["files"][name]:
                self.add_discrepancy("changed", name, "Its bytes are not those that the site wrote.")
        if RECORD_FILE in files:
            self.check_tables(path, seal, self.read_record(files.pop(RECORD_FILE), RECORD_FILE))
        elif RECORD_FILE not in seal["files"]:
            self.add_discrepancy("dropped", RECORD_FILE, "The file is missing.")
        return None

    def check_tables(self, path: Path, seal: Json, record: Record) -> None:
        """Check that the tables follow from the record; the seal shows only that the site wrote them."""
        from forescore.formats.directory import load
        from forescore.record.replay import Replay
        from forescore.record.tables import find_differences

        self.replay = replay = Replay(seal).apply_entries(record.entries)
        self.verdict = replace(self.verdict, planned=replay.registered_plan)
        self.verdict.discrepancies.extend(replay.discrepancies)
        self.verdict.notes.extend(replay.generate_notes())
        try:
            exported = load(path)
        except InputError as error:
            for problem in error.problems:
                self.add_discrepancy("changed", problem.file or str(path), str(replace(problem, file=None, fix="")))
            return None
        try:
            recorded = replay.build_tournament(empty_attributes=exported.attributes["forecasters"])
        except Exception as error:  # A forged record can hold anything at all.
            return self.add_discrepancy("changed", RECORD_FILE, f"It describes no valid tournament: {error}"[:500])
        self.verdict.discrepancies.extend(find_differences(recorded, exported))
        self.verdict.confirmed.append(
            f"The rules and tables of {recorded.name!r}, exported at {seal['at']}, follow from the record "
            f"({len(replay.versions):,} forecast versions)."
        )
        return None

    def check_documents(self, key: str | None) -> None:
        signed = {}
        for name, document in self.documents.items():
            if is_signed(document):
                signed[name] = document
            else:
                self.add_discrepancy("changed", name, "It is not what the site signed.")
        if not signed:
            return
        first, reference = next(iter(signed.items()))
        for name, document in signed.items():
            if document["key"] != (key or reference["key"]):
                expected = "the key given" if key else f"that of {first}"
                self.add_discrepancy(
                    "mismatched", name, f"It is signed with the key {document['key']}, not {expected}."
                )
            elif document["record"] != reference["record"]:
                self.add_discrepancy("mismatched", name, f"It is of another tournament than {first}.")
            else:
                self.check_document(document, name)
        for (one, a), (other, b) in combinations(signed.items(), 2):
            if (a["record"], a["length"]) == (b["record"], b["length"]) and a["head"] != b["head"]:
                self.add_discrepancy(
                    "mismatched", other, f"It vouches for another entry {a['length']} than {one} does."
                )
        if key:
            self.verdict.confirmed.append("Every signature is by the key given.")
        else:
            self.verdict.notes.append(f"Signed with the key {reference['key']}. Compare it with the site's.")
        if not self.record:
            self.verdict.notes.append("No export or record was given, so only the files themselves are checked.")

    def check_document(self, document: Json, name: str) -> None:
        if self.record:
            self.verdict.discrepancies.extend(self.record.compare_with(document, name))
        confirmation = "The record holds it" if self.record else "Its signature holds"
        if document["type"] == "receipt":
            self.check_receipt(document, name)
            entries = document["entries"]
            more = f" and {len(entries) - 1} more" if len(entries) > 1 else ""
            what = f"{describe_entry(entries[0])}{more}, at {document['at']}"
            self.verdict.confirmed.append(f"{name}: {what}. {confirmation}.")
        elif document["type"] == "registration":
            self.check_registration(document, name)
            what = f"Round {document['round']} ({document['moment']}), at entry {document['length']}"
            self.verdict.confirmed.append(f"{name}: {what}. {confirmation}.")

    def check_receipt(self, document: Json, name: str) -> None:
        entries = document["entries"]
        for entry in entries:
            self.verdict.discrepancies.extend(check_entry(entry, name))
            recorded = self.record.by_seq.get(entry["seq"]) if self.record else None
            if recorded and chain.is_redacted(recorded):
                submitted, exported = (chain.get_part(item, "data") or {} for item in (entry, recorded))
                if any(submitted.get(field) != exported.get(field) for field in ("forecaster", "rows", "imported")):
                    self.add_discrepancy(
                        "changed", name, f"{describe_entry(entry)} is redacted, and differs from this receipt."
                    )
        linked = all(entry["previous"] == before["hash"] for before, entry in pairwise(entries))
        if not linked or (entries[-1]["seq"], entries[-1]["hash"]) != (document["length"], document["head"]):
            self.add_discrepancy("mismatched", name, "Its entries do not lead up to the hash that it vouches for.")

    def check_registration(self, document: Json, name: str) -> None:
        entries = self.record.entries if self.record else []
        until = [entry for entry in entries if entry["kind"] == "rules" and entry["seq"] <= document["length"]]
        if until and chain.get_part(until[-1], "data") not in (None, document["rules"]):
            self.add_discrepancy("mismatched", name, "It states other rules than the record held at that point.")
        if self.replay and document["moment"] == "close":
            for entry in self.replay.find_entries_after_close(document["round"], document["length"], document["at"]):
                self.add_discrepancy(
                    "added", name, f"{describe_entry(entry)} came after the close that this file registers."
                )
        later = (entry for entry in entries if entry["seq"] > document["length"])
        for entry in takewhile(lambda entry: entry["kind"] != "clock", later):
            if entry["at"] <= document["at"]:
                what = f"{describe_entry(entry)} is dated before this file, which does not cover it."
                self.add_discrepancy("added", name, what)
