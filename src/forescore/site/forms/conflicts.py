"""Detect that the stored values changed after a form was rendered, and let the user choose between the versions."""

import json
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import QueryDict

from forescore.site.form_locks import BASELINE_FIELD


@dataclass(frozen=True)
class Conflict:
    """One field that someone else changed. `submitted` is None if this user did not edit it."""

    label: str
    baseline: str
    stored: str
    submitted: str | None


class ConflictCheckedForm(forms.Form):
    """A form whose `initial` holds the stored values.

    A hidden field carries the values as they were rendered. If they are stale on submission, the form is invalid
    and lists `conflicts`. It then holds the three-way merge and a fresh baseline, so submitting it again saves.
    A submission without a baseline is not checked.
    """

    data: Any
    baseline_name = BASELINE_FIELD
    conflicts: tuple[Conflict, ...] = ()

    @property
    def baseline(self) -> str:
        return json.dumps(self._get_stored_values(), ensure_ascii=False)

    def full_clean(self) -> None:
        if self.is_bound:
            self.conflicts = tuple(self._merge_stored_changes())
        super().full_clean()

    def is_valid(self) -> bool:
        return super().is_valid() and not self.conflicts

    def _get_stored_values(self) -> dict[str, list[str]]:
        return {
            name: _normalize_value(field, field.prepare_value(self[name].initial), from_storage=True)
            for name, field in self.fields.items()
            if not isinstance(field, forms.FileField)
        }

    def _merge_stored_changes(self) -> list[Conflict]:
        baseline = _parse_baseline(self.data.get(BASELINE_FIELD))
        conflicts = []
        for name, stored in self._get_stored_values().items():
            if baseline.get(name, stored) == stored:
                continue
            field, html_name = self.fields[name], self.add_prefix(name)
            submitted = _normalize_value(field, field.widget.value_from_datadict(self.data, self.files, html_name))
            if submitted == stored:
                continue
            is_edited = submitted != baseline[name] and not field.disabled
            if not is_edited and isinstance(self.data, QueryDict):
                self.data = self.data.copy()
                self.data.setlist(html_name, stored)
            old, new, submitted_text = (_format_value(field, value) for value in (baseline[name], stored, submitted))
            conflicts.append(Conflict(str(self[name].label), old, new, submitted_text if is_edited else None))
        return conflicts


def _parse_baseline(text: str | None) -> dict[str, list[str]]:
    try:
        return {name: list(map(str, values)) for name, values in json.loads(text or "{}").items()}
    except (ValueError, AttributeError, TypeError, RecursionError):
        return {}


def _normalize_value(field: forms.Field, value: Any, *, from_storage: bool = False) -> list[str]:
    """Return `value` as the list of non-empty strings that a browser submits for it."""
    if isinstance(field.widget, forms.CheckboxInput):
        return ["on"] if value else []
    if from_storage:
        value = field.widget.format_value(value)
    values = value if isinstance(value, list | tuple) else [value]
    texts = (str(item).replace("\r\n", "\n").strip() for item in values if item is not None)
    return sorted(filter(None, texts))


def _format_value(field: forms.Field, values: list[str]) -> str:
    if isinstance(field.widget, forms.CheckboxInput):
        return "Yes" if values else "No"
    labels = {str(key): str(label) for key, label in getattr(field, "choices", ())}
    if isinstance(field, forms.DateTimeField):
        values = [value.replace("T", " ") for value in values]
    return ", ".join(labels.get(value, value) for value in values) or labels.get("", "(empty)")
