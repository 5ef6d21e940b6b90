"""The checks that follow each step. `Actor` itself fails on a status of 500 or more."""

import io
import re
import warnings
import zipfile
from collections import defaultdict

import polars as pl
from polars.testing import assert_frame_equal

import forescore
from forescore.formats.writing import format_csv
from forescore.record.verification import verify
from forescore.site import models
from tests.site.stateful.environment import SLUG, build_url
from tests.site.stateful.model import Cell, format_period

MARKER_PATTERN = re.compile(rb"\d+\.\d{5,7}(?!\d)|[a-z]+-\d{4}x")
ORGANISER_PREFIX = f"/t/{SLUG}/organise/"


def check_confidentiality(env, erased_markers):
    """No logged response holds another team's sealed forecast, a withheld value, or one of `erased_markers`."""
    model = env.model
    model.update_disclosed_markers()
    for response in env.responses:
        markers = {match.decode() for match in MARKER_PATTERN.findall(response.content)}
        forbidden = {
            "sealed": model.get_sealed_markers({response.team, response.actor.team}),
            "erased": erased_markers,
        }
        if not response.url.startswith(f"{ORGANISER_PREFIX}questions/"):
            forbidden["withheld"] = model.get_withheld_markers()
        for reason, texts in forbidden.items():
            assert not markers & texts, f"{response.url} shows {response.actor} the {reason} {sorted(markers & texts)}."
    env.responses.clear()


def get_cell_values(rows):
    return {
        Cell(*(row.get(name) for name in Cell._fields)): round(row.get("value") or row["probability"], 9)
        for row in rows
    }


def check_stored_forecasts(env):
    stored = defaultdict(list)
    for row in models.Submission.objects.filter(team__tournament__slug=SLUG).order_by("id"):
        values = get_cell_values(row.rows + row.side_rows)
        state = row.source == "carried", row.withdrawn_at is not None, row.latest
        stored[row.team_id, row.task_id].append((values, row.answers.get("rationale"), row.author_id, *state))
    expected = {
        (team.id, task.id): [
            (v.values, v.rationale, v.author_id, v.is_carried, v.is_withdrawn, v is versions[-1]) for v in versions
        ]
        for (team, task), versions in env.model.versions.items()
    }
    for key in stored.keys() | expected.keys():
        assert stored.get(key) == expected.get(key), f"The versions of (team, task) {key} differ from the model's."


def check_stored_setup(env):
    """The teams, tasks and observations equal the model's."""
    model, tournament = env.model, models.Tournament.objects.get(slug=SLUG)
    assert {team.id: (team.status, team.is_disqualified) for team in tournament.teams.all()} == {
        team.id: (team.status, team.is_disqualified) for team in model.teams
    }
    assert dict(tournament.memberships.values_list("user", "team")) == {
        user_id: team.id for user_id, team in model.teams_by_user_id.items()
    }
    assert {
        task.id: (task.periods or [None], task.is_open) for task in models.Task.objects.filter_opened(tournament)
    } == {task.id: (task.get_periods(), model.is_open(task)) for task in model.tasks}
    observations = models.Observation.objects.filter(question__tournament=tournament, undone_at=None)
    assert {(key, period): value for key, period, value in observations.values_list("question", "period", "value")} == {
        (question.id, "" if index is None else format_period(index)): value
        for question in model.questions
        for index, value in question.get_values().items()
    }


def check_publication(env):
    """A visitor gets the leaderboard only if it is published, and the tournament is public."""
    response = env.visitor.client.get(build_url("leaderboard"))
    assert (response.status_code == 200) == (env.model.is_public and env.model.is_published)


def verify_with_receipts(env, path):
    receipt_paths = [env.directory / f"receipt-{index}.json" for index in range(len(env.receipts))]
    for receipt_path, receipt in zip(receipt_paths, env.receipts, strict=True):
        receipt_path.write_bytes(receipt)
    verdict = verify(path, *receipt_paths)
    assert verdict.ok, str(verdict)


def check_public_record(env):
    """The hash chain is intact, and agrees with every receipt so far."""
    if env.receipts:
        path = env.directory / "record.jsonl"
        env.organiser.get(build_url("public_record"))
        path.write_bytes(env.responses[-1].content)  # logging has consumed the stream
        verify_with_receipts(env, path)


def check_export_record(env, route="export"):
    """Download an export, verify its tables against its record, and return its path."""
    path = env.directory / "export.zip"
    path.write_bytes(env.organiser.get(build_url(route)).content)
    verify_with_receipts(env, path)
    env.counts["verified exports"] += 1
    return path


def read_scored_files(path):
    """Return the members of an export that a leaderboard can depend on."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith((".json", ".jsonl"))}


def check_exported_forecasts(env, tournament):
    """The export holds every version of the revealed tasks, and no other."""
    names = dict(models.Team.objects.values_list("id", "name"))
    expected = {
        (names[team.id], task.round.key, task.question.key, cell, value)
        for (team, task), versions in env.model.versions.items()
        if env.model.is_revealed(task)
        for version in versions
        for cell, value in version.values.items()
        if not cell.side_question
    }
    exported = {
        (row["forecaster"], row["round"], row["question"], *item)
        for row in tournament.forecasts.to_dicts()
        for item in get_cell_values([row]).items()
    }
    assert exported == expected


def check_leaderboard(env, tournament):
    """The site's overall leaderboard, or that of one round, equals the library's on the exported `tournament`."""
    if tournament.forecasts.is_empty():
        assert env.organiser.call_api("standings").json()["rows"] == []
        return
    round_key = env.random.choice([None, env.random.choice(sorted(set(tournament.forecasts["round"])))])
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = forescore.leaderboard(tournament, round=round_key)
    except forescore.InputError as error:
        assert "does not apply to these forecasts" in str(error)
        expected = pl.DataFrame({"score": []})
    standings = env.organiser.call_api(f"standings?round={round_key}" if round_key else "standings").json()
    assert standings["current"]
    if not expected["score"].count():
        assert all(row["score"] is None for row in standings["rows"])
        return
    # The site also marks a leaderboard as provisional while a task is sealed.
    expected = pl.read_csv(io.StringIO(format_csv(expected))).drop("provisional", strict=False)
    actual = pl.read_csv(env.organiser.get(build_url("leaderboard"), download="", round=round_key or "").content)
    # Joining does not invalidate the results, so a new team's empty row appears only with the next change.
    is_compared = pl.col("score").is_not_null() | pl.col("forecaster").is_in(set(tournament.forecasts["forecaster"]))
    assert_frame_equal(actual.select(expected.columns).filter(is_compared), expected.filter(is_compared))
    env.counts["compared leaderboards"] += 1
