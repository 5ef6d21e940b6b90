"""The tournament that a record describes, rebuilt entry by entry."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from forescore.record import chain, planning, setup
from forescore.record.chain import Entry, format_minute
from forescore.record.documents import RECORD_FILE
from forescore.record.integrity import describe_entry
from forescore.record.signing import Json, format_canonical_json
from forescore.record.verdict import Discrepancy
from forescore.tournament import Tournament
from forescore.tournament.columns import parse_options
from forescore.wording import format_count

RoundQuestion = tuple[str, str]
RESULT_RULES = ("scoring", "standings", "screening", "crowd", "analysis")
COUNT_LABELS = {
    "sealed": "Forecasts still sealed, and not in the tables",
    "imported": "Forecasts imported or carried over, and dated only from then",
    "erased": "Erasures of a name and free text",
    "redacted": "Entries whose attributes were redacted, so that only the seal vouches for their content",
    "redescribed": "Changes to a forecaster's attributes after the first outcome",
}


@dataclass
class Version:
    key: dict[str, str]  # round, question, forecaster
    rows: list[Json]
    times: dict[str, str]
    answers: Json
    side: list[Json]
    codes: Json = field(default_factory=dict)


class Replay:
    """Applies the entries in order, and reports each one that a correct site would not have written."""

    def __init__(self, seal: Json) -> None:
        self.sealed_at, self.pseudonymised = seal["at"], seal["pseudonymised"]
        self.setup = setup.Setup()
        self.setup_changes: list[tuple[datetime, str, Json]] = []
        self.deadlines: dict[RoundQuestion, str | None] = {}
        self.deadline_history: list[tuple[int, dict[RoundQuestion, str | None]]] = []
        self.opening_times: dict[RoundQuestion, str] = {}
        self.submitted_entries: list[tuple[RoundQuestion, Entry]] = []
        self.sealed_entries: list[tuple[RoundQuestion, Entry]] = []
        self.names: dict[str, str] = {}
        self.attributes: dict[str, Json] = {}
        self.versions: list[Version] = []
        # By question and forecaster, then by round.
        self.latest_versions: dict[tuple[str, str], dict[str, Version]] = defaultdict(dict)
        self.missing_personal: dict[str, Entry] = {}  # by forecaster, until an erasure accounts for it
        self.counts: Counter[str] = Counter()
        self.change_notes: list[str] = []
        self.discrepancies: list[Discrepancy] = []

    def apply_entries(self, entries: Iterable[Entry]) -> "Replay":
        for entry in entries:
            try:
                self._apply_entry(entry)
            except (KeyError, TypeError, ValueError, AttributeError):
                self._add_discrepancy("changed", entry, "is invalid at this position.")
        for round_question, entry in self.sealed_entries:
            if self._has_closed(round_question):
                self._add_discrepancy("withheld", entry, "is kept sealed, though its round had closed.")
        for entry in self.missing_personal.values():
            self._add_discrepancy("withheld", entry, "lacks its personal part, and no erasure is recorded.")
        return self

    @property
    def registered_plan(self) -> planning.RegisteredPlan:
        return planning.find_plan_before_outcomes(self.setup_changes)

    def generate_notes(self) -> Iterator[str]:
        """Yield the facts that are no discrepancy, but that a reader of the results should know."""
        if self.pseudonymised:
            yield "The export is pseudonymised: names and free text are left out, and unchecked."
        yield from (f"{label}: {self.counts[name]:,}." for name, label in COUNT_LABELS.items() if self.counts[name])
        if planned_at := self.registered_plan.planned_at:
            minute = format_minute(chain.format_instant(planned_at))
            yield f"The last plan recorded before any outcome dates from {minute}."
        yield from self.change_notes

    def find_entries_after_close(self, round: str, length: int, closed_at: str) -> Iterator[Entry]:
        """Yield the forecasts and withdrawals after entry `length`, except on questions still open at `closed_at`."""
        deadlines = next((deadlines for seq, deadlines in reversed(self.deadline_history) if seq <= length), {})
        for round_question, entry in self.submitted_entries:
            deadline = deadlines.get(round_question) or closed_at
            if round_question[0] == round and entry["seq"] > length and deadline <= closed_at:
                yield entry

    def build_tournament(self, empty_attributes: Iterable[str] = ()) -> Tournament:
        """`empty_attributes` names forecaster columns that have no value, but that a rule may read."""
        latest = [version for by_round in self.latest_versions.values() for version in by_round.values()]
        forecasters = [{**cells, "forecaster": self.names[key]} for key, cells in self.attributes.items()]
        return Tournament(
            _concatenate_rows([(v.rows, v.times | self._get_named_key(v)) for v in self.versions]),
            observations=_build_text_table(self.setup.get_rows("observations")),
            questions=_build_text_table(self.setup.get_rows("questions")),
            events=_build_text_table(self.setup.get_rows("events")),
            forecasters=_build_text_table(forecasters, empty_attributes),
            entries=_build_text_table([v.answers | v.codes | self._get_named_key(v) for v in latest]),
            side_forecasts=_concatenate_rows([(v.side, self._get_named_key(v)) for v in latest]),
            rules=self.setup.rules,
        )

    def _add_discrepancy(self, change: str, entry: Entry, what: str) -> None:
        self.discrepancies.append(Discrepancy(change, RECORD_FILE, f"{describe_entry(entry)} {what}"))

    def _apply_entry(self, entry: Entry) -> None:
        kind = entry["kind"]
        task, data, personal = (chain.get_part(entry, name) for name in chain.PARTS)
        if task and kind in ("forecast", "withdrawal"):
            self.submitted_entries.append(((task["round"], task["question"]), entry))
        if data is None and task is not None:
            self.sealed_entries.append(((task["round"], task["question"]), entry))
            self.counts["sealed"] += kind == "forecast"
        elif data is None:
            self._add_discrepancy("withheld", entry, "lacks its content.")
        elif kind in setup.KINDS:
            self._apply_setup_change(entry, data)
        elif kind == "clock":
            self._apply_clock_correction(data["times"])
        else:
            key = data["forecaster"]
            is_redacted = chain.is_redacted(entry)
            self.counts["redacted"] += is_redacted or chain.is_redacted(entry, "personal")
            lacks_personal = personal is None and "personal" in entry["commitments"]
            if (lacks_personal or is_redacted) and not self.pseudonymised:
                self.missing_personal.setdefault(key, entry)
            if kind == "forecaster":
                self.names[key] = personal["name"] if personal else key
                attributes = data["attributes"] | (personal["attributes"] if personal else {})
                has_changed = self.attributes.get(key, attributes) != attributes
                self.counts["redescribed"] += has_changed and self.setup.outcomes > 0
                self.attributes[key] = attributes
            elif kind == "erasure":
                self.missing_personal.pop(key, None)
                self.counts["erased"] += 1
            else:
                self._apply_submission(entry, {**(task or {}), "forecaster": key}, data, personal or {"answers": {}})

    def _apply_setup_change(self, entry: Entry, data: Json) -> None:
        kind, at = entry["kind"], entry["at"]
        if kind == "rules" and self.setup.outcomes:
            changed = ", ".join(name for name in RESULT_RULES if data.get(name) != self.setup.rules.get(name))
            if changed:
                self.change_notes.append(f"Rules changed after the first outcome, at {format_minute(at)}: {changed}.")
        self.setup.apply_change(kind, data)
        if kind in planning.KINDS:
            self.setup_changes.append((datetime.fromisoformat(at), kind, data))
        if kind == "questions":
            self._rename_options(at, data)
        if kind == "deadlines":
            previous = self.deadlines
            self.deadlines = {(row["round"], row["question"]): row.get("ends") for row in self.setup.get_rows(kind)}
            self.deadline_history.append((entry["seq"], self.deadlines))
            self.opening_times = dict.fromkeys(self.deadlines, at) | self.opening_times
            moves = Counter(
                (key[0], old, new) for key, new in self.deadlines.items() if (old := previous.get(key)) and old != new
            )
            for (round, old, new), question_count in moves.items():
                qualifier = "after it had passed, " if old <= at else ""
                self.change_notes.append(
                    f"The deadline of {format_count(question_count, 'question')} in round {round} was moved {qualifier}"
                    f"at {format_minute(at)}, from {format_minute(old)} to {format_minute(new) if new else 'none'}."
                )

    def _rename_options(self, at: str, data: Json) -> None:
        """Apply to earlier forecasts each option that got a new name at the same index."""
        old_options = {row["question"]: parse_options(row.get("options")) or [] for row in data["dropped"]}
        asked_questions = {question for _, question in self.opening_times}
        for row in data["added"]:
            question = row["question"]
            old, new = old_options.get(question, []), parse_options(row.get("options")) or []
            if len(old) != len(new) or question not in asked_questions:
                continue
            names = {before: after for before, after in zip(old, new, strict=True) if after not in old}
            for before, after in names.items():
                minute = format_minute(at)
                self.change_notes.append(f"The option {before!r} of {question!r} became {after!r} at {minute}.")
            for version in self.versions if names else ():
                if version.key["question"] == question:
                    version.rows = [r | {"option": names.get(r["option"], r["option"])} for r in version.rows]

    def _apply_clock_correction(self, corrected_times: dict[str, str]) -> None:
        all_times: list[dict[Any, str]] = [self.opening_times, *(version.times for version in self.versions)]
        for times in all_times:
            times |= {name: corrected_times[time] for name, time in times.items() if time in corrected_times}

    def _apply_submission(self, entry: Entry, key: dict[str, str], data: Json, personal: Json) -> None:
        kind, at, round = entry["kind"], entry["at"], key["round"]
        round_question = round, key["question"]
        deadline = self.deadlines.get(round_question)
        by_round = self.latest_versions[key["question"], key["forecaster"]]
        if "imported" in data:
            # Otherwise the site could insert a forecast at any time, with any date.
            if at != self.opening_times.get(round_question) and not self._is_carried_over(key, data):
                self._add_discrepancy("late", entry, f"was imported at {at}, which is not when its round opened.")
        elif kind != "codes" and not (deadline and at < deadline):
            self._add_discrepancy("late", entry, f"was made at {at}, and the deadline was {deadline or 'not set'}.")
        if kind == "forecast":
            times = dict(data.get("imported", {"made_at": at}))
            by_round[round] = Version(key, data["rows"], times, data["answers"] | personal["answers"], data["side"])
            self.versions.append(by_round[round])
            self.counts["imported"] += "imported" in data
        elif kind == "withdrawal":
            by_round[round].times["withdrawn_at"] = at
        elif kind == "codes":
            by_round[round].codes = dict(data["codes"])
        else:
            raise ValueError(kind)

    def _is_carried_over(self, key: dict[str, str], data: Json) -> bool:
        """Return whether `data` is the entry's first version, and copies an active forecast of an earlier round."""
        question, opened_at = key["question"], self.opening_times.get((key["round"], key["question"]))
        by_round = self.latest_versions[question, key["forecaster"]]
        if key["round"] in by_round or opened_at is None or data["imported"] != {"made_at": opened_at}:
            return False
        rows = set(map(format_canonical_json, data["rows"]))
        return any(
            self.opening_times[round, question] < opened_at
            and "withdrawn_at" not in source.times
            and rows <= set(map(format_canonical_json, source.rows))
            for round, source in reversed(by_round.items())
        )

    def _has_closed(self, round_question: RoundQuestion) -> bool:
        """A question that ends early stays sealed until its round closes too."""
        closing_times = {round["id"]: round.get("closes") for round in self.setup.rules.get("rounds", ())}
        ends = [end for end in (self.deadlines.get(round_question), closing_times.get(round_question[0])) if end]
        return all(datetime.fromisoformat(end) <= datetime.fromisoformat(self.sealed_at) for end in ends)

    def _get_named_key(self, version: Version) -> dict[str, str]:
        pseudonym = version.key["forecaster"]
        return version.key | {"forecaster": self.names.get(pseudonym, pseudonym)}


def _concatenate_rows(groups: list[tuple[list[Json], Json]]) -> pl.DataFrame | None:
    """Return one table from `groups`, each a list of rows and the cells that those rows share."""
    table = pl.DataFrame([row for rows, _ in groups for row in rows], infer_schema_length=None, strict=False)
    if table.is_empty():
        return None
    shared = pl.DataFrame([cells for _, cells in groups], infer_schema_length=None)
    shared = shared[np.repeat(np.arange(len(groups)), [len(rows) for rows, _ in groups])]
    return table.with_columns(table[c.name].cast(pl.String).fill_null(c) if c.name in table else c for c in shared)


def _build_text_table(rows: list[Json], empty_columns: Iterable[str] = ()) -> pl.DataFrame | None:
    """Return `rows` as text columns, so that their types are inferred as when an export is read."""
    names = dict.fromkeys([*(name for row in rows for name in row), *empty_columns])
    columns = [pl.Series(name, [_format_cell(row.get(name)) for row in rows], pl.String) for name in names]
    return pl.DataFrame(columns) if rows else None


def _format_cell(value: Any) -> str | None:
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)
