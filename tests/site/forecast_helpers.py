"""Helpers that submit forecasts by each route, as a browser without JavaScript or an API client would."""

import io
import json
import secrets
from html.parser import HTMLParser

import fastexcel
from django.test import Client
from xlsxwriter import Workbook

from forescore.record.chain import compute_digest
from forescore.site.api import lookup
from forescore.site.api.models import Token
from forescore.site.services import teams, tournaments, validation
from tests.site.factories import build_upload, create_client, create_user


class FormPage(HTMLParser):
    """The fields that the form with the button `action` would post, and the values of its radio buttons."""

    def __init__(self, client, response, action="submit"):
        super().__init__()
        self.client, self.text, self.action = client, response.text, action
        self.path = response.request["PATH_INFO"]
        self.fields, self.radio_values, self._pending, self._textarea = {}, {}, {}, None
        self.feed(self.text)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name, value = attributes.get("name"), attributes.get("value") or ""
        if tag == "form":
            self._pending = {}
        elif tag == "button" and value == self.action:
            self.fields = self._pending
        elif tag == "textarea":
            self._textarea = self._pending[name] = [""]
        elif tag == "input" and name and "disabled" not in attributes:
            if attributes.get("type") == "radio":
                self.radio_values.setdefault(name, []).append(value)
            if attributes.get("type") not in ("radio", "checkbox") or "checked" in attributes:
                self._pending.setdefault(name, []).append(value)

    def handle_data(self, data):
        if self._textarea:
            self._textarea[0] += data.removeprefix("\n")

    def handle_endtag(self, tag):
        self._textarea = None

    def submit(self, changes=None):
        """Post the form with `changes`, and return the resulting page."""
        assert self.fields, f"The page has no button {self.action!r}."
        data = self.fields | (changes or {}) | {"action": self.action}
        return FormPage(self.client, self.client.post(self.path, data, follow=True), self.action)

    def select_choice(self, name_suffix, index):
        """Submit with the radio button at `index` of the only group whose name ends with `name_suffix`."""
        (name,) = (name for name in self.radio_values if name.endswith(name_suffix))
        return self.submit({name: self.radio_values[name][index]})


class ApiCaller:
    def __init__(self, site, user):
        lookup.clear_caches()
        self.token = secrets.token_hex(16)
        Token.objects.create(user=user, digest=compute_digest(self.token))
        self.client = Client(headers={"Authorization": f"Bearer {self.token}"})
        self.prefix = f"/api/v1/tournaments/{site.tournament.slug}/"

    def get(self, path):
        return self.client.get(self.prefix + path).json()

    def post(self, path, body):
        return self.client.post(self.prefix + path, json.dumps(body), "application/json")

    def submit(self, *forecasts):
        return self.post("forecasts", {"forecasts": forecasts})


def open_question(site, client, key, action="submit"):
    return FormPage(client, client.get(site.get_url("forecast", site.get_task(key).id)), action)


def open_sheet(site, client):
    return FormPage(client, client.get(site.get_url("answer_sheet", site.round.id)))


def upload_file(site, client, name, content):
    data = {"action": "upload", "file": build_upload(name, content)}
    return FormPage(client, client.post(site.get_url("workbook", site.round.id), data), "confirm")


def download_workbook(site, client):
    return client.get(site.get_url("workbook_file", site.round.id)).content


def edit_workbook(content, values, notes=()):
    """Return the input sheet with `values` typed in, by (question, side question, period). "5%" is a percent cell."""
    rows = fastexcel.read_excel(content).load_sheet(0, header_row=None, dtypes="string").to_polars().rows()
    header = next(row for row in rows if "question" in row)
    key_columns = [header.index(name) for name in ("question", "side_question", "period")]
    output = io.BytesIO()
    with Workbook(output) as workbook:
        sheet, percent_format = workbook.add_worksheet(), workbook.add_format({"num_format": "0.00%"})
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
            value = values.get(tuple(row[column] for column in key_columns))
            if isinstance(value, str):
                sheet.write(index, header.index("forecast"), float(value.replace("%", "e-2")), percent_format)
            elif value is not None:
                sheet.write(index, header.index("forecast"), value)
        for cell, note in dict(notes).items():
            sheet.write(cell, note)
    return output.getvalue()


def build_sheet_cells(site, **numbers_by_key):
    return {
        f"q{site.get_task(key).id}-cell-{index}": number
        for key, numbers in numbers_by_key.items()
        for index, number in enumerate(numbers)
    }


def add_teammate(team):
    user = create_user()
    teams.add_member(team, user)
    user.client = create_client(user)
    return user


def set_entry_items(site, *items):
    tournaments.save_questionnaire(site.tournament, "entry_questionnaire", items)


def get_active_values(team):
    """Return the numbers of the team's active forecasts, by question key."""
    versions = team.submissions.filter(latest=True, withdrawn_at=None)
    return {v.task.question.key: list(validation.get_cell_values(v.rows).values()) for v in versions}
