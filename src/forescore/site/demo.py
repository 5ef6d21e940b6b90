"""A simulated tournament in mid-course: one round scored by half, and an update round open."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import polars.selectors as cs
from django.conf import settings
from django.db import transaction
from django.utils import timezone

import forescore.tournament as library
from forescore.site import demo_questions
from forescore.site.models import Question, Round, Tournament, User
from forescore.site.services import imports, questionnaires, questions, rounds, submissions, teams, tournaments
from forescore.tournament.labels import decode_enums
from forescore.tournament.simulator import simulate

RATIONALES = {
    "intuition": "Simulated rationale: a gut feeling that recent months will carry on much as they were.",
    "hybrid": "Simulated rationale: a trend fitted to the last two years, then damped by judgement.",
    "data-driven": "Simulated rationale: exponential smoothing, chosen by its error on held-out months.",
}
SLUG = "society-in-a-year"
USER_TEAM_NAME = "Team 01"


def load_demo() -> list[str]:
    """Create the demo unless it exists, and return the lines to print."""
    tournament = _find_demo() or _create_demo()
    for administrator in User.objects.filter(is_administrator=True):
        grant_demo_roles(administrator)
    return [f"The simulated tournament is at {settings.SITE_URL}{tournament.get_absolute_url()}"]


def grant_demo_roles(user: User) -> None:
    """Make `user` the demo's organiser, a coder and a team member, if it exists and has no organiser."""
    tournament = _find_demo()
    if tournament and not tournament.organisers.exists():
        tournament.organisers.add(user)
        tournament.coders.add(user)
        if not user.memberships.filter(tournament=tournament).exists():
            teams.add_member(tournament.teams.get(name=USER_TEAM_NAME), user)


def _find_demo() -> Tournament | None:
    return Tournament.objects.filter(slug=SLUG, simulated=True).first()


@transaction.atomic
def _create_demo() -> Tournament:
    now = timezone.now()
    source, updates = _split_rounds(simulate(seed=1, teams=24, lay=40).tournament, now)
    flags: dict = dict.fromkeys(["public", "open_registration", "leaderboard_published", "report_published"], True)
    tournament = imports.import_tournament(None, source, **flags)
    item_keys = ("rationale", "confidence", "update_reason")
    tournaments.update_settings(
        tournament,
        entry_questionnaire=[item for item in questionnaires.DEFAULT_ENTRY_ITEMS if item["key"] in item_keys],
        codebook=questionnaires.DEFAULT_CODEBOOK,
    )
    edits = [(Question(), fields | {"source": demo_questions.SOURCE}) for fields in demo_questions.NEW_QUESTIONS]
    questions.save_questions(tournament, edits)
    asked = [*tournament.questions.filter(kind=Question.Kind.SERIES), *(question for question, _ in edits)]
    deadline = (now + timedelta(days=9)).replace(hour=23, minute=59, second=0, microsecond=0)
    update_round = rounds.save_draft(tournament, Round(key="2", closes_at=deadline, carries_over=True), asked)
    rounds.release_feedback(tournament.rounds.get(key="1"))
    rounds.open_round(tournament, update_round)
    tasks = {task.question.key: task for task in update_round.tasks.select_related("round", "question")}
    for team in tournament.teams.filter(name__in=updates["forecaster"].unique()).exclude(name=USER_TEAM_NAME):
        forecasts = updates.filter(forecaster=team.name).partition_by("question", as_dict=True)
        drafts = [
            submissions.Draft(tasks[key], rows.select("period", "value").to_dicts())
            for (key,), rows in forecasts.items()
        ]
        submissions.submit_forecasts(team, drafts, "api")
    return tournament


def _split_rounds(simulated: library.Tournament, now: datetime) -> tuple[library.Tournament, pl.DataFrame]:
    """Return the first round and the second round's updates, shifted so that the second begins in `now`'s month."""
    first, second = simulated.rules.rounds
    assert first.periods and first.closes and second.periods
    midpoint = datetime.combine(date.fromisoformat(f"{second.periods[0]}-01"), datetime.min.time(), UTC)
    month_offset = f"{(now.year - midpoint.year) * 12 + now.month - midpoint.month}mo"
    time_offset = now.replace(day=1, hour=0, minute=0, second=0, microsecond=0) - midpoint
    period = (pl.col("period") + "-01").str.to_date("%Y-%m-%d").dt.offset_by(month_offset).dt.to_string("%Y-%m")
    keys = simulated.questions.filter((pl.col("closes") < midpoint).fill_null(True))["question"].cast(pl.String)

    def shift_table(table: pl.DataFrame, *conditions: pl.Expr) -> pl.DataFrame:
        table = decode_enums(table).filter(pl.col("question").is_in(keys.implode()), *conditions)
        table = table.with_columns(cs.datetime() + time_offset)
        return table.with_columns(period) if "period" in table else table

    entries = simulated.entries.with_columns(
        rationale=simulated.get_attribute(simulated.entries, "method").replace_strict(RATIONALES, default=None)
    )
    description = pl.col("question").replace_strict(demo_questions.build_descriptions())
    periods = pl.DataFrame({"period": first.periods}).select(period).to_series().to_list()
    closes = first.closes + time_offset + timedelta(hours=23, minutes=59)
    first_round = library.Tournament(
        shift_table(simulated.forecasts, pl.col("round") == "1"),
        shift_table(simulated.observations, (pl.col("period") < second.periods[0]).fill_null(True)),
        shift_table(simulated.questions).with_columns(description=description, source=pl.lit(demo_questions.SOURCE)),
        simulated.forecasters,
        shift_table(entries, pl.col("round") == "1").drop("update"),
        rules=simulated.rules.dump_non_defaults() | {"rounds": [{"id": "1", "periods": periods, "closes": closes}]},
    )
    is_updated = simulated.get_attribute(simulated.forecasts, "update").eq_missing("updated")
    return first_round, shift_table(simulated.forecasts.filter(is_updated))
