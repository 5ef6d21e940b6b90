"""The web API page's examples, against a live site."""

import subprocess

from forescore.site.api.models import Token
from forescore.site.services import tournaments
from forescore.site.services.questionnaires import DEFAULT_ENTRY_ITEMS
from tests.manual import read_code_blocks, run_commands
from tests.support import require_program

SITE_URL = "https://forecasts.example.org"


def test_documented_command_client_and_curl_examples_submit(live_server, transactional_db, site, cli, monkeypatch):
    monkeypatch.chdir(site.directory)
    items = [item for item in DEFAULT_ENTRY_ITEMS if item["key"] in ("confidence", "rationale")]
    tournaments.update_setup(site.tournament, entry_questionnaire=items)
    site.open_round("mood", "rain", horizon=2)
    team = site.create_team()
    monkeypatch.setenv("FORESCORE_TOKEN", Token.issue(team.user, "script")[1])

    def replace_urls(text):
        return text.replace(SITE_URL, live_server.url).replace("my-tournament", site.tournament.slug)

    def get_example(prefix):
        return replace_urls(next(block for _, block in read_code_blocks("web-api.md") if block.startswith(prefix)))

    (site.directory / "mine.csv").write_text(get_example("question,"))
    url = f"{SITE_URL}/t/my-tournament/"
    run_commands(cli, "web-api.md", "submit", replacements={url: replace_urls(url)})
    assert team.submissions.count() == 2
    exec(get_example("import forescore"), {})
    assert team.submissions.count() == 3
    require_program("curl")
    subprocess.run(get_example("curl"), shell=True, check=True, capture_output=True)
    assert team.submissions.count() == 4
