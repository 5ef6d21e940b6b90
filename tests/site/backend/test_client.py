import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest
import urllib3

from forescore.client import Client
from forescore.errors import InputError
from forescore.site.models import Submission
from forescore.site.services import results

FORECASTS = pl.DataFrame({"question": "q0", "period": range(47, 57), "value": 1.5})


@pytest.fixture
def tournament_url(live_server, transactional_db, api_site):
    return f"{live_server.url}/t/simulated/"


def test_client_reads_submits_and_withdraws(tournament_url, api_site):
    client = Client(f"{tournament_url}leaderboard/", api_site.tokens[0])
    open_questions = client.questions().filter("open")
    assert open_questions["deadline"][0].replace(microsecond=0) == api_site.round.closes_at.replace(microsecond=0)
    last = client.history(round="2").group_by("question", maintain_order=True).last().drop("period")
    naive = open_questions.select("question", period="periods").explode("period").join(last, on="question")
    receipt = client.submit(naive)
    assert str(receipt).startswith(f"Receipt {receipt.seq}: 2 forecasts accepted at")
    assert client.receipt(receipt.seq) == receipt
    client.withdraw("q1")
    assert client.receipts()["kind"].tail(3).to_list() == ["forecast", "forecast", "withdrawal"]


@contextmanager
def run_proxy(upstream, failures):
    """Forward requests to `upstream`. Each item of `failures` replaces one response: a status, or None to stall."""
    statuses, stopped = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            response = urllib3.request("POST", upstream + self.path, body=body, headers=dict(self.headers))
            statuses.append((response.status, time.monotonic()))
            status, content = (failures.pop(0), b"<h1>Busy</h1>") if failures else (response.status, response.data)
            if status is None:
                stopped.wait()
                return
            self.send_response(status)
            if status == 429:
                self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/t/simulated/", statuses
        finally:
            stopped.set()
            server.shutdown()


@pytest.mark.parametrize("failure", [504, 429, None], ids=["gateway-timeout", "retry-after", "no-response"])
def test_submit_retries_and_stores_once(tournament_url, live_server, api_site, failure):
    with run_proxy(live_server.url, [failure]) as (url, statuses):
        receipt = Client(url, api_site.tokens[0], timeout=60 if failure else 2).submit(FORECASTS)
    assert sorted(status for status, _ in statuses)[-2:] == [200, 201]
    assert Submission.objects.get(source="api").seq == receipt.seq
    if failure == 429:
        assert statuses[1][1] - statuses[0][1] >= 1


def test_submit_reports_that_a_failed_request_may_be_stored(tournament_url, live_server, api_site):
    with run_proxy(live_server.url, [504, 504]) as (url, _), pytest.raises(InputError, match="may have stored it"):
        Client(url, api_site.tokens[0], retries=1).submit(FORECASTS)


def test_standings_warns_while_stale(tournament_url, api_site):
    client = Client(tournament_url, api_site.tokens[0])
    results.refresh_results(api_site.tournament)
    assert client.standings().height
    api_site.close_round()
    with pytest.warns(UserWarning, match="stale"):
        client.standings()


def test_receipt_save_keeps_a_different_earlier_receipt(tournament_url, api_site, tmp_path):
    client, path = Client(tournament_url, api_site.tokens[0]), tmp_path / "receipts" / "receipt.json"
    receipts = [client.submit(FORECASTS), client.submit(FORECASTS.with_columns(value=2.5))]
    for receipt in [*receipts, receipts[1]]:
        receipt.save(path)
    assert sorted(json.loads(file.read_text())["length"] for file in path.parent.iterdir()) == [r.seq for r in receipts]
    assert json.loads(path.read_text()) == receipts[1].document


def test_submit_command_saves_a_receipt_or_reports_the_problem(tournament_url, api_site, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FORECASTS.write_csv("mine.csv", separator=";", decimal_comma=True)
    FORECASTS.head(9).write_csv("short.csv")
    assert "no usable API token" in cli("submit", "mine.csv", "--to", tournament_url).err
    assert "wrong or revoked" in cli("submit", "mine.csv", "--to", tournament_url, "--token", "fs_x").err
    monkeypatch.setenv("FORESCORE_TOKEN", api_site.tokens[0])
    assert "not the address of a tournament" in cli("submit", "mine.csv", "--to", "simulated").err
    refused = cli("submit", "short.csv", "--to", tournament_url)
    assert (refused.code, "There is no number for 56" in refused.err) == (2, True)
    assert cli("submit", "mine.csv", "--to", tournament_url).code == 0
    (receipt,) = tmp_path.glob("receipt-simulated-*.json")
    assert json.loads(receipt.read_text())["entries"][0]["parts"]["data"]["value"]["rows"][0]["value"] == 1.5
    assert cli("verify", receipt).code == 0
