"""The organiser's actions, and the passage of time."""

import re
from datetime import timedelta

from django.urls import reverse

from forescore.site import models
from forescore.site.forms.rounds import QUANTILE_PRESETS
from forescore.site.services.accounts import get_first_organiser_path
from tests.site.factories import build_upload
from tests.site.stateful.actors.accounts import create_account
from tests.site.stateful.actors.registry import register_action
from tests.site.stateful.environment import SLUG, build_url
from tests.site.stateful.model import ANNULLED, HISTORY_LENGTH, Question, Round, format_period

OPTIONS = ["Red", "Green", "Blue"]
VALUE_RANGE = (40, 60)
# A step takes a minute, so the first of these passes by itself.
DEADLINE_DELAYS = [timedelta(minutes=8), timedelta(hours=2), timedelta(hours=5)]


def submit_page(env, url, action, changes):
    return env.organiser.submit(env.organiser.get(url), action, changes)


def post_action(env, url, action, **data):
    return env.organiser.post(url, {"action": action, **data})


def draw_deadline(env):
    return env.model.now + env.draw_item(DEADLINE_DELAYS)


def create_tournament(env):
    create_account(env, env.organiser, get_first_organiser_path())
    env.model.is_public = env.draw_boolean()
    submit_page(env, reverse("new_tournament"), "create", {"name": SLUG, "public": env.model.is_public})
    item = {"label": "Why?", "key": "rationale", "kind": "text", "ask_lay": True}
    submit_page(env, build_url("new_item", "entries"), "save", item)
    submit_page(env, build_url("lay_cohort"), "save", {"panel_open": True, "block_size": 2})


# Questions.


def upload_sheet(env, route, text):
    """Paste or upload `text`, and confirm the preview."""
    data = {"text": text} if env.draw_boolean() else {"file": build_upload("sheet.csv", text)}
    env.organiser.submit(post_action(env, build_url(route), "upload", **data), "confirm")


def add_to_model(env, kinds_by_key, closes_at=None):
    """Add the new questions to the model, and upload the history of the series among them."""
    ids = dict(models.Question.objects.filter(tournament__slug=SLUG).values_list("key", "id"))
    questions = [
        Question(ids[key], key, kind, list(OPTIONS) if kind == "choice" else [], closes_at)
        for key, kind in kinds_by_key.items()
    ]
    env.model.questions += questions
    series = [question for question in questions if question.kind == "series"]
    if series:
        upload_values(env, [(question, index) for question in series for index in range(HISTORY_LENGTH)])


@register_action(lambda env: [[kind] for kind in env.mix.kinds], weight=3)
def upload_questions(env, kinds):
    kinds_by_key = {env.create_name(kind): kind for kind in kinds}
    lines = [f"{key},About {key},{kind},{'|'.join(OPTIONS) * (kind == 'choice')}" for key, kind in kinds_by_key.items()]
    upload_sheet(env, "upload_questions", "\n".join(["key,title,kind,options", *lines]))
    add_to_model(env, kinds_by_key)
    return True


@register_action(lambda env: env.mix.kinds, weight=2)
def write_question(env, kind):
    """A binary or choice question stays open for updates."""
    key, closes_at = env.create_name(kind), draw_deadline(env) if kind in ("binary", "choice") else None
    fields = {"key": key, "title": f"About {key}", "kind": kind, "options": "\n".join(OPTIONS)}
    fields["closes_at"] = env.format_time(closes_at) if closes_at else ""
    submit_page(env, build_url("new_question"), "save", fields)
    add_to_model(env, {key: kind}, closes_at)
    return True


@register_action(lambda env: env.model.questions)
def reword_question(env, question):
    changes = {"title": env.create_name("title")}
    if question.options:
        env.model.rename_option(question, env.draw_item(question.options), env.create_name("option"))
        changes["options"] = "\n".join(question.options)
        # A downloaded workbook names the old option.
        env.open_editors = [editor for editor in env.open_editors if editor.route != "workbook"]
    submit_page(env, build_url("question", question.id), "save", changes)
    return True


@register_action(lambda env: [question for question in env.model.questions if question.closes_at])
def move_question_deadline(env, question):
    closes_at, task = draw_deadline(env), env.model.get_latest_task(question)
    submit_page(env, build_url("question", question.id), "save", {"closes_at": env.format_time(closes_at)})
    if task and not env.model.is_open(task):
        return False
    question.closes_at = closes_at
    return True


def list_unasked_questions(env):
    return [question for question in env.model.questions if not env.model.get_latest_task(question)]


@register_action(list_unasked_questions)
def delete_question(env, question):
    model = env.model
    post_action(env, build_url("question", question.id), "delete")
    if question is model.side_question or any(question in task.side_questions for task in model.tasks):
        return False
    model.questions.remove(question)
    for draft in model.drafts:
        draft.questions = [other for other in draft.questions if other is not question]
    return True


def list_series(env):
    return [question for question in env.model.questions if question.kind == "series"]


@register_action(list_series)
def toggle_side_forecast(env, question):
    if env.model.side_question:
        post_action(env, build_url("item", "entries", "also"), "delete")
    else:
        item = {"label": "And this?", "key": "also", "kind": "side", "series": question.key, "ask_lay": True}
        submit_page(env, build_url("new_item", "entries"), "save", item)
    env.model.set_side_question(None if env.model.side_question else question)
    env.open_editors.clear()
    return True


# Observations.


def create_value(env, question):
    outcomes = ["yes", "no"] if question.kind == "binary" else question.options
    return env.draw_item(outcomes) if outcomes else str(env.create_number(*VALUE_RANGE))


def get_next_month_index(question):
    return max([*question.get_month_indexes(), *question.pending_values]) + 1 if question.kind == "series" else None


def upload_values(env, targets):
    """Upload a new value for each (question, month index) of `targets`."""
    rows = [(question, index, create_value(env, question)) for question, index in targets]
    lines = [f"{q.key},{'' if index is None else format_period(index)},{value}" for q, index, value in rows]
    upload_sheet(env, "upload_observations", "\n".join(["question,period,value", *lines]))
    for row in rows:
        env.model.record_value(*row)


def list_asked_questions(env):
    return list(dict.fromkeys(q for task in env.model.tasks for q in (task.question, *task.side_questions)))


@register_action(lambda env: [list_asked_questions(env)] if env.model.tasks else [], weight=2)
def upload_outcomes(env, questions):
    questions = env.draw_subset(questions)
    upload_values(env, [(question, get_next_month_index(question)) for question in questions])
    return True


@register_action(lambda env: env.model.questions, weight=3)
def record_value(env, question):
    """Record an outcome or the next value of a series, or revise one."""
    index, value = get_next_month_index(question), create_value(env, question)
    if index and env.draw_boolean(one_in=3):
        index -= 1
    fields = {"value": value, "period": format_period(index) if index else ""}
    page = submit_page(env, build_url("question", question.id), "observe", fields)
    if "Record it anyway" in page.text:
        env.organiser.submit(page, "confirm", url=build_url("upload_observations"))
    env.model.record_value(question, index, value)
    return True


@register_action(lambda env: env.model.questions)
def annul_question(env, question):
    post_action(env, build_url("question", question.id), "annul")
    env.model.record_value(question, None, ANNULLED)
    return True


def list_undoable_questions(env):
    """The initial history stays, so that each series keeps a calendar."""
    return [q for q in env.model.questions if len(q.observations) > HISTORY_LENGTH * (q.kind == "series")]


@register_action(list_undoable_questions, weight=2)
def undo_observation(env, question):
    """The site refuses if a closed round showed the value. The model has no histories, so it takes the site's word."""
    observation = question.observations[-1]
    period = "" if observation.month_index is None else format_period(observation.month_index)
    stored = models.Observation.objects.filter(question=question.id, period=period, undone_at=None).last()
    if "showed this value" in post_action(env, build_url("question", question.id), "undo", id=stored.id).text:
        assert period
        return False
    env.model.undo_observation(question, observation)
    return True


@register_action(lambda env: [question for question in env.model.questions if question.pending_values], weight=2)
def discard_pending_value(env, question):
    index = env.draw_item(question.pending_values)
    stored = models.PendingObservation.objects.get(question=question.id, period=format_period(index))
    post_action(env, build_url("question", question.id), "discard", id=stored.id)
    del question.pending_values[index]
    return True


# Rounds.


def list_question_sets(env):
    return [questions] if (questions := env.model.get_askable_questions()) else []


def list_update_question_sets(env):
    has_asked_series = any(map(env.model.get_latest_task, env.model.get_askable_questions()))
    return list_question_sets(env) if has_asked_series and env.model.get_closed_rounds() else []


@register_action(list_question_sets)
def save_draft(env, questions, is_update=False):
    model, key = env.model, env.create_name("round")
    presets = list(QUANTILE_PRESETS)
    # An update round must keep the previous format, so another is drawn seldom.
    preset = presets[env.mix.has_quantiles ^ (bool(model.rounds) and env.draw_boolean(one_in=6))]
    horizon = env.draw_item([None, None, 1, 3] if is_update else [3, 2, 1])
    has_numbers = any(question.kind in ("series", "number") for question in questions)
    quantiles = QUANTILE_PRESETS[preset] if has_numbers else []
    draft = Round(
        0, key, draw_deadline(env), env.draw_subset(questions), quantiles, horizon, is_update, model.side_question
    )
    fields = {"key": key, "closes_at": env.format_time(draft.closes_at), "quantiles": preset, "horizon": horizon or ""}
    fields |= {"questions": [question.id for question in draft.questions], "carries_over": is_update}
    submit_page(env, build_url("new_round"), "save", fields)
    stored = models.Round.objects.filter(tournament__slug=SLUG, key=key).first()
    if stored is None:
        assert model.plan_tasks(draft) is None, f"The valid draft {draft} was refused."
        return False
    draft.id = stored.id
    model.drafts.append(draft)
    return True


@register_action(lambda env: env.model.drafts, weight=3)
def open_draft(env, draft):
    url, tasks = build_url("round", draft.id), env.model.plan_tasks(draft)
    page = env.organiser.get(url, review="")
    assert ('name="digest"' in page.text) == (tasks is not None), f"Expected the tasks {tasks} for {draft}."
    if tasks is None:
        return False
    env.organiser.submit(page, "confirm", url=url)
    for task in tasks:
        task.id = models.Task.objects.get(round=draft.id, question=task.question.id).id
    env.model.open_round(draft, tasks)
    return True


@register_action(list_question_sets, weight=3)
def open_round(env, questions):
    return save_draft(env, questions) and open_draft(env, env.model.drafts[-1])


@register_action(list_update_question_sets, weight=6)
def open_update_round(env, questions):
    return save_draft(env, questions, is_update=True) and open_draft(env, env.model.drafts[-1])


@register_action(lambda env: env.model.drafts)
def delete_draft(env, draft):
    post_action(env, build_url("round", draft.id), "delete")
    env.model.drafts.remove(draft)
    return True


@register_action(lambda env: env.model.rounds)
def move_deadline(env, round):
    closes_at = draw_deadline(env)
    post_action(env, build_url("round", round.id), "move", closes_at=env.format_time(closes_at))
    if round.closes_at <= env.model.now:
        return False
    round.closes_at = closes_at
    return True


@register_action(lambda env: env.model.get_open_rounds(), weight=2)
def close_round(env, round):
    post_action(env, build_url("round", round.id), "close")
    round.closes_at = env.model.now
    env.model.release_pending_values()
    return True


@register_action(lambda env: env.model.get_future_deadlines()[:1], weight=2)
def wait_for_deadline(env, deadline):
    """Stop at `deadline`, or so that the next step is the last one before it."""
    env.set_time(max(deadline - timedelta(minutes=env.draw_item([0, 2])), env.model.now + timedelta(minutes=1)))
    return True


@register_action(lambda env: env.model.rounds)
def send_reminder(env, round):
    return "Reminded" in post_action(env, build_url("round", round.id), "remind").text


@register_action(lambda env: env.model.rounds, weight=2)
def release_feedback(env, round):
    post_action(env, build_url("round", round.id), "feedback")
    round.has_feedback = round.closes_at <= env.model.now
    return round.has_feedback


# Teams, settings and results.


def list_teams(env):
    return [team for team in env.model.teams if not team.is_lay]


@register_action(lambda env: [team for team in list_teams(env) if team.status != "approved"], weight=4)
def approve_team(env, team):
    post_action(env, build_url("organise_team", team.id), "approve")
    env.model.set_status(team, "approved")
    return team.status == "approved"


@register_action(list_teams)
def decline_team(env, team):
    post_action(env, build_url("organise_team", team.id), "decline")
    env.model.set_status(team, "declined")
    return team.status == "declined"


@register_action(lambda env: env.model.teams)
def toggle_disqualification(env, team):
    team.is_disqualified = not team.is_disqualified
    post_action(env, build_url("organise_team", team.id), "disqualify" if team.is_disqualified else "reinstate")
    return True


@register_action(lambda env: env.model.teams)
def erase_team(env, team):
    post_action(env, build_url("organise_team", team.id), "erase")
    env.model.erase_team(team)
    return True


@register_action()
def change_settings(env, _):
    model = env.model
    model.is_public, model.needs_approval = env.draw_boolean(), env.draw_boolean()
    model.time_zone = env.draw_item(["UTC", "Asia/Kolkata", "America/Toronto"])
    submit_page(env, build_url("settings"), "save", {"public": model.is_public, "time_zone": model.time_zone})
    submit_page(env, build_url("teams"), "save", {"needs_approval": model.needs_approval, "open_registration": True})
    post_action(env, build_url("teams"), "renew")
    return True


@register_action(weight=2)
def change_rules(env, _):
    page = env.organiser.get(build_url("rules"))
    changes = {name: env.draw_boolean() for name in ("lay_compete", "show_crowd", "flagged")}
    changes["metric"] = env.draw_item(re.findall(r'<option value="(\w*)"', page.text))
    changes |= {"vintage": env.draw_item(["latest", "first"]), "too_fast": env.draw_item(["", 5])}
    page = env.organiser.submit(page, "save", changes | {"min_share": env.draw_item([25, 0, 100])})
    is_saved = "Saved, and entered in the record." in page.text
    if is_saved:
        env.model.shows_crowd = changes["show_crowd"]
    return is_saved


@register_action(lambda env: [not env.model.is_published], weight=2)
def publish_results(env, is_published):
    flags = dict.fromkeys(["leaderboard_published", "report_published"], is_published)
    submit_page(env, build_url("publish"), "", flags)
    env.model.is_published = is_published
    return True
