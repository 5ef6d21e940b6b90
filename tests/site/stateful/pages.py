"""The pages that the actors read between actions."""

from collections import Counter

from django.urls import reverse

from tests.site.stateful.environment import build_url

PUBLIC_ROUTES = ["tournament", "leaderboard", "record"]
ORGANISER_ROUTES = """
    organise settings rules attributes questions new_round questionnaires teams lay_cohort coding publish
""".split()  # noqa: SIM905
API_PATHS = ["questions", "history", "forecasts", "receipts", "standings"]


def list_pages(env):
    """Return a list of URLs by (role, page name). A URL without a leading slash is a path of the API."""
    model = env.model
    shared = {name: [build_url(name)] for name in PUBLIC_ROUTES} | {
        "home": [reverse("home")],
        "forecast": [build_url("forecast", task.id) for task in model.tasks],
        "history": [build_url("history", round.id) for round in model.rounds],
        "task_history": [build_url("task_history", task.round.id, task.id) for task in model.tasks],
        "round_board": [f"{build_url('leaderboard')}?round={round.key}" for round in model.rounds],
        "task_board": [f"{build_url('leaderboard')}?task={task.id}" for task in model.tasks],
    }
    forecaster = {f"api {path}": [path] for path in API_PATHS} | {"team": [build_url("team")]}
    for name in ("answer_sheet", "answers", "workbook", "workbook_file"):
        forecaster[name] = [build_url(name, round.id) for round in model.rounds]
    forecaster["feedback"] = [build_url("feedback", round.id) for round in model.rounds if round.has_feedback]
    organiser = {name: [build_url(name)] for name in ORGANISER_ROUTES} | {
        "question": [build_url("question", question.id) for question in model.questions],
        "round": [build_url("round", round.id) for round in model.rounds + model.drafts],
        "organise_team": [build_url("organise_team", team.id) for team in model.teams],
        "team_feedback": [build_url("team_feedback", task.round.id, team.id) for team, task in model.versions],
        "registration": [
            build_url("registration", round.id, moment) for round in model.rounds for moment in ("opening", "close")
        ],
        "panel_preview": [f"{build_url('panel_preview')}?step={step}" for step in range(4)],
        "participants": [f"{build_url('lay_cohort')}?download"],
    }
    pages = {"visitor": shared, "forecaster": shared | forecaster, "organiser": shared | organiser}
    return {(role, name): urls for role in pages for name, urls in pages[role].items() if urls}


class PageReader:
    """Reading every page as every actor takes seconds, so each step reads those that were read least."""

    def __init__(self, env):
        self.env, self.read_counts = env, Counter()

    def read_pages(self, page_count):
        env, pages = self.env, list_pages(self.env)
        keys = sorted(pages, key=lambda key: (self.read_counts[key], env.random.random()))
        for role, name in keys[:page_count]:
            self.read_counts[role, name] += 1
            actors = {"visitor": [env.visitor, *env.participants[:1]], "organiser": [env.organiser]}
            actor, url = env.random.choice(actors.get(role, env.forecasters)), env.random.choice(pages[role, name])
            actor.get(url) if url.startswith("/") else actor.call_api(url)

    def read_confidential_task(self):
        """Read, as anyone, the page of the task that was just forecast, or else of one with a withheld value."""
        env = self.env
        tasks = [env.last_task] if env.last_task else [task for task in env.model.tasks if task.question.pending_values]
        if tasks:
            actor = env.random.choice([env.organiser, env.visitor, *env.forecasters])
            actor.get(build_url("forecast", env.random.choice(tasks).id))
        env.last_task = None
