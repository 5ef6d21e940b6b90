"""Questionnaire and codebook items, and the validation of their answers, which become attributes."""

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from forescore.errors import Problem, suggest_name
from forescore.site.models import Tournament

KINDS = {
    "text": "Free text",
    "scale": "Scale from 1 to 7",
    "number": "Number",
    "choice": "One of several options",
    "yes-no": "Yes or no",
    "side": "Side forecast",
}
KEY_PATTERN = r"^[a-z][a-z0-9_]*\Z"
MAX_TEXT_LENGTH = 10_000
MAX_NUMBER_MAGNITUDE = 10**15  # PostgreSQL reformats a larger number, which would then differ from the record


@dataclass(frozen=True)
class Item:
    key: str
    label: str
    kind: str
    options: list[str] = field(default_factory=list)  # a scale's two ends; a side forecast's series
    required: bool = False
    updates_only: bool = False
    ask_lay: bool = False  # whether lay participants are asked too

    def build_field(self) -> forms.Field:
        arguments: dict[str, Any] = {"label": self.label, "required": self.required}
        if self.kind == "text":
            return forms.CharField(max_length=MAX_TEXT_LENGTH, widget=forms.Textarea({"rows": 3}), **arguments)
        if self.kind == "number":
            return forms.FloatField(min_value=-MAX_NUMBER_MAGNITUDE, max_value=MAX_NUMBER_MAGNITUDE, **arguments)
        if self.kind == "scale":
            return forms.TypedChoiceField(
                choices=[(step, step) for step in range(1, 8)],
                coerce=int,
                widget=forms.RadioSelect({"class": "scale"}),
                help_text=", ".join(f"{step} = {label}" for step, label in zip((1, 7), self.options, strict=False)),
                **arguments,
            )
        return forms.ChoiceField(
            choices=[(level, level) for level in self.levels], widget=forms.RadioSelect, **arguments
        )

    @property
    def levels(self) -> list[str]:
        """The possible answers as text. Empty for free text, numbers and side forecasts."""
        return {"scale": list("1234567"), "yes-no": ["yes", "no"], "choice": self.options}.get(self.kind, [])


def parse_items(stored: Iterable[dict], *, updating: bool = True) -> list[Item]:
    return [item for item in (Item(**entry) for entry in stored) if updating or not item.updates_only]


def is_valid_item(item: Item) -> bool:
    return item.kind in KINDS and re.match(KEY_PATTERN, item.key) is not None


def get_entry_items(tournament: Tournament, *, lay: bool, updating: bool) -> list[Item]:
    """Return the items asked with each forecast: of a lay participant if `lay`, in an update round if `updating`."""
    return [item for item in parse_items(tournament.entry_questionnaire, updating=updating) if item.ask_lay or not lay]


def get_side_items(items: Iterable[Item], series_keys: Container[str]) -> dict[str, Item]:
    """Return the side-forecast items whose series is in `series_keys`, by series key."""
    return {key: item for item in items if item.kind == "side" for key in item.options if key in series_keys}


def validate_answers(items: list[Item], submitted: Mapping[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
    """Return the cleaned answers and the problems. A problem's `column` is the item's key."""
    items_by_key = {item.key: item for item in items if item.kind != "side"}
    problems = [
        Problem(f"The questionnaire has no item {key!r}.", suggest_name(key, items_by_key), column=key)
        for key in submitted
        if key not in items_by_key
    ]
    answers = {}
    for key, item in items_by_key.items():
        answer = submitted.get(key)
        if answer in (None, "") and not item.required:
            continue
        if isinstance(answer, bool):
            answer = "yes" if answer else "no"
        try:
            answers[key] = item.build_field().clean(answer)
        except ValidationError as error:
            problems.append(Problem(f"{item.label} {' '.join(error.messages)}", column=key))
    return answers, problems


def _serialize_items(*items: Item) -> list[dict]:
    return [asdict(item) for item in items]


# Modelled on what the Forecasting Collaborative asked.
DEFAULT_TEAM_ITEMS = _serialize_items(
    Item("team_size", "How many people are in your team?", "number"),
    Item(
        "discipline",
        "Which field describes your team best?",
        "choice",
        ["behavioural science", "social science", "data science", "several fields", "other"],
    ),
    Item("experienced", "Has any of you taken part in a forecasting tournament before?", "yes-no"),
)
DEFAULT_ENTRY_ITEMS = _serialize_items(
    Item("method", "What does this forecast rest on?", "choice", ["intuition", "theory", "data", "hybrid"]),
    Item("rationale", "How did you arrive at it?", "text"),
    Item("confidence", "How confident are you in it?", "scale", ["not at all", "extremely"]),
    Item("expertise", "How much expertise do you have on this topic?", "scale", ["none", "a great deal"]),
    Item("published", "Has any of you published on this topic?", "yes-no"),
    Item("variables", "How many other variables did you take into account?", "number"),
    Item("variables_named", "Which ones?", "text"),
    Item("conditional", "If your forecast depends on this series, forecast it too.", "side"),
    Item("counterfactual", "What event would change your forecast most, and how?", "text"),
    Item(
        "update_reason",
        "Why are you updating?",
        "choice",
        ["new data", "new insight", "outside events", "other"],
        updates_only=True,
    ),
)
DEFAULT_CODEBOOK = _serialize_items(
    Item("coded_method", "What does the forecast rest on?", "choice", ["intuition", "theory", "data", "hybrid"]),
    Item("complexity", "How complex is its model? (1 = simple, 3 = complex)", "choice", ["1", "2", "3"]),
    Item("flagged", "Is it nonsense, or does it misunderstand the task?", "yes-no"),
)
