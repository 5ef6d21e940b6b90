"""Notices, and their delivery through an SMTP server on this machine."""

import email
import email.policy
import socket
from datetime import timedelta
from unittest import mock

import pytest
from aiosmtpd.controller import Controller
from django.utils import timezone

from forescore.site import jobs
from forescore.site.models import Notice
from forescore.site.services import mail, notices, teams, tournaments
from tests.site.factories import create_user
from tests.site.organise.helpers import DEADLINE, get_page, get_subjects, submit_form


class Mailbox:
    """An aiosmtpd handler. `rcpt_replies` by address and `data_reply` replace its positive replies."""

    def __init__(self):
        self.messages, self.rcpt_replies, self.data_reply = [], {}, None

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.rcpt_replies:
            envelope.rcpt_tos.append(address)
        return self.rcpt_replies.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if not self.data_reply:
            self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.data_reply or "250 OK"

    def deliver_mail(self, **delay):
        """Run the mail job after `delay`, and return the recipient and subject of each new message."""
        self.messages.clear()
        with mock.patch("django.utils.timezone.now", return_value=timezone.now() + timedelta(**delay)):
            mail.send_queued_mail()
        return [(message["To"], message["Subject"]) for message in self.messages]


@pytest.fixture
def mailbox(settings):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings.MAIL_ENABLED, settings.EMAIL_BACKEND = True, "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", port
    server = Controller(handler := Mailbox(), hostname="127.0.0.1", port=port)
    server.start()
    yield handler
    server.stop()


def test_teams_are_mailed_openings_reminders_corrections_and_feedback(site, mailbox):
    entrant, idle = site.create_team(), site.create_team()

    def build_expected(subject, *recipients):
        return [(team.user.email, f"[Trial] {subject}") for team in recipients]

    site.open_round()
    assert mailbox.deliver_mail() == build_expected("Round 1 is open", entrant, idle)
    site.submit_forecast(entrant, "mood", 1, 2, 3)
    notices.send_deadline_reminders()
    assert mailbox.deliver_mail() == []
    with mock.patch("django.utils.timezone.now", return_value=site.round.closes_at - timedelta(hours=23)):
        notices.send_deadline_reminders()
        notices.send_deadline_reminders()
    assert mailbox.deliver_mail() == build_expected("Round 1 closes within a day", entrant, idle)
    site.post_action("remind", "round", site.round.id)
    assert mailbox.deliver_mail() == build_expected("Reminder: Round 1 is still open", entrant, idle)
    site.add_observations("month,mood,prices\n2020-04,7.5,41\n")
    assert mailbox.deliver_mail() == build_expected("Corrected data: mood", entrant)
    site.close_round()
    site.post_action("feedback", "round", site.round.id)
    assert mailbox.deliver_mail() == build_expected("Your feedback on Round 1 is ready", entrant)
    assert "Your feedback on Round 1 is ready" in entrant.client.get(site.get_url("tournament")).text


def test_mail_survives_connection_failure_and_skips_refused_address(site, mailbox, monkeypatch):
    monkeypatch.setattr(jobs, "_failed_at", {})
    bad, good = site.create_team(), site.create_team()
    tournaments.update_setup(site.tournament, name="Trial\nBcc: x@example.org")
    site.open_round()
    with mock.patch("django.core.mail.backends.smtp.EmailBackend.open", side_effect=ConnectionRefusedError):
        jobs.run_due_jobs()
    assert Notice.objects.filter(to_mail=True).count() == 2
    mailbox.rcpt_replies = {bad.user.email: "550 No such mailbox"}
    assert mailbox.deliver_mail() == [(good.user.email, "[Trial Bcc: x@example.org] Round 1 is open")]
    assert mailbox.deliver_mail() == []


@pytest.mark.parametrize("reply", ["450 Mailbox busy", "451 Greylisted"])
def test_temporary_refusal_is_retried_without_repeating_other_recipients(site, mailbox, reply):
    team, teammate = site.create_team(), create_user()
    teams.add_member(team, teammate)
    site.open_round("rain")
    mailbox.rcpt_replies = {team.user.email: reply}
    assert mailbox.deliver_mail() == [(teammate.email, "[Trial] Round 1 is open")]
    mailbox.rcpt_replies, mailbox.data_reply = {}, reply
    assert mailbox.deliver_mail(minutes=6) == []
    mailbox.data_reply = None
    assert mailbox.deliver_mail(minutes=7) == []
    assert mailbox.deliver_mail(minutes=15) == [(team.user.email, "[Trial] Round 1 is open")]
    assert mailbox.deliver_mail(days=1) == []


def test_repeated_reminder_reports_that_nobody_was_reminded(site):
    team = site.create_team()
    site.open_round("rain")
    assert "Reminded 1 team." in site.post_action("remind", "round", site.round.id).text
    assert "No team is due a reminder" in site.post_action("remind", "round", site.round.id).text
    with mock.patch("django.utils.timezone.now", return_value=timezone.now() + timedelta(minutes=61)):
        assert notices.send_reminder(site.round) == 1
    assert get_subjects(team).count("Reminder: Round 1 is still open") == 2


def test_only_real_changes_are_announced(site):
    site.open_round("rain")
    team, rain = site.create_team(), site.get_question("rain")
    assert "deadline is unchanged" in submit_form(get_page(site, "round", site.round.id), "move").text
    assert get_subjects(team) == []
    submit_form(get_page(site, "round", site.round.id), "move", closes_at=DEADLINE)
    for _ in range(2):
        submit_form(get_page(site, "question", rain.id), "save", title="Rain by noon?")
        site.post_action("annul", "question", rain.id)
    expected = ["Round 1 has a new deadline", "Changed question: Rain by noon?", "Annulled: Rain by noon?"]
    assert get_subjects(team) == expected
