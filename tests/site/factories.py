"""A small tournament, set up through the services, and helpers that test it through the views."""

import io
import itertools
import zipfile
from datetime import timedelta

import polars as pl
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import reverse
from django.utils import timezone

import forescore
from forescore.site.models import Round, Task, User
from forescore.site.services import exports, observation_files, observations, results, rounds, teams, tournaments

PASSWORD = "a sturdy phrase"
# Changes of 1, 2 and 3: the scale of MASE for mood is 2.
HISTORY = {"mood": [1, 2, 4, 7], "prices": [10, 20, 30, 40]}
PERIODS = ["2020-05", "2020-06", "2020-07"]
_counter = itertools.count(1)


def create_user(**fields):
    number = next(_counter)
    return User.objects.create_user(f"person{number}@example.org", PASSWORD, name=f"Person {number}", **fields)


def create_client(user):
    client = Client()
    client.force_login(user)
    return client


def build_upload(name, content):
    return SimpleUploadedFile(name, content.encode() if isinstance(content, str) else content)


def build_cells(*numbers, prefix=""):
    return {f"{prefix}cell-{n}": number for n, number in enumerate(numbers)}


def extract_all_bytes(content):
    """Return `content`, or the bytes of all its members if it is a zip or a workbook."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return b"\n".join(archive.read(name) for name in archive.namelist())


class SiteFixture:
    """Two series, a binary, a choice and a number question. No round has opened yet."""

    def __init__(self, directory, **settings):
        self.directory = directory
        self.organiser = create_user(may_organise=True)
        self.organiser_client = create_client(self.organiser)
        self.tournament = tournaments.create_tournament(self.organiser, "Trial", **settings)
        for key, kind, fields in [
            ("mood", "series", {}),
            ("prices", "series", {}),
            ("rain", "binary", {}),
            ("winner", "choice", {"options": ["Red", "Green", "Blue"]}),
            ("turnout", "number", {"min": 0, "max": 100}),
        ]:
            self.tournament.questions.create(key=key, kind=kind, **fields)
        rows = [(key, f"2020-0{n + 1}", f"{v:.1f}") for key in HISTORY for n, v in enumerate(HISTORY[key])]
        observations.add_observations(self.tournament, pl.DataFrame(rows, observation_files.LONG_COLUMNS, orient="row"))

    def get_url(self, name, *arguments):
        return reverse(name, args=[self.tournament.slug, *arguments])

    def post_action(self, action, name, *arguments, **data):
        """Post `action` to the view `name` as the organiser, and follow redirects."""
        response = self.organiser_client.post(self.get_url(name, *arguments), {"action": action, **data}, follow=True)
        self.tournament.refresh_from_db()
        return response

    def add_observations(self, text):
        return observations.add_observations(
            self.tournament, observation_files.read_observations(self.tournament, "data.csv", text.encode())[0]
        )

    def get_question(self, key):
        return self.tournament.questions.get(key=key)

    def open_round(self, *keys, horizon=3, days=7, **fields):
        questions = self.tournament.questions.filter(key__in=keys) if keys else self.tournament.questions.all()
        key = str(self.tournament.rounds.count() + 1)
        round = Round(key=key, closes_at=timezone.now() + timedelta(days=days), **fields)
        self.round = rounds.save_draft(self.tournament, round, list(questions), horizon)
        rounds.open_round(self.tournament, self.round)
        return self.round

    def close_round(self):
        rounds.move_deadline(self.tournament, self.round, None)

    def get_task(self, key):
        """Return the question's latest task."""
        return Task.objects.filter_opened(self.tournament).filter(question__key=key).last()

    def create_team(self, name=None, **answers):
        """The returned team has its only member as `user`, and their test client as `client`."""
        user = create_user()
        team = teams.create_team(self.tournament, user, name or f"Team {self.tournament.teams.count() + 1:02}", answers)
        team.user, team.client = user, create_client(user)
        return team

    def submit_forecast(self, team, key, *numbers, **answers):
        """Post `numbers` to the forecast page as typed text."""
        return team.client.post(
            self.get_url("forecast", self.get_task(key).id), {"action": "submit", **build_cells(*numbers), **answers}
        )

    def compute_results(self):
        self.tournament.refresh_from_db()
        results.refresh_results(self.tournament)
        computed = results.read_results(self.tournament)
        assert not computed.error
        return computed

    def load_export(self, **options):
        """Export the tournament, verify the export, and load it."""
        from forescore.record.verification import verify

        path = self.directory / f"export-{next(_counter)}"
        exports.write_export(self.tournament, path, **options)
        verdict = verify(path)
        assert verdict.ok, verdict
        return forescore.load(path)
