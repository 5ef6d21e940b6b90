"""An in-memory record, which tests may write correctly or forge."""

import json
from collections import namedtuple
from datetime import UTC, datetime, timedelta

import polars as pl

from forescore.formats.directory import save
from forescore.record import chain
from forescore.record.documents import build_statement, format_document
from forescore.record.export import write_seal
from forescore.record.setup import Setup
from forescore.record.signing import SigningKey
from forescore.record.tables import extract_setup
from forescore.tournament import Tournament

START = datetime(2030, 1, 1, tzinfo=UTC)
CLOSE = START + timedelta(days=10)
RULES = {
    "name": "Simulated",
    "rounds": [{"id": "1", "closes": CLOSE, "questions": {"mood": {"periods": ["4", "5"]}, "rain": {}}}],
    "analysis": {"compare": ["cohort"]},
}
QUESTIONS = [{"question": "mood", "kind": "number"}, {"question": "rain", "kind": "binary"}]
HISTORY = [{"question": "mood", "period": str(n), "value": str(v)} for n, v in [(1, 5), (2, 7), (3, 6)]]
OUTCOMES = [{"question": "mood", "period": "4", "value": "8"}, {"question": "rain", "value": "yes"}]
EncodedEntry = namedtuple("EncodedEntry", "hash header parts")


def build_frame(rows):
    return pl.DataFrame(rows, infer_schema_length=None) if rows else None


class InMemorySite:
    """Keeps the tables and the record side by side, as the site does."""

    def __init__(self, record="0" * 32):
        self.key, self.record, self.now = SigningKey.generate(), record, START
        self.encoded_entries, self.setup = [], Setup()
        self.rules, self.observations = RULES, HISTORY
        self.forecasts, self.forecasters, self.entries = [], [], {}

    def append(self, kind, **values):
        at = chain.format_instant(self.now)
        self.encoded_entries.append(
            EncodedEntry(*chain.encode_entry(len(self.encoded_entries) + 1, self.head, at, kind, values))
        )

    @property
    def head(self):
        return self.encoded_entries[-1].hash if self.encoded_entries else chain.compute_origin_hash(self.record)

    def advance_clock(self):
        self.now += timedelta(seconds=1, microseconds=7)

    def change_setup(self, **changes):
        self.advance_clock()
        self.__dict__.update(changes)
        new = extract_setup(Tournament(None, build_frame(self.observations), build_frame(QUESTIONS), rules=self.rules))
        for kind, data in self.setup.compute_changes(new):
            self.append(kind, data=data)
        self.setup = new

    def add_forecaster(self, key, name):
        self.advance_clock()
        self.forecasters.append({"forecaster": name, "key": key, "cohort": "team"})
        data = {"forecaster": key, "attributes": {"cohort": "team"}}
        self.append("forecaster", data=data, personal={"name": name, "attributes": {}})

    def add_forecast(self, key, question, rows, rationale="A hunch"):
        self.advance_clock()
        task = {"round": "1", "question": question}
        self.forecasts += [task | {"key": key, "made_at": self.now} | row for row in rows]
        self.entries[key, question] = task | {"key": key, "confidence": 4, "rationale": rationale}
        data = {"forecaster": key, "rows": rows, "answers": {"confidence": 4}, "side": []}
        self.append("forecast", task=task, data=data, personal={"answers": {"rationale": rationale}})
        return self.sign_document("receipt", entries=[json.loads(chain.format_entry(*self.encoded_entries[-1]))])

    def sign_document(self, type, **content):
        now = chain.format_instant(self.now)
        return self.key.sign(build_statement(type, self.record, now, len(self.encoded_entries), self.head, **content))

    def build_registration(self, moment):
        return self.sign_document("registration", round="1", moment=moment, rules=self.setup.rules)

    def build_tournament(self, pseudonymised=False):
        names = {row["key"]: row["key" if pseudonymised else "forecaster"] for row in self.forecasters}

        def add_names(rows):
            omitted = {"key", "rationale"} if pseudonymised else {"key"}
            kept = [{c: v for c, v in row.items() if c not in omitted} for row in rows]
            return build_frame([new | {"forecaster": names[old["key"]]} for old, new in zip(rows, kept, strict=True)])

        return Tournament(
            add_names(self.forecasts),
            build_frame(self.observations),
            build_frame(QUESTIONS),
            add_names(self.forecasters),
            add_names(list(self.entries.values())),
            rules=self.rules,
        )

    def format_lines(self, select_parts=lambda entry: chain.PARTS):
        return [
            chain.format_entry(k.hash, k.header, {n: t for n, t in k.parts.items() if n in select_parts(k)})
            for k in self.encoded_entries
        ]

    def write_export(self, directory, pseudonymised=False, lines=None):
        save(self.build_tournament(pseudonymised), directory)
        parts = ("task", "data") if pseudonymised else chain.PARTS
        self.write_seal(directory, lines or self.format_lines(lambda entry: parts), pseudonymised)
        return directory

    def write_seal(self, directory, lines, pseudonymised=False):
        (directory / "seal.json").unlink(missing_ok=True)
        statement = build_statement(
            "seal", self.record, chain.format_instant(self.now), len(self.encoded_entries), self.head
        )
        write_seal(directory, lines, statement | {"pseudonymised": pseudonymised}, self.key)


def simulate_round(key=None, second_value=6.5):
    """Return the site after one complete round, and the documents that it signed."""
    site, documents = InMemorySite(), {}
    site.key = key or site.key
    site.change_setup()
    documents["opening"] = site.build_registration("opening")
    site.add_forecaster("F-A", "Team 01")
    site.add_forecaster("F-B", "=Équipe 02")
    site.add_forecast("F-A", "mood", [{"period": "4", "value": 6.0}, {"period": "5", "value": 0.1 + 0.2}])
    rows = [{"period": "4", "value": second_value}, {"period": "5", "value": 7.0}]
    documents["receipt"] = site.add_forecast("F-B", "mood", rows, 'Line one,\n"two" ☂')
    site.add_forecast("F-A", "rain", [{"probability": 0.25}])
    site.add_forecast("F-A", "rain", [{"probability": 0.75}], "Clouds")
    site.now = CLOSE
    documents["close"] = site.build_registration("close")
    site.change_setup(observations=HISTORY + OUTCOMES)
    return site, documents


def save_documents(directory, documents):
    for name, document in documents.items():
        (directory / f"{name}.json").write_text(format_document(document))
    return [directory / f"{name}.json" for name in documents]
