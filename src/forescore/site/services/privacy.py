"""Classify the attributes of teams and entries, and remove the personal ones from each copy.

An attribute is personal unless `Tournament.is_safe_attribute` accepts it. A record entry holds safe attributes in
its `data` part and personal ones in its `personal` part, as they were classified when it was written. The entries
of forecasters and of imported forecasts are redacted when the classification differs. A forecast made on the site
is covered by a receipt, so the classification of its attributes is fixed.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from forescore.errors import InputError, Problem
from forescore.record.chain import is_redactable
from forescore.record.signing import format_canonical_json
from forescore.site.ledger.models import Entry
from forescore.site.models import Submission, Tournament
from forescore.site.models.tournaments import SITE_ATTRIBUTES
from forescore.site.services import questionnaires
from forescore.site.services.questionnaires import Item
from forescore.tournament import Rules

EMAIL_PATTERN = re.compile(r"[^\s@]+@[^\s@.]+(\.[^\s@.]+)+")
ATTRIBUTE_FIELDS = {"forecaster": "attributes", "forecast": "answers"}  # by kind of record entry


@dataclass(frozen=True)
class Attribute:
    key: str
    is_safe: bool
    is_fixed: bool  # organisers cannot change `is_safe`
    is_email: bool


def list_attributes(tournament: Tournament) -> list[Attribute]:
    """Return every attribute that a questionnaire asks for or that has a value, sorted by key."""
    asked = [*tournament.team_questionnaire, *tournament.entry_questionnaire]
    keys = {item["key"] for item in asked if item["kind"] != "side"}
    code_keys = {item["key"] for item in tournament.codebook}
    fixed_keys = {*SITE_ATTRIBUTES, "panel_id", *tournament.personal_columns}
    imported_values = defaultdict(set)
    for team in tournament.teams.only("tournament", "answers", "panel_id").iterator():
        keys.update(team.attributes)
        for key, value in team.answers.items():
            imported_values[key].add(str(value))
    versions = Submission.objects.filter(team__tournament=tournament).exclude(answers={})
    for source, answers in versions.exclude(source="carried").values_list("source", "answers").iterator():
        keys.update(answers)
        if source == Submission.Source.FOLDER:
            for key, value in answers.items():
                imported_values[key].add(str(value))
        else:
            fixed_keys.update(answers)
    # A column is one of addresses if an import brought it, and any of its cells is an address.
    email_keys = {
        key
        for key in imported_values.keys() - {item["key"] for item in asked}
        if any(map(EMAIL_PATTERN.fullmatch, imported_values[key])) and not tournament.is_safe_attribute(key)
    }
    attributes = [
        Attribute(key, tournament.is_safe_attribute(key), key in fixed_keys or key in email_keys, key in email_keys)
        for key in keys
    ]
    codes = [Attribute(key, is_safe=True, is_fixed=True, is_email=False) for key in code_keys - keys]
    return sorted(attributes + codes, key=lambda attribute: attribute.key)


def get_default_safe_keys(rules: Rules) -> list[str]:
    """Return the imported attributes that are known to be safe: groupings that `rules` name, and default items."""
    identifiers = {step.attribute for step in rules.screening if step.rule == "duplicate"}
    groupings = {
        *rules.required_attributes,
        *rules.analysis.compare,
        *rules.analysis.approaches,
        *rules.analysis.reasons,
    }
    return sorted((groupings - identifiers) | {item.key for item in _get_default_items() if item.kind != "text"})


def classify_items(tournament: Tournament, previous_items: Sequence[Item], items: Sequence[Item]) -> None:
    """Update `personal_columns` and `safe_columns` for the items that are new or have a new kind, without saving.

    An item is safe if its answers come from a fixed list, and no earlier answers have its key.
    """
    previous_kinds = {item.key: item.kind for item in previous_items}
    changed_items = [item for item in items if item.kind not in ("side", previous_kinds.get(item.key))]
    default_items = _get_default_items()
    for item in changed_items:
        is_safe = item.kind != "text" and (bool(item.levels) or item in default_items)
        if not has_answers(tournament, item.key):
            tournament.safe_columns = [key for key in tournament.safe_columns if key != item.key]
            if is_safe:
                tournament.safe_columns.append(item.key)
        elif tournament.is_safe_attribute(item.key) and not is_safe:
            what = f"The earlier answers to {item.key!r} are in pseudonymised exports, and these could identify people."
            raise InputError([Problem(what, "Give the attribute a new name.", column="key")])
        if item.kind == "text" and item.key not in tournament.personal_columns:
            tournament.personal_columns.append(item.key)


def select_safe_columns(tournament: Tournament, safe_keys: Collection[str]) -> list[str]:
    """Return `safe_columns` with `safe_keys` as the only safe ones among the attributes that are not fixed."""
    editable_keys = {attribute.key for attribute in list_attributes(tournament) if not attribute.is_fixed}
    return sorted((set(tournament.safe_columns) - editable_keys) | (editable_keys & set(safe_keys)))


def has_answers(tournament: Tournament, key: str) -> bool:
    versions = Submission.objects.filter(team__tournament=tournament)
    return tournament.teams.filter(answers__has_key=key).exists() or versions.filter(answers__has_key=key).exists()


def redact_entry(entry: Any, is_kept: Callable[[str], bool], *, drops_personal: bool) -> None:
    """Remove the attributes that fail `is_kept` from a redactable ledger `entry`, without saving it.

    With `drops_personal`, the `personal` part is about to be withheld, so its kept attributes move to `data`.
    """
    if (field := ATTRIBUTE_FIELDS.get(entry.kind)) is None:
        return
    parts = {name: json.loads(text)["value"] for name in ("data", "personal") if (text := getattr(entry, name))}
    if not is_redactable(entry.kind, parts["data"]):
        return
    moved = parts.pop("personal", {}).get(field, {}) if drops_personal else {}
    for name, part in parts.items():
        kept = {key: value for key, value in (part[field] | moved).items() if is_kept(key)}
        if kept != part[field]:
            setattr(entry, name, format_canonical_json({"salt": "", "value": part | {field: kept}}))


def redact_record(tournament: Tournament, team_code: str) -> None:
    """Permanently reduce the `data` parts of a team's record entries to the safe attributes."""
    changed = []
    for entry in Entry.objects.filter(chain_id=tournament.chain_id, forecaster=team_code):
        original = entry.data
        redact_entry(entry, tournament.is_safe_attribute, drops_personal=True)
        if entry.data != original:
            changed.append(entry)
    Entry.objects.bulk_update(changed, ["data"], batch_size=200)


def _get_default_items() -> list[Item]:
    defaults = questionnaires.DEFAULT_TEAM_ITEMS, questionnaires.DEFAULT_ENTRY_ITEMS, questionnaires.DEFAULT_CODEBOOK
    return [item for stored in defaults for item in questionnaires.parse_items(stored) if item.kind != "side"]
