"""Stale forms are detected, and a repeated POST takes effect once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest import mock

import pytest
from django.db import connection
from django.urls import reverse

from forescore.site.models import LastPost, Tournament
from forescore.site.services import tournaments
from tests.site.factories import create_client, create_user
from tests.site.organise.helpers import DEADLINE, get_form_values, get_page, submit_form


def test_stale_form_shows_the_changes_and_saves_the_merge_when_repeated(site):
    stale_page = get_page(site, "settings")
    submit_form(get_page(site, "settings"), "save", name="Their name", description="Their text")
    page = submit_form(stale_page, "save", name="My name")
    assert [(c.label, c.baseline, c.stored, c.submitted) for c in page.context["form"].conflicts] == [
        ("Name", "Trial", "Their name", "My name"),
        ("Description", "(empty)", "Their text", None),
    ]
    assert Tournament.objects.get().name == "Their name"
    submit_form(page, "save")
    assert Tournament.objects.values_list("name", "description").get() == ("My name", "Their text")


def test_second_of_two_simultaneous_saves_is_stale(transactional_db, site):
    other_client = create_client(other_organiser := create_user())
    site.tournament.organisers.add(other_organiser)
    pages = [client.get(site.get_url("settings")) for client in (site.organiser_client, other_client)]
    barrier, update_setup = threading.Barrier(2), tournaments.update_setup

    def wait_and_update(*arguments, **settings):
        """Both requests get here only if both have passed the check."""
        with suppress(threading.BrokenBarrierError):
            barrier.wait(timeout=1)
        update_setup(*arguments, **settings)

    def save_name(page, name):
        with closing(connection):
            return "Not saved yet" in submit_form(page, "save", name=name).text

    with mock.patch.object(tournaments, "update_setup", wait_and_update), ThreadPoolExecutor(2) as executor:
        assert sorted(executor.map(save_name, pages, ["First", "Second"])) == [False, True]


def test_every_editing_form_detects_a_stale_page(site):
    site.post_action("ready", "new_item", "entries")
    site.open_round("rain")
    team = site.create_team()
    submit_form(get_page(site, "new_round"), "save", closes_at=DEADLINE, horizon=1)
    draft = site.tournament.rounds.last()
    for client, url, action, change in [
        (site.organiser_client, site.get_url("rules"), "save", {"min_share": 40}),
        (site.organiser_client, site.get_url("rules"), "text", {"text": "[scoring]\nbound = 0.02"}),
        (site.organiser_client, site.get_url("teams"), "save", {"consent": "New"}),
        (site.organiser_client, site.get_url("lay_cohort"), "save", {"block_size": 9}),
        (site.organiser_client, site.get_url("publish"), "", {"report_published": "on"}),
        (site.organiser_client, site.get_url("attributes"), "save", {"safe_keys": []}),
        (site.organiser_client, site.get_url("item", "entries", "method"), "save", {"label": "New"}),
        (site.organiser_client, site.get_url("question", site.get_question("rain").id), "save", {"title": "New"}),
        (site.organiser_client, site.get_url("round", draft.id), "save", {"horizon": 2}),
        (site.organiser_client, site.get_url("round", site.round.id), "move", {"closes_at": DEADLINE}),
        (team.client, site.get_url("team"), "save", {"name": "New"}),
    ]:
        stale_page = client.get(url)
        assert "Not saved yet" not in submit_form(client.get(url), action, **change).text, url
        assert "Not saved yet" in submit_form(stale_page, action).text, url


def test_repeated_invitation_post_returns_the_same_link_without_storing_it(site):
    page = get_page(site, "settings")
    first, second = submit_form(page, "invite"), submit_form(page, "invite")
    link = first.context["link"]
    assert link in second.text and site.tournament.invitations.count() == 1
    assert link.split("/")[-2] not in repr(list(LastPost.objects.values()))
    submit_form(second, "invite")
    assert site.tournament.invitations.count() == 2


@pytest.mark.django_db(transaction=True)
def test_simultaneous_posts_create_one_tournament():
    user = create_user(may_organise=True)
    clients, url = [create_client(user) for _ in range(3)], reverse("new_tournament")
    values = get_form_values(clients[0].get(url), "create") | {"name": "Once"}

    def post_form(client):
        try:
            return client.post(url, values)["Location"]
        finally:
            connection.close()

    with ThreadPoolExecutor(len(clients)) as executor:
        assert set(executor.map(post_form, clients)) == {"/t/once/organise/"}
    assert Tournament.objects.count() == 1
