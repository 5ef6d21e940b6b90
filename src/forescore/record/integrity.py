"""Checks that a record is one unbroken chain, and that it is the chain that a signed document attests to."""

from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from itertools import pairwise

from pydantic import TypeAdapter, ValidationError

from forescore.progress import track_progress
from forescore.record import chain
from forescore.record.chain import Entry
from forescore.record.documents import format_first_error
from forescore.record.signing import Json
from forescore.record.verdict import Discrepancy

_entry = TypeAdapter(Entry)


class Record:
    """A parsed record file, and the `discrepancies` within it."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        self.discrepancies: list[Discrepancy] = []
        lines = []
        for number, line in enumerate(track_progress(BytesIO(content), "Reading the record", content.count(b"\n")), 1):
            try:
                lines.append(_entry.validate_json(line))
            except ValidationError as error:
                self._add_discrepancy("changed", f"Line {number} is no entry ({format_first_error(error)}).")
        self.by_seq = {entry["seq"]: entry for entry in reversed(lines)}
        self.entries = [self.by_seq[seq] for seq in sorted(self.by_seq)]
        self._check_sequence_numbers([entry["seq"] for entry in lines])
        for entry in track_progress(self.entries, "Checking the chain"):
            self.discrepancies += check_entry(entry, name)
        for before, entry in pairwise(self.entries):
            if entry["seq"] == before["seq"] + 1 and entry["previous"] != before["hash"]:
                self._add_discrepancy("changed", f"{describe_entry(entry)} does not follow from the entry before it.")
            elif entry["at"] < before["at"] and entry["kind"] != "clock":
                self._add_discrepancy(
                    "reordered", f"{describe_entry(entry)} is dated earlier than the entry before it."
                )

    @property
    def length(self) -> int:
        return self.entries[-1]["seq"] if self.entries else 0

    def _add_discrepancy(self, change: str, what: str) -> None:
        self.discrepancies.append(Discrepancy(change, self.name, what))

    def _check_sequence_numbers(self, sequence_numbers: list[int]) -> None:
        for seq, count in Counter(sequence_numbers).items():
            if count > 1 or seq < 1:
                self._add_discrepancy("added", f"There is an extra entry numbered {seq}.")
        for before, after in pairwise(sorted({0, *sequence_numbers})):
            if after > before + 1:
                self._add_discrepancy("dropped", f"{_format_range(before + 1, after - 1)} missing.")
        for before, after in pairwise(sequence_numbers):
            if after < before:
                self._add_discrepancy("reordered", f"Entry {after} stands after entry {before}.")

    def compare_with(self, document: Json, name: str) -> Iterator[Discrepancy]:
        """Yield the discrepancies between the record and a receipt, registration file or seal."""
        length, start = document["length"], chain.compute_origin_hash(document["record"])
        if 1 in self.by_seq and self.by_seq[1]["previous"] != start:
            yield Discrepancy("mismatched", name, f"It is of another tournament than {self.name}.")
        elif length > self.length:
            what = f"{_format_range(self.length + 1, length)} missing, which {name} vouches for as of {document['at']}."
            later = "" if document["type"] == "seal" else " If the record was taken earlier, get a later one."
            yield Discrepancy("dropped", self.name, what + later)
        elif document["head"] != (self.by_seq[length]["hash"] if length in self.by_seq else start):
            what = f"Up to entry {length}, it is not the record that {name} vouches for."
            yield Discrepancy("changed", self.name, what)
            yield from self._find_lost_entries(document, name)
        elif document["type"] == "seal" and self.length > length:
            yield Discrepancy("added", self.name, f"{_format_range(length + 1, self.length)} beyond the seal.")

    def _find_lost_entries(self, document: Json, name: str) -> Iterator[Discrepancy]:
        present = {(entry["at"], entry["commitments"].get("data")) for entry in self.entries}
        for entry in document.get("entries", ()):
            if (entry["at"], entry["commitments"].get("data")) not in present:
                yield Discrepancy("dropped", self.name, f"{describe_entry(entry)} of {name} is not there as submitted.")


def check_entry(entry: Entry, file: str) -> Iterator[Discrepancy]:
    if chain.compute_entry_hash(entry) != entry["hash"]:
        yield Discrepancy("changed", file, f"{describe_entry(entry)} does not match its hash.")
    for part in chain.find_mismatched_parts(entry):
        yield Discrepancy("changed", file, f"{describe_entry(entry)} has a {part} part that it did not commit to.")


def describe_entry(entry: Entry) -> str:
    task, data = chain.get_part(entry, "task"), chain.get_part(entry, "data") or {}
    forecaster = f" of {data['forecaster']!r}" if "forecaster" in data else ""
    location = f" on {task.get('question')!r} in round {task.get('round')}" if task else ""
    return f"Entry {entry['seq']} ({entry['kind']}{forecaster}{location})"


def _format_range(first: int, last: int) -> str:
    return f"Entry {first} is" if first == last else f"Entries {first} to {last} are"
