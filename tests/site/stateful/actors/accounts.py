"""Accounts and team membership."""

from django.urls import reverse

from forescore.site import models
from tests.site.factories import PASSWORD
from tests.site.stateful.actors.registry import register_action
from tests.site.stateful.environment import build_url, find_link
from tests.site.stateful.model import Team


def create_account(env, actor, url=None):
    actor.email = env.create_name(actor.name) + "@example.org"
    actor.submit(
        actor.get(url or reverse("register")), "", {"name": actor.name, "email": actor.email, "password": PASSWORD}
    )
    actor.user_id = models.User.objects.get(email=actor.email).id
    create_token(actor)


def create_token(actor):
    actor.token = find_link(actor.post(reverse("tokens"), {"name": "script"}))


def list_members(env):
    return [actor for actor in env.forecasters if actor.team]


def list_nonmembers(env):
    return [actor for actor in env.forecasters if not actor.team]


def list_teammates(env, actor):
    return [other for other in list_members(env) if other.team is actor.team and other is not actor]


def list_invitations(env):
    return [(member, guest) for member in list_members(env) for guest in list_nonmembers(env)]


@register_action(list_nonmembers, weight=3)
def create_team(env, actor):
    link, name = find_link(env.organiser.get(build_url("teams"))), env.create_name("team")
    actor.submit(actor.get(link), "", {"name": name})
    team = Team(models.Team.objects.get(name=name).id, name, "waiting" if env.model.needs_approval else "approved")
    env.model.teams.append(team)
    env.model.teams_by_user_id[actor.user_id] = team
    return True


@register_action(list_invitations, weight=3)
def join_team(env, invitation):
    member, guest = invitation
    guest.submit(guest.get(find_link(member.get(build_url("team")))))
    env.model.teams_by_user_id[guest.user_id] = member.team
    return True


@register_action(list_members)
def rename_team(env, actor):
    actor.team.name = env.create_name("team")
    actor.submit(actor.get(build_url("team")), "save", {"name": actor.team.name})
    return True


@register_action(list_members)
def remove_member(env, actor):
    member = env.draw_item([actor, *list_teammates(env, actor)])
    actor.post(build_url("team"), {"action": "remove", "user": member.user_id})
    env.model.remove_member(member.user_id)
    return True


@register_action(lambda env: env.forecasters)
def erase_account(env, actor):
    """The person then registers again."""
    actor.post(reverse("account"), {"action": "erase"})
    if actor.team and not list_teammates(env, actor):
        env.model.erase_team(actor.team)
    env.model.teams_by_user_id.pop(actor.user_id, None)
    env.model.erased_markers.add(actor.email.partition("@")[0])
    env.coders = [coder for coder in env.coders if coder is not actor]
    assert actor.call_api("questions").status_code == 401
    create_account(env, actor)
    return True


@register_action(lambda env: env.forecasters)
def change_password(env, actor):
    passwords = dict.fromkeys(["old_password", "new_password1", "new_password2"], PASSWORD)
    actor.submit(actor.get(reverse("password_change")), "", passwords)
    assert actor.call_api("questions").status_code == 401
    create_token(actor)
    return True
