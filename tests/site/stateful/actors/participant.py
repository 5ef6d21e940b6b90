"""Lay participants. Each keeps a question on screen between steps, so that it can close meanwhile."""

from forescore.site import models
from tests.site.organise.helpers import get_form_values
from tests.site.stateful.actors.forecaster import build_form_fields, confirm_outliers, create_version
from tests.site.stateful.actors.registry import register_action
from tests.site.stateful.environment import SLUG, Actor, build_url, find_link
from tests.site.stateful.model import Team


def keep_page(env, participant, page):
    env.open_lay_pages.pop(participant, None)
    if 'name="task"' in page.text:
        env.open_lay_pages[participant] = page


def start_study(env, participant):
    link = find_link(env.organiser.get(build_url("lay_cohort")))
    page = participant.submit(participant.get(link + participant.name), "", {"consent": True})
    keep_page(env, participant, page)
    return participant in env.open_lay_pages


@register_action(weight=2)
def enrol_participant(env, _):
    participant = Actor(env, env.create_name("panel"))
    is_enrolled = start_study(env, participant)
    assert is_enrolled == bool(env.model.get_open_tasks())
    if is_enrolled:
        team_id = models.Team.objects.get(tournament__slug=SLUG, panel_id=participant.name).id
        participant.lay_team = Team(team_id, participant.name, "approved", is_lay=True)
        env.model.teams.append(participant.lay_team)
        env.participants.append(participant)
    return is_enrolled


@register_action(lambda env: [each for each in env.participants if each.name not in env.model.erased_markers])
def return_to_study(env, participant):
    return start_study(env, participant)


@register_action(lambda env: list(env.open_lay_pages), weight=5)
def answer_as_participant(env, participant):
    page = env.open_lay_pages[participant]
    (task,) = (task for task in env.model.tasks if [str(task.id)] == get_form_values(page, "")["task"])
    version = create_version(env, participant, task)
    page = participant.submit(page, "", build_form_fields(task, version) | {"active-seconds": env.draw_item([30, 2])})
    if confirmations := confirm_outliers(page):
        page = participant.submit(page, "", confirmations)
    keep_page(env, participant, page)
    if env.model.is_open(task):
        env.model.add_version(participant.team, task, version)
    return env.model.is_open(task)
