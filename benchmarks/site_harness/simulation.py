"""Simulated tournaments on a site. Django must be set up before this module is imported."""

from datetime import timedelta

import numpy as np
import polars as pl
from django.utils import timezone

import forescore
from forescore.site.api.models import Token
from forescore.site.models import Membership, Round, User
from forescore.site.services import imports, rounds, teams, tournaments

HISTORY_LENGTH, HORIZON = 36, 10


def simulate_first_round(team_count, question_count, name="Simulated"):
    """Return a tournament of `team_count * question_count * HORIZON` forecast rows, all resolved."""
    generator = np.random.default_rng(0)
    questions = pl.DataFrame({"question": [f"q{index}" for index in range(question_count)]})
    observations = questions.join(pl.DataFrame({"period": range(1, HISTORY_LENGTH + HORIZON + 1)}), how="cross")
    observations = observations.with_columns(value=generator.normal(50, 5, observations.height).round(2))
    forecasters = pl.DataFrame({"forecaster": [f"Team {index:05}" for index in range(team_count)], "cohort": "team"})
    tasks = observations.filter(pl.col("period") > HISTORY_LENGTH)
    forecasts = forecasters.select("forecaster").join(tasks, how="cross")
    forecasts = forecasts.with_columns(value=generator.normal(50, 5, forecasts.height).round(2))
    rules = {"name": name, "simulated": True, "standings": {"competing": {"cohort": "team"}}}
    return forescore.Tournament(forecasts, observations, forecasters=forecasters, rules=rules)


def create_series_tournament(team_count=3, question_count=2, account_count=3):
    """Create a tournament with round 1 scored and round 2 open. Return a user and a token for its first teams."""
    organiser = User.objects.create_user("organiser@example.org", name="Organiser", is_administrator=True)
    source = simulate_first_round(team_count, question_count)
    tournament = imports.import_tournament(organiser, source, public=True, leaderboard_published=True)
    rounds.release_feedback(tournament.rounds.get())
    rounds.open_round(tournament, _save_draft(tournament, "2", HORIZON))
    members = []
    for team in tournament.teams.all()[:account_count]:
        user = User.objects.create_user(f"team{team.id}@example.org", name=team.name)
        Membership.objects.create(tournament=tournament, team=team, user=user)
        members.append((user, Token.issue(user, "harness")[1]))
    return members


def create_event_tournament(team_count, question_count):
    """Create a tournament whose open round 2 asks binary questions. Return a token for each team."""
    organiser = User.objects.create_user("organiser@example.org", name="Organiser", is_administrator=True)
    tournament = tournaments.create_tournament(organiser, "Simulated", simulated=True)
    for index in range(question_count):
        tournament.questions.create(key=f"q{index}", kind="binary")
    rounds.open_round(tournament, _save_draft(tournament, "2", None))
    tokens = []
    for index in range(team_count):
        user = User.objects.create_user(f"team{index}@example.org")
        teams.create_team(tournament, user, f"Team {index:05}", {})
        tokens.append(Token.issue(user, "harness")[1])
    return tokens


def create_update_draft(team_count, question_count):
    """Create a second tournament, with a draft round to which every team's forecasts will carry over."""
    source = simulate_first_round(team_count, question_count, "Updated")
    unresolved = source.observations.filter(pl.col("period").cast(pl.String).cast(int) <= HISTORY_LENGTH + 2)
    source = forescore.Tournament(source.forecasts, unresolved, forecasters=source.forecasters, rules=source.rules)
    tournament = imports.import_tournament(User.objects.get(is_administrator=True), source)
    return _save_draft(tournament, "2", None, carries_over=True)


def _save_draft(tournament, key, horizon, **fields):
    draft = Round(key=key, closes_at=timezone.now() + timedelta(hours=1), **fields)
    return rounds.save_draft(tournament, draft, list(tournament.questions.all()), horizon)
