"""Forms for a tournament's settings."""

from functools import cache
from typing import Any

from django import forms
from django.core.validators import URLValidator

from forescore.parsing.timezones import list_zone_names
from forescore.site.forms import build_textarea
from forescore.site.forms.conflicts import ConflictCheckedForm
from forescore.site.models import Tournament
from forescore.site.models.tournaments import DEFAULT_LAY_CONSENT
from forescore.site.services.privacy import Attribute


@cache
def get_time_zone_choices() -> list[tuple[str, str]]:
    zones = sorted(zone for zone in list_zone_names() if "/" in zone and not zone.startswith("Etc/"))
    return [(zone, zone.replace("_", " ")) for zone in ["UTC", *zones]]


class SettingsForm(ConflictCheckedForm, forms.ModelForm):
    """Validates some fields of a tournament. A service saves them."""

    def __init__(self, tournament: Tournament | None = None, **options: Any) -> None:
        initial = {name: getattr(tournament, name) for name in self.base_fields} if tournament else None
        super().__init__(initial=initial, **options)


class TournamentForm(SettingsForm):
    time_zone = forms.ChoiceField(
        choices=get_time_zone_choices, help_text="You set deadlines in this zone. Everyone sees them in their own."
    )

    class Meta:
        model = Tournament
        fields = ["name", "description", "time_zone", "public"]
        widgets = {"description": build_textarea(4)}
        help_texts = {"public": "Anyone can see its questions and what you publish. Otherwise only its people can."}


class RegistrationForm(SettingsForm):
    class Meta:
        model = Tournament
        fields = ["open_registration", "needs_approval", "consent"]
        widgets = {"consent": build_textarea(4)}
        labels = {"needs_approval": "Approve each team before it forecasts", "consent": "Consent text"}
        help_texts = {
            "open_registration": "In a public tournament, anyone can then join without the link.",
            "consent": "Team members agree to it before they start.",
        }


class PanelForm(SettingsForm):
    block_size = forms.IntegerField(
        label="Questions per participant",
        min_value=1,
        max_value=200,
        help_text="Drawn at random from the open questions, so that each is asked equally often.",
    )
    completion_code = forms.CharField(max_length=40, help_text="Shown at the end. Give your panel the same one.")
    completion_url = forms.CharField(
        label="Completion link",
        required=False,
        max_length=500,
        validators=[URLValidator(["https", "http"])],
        help_text="Optional. Your panel's address for participants who finish, starting with https://.",
    )

    class Meta:
        model = Tournament
        fields = ["panel_open", "panel_consent", "block_size", "completion_code", "completion_url"]
        labels = {"panel_open": "Take lay participants", "panel_consent": "Consent text"}
        widgets = {"panel_consent": build_textarea(5)}

    def __init__(self, tournament: Tournament, **options: Any) -> None:
        super().__init__(tournament, **options)
        field = self.fields["panel_consent"]
        field.widget.attrs["placeholder"] = tournament.consent or DEFAULT_LAY_CONSENT
        default = "the teams' consent text" if tournament.consent else "the standard text shown"
        field.help_text = f"Participants agree to it before they start. If it is empty, they get {default}."


class PublishForm(SettingsForm):
    class Meta:
        model = Tournament
        fields = ["leaderboard_published", "report_published"]
        labels = {"leaderboard_published": "Publish the leaderboards", "report_published": "Publish the report"}


class SafeAttributesForm(ConflictCheckedForm):
    safe_keys = forms.MultipleChoiceField(
        label="Attributes that identify nobody",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Never tick a student number, a phone number, a location or the like.",
    )

    def __init__(self, attributes: list[Attribute], **options: Any) -> None:
        editable = [attribute for attribute in attributes if not attribute.is_fixed]
        super().__init__(initial={"safe_keys": [a.key for a in editable if a.is_safe]}, **options)
        self.fields["safe_keys"].choices = [(attribute.key, attribute.key) for attribute in editable]
