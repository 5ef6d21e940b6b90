"""An organiser's actions, in a separate process: `control.py DATA_DIRECTORY ACTION [ARGUMENT...]`."""

import json
import os
import sys
import time
from datetime import timedelta
from pathlib import Path

from forescore.site.server import bootstrap
from forescore.site.server.data_directory import DataDirectory


def seed_series(team_count, question_count, account_count):
    import simulation
    from django.test import Client

    from forescore.site.jobs import run_due_jobs

    members = simulation.create_series_tournament(int(team_count), int(question_count), int(account_count))
    run_due_jobs()
    client = Client()
    client.force_login(members[0][0])
    return {"tokens": [token for _, token in members], "session": client.cookies["sessionid"].value}


def seed_rush(account_count, question_count, updated_team_count):
    import simulation

    from forescore.site.jobs import run_due_jobs

    tokens = simulation.create_event_tournament(int(account_count), int(question_count))
    simulation.create_update_draft(int(updated_team_count), question_count=10)
    run_due_jobs()
    return tokens


def set_deadline(delay_seconds):
    """Close round 2 after `delay_seconds`, and return the deadline."""
    from forescore.site.ledger.writer import open_writer
    from forescore.site.models import Round
    from forescore.site.services import rounds, tables

    round = Round.objects.get(key="2", tournament__slug="simulated")
    tables.build_setup(round.tournament)  # imports the library before the write lock is taken
    if not float(delay_seconds):
        rounds.move_deadline(round.tournament, round, None)
        return round.closes_at.isoformat()
    with open_writer(round.tournament.chain_id) as writer:
        rounds.move_deadline(round.tournament, round, writer.received_at + timedelta(seconds=float(delay_seconds)))
    return round.closes_at.isoformat()


def open_update_round(start_timestamp):
    """Open the draft of `seed_rush` at `start_timestamp`. Return the duration and the number of carried forecasts."""
    from forescore.site.models import Round, Submission
    from forescore.site.services import rounds, tables

    round = Round.objects.get(key="2", tournament__slug="updated")
    tables.build_setup(round.tournament)
    time.sleep(max(0, float(start_timestamp) - time.time()))
    start_time = time.perf_counter()
    rounds.open_round(round.tournament, round)
    seconds = time.perf_counter() - start_time
    return {"seconds": seconds, "carried_count": Submission.objects.filter(task__round=round).count()}


def write_export(directory):
    from forescore.site.models import Tournament
    from forescore.site.services import exports

    exports.write_export(Tournament.objects.earliest("id"), Path(directory))


def count_queries(session, *paths):
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    client, counts = Client(headers={"host": "localhost"}), []
    client.cookies["sessionid"] = session
    for path in paths:
        with CaptureQueriesContext(connection) as queries:
            assert client.get(path).status_code == 200, path
        counts.append(len(queries))
    return counts


if __name__ == "__main__":
    data_path, action, *arguments = sys.argv[1:]
    data_directory = DataDirectory(Path(data_path))
    data_directory.initialize()
    bootstrap.configure_django(data_directory, os.environ["FORESCORE_DATABASE_URL"])
    bootstrap.apply_migrations()
    print(json.dumps(globals()[action](*arguments)))
