"""Code rationales. The codes reach the export and, through screening, the leaderboard."""

import re

from tests.site.stateful.actors.organiser import post_action
from tests.site.stateful.actors.registry import register_action
from tests.site.stateful.environment import build_url, find_link, find_radio_values


def list_coder_pairs(env):
    is_codable = any(env.model.is_revealed(task) for _, task in env.model.versions)
    return [(env.organiser, actor) for actor in env.forecasters] if is_codable else []


def submit_codes(env, actor, page):
    codes = {name: env.draw_item(values) for name, values in find_radio_values(page).items()}
    if codes:
        actor.submit(page, "", codes)
    return bool(codes)


@register_action(list_coder_pairs, weight=2)
def code_rationale(env, coders):
    """Two coders code their next entries, and the organiser settles a disagreement if there is one."""
    if not env.coders:
        post_action(env, build_url("new_item", "codes"), "ready")
    for actor in coders:
        if actor not in env.coders:
            actor.submit(actor.get(find_link(post_action(env, build_url("coding"), "invite"))))
            env.coders.append(actor)
    coded_count = sum(submit_codes(env, actor, actor.get(build_url("code_next"))) for actor in coders)
    if match := re.search(rf"{build_url('coding')}\d+/", env.organiser.get(build_url("coding")).text):
        env.counts["settlements"] += submit_codes(env, env.organiser, env.organiser.get(match[0]))
    return coded_count > 0
