"""Create and delete a tournament, and change its settings, rules and questionnaires."""

import secrets
import shutil
from collections.abc import Collection, Sequence
from dataclasses import asdict
from itertools import count
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import slugify

from forescore.errors import InputError, Problem, suggest_name
from forescore.site import storage
from forescore.site.ledger import transactions
from forescore.site.ledger.models import Chain, Entry
from forescore.site.ledger.writer import open_writer
from forescore.site.models import Observation, Submission, Task, Tournament, User
from forescore.site.models.tournaments import SITE_ATTRIBUTES
from forescore.site.services import coding, metrics, privacy, series, side_forecasts, teams
from forescore.site.services.changes import change_setup, get_open_tasks
from forescore.site.services.questionnaires import Item, parse_items
from forescore.tournament import Rules
from forescore.tournament.columns import LAYOUTS

QUESTIONNAIRE_FIELDS = ("team_questionnaire", "entry_questionnaire", "codebook")
# Columns that the site or the library fills in, and the names of the join form's own fields.
RESERVED_KEYS = {
    *(column for layout in LAYOUTS.values() for column in layout.columns),
    *SITE_ATTRIBUTES,
    *("panel_id", "name", "consent", "description", "source", "baseline", "action"),
    *("score", "rank", "role", "competing", "complete", "provisional", "excluded", "observed", "horizon"),
}
DELETE_BATCH_SIZE = 2_000


@transaction.atomic
def create_tournament(user: User | None, name: str, **settings: Any) -> Tournament:
    stem = slugify(name)[:50].strip("-") or "tournament"
    slugs = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    defaults = {
        "rules": {"standings": {"competing": {"cohort": "team"}}},
        "completion_code": secrets.token_hex(4).upper(),
    }
    tournament = Tournament.objects.create(
        chain=Chain.objects.create(),
        slug=next(slug for slug in slugs if not Tournament.objects.filter(slug=slug).exists()),
        name=name,
        **defaults | settings,
    )
    with change_setup(tournament):
        tournament.organisers.set([user] if user else [])
    return tournament


def update_setup(tournament: Tournament, **settings: Any) -> None:
    """Change fields that the record holds, or that can alter a result."""
    with change_setup(tournament):
        update_settings(tournament, **settings)


def update_settings(tournament: Tournament, **settings: Any) -> None:
    """Change fields that alter no result, such as who may join and what is published."""
    Tournament.objects.filter(id=tournament.id).update(**settings)
    tournament.refresh_from_db()


def set_rules(tournament: Tournament, rules: dict[str, Any], show_crowd: bool) -> None:
    """Validate `rules` against the tournament's attributes and questions, and save them."""
    parsed = Rules.parse(rules)
    # The library accepts an attribute that nobody has yet, so it cannot detect a misspelt one.
    known_keys = {*SITE_ATTRIBUTES, "panel_id", "flagged", "kind"}
    known_keys.update(item["key"] for field in QUESTIONNAIRE_FIELDS for item in getattr(tournament, field))
    known_keys.update(*tournament.questions.values_list("attributes", flat=True))
    for key in parsed.required_attributes:
        if key not in known_keys and not privacy.has_answers(tournament, key):
            raise InputError(f"There is no attribute {key!r}.", suggest_name(key, sorted(known_keys)))
    for name in filter(None, (parsed.standings.metric, parsed.analysis.metric)):
        metrics.require_applicable_metric(tournament, name)
    with change_setup(tournament):
        update_settings(tournament, rules=teams.add_disqualification_step(tournament, rules), show_crowd=show_crowd)


def set_safe_attributes(tournament: Tournament, safe_keys: Collection[str]) -> None:
    """Classify `safe_keys` as safe and the other editable attributes as personal, for erased teams too."""
    with change_setup(tournament):
        previous_keys = set(tournament.safe_columns)
        update_settings(tournament, safe_columns=privacy.select_safe_columns(tournament, safe_keys))
    if previous_keys - set(tournament.safe_columns):
        erasures = Entry.objects.filter(chain_id=tournament.chain_id, kind="erasure")
        for team in tournament.teams.filter(code__in=erasures.values("forecaster")):
            teams.delete_personal_attributes(team)
        transaction.on_commit(transactions.truncate_wal)


def delete_tournament(tournament: Tournament) -> None:
    with open_writer(tournament.chain_id):
        if tournament.teams.filter(submissions__source__in=["browser", "workbook", "api"]).exists():
            raise InputError("People have made forecasts here, so it cannot be deleted.", "Make it private instead.")
        # From here on nobody has access, and the background job finishes the deletion after a crash.
        update_settings(tournament, public=False, panel_open=False, import_started_at=timezone.now())
        for related in (tournament.organisers, tournament.coders):
            related.clear()
        tournament.memberships.all().delete()
    delete_rows(tournament)


def delete_rows(tournament: Tournament) -> None:
    """Delete a tournament that nobody can access, in short transactions."""
    shutil.rmtree(storage.get_results_directory(tournament), ignore_errors=True)
    _delete_in_batches(tournament, Submission.objects.filter(team__tournament=tournament))
    _delete_in_batches(tournament, Observation.objects.filter(question__tournament=tournament))
    _delete_in_batches(tournament, tournament.teams.all())
    _delete_in_batches(tournament, Entry.objects.filter(chain_id=tournament.chain_id))
    with transaction.atomic():
        Tournament.objects.filter(id=tournament.id).delete()
        Chain.objects.filter(id=tournament.chain_id).delete()


def save_questionnaire(tournament: Tournament, field: str, items: Sequence[Item]) -> None:
    """Replace the items in `field`, one of `QUESTIONNAIRE_FIELDS`. Answers already given are kept."""
    with change_setup(tournament) as writer:
        _validate_keys(tournament, field, items)
        previous_items = parse_items(getattr(tournament, field))
        if field != "codebook":
            privacy.classify_items(tournament, previous_items, items)
        setattr(tournament, field, [asdict(item) for item in items])
        tournament.save(update_fields=[field, "personal_columns", "safe_columns"])
        if field == "codebook":
            coding.rename_codes(tournament, previous_items, items)
        elif any(item.kind == "side" and item.options for item in items):
            tasks = get_open_tasks(tournament, writer)
            side_forecasts.assign_sides(tournament, tasks, series.load_calendars(tournament))
            Task.objects.bulk_update(tasks, ["sides"], batch_size=200)
    if field == "codebook":
        coding.refresh_final_codes(tournament)


def _validate_keys(tournament: Tournament, field: str, items: Sequence[Item]) -> None:
    other_fields = (other for other in QUESTIONNAIRE_FIELDS if other != field)
    used_keys = {item["key"] for other in other_fields for item in getattr(tournament, other)}
    used_keys |= RESERVED_KEYS - {item["key"] for item in getattr(tournament, field)}
    for item in items:
        if item.key in used_keys:
            raise InputError([Problem(f"The name {item.key!r} is in use.", "Choose another.", column="key")])
        used_keys.add(item.key)


def _delete_in_batches(tournament: Tournament, rows: QuerySet) -> None:
    while ids := list(rows.order_by().values_list("id", flat=True)[:DELETE_BATCH_SIZE]):
        with transactions.lock_record(tournament.chain_id):
            rows.model.objects.filter(id__in=ids).only("id").delete()
