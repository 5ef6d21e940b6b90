import re
from unittest import mock

import pytest
from django.test import Client
from django.urls import reverse

from forescore.site.api.models import Token
from forescore.site.models import User
from forescore.site.services import accounts, links, staff, tournaments
from forescore.site.services.questionnaires import Item
from tests.site.factories import PASSWORD, create_client, create_user, extract_all_bytes

NEWCOMER = {"name": "Newcomer", "email": "New@Example.org", "password": PASSWORD}


def test_first_organiser_link_works_once(db, client):
    path = accounts.get_first_organiser_path()
    assert not User.objects.exists()
    assert client.post(reverse("first_organiser", args=["0" * 32]), NEWCOMER).status_code == 404
    assert "too common" in client.post(path, NEWCOMER | {"password": "password"}).text
    assert "New tournament" in client.post(path, NEWCOMER, follow=True).text
    assert accounts.get_first_organiser_path() is None
    assert Client().post(path, NEWCOMER | {"email": "second@example.org"}).status_code == 404


def test_email_is_unique_in_any_letter_case(db, client):
    assert client.post(reverse("register") + "?next=//example.org/", NEWCOMER)["Location"] == "/"
    assert "already an account" in Client().post(reverse("register"), NEWCOMER | {"email": "NEW@example.org"}).text
    assert Client().post(reverse("login"), {"username": "new@EXAMPLE.org", "password": PASSWORD}).status_code == 302
    assert client.get(reverse("new_tournament")).status_code == 403


def test_administrator_creates_a_single_use_reset_link(db, client):
    user, admin_client = create_user(), create_client(create_user(is_administrator=True))
    assert "sends no mail" in client.get(reverse("password_reset")).text
    link = admin_client.post(reverse("people"), {"action": "reset", "user": user.id}).context["link"]
    client.post(client.get(link)["Location"], dict.fromkeys(["new_password1", "new_password2"], "another phrase"))
    user.refresh_from_db()
    assert user.check_password("another phrase")
    assert "has been used" in Client().get(link, follow=True).text
    admin_client.post(reverse("people"), {"action": "allow", "user": user.id})
    assert client.get(reverse("new_tournament")).status_code == 200


def test_invitation_adds_one_organiser(site):
    link, colleague = site.post_action("invite", "settings").context["link"], create_user()
    assert "needs an organiser" in site.post_action("dismiss", "settings", user=site.organiser.id).text
    assert create_client(colleague).post(link, follow=True).context["access"].is_organiser
    assert create_client(create_user()).post(link).status_code == 404
    unused_link = staff.create_invitation(site.tournament, "organiser")
    site.post_action("dismiss", "settings", user=colleague.id)
    assert create_client(colleague).post(unused_link).status_code == 404


def test_joining_requires_consent_a_unique_name_and_approval(site):
    site.create_team("Owls")
    site.post_action("save", "teams", needs_approval="on", consent="We keep your answers.")
    site.open_round()
    client, link = create_client(user := create_user()), links.build_join_url(site.tournament)
    assert "required" in client.post(link, {"name": "Larks"}).text
    assert "is taken" in client.post(link, {"name": " owls", "consent": "on"}).text
    page = client.post(link, {"name": "Larks", "consent": "on"}, follow=True).text
    assert "waiting for the organisers" in page and "mood" not in page
    assert user.memberships.get().consent == "We keep your answers."
    team = user.memberships.get().team
    team.client = client
    assert site.submit_forecast(team, "rain", 10).status_code == 403
    site.post_action("approve", "teams", team=team.id)
    assert site.submit_forecast(team, "rain", 10).status_code == 302
    site.post_action("decline", "organise_team", team.id)
    assert site.submit_forecast(team, "rain", 20).status_code == 403


def test_teammates_share_forecasts_until_removed(site):
    site.open_round()
    team, teammate = site.create_team(), create_user()
    site.submit_forecast(team, "turnout", 61.25)
    client, link, page = (
        create_client(teammate),
        links.build_teammate_url(team),
        site.get_url("forecast", site.get_task("turnout").id),
    )
    client.post(link)
    assert "61.25" in client.get(page).text
    assert "already in a team" in site.create_team().client.post(link).text
    team.client.post(site.get_url("team"), {"action": "remove", "user": teammate.id})
    assert client.get(page).status_code == client.post(link).status_code == 404


def test_account_erasure_keeps_only_forecasts(site):
    tournaments.save_questionnaire(site.tournament, "entry_questionnaire", [Item("rationale", "Why?", "text")])
    site.open_round()
    team = site.create_team("Telltale name")
    site.submit_forecast(team, "mood", 1, 2, 3, rationale="Telltale words")
    site.close_round()
    site.add_observations("month,mood\n2020-05,1\n")
    assert "Telltale name" in site.compute_results().get_board()["forecaster"]
    team.client.post(reverse("account"), {"action": "erase"})
    assert not User.objects.filter(email=team.user.email).exists()
    assert b"Telltale" not in extract_all_bytes(site.organiser_client.get(site.get_url("export")).content)
    assert site.load_export().forecasts["forecaster"].to_list() == [team.code] * 3
    assert team.code in site.compute_results().get_board()["forecaster"]


@pytest.mark.parametrize(("url", "has_warning"), [("http://127.0.0.1:8000", True), ("http://192.0.2.7:8000", False)])
def test_loopback_link_shows_a_warning(site, settings, url, has_warning):
    settings.SITE_URL = url
    assert ("on this computer only" in site.organiser_client.get(site.get_url("teams")).text) == has_warning


@pytest.mark.parametrize("is_reset", [False, True])
def test_new_password_revokes_api_tokens(db, is_reset):
    client = create_client(user := create_user())
    headers = {"Authorization": f"Bearer {Token.issue(user, 'script')[1]}"}
    assert Client().get("/api/v1/tournaments", headers=headers).status_code == 200
    user.refresh_from_db()
    url = client.get(accounts.build_reset_url(user))["Location"] if is_reset else reverse("password_change")
    form_data = {"old_password": PASSWORD} | dict.fromkeys(["new_password1", "new_password2"], "another phrase")
    assert "1 API token was revoked" in client.post(url, form_data, follow=True).text
    assert Client().get("/api/v1/tournaments", headers=headers).status_code == 401


def test_repeated_post_creates_one_token(db):
    client = create_client(user := create_user())
    form_data = {"name": "script", "csrfmiddlewaretoken": "one rendering"}
    secrets = {re.search(r"fs_[\w-]+", client.post(reverse("tokens"), form_data).text)[0] for _ in range(2)}
    assert (len(secrets), user.tokens.count()) == (1, 1)


def test_email_change_requires_the_password_and_a_confirmation(db, settings, mailoutbox):
    settings.MAIL_ENABLED = True
    client = create_client(user := create_user())
    old_email, form_data = user.email, {"action": "save", "name": user.name, "email": "New@example.org"}
    assert "Enter your current password" in client.post(reverse("account"), form_data).text and not mailoutbox
    client.post(reverse("account"), form_data | {"password": PASSWORD})
    url = re.search(r"http\S+", mailoutbox[0].body)[0]
    assert client.get(url).status_code == 200 and User.objects.get().email == old_email
    assert create_client(create_user()).post(url, {"action": "save"}).status_code == 404
    client.post(url, {"action": "save"})
    assert User.objects.get(id=user.id).email == "new@example.org"
    assert [message.to for message in mailoutbox] == [["new@example.org"], [old_email]]
    assert client.get(url).status_code == 404


def test_reset_page_reports_a_refused_mail(db, client, settings):
    settings.MAIL_ENABLED = True
    with mock.patch("django.core.mail.send_mail", side_effect=ConnectionRefusedError):
        page = client.post(reverse("password_reset"), {"email": create_user().email}, follow=True).text
    assert "no link was sent" in page and "on its way" not in page


@pytest.mark.parametrize("name", ["équipe", "E\u0301QUIPE", " Équipe\u00a0", "Équi\u200bpe"])
def test_lookalike_team_name_is_refused(site, name):
    site.create_team("Équipe")
    assert "is taken" in create_client(create_user()).post(links.build_join_url(site.tournament), {"name": name}).text
