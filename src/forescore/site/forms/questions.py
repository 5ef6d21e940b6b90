"""Forms for questions, their observations, and the items of questionnaires."""

from typing import Any

from django import forms
from django.utils import timezone

from forescore.parsing.numbers import MAX_MAGNITUDE
from forescore.site.forms import InstantField, build_textarea
from forescore.site.forms.conflicts import ConflictCheckedForm
from forescore.site.models import Question, Tournament
from forescore.site.services import questionnaires, questions

NUMERIC_ONLY = {"data-when": "kind=series number"}
# By questionnaire field: the kinds of item that it cannot hold, and the fields of `ItemForm` that it lacks.
EXCLUDED_KINDS = {"team_questionnaire": ["side"], "codebook": ["side", "text", "number"]}
EXCLUDED_FIELDS = {
    "team_questionnaire": ["series", "updates_only", "ask_lay"],
    "codebook": ["series", "updates_only", "ask_lay", "required"],
}


class OptionsField(forms.CharField):
    """A list of options, typed one to a line."""

    def prepare_value(self, value: Any) -> str:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        options = [line.strip() for line in super().clean(self.prepare_value(value)).splitlines() if line.strip()]
        questions.validate_options(options)
        return options


class QuestionForm(ConflictCheckedForm):
    kind = forms.ChoiceField(choices=Question.Kind, widget=forms.RadioSelect, initial="binary")
    title = forms.CharField(label="Question", max_length=500)
    description = forms.CharField(
        required=False,
        max_length=10_000,
        widget=build_textarea(),
        help_text="What exactly is measured, and how it resolves.",
    )
    source = forms.CharField(required=False, max_length=1_000, help_text="Where the outcome will come from.")
    unit = forms.CharField(required=False, max_length=100, widget=forms.TextInput(NUMERIC_ONLY))
    min = forms.FloatField(
        label="Least possible value", required=False, min_value=-MAX_MAGNITUDE, widget=forms.NumberInput(NUMERIC_ONLY)
    )
    max = forms.FloatField(
        label="Greatest possible value", required=False, max_value=MAX_MAGNITUDE, widget=forms.NumberInput(NUMERIC_ONLY)
    )
    season = forms.IntegerField(
        label="Periods in a season",
        required=False,
        min_value=1,
        max_value=10_000,
        widget=forms.NumberInput({"data-when": "kind=series"}),
        help_text="12 for months with a yearly cycle. Leave it empty if there is none.",
    )
    options = OptionsField(
        required=False, widget=build_textarea(4, **{"data-when": "kind=choice"}), help_text="One to a line."
    )
    closes_at = InstantField(
        label="Stays open for updates until",
        required=False,
        help_text="Optional. It then outlasts its round, and each version counts for as long as it stood.",
    )
    key = forms.CharField(label="Short name", required=False, max_length=200, help_text="Its name in files. Optional.")

    def __init__(self, question: Question, **options: Any) -> None:
        initial = {name: getattr(question, name, None) for name in self.base_fields} if question.pk else {}
        super().__init__(initial=initial | {"season": question.attributes.get("season")}, **options)
        self.question = question
        self.fields["closes_at"].label += f" ({timezone.get_current_timezone_name()})"
        self.fields["closes_at"].widget.attrs["data-when"] = "kind=binary choice"
        if question.pk and not question.title:  # an uploaded series is shown by its key
            self.fields["title"].required = False
            self.fields["title"].widget.attrs["placeholder"] = question.key
        if questions.is_in_use(question):
            self.fields["kind"].disabled = self.fields["key"].disabled = True
            self.fields["options"].help_text = "One to a line. Rewording an option keeps the forecasts made for it."

    def clean(self) -> None:
        values = self.cleaned_data
        if values.get("kind") == "choice" and "options" in values and len(values["options"]) < 2:
            self.add_error("options", "Give two or more options.")
        if None not in (values.get("min"), values.get("max")) and values["min"] >= values["max"]:
            self.add_error("max", "This must be above the least possible value.")

    def get_changes(self) -> dict[str, Any]:
        """Return the question's field values, without those that its kind does not use."""
        values = dict(self.cleaned_data)
        season, is_numeric = values.pop("season"), values["kind"] in ("series", "number")
        attributes = {name: value for name, value in self.question.attributes.items() if name != "season"}
        values["attributes"] = attributes | ({"season": str(season)} if season and values["kind"] == "series" else {})
        if values["kind"] != "choice":
            values["options"] = []
        if not is_numeric:
            values |= {"unit": "", "min": None, "max": None}
        if "closes_at" not in self.changed_data:
            del values["closes_at"]
        elif is_numeric:
            values["closes_at"] = None
        return values


class ObservationForm(forms.Form):
    def __init__(self, question: Question, **options: Any) -> None:
        super().__init__(**options)
        if question.kind == "series" or question.observations.exclude(period="").exists():
            self.fields["period"] = forms.CharField(max_length=32)
        if outcomes := {"binary": ["yes", "no"], "choice": question.options}.get(question.kind):
            choices = [(outcome, outcome) for outcome in outcomes]
            self.fields["value"] = forms.ChoiceField(label="What happened?", choices=choices, widget=forms.RadioSelect)
        else:
            self.fields["value"] = forms.CharField(max_length=40)


class ItemForm(ConflictCheckedForm):
    label = forms.CharField(label="Wording", max_length=300)
    key = forms.RegexField(
        questionnaires.KEY_PATTERN,
        label="Attribute",
        max_length=40,
        strip=True,
        help_text="The answer's column in exports and analyses, such as confidence.",
        error_messages={"invalid": "Use small letters, digits and _, starting with a letter."},
    )
    kind = forms.ChoiceField(label="Answer")
    options = OptionsField(
        required=False,
        widget=build_textarea(4, **{"data-when": "kind=choice scale"}),
        help_text="One to a line. For a scale, the words at its low and high end.",
    )
    series = forms.ChoiceField(required=False, widget=forms.Select({"data-when": "kind=side"}))
    required = forms.BooleanField(required=False)
    updates_only = forms.BooleanField(label="Ask only in update rounds", required=False)
    ask_lay = forms.BooleanField(label="Ask lay participants too", required=False)

    def __init__(self, tournament: Tournament, field: str, **options: Any) -> None:
        super().__init__(**options)
        excluded_kinds = EXCLUDED_KINDS.get(field, [])
        self.fields["kind"].choices = [pair for pair in questionnaires.KINDS.items() if pair[0] not in excluded_kinds]
        self.fields["series"].choices = [(q.key, str(q)) for q in tournament.questions.filter(kind="series")]
        if self.initial.get("kind") == "side":
            self.initial |= {"series": next(iter(self.initial["options"]), None), "options": []}
        for name in EXCLUDED_FIELDS.get(field, []):
            del self.fields[name]

    def clean(self) -> None:
        values = self.cleaned_data
        if values.get("kind") == "choice" and "options" in values and len(values["options"]) < 2:
            self.add_error("options", "Give two or more options.")
        if values.get("required") and values.get("updates_only"):
            self.add_error("required", "A newcomer has nothing to update, so this cannot be required.")
        if values.get("kind") == "side" and not values.get("series"):
            self.add_error("series", "Choose a series. Upload its history first if it is not listed.")

    def build_item(self) -> questionnaires.Item:
        values = dict(self.cleaned_data)
        series, options = values.pop("series", None), values.pop("options")
        options_by_kind = {"side": [series], "choice": options, "scale": options[:2]}
        return questionnaires.Item(**values, options=options_by_kind.get(values["kind"], []))
