"""Forms for accounts and lay participants."""

import re
from typing import Any

from django import forms
from django.contrib.auth.password_validation import validate_password
from django.db import IntegrityError, transaction

from forescore.site.models import Tournament, User
from forescore.site.services import questionnaires

EMAIL_TAKEN = "There is already an account with this address."
CONSENT_LABEL = "I have read the text above, and I agree."
# A variable that a survey panel failed to substitute, such as {{%PROLIFIC_PID%}}. It would merge all participants.
PLACEHOLDER = re.compile(r"[{}\[\]<>%$]")


class IdentityForm(forms.Form):
    name = forms.CharField(label="Your name", max_length=100)
    email = forms.EmailField(max_length=254)

    def clean_email(self) -> str:
        email = User.normalize_username(self.cleaned_data["email"]).lower()
        if email != self.initial.get("email") and User.objects.filter(email=email).exists():
            raise forms.ValidationError(EMAIL_TAKEN)
        return email


class ProfileForm(IdentityForm):
    password = forms.CharField(
        label="Current password",
        required=False,
        strip=False,
        max_length=200,
        widget=forms.PasswordInput({"autocomplete": "current-password"}),
        help_text="Needed only to change your address.",
    )

    def __init__(self, user: User, **options: Any) -> None:
        super().__init__(initial={"name": user.name, "email": user.email}, **options)
        self.user = user

    def clean_password(self) -> str:
        password = self.cleaned_data["password"]
        if self.cleaned_data.get("email", self.user.email) != self.user.email and not self.user.check_password(
            password
        ):
            raise forms.ValidationError("Enter your current password to change your address.")
        return password


class RegistrationForm(IdentityForm):
    password = forms.CharField(
        strip=False,
        max_length=200,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="At least 8 characters, and not a common one.",
    )

    def create_user(self) -> User | None:
        """Return None, with an error on the form, if a concurrent request has just registered the address."""
        user = User(name=self.cleaned_data["name"], email=self.cleaned_data["email"])
        user.set_password(self.cleaned_data["password"])  # slow, so outside the write transaction
        try:
            with transaction.atomic():
                user.save()
        except IntegrityError:
            self.add_error("email", EMAIL_TAKEN)
            return None
        return user


class ResetForm(forms.Form):
    email = forms.EmailField(max_length=254, widget=forms.EmailInput({"autocomplete": "email"}))


class ConsentForm(forms.Form):
    def __init__(self, tournament: Tournament, *, consenting: bool = True, **options: Any) -> None:
        super().__init__(**options)
        if consenting and tournament.consent:
            self.fields["consent"] = forms.BooleanField(label=CONSENT_LABEL)


class TeamForm(ConsentForm):
    name = forms.CharField(
        label="Team name", max_length=100, help_text="Shown on the leaderboard. A team may be one person."
    )

    def __init__(self, tournament: Tournament, **options: Any) -> None:
        super().__init__(tournament, **options)
        self.items = questionnaires.parse_items(tournament.team_questionnaire)
        self.fields |= {item.key: item.build_field() for item in self.items}
        self.order_fields([name for name in self.fields if name != "consent"])

    def get_answers(self) -> dict[str, Any]:
        return {item.key: self.cleaned_data[item.key] for item in self.items}


class ParticipantForm(forms.Form):
    panel_id = forms.CharField(
        label="Your participant id", max_length=100, help_text="The one that your survey panel gave you."
    )
    consent = forms.BooleanField(label=CONSENT_LABEL)

    def clean_panel_id(self) -> str:
        if PLACEHOLDER.search(self.cleaned_data["panel_id"]):
            raise forms.ValidationError("This is a placeholder. Enter the id that your survey panel gave you.")
        return self.cleaned_data["panel_id"]
