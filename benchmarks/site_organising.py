"""The CPU time of an organiser's actions, at one tournament size and at ten times that size.

python benchmarks/site_organising.py [TEAMS]    (the larger size; each team has 100 forecast rows)
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from forescore.site.server import bootstrap
from forescore.site.server.data_directory import DataDirectory

QUESTION_COUNT = 10


def measure_actions(team_count):
    from django.test import Client
    from site_harness.simulation import simulate_first_round

    from forescore.site.models import User
    from forescore.site.services import exports, imports, observations, results, tables

    cpu_seconds = {}

    def measure_call(name, function, *arguments):
        start_time = time.process_time()
        result = function(*arguments)
        cpu_seconds[name] = time.process_time() - start_time
        return result

    organiser = User.objects.create_user(f"organiser{team_count}@example.org")
    source = simulate_first_round(team_count, QUESTION_COUNT)
    tournament = measure_call("Load a directory", imports.import_tournament, organiser, source)
    correction = tables.build_text_table([{"question": "q0", "period": 46, "value": 1}])
    measure_call("Correct a value, and tell the teams", observations.add_observations, tournament, correction)
    measure_call("Leaderboards and feedback (background)", results.refresh_results, tournament)
    measure_call("Export", exports.build_export_zip, tournament)
    client = Client(headers={"host": "localhost"})
    client.force_login(organiser)
    round_id, team_id = tournament.rounds.get().id, tournament.teams.last().id
    paths = {
        "Rounds": "organise/",
        "Participation": f"organise/rounds/{round_id}/",
        "Teams": "organise/teams/",
        "Feedback": f"organise/rounds/{round_id}/feedback/{team_id}/",
        "Leaderboard": "leaderboard/",
    }
    for name, path in paths.items():
        for _ in range(2):
            assert measure_call(f"Page: {name}", client.get, tournament.get_absolute_url() + path).status_code == 200
    return cpu_seconds


if __name__ == "__main__":
    team_count = int(sys.argv[1]) if sys.argv[1:] else 3_000
    with TemporaryDirectory() as temporary_directory:
        directory = DataDirectory(Path(temporary_directory))
        directory.initialize()
        bootstrap.configure_django(directory, "")
        bootstrap.apply_migrations()
        _, small, large = (measure_actions(size) for size in (3, team_count // 10, team_count))  # 3 is a warm-up
    print(f"| Job | {team_count * 10:,} rows | {team_count * 100:,} rows | Ratio |\n|---|---:|---:|---:|")
    for name in small:
        print(f"| {name} | {small[name]:.3f} s | {large[name]:.3f} s | {large[name] / small[name]:.1f} |")
