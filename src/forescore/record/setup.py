"""What the organisers decide, as the record holds it: the rules, and tables that change row by row."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from forescore.record.signing import Json, format_canonical_json

# The first three are tables of the directory. The last two say what forecasters were shown.
TABLES = ("questions", "observations", "events", "history", "deadlines")
KINDS = ("rules", *TABLES, "outcomes")


@dataclass
class Setup:
    rules: Json = field(default_factory=dict)
    # Each row is canonical JSON, with the number of times it occurs.
    tables: dict[str, Counter[str]] = field(default_factory=lambda: {name: Counter() for name in TABLES})
    outcomes: int = 0

    def apply_change(self, kind: str, data: Json) -> None:
        if kind == "rules":
            self.rules = data
        elif kind == "outcomes":
            self.outcomes = data["known"]
        else:
            self.tables[kind] -= Counter(map(format_canonical_json, data["dropped"]))
            self.tables[kind] += Counter(map(format_canonical_json, data["added"]))

    def compute_changes(self, new: "Setup") -> Iterator[tuple[str, Json]]:
        """Yield the kind and data of the entries that turn this setup into `new`."""
        if new.rules != self.rules:
            yield "rules", new.rules
        for name, rows in new.tables.items():
            if rows != (old := self.tables[name]):
                yield name, {"dropped": _parse_rows(old - rows), "added": _parse_rows(rows - old)}
        if new.outcomes != self.outcomes:
            yield "outcomes", {"known": new.outcomes}

    def get_rows(self, name: str) -> list[Json]:
        return _parse_rows(self.tables[name])


def _parse_rows(rows: Counter[str]) -> list[Json]:
    return json.loads(f"[{','.join(rows.elements())}]")
