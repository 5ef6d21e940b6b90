import re
from datetime import timedelta
from unittest import mock

import pytest
from django.db import connection
from django.test import Client

from forescore.record.verification import verify
from forescore.site.api.application import api
from forescore.site.api.models import Token
from forescore.site.jobs import run_due_jobs
from forescore.site.ledger.models import Entry
from forescore.site.models import Submission, Team, User
from forescore.site.services import rounds, teams, tournaments
from forescore.site.services.questions import save_question


def count_api_submissions():
    return Submission.objects.filter(source="api").count()


def get_problems(response):
    return response.status_code, response.json()["problems"]


def test_api_lists_questions_history_and_standings(api_site):
    run_due_jobs()
    first, *_ = api_site.api.get("questions", round="2").json()
    assert (first["question"], first["open"], first["periods"][0], len(first["periods"])) == (
        "q0",
        True,
        "47",
        10,
    )
    assert len(api_site.api.get("history", round="1", question="q0").json()) == 36
    assert len(api_site.api.get("history", round="2").json()) == 2 * 46
    standings = api_site.api.get("standings", limit=2).json()
    assert standings["total"] >= 3
    assert len(standings["rows"]) == 2
    assert get_problems(api_site.api.get("history", question="Q0"))[1][0]["fix"] == "Did you mean 'q0'?"


def test_submission_returns_a_retrievable_receipt(api_site):
    response = api_site.api.submit(api_site.build_forecast("q0"), api_site.build_forecast("q1", 7))
    assert (response.status_code, count_api_submissions()) == (201, 2)
    assert verify(api_site.save_response(response, "receipt.json"), key=Client().get("/api/v1/key").json()["key"]).ok
    *_, first, second = api_site.api.get("receipts").json()
    assert (first["question"], second["question"], second["round"]) == ("q0", "q1", "2")
    assert api_site.api.get(f"receipts/{first['seq']}").json() == response.json()
    assert api_site.api.get("receipts", after=first["seq"]).json() == [second]


def test_invalid_forecast_rejects_the_whole_batch(api_site):
    entry_count, incomplete = Entry.objects.count(), api_site.build_forecast("q1")
    del incomplete["rows"][3]
    status, (problem,) = get_problems(api_site.api.submit(api_site.build_forecast("q0"), incomplete))
    assert (status, problem["question"], problem["place"]) == (422, "q1", "50")
    assert (count_api_submissions(), Entry.objects.count()) == (0, entry_count)


def test_retry_returns_the_first_receipt_after_a_newer_version_and_the_close(api_site):
    first = api_site.api.submit(api_site.build_forecast(value=1), key="one")
    api_site.api.submit(api_site.build_forecast(value=2), key="two")
    retried = api_site.api.submit(api_site.build_forecast(value=1), key="one")
    api_site.close_round()
    late = api_site.api.submit(api_site.build_forecast(value=1), key="one")
    assert (retried.status_code, late.status_code, count_api_submissions()) == (200, 200, 2)
    assert retried.json() == late.json() == first.json()
    assert Submission.objects.get(source="api", latest=True).rows[0]["value"] == 2


def test_idempotency_key_is_scoped_to_one_request_of_one_team(api_site):
    api_site.api.submit(api_site.build_forecast(value=1), key="one")
    assert api_site.api.submit(api_site.build_forecast(value=2), key="one").status_code == 409
    assert (
        api_site.create_api_client(api_site.tokens[1]).submit(api_site.build_forecast(value=2), key="one").status_code
        == 201
    )


@pytest.mark.parametrize(("before", "status"), [(1, 201), (0, 409)])
def test_deadline_is_exclusive(api_site, before, status):
    with mock.patch("django.utils.timezone.now", lambda: api_site.round.closes_at - timedelta(microseconds=before)):
        assert api_site.api.submit(api_site.build_forecast()).status_code == status


def test_withdrawal_returns_a_receipt(api_site):
    assert api_site.api.post("withdrawals", {"question": "q0"}).status_code == 422
    api_site.api.submit(api_site.build_forecast())
    response = api_site.api.post("withdrawals", {"question": "q0"})
    assert [entry["kind"] for entry in response.json()["entries"]] == ["withdrawal"]
    api_site.close_round()
    assert verify(api_site.write_export(), api_site.save_response(response, "receipt.json")).discrepancies == []


def test_changed_range_applies_immediately(api_site):
    assert api_site.api.submit(api_site.build_forecast(value=5_000)).status_code == 201
    save_question(api_site.tournament, api_site.tournament.questions.get(key="q1"), {"max": 1_000})
    assert "too high" in get_problems(api_site.api.submit(api_site.build_forecast("q1", 5_000)))[1][0]["what"]


def test_draft_round_is_hidden(api_site):
    draft = type(api_site.round)(key="3", closes_at=api_site.round.closes_at)
    rounds.save_draft(api_site.tournament, draft, api_site.tournament.questions.all(), 10)
    assert {question["round"] for question in api_site.api.get("questions").json()} == {"1", "2"}
    assert "does not ask" in get_problems(api_site.api.submit(api_site.build_forecast(round="3")))[1][0]["what"]


def test_malformed_body_is_refused_with_its_location(api_site):
    def build_body(cells):
        return b'{"forecasts": [{"question": "q0", "rows": [{%s}]}]}' % cells

    for body, status, location in [
        (b"{", 400, None),
        (b"[" * 100_000, 400, None),
        (build_body(b'"option": "\\ud800"'), 400, None),
        (b'{"forecasts": []}', 422, "forecasts"),
        (build_body(b'"value": NaN'), 422, "forecasts.0.rows.0.value"),
        (build_body(b'"value": true'), 422, "forecasts.0.rows.0.value"),
        (build_body(b'"vlaue": 1'), 422, "forecasts.0.rows.0.vlaue"),
        (build_body(b'"option": "\\u0000"'), 422, "forecasts.0.rows.0.option"),
    ]:
        code, (problem, *_) = get_problems(api_site.api.post("forecasts", body))
        assert (code, problem["place"]) == (status, location), body[:80]


def test_token_is_hashed_shown_once_and_revocable(api_site, client):
    client.force_login(api_site.users[0])
    secret = re.search(r"fs_[\w-]+", client.post("/account/tokens/", {"name": "<b>bot"}).text)[0]
    assert secret not in str(list(Token.objects.values())) + client.get("/account/tokens/").text
    assert api_site.create_api_client(secret).get("questions").status_code == 200
    assert client.post(f"/account/tokens/{api_site.users[1].tokens.get().id}/revoke/").status_code == 404
    client.post(f"/account/tokens/{Token.objects.get(name='<b>bot').id}/revoke/")
    assert api_site.create_api_client(secret).get("questions").status_code == 401


def test_token_authenticates_only_the_api_and_cookie_only_pages(api_site, client):
    assert api_site.api.http.get("/account/tokens/").status_code == 302
    client.force_login(api_site.users[0])
    assert client.get("/api/v1/tournaments/simulated/questions").status_code == 401


# In a private tournament, by: nobody, an outsider, a declined team, another team, the own team, the organiser.
EXPECTED_STATUSES = {
    "get /key": [200] * 6,
    "get /tournaments": [401, 200, 200, 200, 200, 200],
    "get /tournaments/{slug}/questions": [401, 404, 403, 200, 200, 200],
    "get /tournaments/{slug}/history": [401, 404, 403, 200, 200, 200],
    "get /tournaments/{slug}/standings": [401, 404, 403, 403, 403, 200],
    "get /tournaments/{slug}/forecasts": [401, 404, 200, 200, 200, 403],
    "get /tournaments/{slug}/receipts": [401, 404, 200, 200, 200, 403],
    "get /tournaments/{slug}/receipts/{seq}": [401, 404, 404, 404, 200, 403],
    "post /tournaments/{slug}/forecasts": [401, 404, 422, 201, 201, 403],
    "post /tournaments/{slug}/withdrawals": [401, 404, 422, 201, 201, 403],
}


def test_operations_enforce_permissions(api_site):
    paths = api.get_openapi_schema()["paths"]
    assert {f"{method} {path.removeprefix('/api/v1')}" for path in paths for method in paths[path]} == set(
        EXPECTED_STATUSES
    )
    seq = api_site.api.submit(api_site.build_forecast(value=12.375)).json()["length"]
    tournaments.update_setup(api_site.tournament, public=False, leaderboard_published=False)
    teams.set_status(api_site.tournament, api_site.teams[2:], Team.Status.DECLINED)
    outsider = User.objects.create_user("outsider@example.org")
    tokens = [None, Token.issue(outsider, "")[1], *api_site.tokens[::-1], Token.issue(api_site.organiser, "")[1]]
    for operation, expected in EXPECTED_STATUSES.items():
        method, path = operation.format(slug="simulated", seq=seq).split()
        body = {"forecasts": [api_site.build_forecast()]} if path.endswith("forecasts") else {"question": "q0"}
        options = {"data": body, "content_type": "application/json"} if method == "post" else {}
        responses = [
            getattr(api_site.create_api_client(token).http, method)(f"/api/v1{path}", **options) for token in tokens
        ]
        assert [response.status_code for response in responses] == expected, operation
        assert not any("12.375" in response.text for response in responses[:4] + responses[5:])


def test_submission_query_count_is_independent_of_batch_size(api_site, django_assert_max_num_queries):
    api_site.api.submit(api_site.build_forecast())
    with django_assert_max_num_queries(10 + (connection.vendor == "postgresql")):
        assert (
            api_site.api.submit(api_site.build_forecast("q0"), api_site.build_forecast("q1"), key="one").status_code
            == 201
        )
