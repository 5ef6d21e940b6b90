"""Create, approve, disqualify, leave and erase teams."""

import re
import shutil
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any
from unicodedata import category, normalize

from django.db import transaction
from django.db.models import QuerySet

from forescore.errors import InputError, Problem
from forescore.site import storage
from forescore.site.ledger.writer import LedgerWriter, open_writer
from forescore.site.models import Membership, Submission, Team, Tournament, User
from forescore.site.models.tournaments import generate_seed
from forescore.site.services import notices, privacy, questionnaires
from forescore.site.services.changes import change_setup, get_open_tasks, invalidate_results

DISQUALIFICATION_STEP = {"rule": "flagged", "attribute": "disqualified", "label": "disqualified"}


def create_team(tournament: Tournament, user: User, name: str, answers: Mapping[str, Any]) -> Team:
    team = Team(
        tournament=tournament,
        answers={"cohort": _get_competing_cohort(tournament)},
        status=Team.Status.WAITING if tournament.needs_approval else Team.Status.APPROVED,
    )
    with open_writer(tournament.chain_id) as writer:
        _save_profile(writer, team, name, answers)
        add_member(team, user)
    return team


def update_team(team: Team, name: str, answers: Mapping[str, Any]) -> None:
    with open_writer(team.tournament.chain_id) as writer:
        team.refresh_from_db()
        _save_profile(writer, team, name, answers)
        invalidate_results(team.tournament)


def add_member(team: Team, user: User) -> None:
    _, is_new = Membership.objects.get_or_create(
        tournament=team.tournament, user=user, defaults={"team": team, "consent": team.tournament.consent}
    )
    if not is_new:
        raise InputError("You are already in a team in this tournament.")
    if team.memberships.count() == 1:
        # Organisers could see the link while the team had no member.
        team.link_seed = generate_seed()
        team.save(update_fields=["link_seed"])


def is_unclaimed(team: Team) -> bool:
    """Return whether `team` was imported and has never had a member, so that organisers may hand it over."""
    if team.lay or team.name == team.code or team.status == Team.Status.LEFT:
        return False
    return not (team.memberships.exists() or team.submissions.exclude(source__in=["folder", "carried"]).exists())


def remove_member(team: Team, user_id: int) -> None:
    """Remove a member. When the last one leaves, the team's forecasts in open rounds are withdrawn."""
    with open_writer(team.tournament.chain_id) as writer:
        if not team.memberships.filter(user=user_id).delete()[0]:
            raise InputError("That person is no longer in the team.")
        team.refresh_from_db()
        team.link_seed = generate_seed()  # the old link would let them back in
        if not team.memberships.exists():
            # Otherwise one person could leave, form a new team, and have two entries in one round.
            _withdraw_open_forecasts(team.tournament, writer, team.submissions.all())
            team.status = Team.Status.LEFT
            invalidate_results(team.tournament)
        team.save(update_fields=["link_seed", "status"])
    if team.status == Team.Status.LEFT and not team.submissions.exists():
        erase_team(team)  # nothing refers to its name, which another team may then take


def set_status(tournament: Tournament, teams: Iterable[Team], status: str) -> int:
    """Approve or decline `teams`, and return how many changed.

    A declined team keeps the forecasts that it made, and loses those carried over into an open round.
    """
    with open_writer(tournament.chain_id) as writer:
        selected = tournament.teams.filter(id__in=[team.id for team in teams])
        team_ids = list(selected.exclude(status__in=[status, Team.Status.LEFT]).values_list("id", flat=True))
        tournament.teams.filter(id__in=team_ids).update(status=Team.Status(status))
        if status == Team.Status.DECLINED:
            carried = Submission.objects.filter(team__in=team_ids, source=Submission.Source.CARRIED)
            _withdraw_open_forecasts(tournament, writer, carried)
            invalidate_results(tournament)
        if status in notices.TEAM_STATE_MESSAGES:
            notices.notify_team_state(tournament, team_ids, status)
    return len(team_ids)


def set_disqualified(tournament: Tournament, team: Team, is_disqualified: bool) -> None:
    """Exclude `team` from the standings, or include it again, through a screening step of the rules."""
    with change_setup(tournament) as writer:
        team.refresh_from_db()
        if team.is_disqualified == is_disqualified:
            return
        team.answers["disqualified"] = "yes" if is_disqualified else "no"
        save_team(writer, team)
        tournament.rules = add_disqualification_step(tournament, tournament.rules)
        tournament.save(update_fields=["rules"])
        notices.notify_team_state(tournament, [team.id], "disqualified" if is_disqualified else "reinstated")


def add_disqualification_step(tournament: Tournament, rules: dict[str, Any]) -> dict[str, Any]:
    """Return `rules`, with `DISQUALIFICATION_STEP` appended if it is missing and a team is disqualified."""
    steps = rules.get("screening", [])
    if DISQUALIFICATION_STEP in steps or not tournament.teams.filter(answers__disqualified="yes").exists():
        return rules
    return rules | {"screening": [*steps, DISQUALIFICATION_STEP]}


def erase_team(team: Team) -> None:
    """Delete a team's name, panel id and personal attributes from every copy. Its forecasts stay, under its code."""
    with open_writer(team.tournament.chain_id) as writer:
        delete_personal_attributes(team)
        writer.erase_forecaster(team.code)
        team.name, team.panel_id, team.link_seed = team.code, "", generate_seed()
        team.save()
        team.submissions.update(author=None, withdrawn_by=None)
        team.memberships.all().delete()
        team.notices.all().delete()


def delete_personal_attributes(team: Team) -> None:
    """Delete them from the team, its versions, the `data` parts of its record entries, and the cached results."""
    tournament = team.tournament
    with open_writer(tournament.chain_id):
        tournament.refresh_from_db()
        team.refresh_from_db()
        privacy.redact_record(tournament, team.code)
        team.answers, _ = tournament.split_personal(team.answers)
        team.save(update_fields=["answers"])
        versions = list(team.submissions.exclude(answers={}).only("answers", "team"))
        for version in versions:
            version.answers, _ = tournament.split_personal(version.answers)
        Submission.objects.bulk_update(versions, ["answers"], batch_size=200)
        invalidate_results(tournament)
        transaction.on_commit(partial(shutil.rmtree, storage.get_results_directory(tournament), ignore_errors=True))


def save_team(writer: LedgerWriter, team: Team) -> None:
    team.save()
    record_team(writer, team)


def record_team(writer: LedgerWriter, team: Team) -> None:
    safe, personal = team.tournament.split_personal(team.attributes)
    writer.append_forecaster(team.code, team.name, attributes=safe, personal=personal)


def _withdraw_open_forecasts(tournament: Tournament, writer: LedgerWriter, versions: QuerySet) -> None:
    tasks = {task.id: task for task in get_open_tasks(tournament, writer) if task.is_open_at(writer.received_at)}
    active = list(versions.filter(task__in=list(tasks), latest=True, withdrawn_at=None).select_related("team"))
    for version in active:
        task = tasks[version.task_id]
        version.withdrawal_seq = writer.append_withdrawal(version.team.code, task.round.key, task.question.key).seq
        version.withdrawn_at = writer.now
    Submission.objects.bulk_update(active, ["withdrawn_at", "withdrawal_seq"], batch_size=200)


def _save_profile(writer: LedgerWriter, team: Team, name: str, submitted: Mapping[str, Any]) -> None:
    items = questionnaires.parse_items(team.tournament.team_questionnaire)
    answers, problems = questionnaires.validate_answers(items, submitted)
    name = " ".join(name.split())
    if name != team.name and _is_name_taken(team, name):
        problems.append(Problem("This name is taken.", "Choose another.", column="name"))
    if problems:
        raise InputError(problems)
    other_keys = team.answers.keys() - {item.key for item in items}
    team.name, team.answers = name, {key: team.answers[key] for key in sorted(other_keys)} | answers
    save_team(writer, team)


def _is_name_taken(team: Team, name: str) -> bool:
    """Compare in Python, since SQLite folds the case of ASCII letters only. Codes are reserved."""
    other_names = team.tournament.teams.exclude(id=team.id).values_list("name", flat=True)
    is_code = name != team.code and re.fullmatch("F-[0-9A-Z]{10}", name) is not None
    return is_code or _fold_name(name) in map(_fold_name, other_names)


def _fold_name(name: str) -> str:
    visible = "".join(character for character in normalize("NFKC", name) if category(character) != "Cf")
    return " ".join(visible.casefold().split())


def _get_competing_cohort(tournament: Tournament) -> str:
    """Return the cohort that competes, which an imported tournament may call something other than "team"."""
    competing = tournament.rules.get("standings", {}).get("competing", {}).get("cohort", "team")
    return competing[0] if isinstance(competing, list) else competing
