import json
import shutil
from functools import cache

import pytest
from django.apps import apps
from django.db import transaction
from django.test import Client

from benchmarks.site_harness import simulation
from forescore.site import storage
from forescore.site.api import lookup
from forescore.site.models import Tournament
from forescore.site.services import exports, rounds

PERIODS = [str(period) for period in range(47, 57)]


class ApiClient:
    """Calls the API with one token."""

    def __init__(self, token=None):
        self.http = Client(headers={"Authorization": f"Bearer {token}"} if token else {})

    def get(self, path, **query):
        return self.http.get(f"/api/v1/tournaments/simulated/{path}", query)

    def post(self, path, body, key=None):
        content = body if isinstance(body, bytes) else json.dumps(body)
        headers = {"Idempotency-Key": key} if key else {}
        return self.http.post(f"/api/v1/tournaments/simulated/{path}", content, "application/json", headers=headers)

    def submit(self, *forecasts, key=None):
        return self.post("forecasts", {"forecasts": forecasts}, key)


class ApiFixture:
    """A simulated tournament with round 1 scored, round 2 open, and three teams that have tokens."""

    def __init__(self, members, directory):
        self.directory = directory
        self.tournament = Tournament.objects.get()
        self.round = self.tournament.rounds.get(key="2")
        self.organiser = self.tournament.organisers.get()
        self.users = [user for user, _ in members]
        self.tokens = [token for _, token in members]
        self.teams = list(self.tournament.teams.all())
        self.api = ApiClient(self.tokens[0])

    def create_api_client(self, token=None):
        return ApiClient(token)

    def build_forecast(self, question="q0", value=50.5, **fields):
        return {"question": question, "rows": [{"period": period, "value": value} for period in PERIODS], **fields}

    def write_export(self, name="export", **options):
        exports.write_export(self.tournament, self.directory / name, **options)
        return self.directory / name

    def save_response(self, response, name):
        (self.directory / name).write_bytes(b"".join(response))
        return self.directory / name

    def close_round(self):
        rounds.move_deadline(self.tournament, self.tournament.rounds.get(key="2"), None)


@cache
def build_rows():
    """Set the tournament up once and return its rows: inserting them is many times faster than setting it up."""
    with transaction.atomic():
        members = simulation.create_series_tournament()
        models = [
            m for m in apps.get_models(include_auto_created=True) if m._meta.app_label in ("site", "ledger", "api")
        ]
        rows = {model: list(model.objects.values()) for model in models}
        transaction.set_rollback(True)
    return rows, members


@pytest.fixture
def api_site(db, tmp_path):
    rows, members = build_rows()
    with transaction.atomic():
        for model, model_rows in rows.items():
            model.objects.bulk_create(model(**row) for row in model_rows)
    # Different tests reach the same revision number by different changes.
    lookup.clear_caches()
    site = ApiFixture(members, tmp_path)
    shutil.rmtree(storage.get_results_directory(site.tournament), ignore_errors=True)
    return site
