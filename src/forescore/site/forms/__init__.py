"""Shared form fields, and helpers that bind forms and attach the services' errors to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

from django import forms
from django.forms.renderers import DjangoTemplates
from django.http import HttpRequest

from forescore.errors import InputError, Problem
from forescore.site.storage import strip_server_paths


class Renderer(DjangoTemplates):
    form_template_name = "site/parts/form.html"
    field_template_name = "site/parts/field.html"


class InstantField(forms.DateTimeField):
    """A date and time, read in the tournament's time zone."""

    widget = forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M")
    default_error_messages = {"invalid": "Enter a date and a time."}

    def validate(self, value: datetime | None) -> None:
        super().validate(value)
        if value and not 1970 < value.year < 2500:
            raise forms.ValidationError("Check the year.")

    def has_changed(self, initial: datetime | None, data: str | None) -> bool:
        # The widget shows no seconds.
        return super().has_changed(initial and initial.replace(second=0, microsecond=0), data)


def build_textarea(rows: int = 3, **attributes: str) -> forms.Textarea:
    return forms.Textarea({"rows": rows, **attributes})


def get_action(request: HttpRequest) -> str | None:
    """Return the value of the submit button named `action`, or None unless the request is a POST that has one."""
    return request.POST.get("action")


def get_bound_data(request: HttpRequest, *actions: str) -> dict:
    """Return the arguments that bind a form to a POST. If `actions` are given, its action must be one of them."""
    is_submitted = request.method == "POST" and (not actions or get_action(request) in actions)
    return {"data": request.POST, "files": request.FILES} if is_submitted else {}


def add_problem(form: forms.BaseForm, problem: Problem) -> None:
    """Attach `problem` to the field that its `column` names, or else to the form."""
    if problem.column not in form.fields:
        form.add_error(None, strip_server_paths(str(problem)))
    elif not form.has_error(problem.column):
        form.add_error(problem.column, str(replace(problem, file=None, row=None, column=None)))


@contextmanager
def capture_input_errors(form: forms.BaseForm) -> Iterator[None]:
    """Catch `InputError`, and attach its problems to `form`, which keeps the user's input."""
    try:
        yield
    except InputError as error:
        for problem in error.problems:
            add_problem(form, problem)
