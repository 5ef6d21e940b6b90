"""What the actors and invariants share in one run: the model, the HTTP clients, the clock and the draws."""

import html
import itertools
import random
import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from unittest import mock
from zoneinfo import ZoneInfo

from django.test import Client
from django.urls import reverse

from forescore.site.services import live_crowd, panel
from tests.site.factories import extract_all_bytes
from tests.site.organise.helpers import get_form_values
from tests.site.stateful.model import Model, Team

START_TIME = datetime(2030, 1, 7, 9, tzinfo=UTC)
SLUG = "trial"
# A step starts on a whole minute, as deadlines do. It reads the clock too few times to reach the next minute.
CLOCK_TICK = timedelta(microseconds=50)


@dataclass(frozen=True)
class Mix:
    """The question kinds of a tournament, and whether its first round asks for quantiles."""

    kinds: tuple[str, ...]
    has_quantiles: bool = False


@dataclass(frozen=True)
class LoggedResponse:
    actor: "Actor"
    team: Team | None  # the actor's, at the time of the request
    url: str
    content: bytes


class Actor:
    """A person with a browser. Every response, including each redirect, is logged for the invariants."""

    def __init__(self, environment, name):
        self.environment, self.name = environment, name
        self.client = Client()  # re-raises a view's exception
        self.user_id = self.email = self.token = self.lay_team = None

    def __repr__(self):
        return self.name

    @property
    def team(self):
        return self.lay_team or self.environment.model.teams_by_user_id.get(self.user_id)

    def get(self, url, **query):
        return self._follow_redirects(self._send_request("get", url, query_params=query or None))

    def post(self, url, data):
        """Post a form. In a step with `is_double_tap`, it is sent twice and the first response is discarded."""
        data = {"csrfmiddlewaretoken": self.environment.create_name("token")} | data
        for _ in range(1 + self.environment.is_double_tap):
            for value in data.values():
                if hasattr(value, "seek"):
                    value.seek(0)
            response = self._send_request("post", url, data=data)
        return self._follow_redirects(response)

    def submit(self, page, action="", changes=None, url=None):
        """Post the form of `page` that has the button `action`."""
        return self.post(url or page.wsgi_request.get_full_path(), get_form_values(page, action) | (changes or {}))

    def call_api(self, path, body=None, **headers):
        url, headers = f"/api/v1/tournaments/{SLUG}/{path}", headers | {"Authorization": f"Bearer {self.token}"}
        if body is None:
            return self._send_request("get", url, headers=headers)
        return self._send_request("post", url, data=body, content_type="application/json", headers=headers)

    def _send_request(self, method, url, **options):
        team, response = self.team, getattr(self.client, method)(url, **options)
        assert response.status_code < 500, f"{method.upper()} {url} as {self} returned {response.status_code}."
        content = extract_all_bytes(response.getvalue())
        self.environment.responses.append(LoggedResponse(self, team, url, content))
        self.environment.counts["requests"] += 1
        return response

    def _follow_redirects(self, response):
        while response.status_code == 302:
            location = response["Location"]
            response = self._send_request("get", location)
        return response


class Environment(ExitStack):
    """Patches the site's clock and its one random choice until it is closed."""

    def __init__(self, mix, draws, seed, directory):
        super().__init__()
        self.mix, self.draws, self.directory = mix, draws, directory
        self.random = random.Random(seed)  # for the many choices that need not be drawn: numbers and pages
        self.model = Model(START_TIME)
        self.organiser, self.visitor = Actor(self, "organiser"), Actor(self, "visitor")
        self.forecasters = [Actor(self, name) for name in ("captain", "teammate", "rival", "newcomer")]
        self.participants, self.coders = [], []
        self.responses, self.receipts, self.open_editors, self.open_lay_pages = [], [], [], {}
        self.counts = Counter()
        self.is_double_tap = False
        self.last_task = None
        self._serial_numbers = itertools.count(1)
        self._clock_reads = itertools.count()
        self.enter_context(mock.patch("django.utils.timezone.datetime", self._build_datetime_class()))
        self.enter_context(mock.patch.object(panel, "random", mock.Mock(SystemRandom=lambda: self.random)))
        self.enter_context(mock.patch.object(live_crowd, "UPDATE_INTERVAL_SECONDS", 0))

    def _build_datetime_class(self):
        """Patching `timezone.now` itself would miss the model fields that hold it as their default."""
        environment = self

        class ControlledDatetime(datetime):
            @classmethod
            def now(cls, tz=None):
                return (environment.model.now + next(environment._clock_reads) * CLOCK_TICK).astimezone(tz)

        return ControlledDatetime

    def set_time(self, now):
        assert now > self.model.now
        self.model.now, self._clock_reads = now, itertools.count()

    def format_time(self, time):
        return time.astimezone(ZoneInfo(self.model.time_zone)).strftime("%Y-%m-%dT%H:%M")

    def draw_item(self, items):
        return self.draws.choice(list(items))

    def draw_subset(self, items):
        """Return at least one of `items`, and most often all."""
        return [item for item in items if not self.draw_boolean(one_in=4)] or list(items)

    def draw_boolean(self, one_in=2):
        return self.draw_item(range(one_in)) == one_in - 1

    def create_name(self, prefix):
        return f"{prefix}-{next(self._serial_numbers):04}x"

    def create_number(self, low, high):
        """Return a number between `low` and `high` whose last digits no other number of this run has."""
        return float(f"{self.random.uniform(low, high - 0.01):.2f}{next(self._serial_numbers):04}7")


def build_url(name, *arguments):
    return reverse(name, args=[SLUG, *arguments])


def find_link(page):
    """Return the link or token that `page` offers for copying."""
    return html.unescape(re.search(r'<input readonly value="([^"]+)"', page.text)[1])


def find_radio_values(page):
    """Return the values of each radio group of `page`, by name."""
    groups = {}
    for name, value in re.findall(r'<input type="radio" name="([^"]+)" value="([^"]*)"', page.text):
        groups.setdefault(name, []).append(html.unescape(value))
    return groups
