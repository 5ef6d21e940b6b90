"""Create, change and delete questions."""

from collections.abc import Container, Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.text import slugify

from forescore.errors import InputError, Problem
from forescore.site.models import Question, Submission, Task, Tournament
from forescore.site.services import notices, opening
from forescore.site.services.changes import change_setup

MAX_KEY_WORDS, MAX_GENERATED_KEY_LENGTH = 8, 60
MAX_OPTIONS, MAX_OPTION_LENGTH = 50, 200
# The fields that forecasters see, with the words for a change to each.
ANNOUNCED_FIELDS = {
    "title": "wording",
    "description": "description",
    "source": "source",
    "unit": "unit",
    "min": "least possible value",
    "max": "greatest possible value",
    "options": "list of options",
    "closes_at": "deadline",
}


def generate_key(title: str, used_keys: Container[str]) -> str:
    """Return a key made of the first words of `title`, numbered if needed. `used_keys` are case-folded."""
    words = slugify(title, allow_unicode=True).split("-")[:MAX_KEY_WORDS]
    stem = "-".join(words)[:MAX_GENERATED_KEY_LENGTH].strip("-") or "question"
    candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(key for key in candidates if key.casefold() not in used_keys)


def validate_options(options: Sequence[str]) -> None:
    if len({option.casefold() for option in options}) < len(options):
        raise ValidationError("Two options are the same.")
    if len(options) > MAX_OPTIONS or any(len(option) > MAX_OPTION_LENGTH for option in options):
        raise ValidationError(f"Give at most {MAX_OPTIONS} options, each of at most {MAX_OPTION_LENGTH} characters.")


def save_question(tournament: Tournament, question: Question, changes: Mapping[str, Any]) -> Question:
    save_questions(tournament, [(question, changes)])
    return question


def save_questions(tournament: Tournament, edits: Sequence[tuple[Question, Mapping[str, Any]]]) -> None:
    """Apply each mapping of field values to its new or stored question, in one transaction.

    An empty key is generated from the title. Teams are notified of changes to questions that a round has asked.
    """
    if any("options" in changes for question, changes in edits if question.pk):
        opening.finish_openings(tournament.rounds.filter(opening_cursor__isnull=False))
    with change_setup(tournament) as writer:
        ids_by_key = {key.casefold(): pk for key, pk in tournament.questions.values_list("key", "id")}
        tasks = {task.question_id: task for task in Task.objects.filter_opened(tournament).defer("history", "horizons")}
        announcements = {}
        for question, changes in edits:
            if question.pk:
                question.refresh_from_db()
            changed = {name: value for name, value in changes.items() if value != getattr(question, name)}
            _validate_changes(question, changed, tasks.get(question.pk), writer.received_at)
            if question.pk and "options" in changed:
                _rename_options(question, changed["options"], is_asked=question.pk in tasks)
            for name, value in changed.items():
                setattr(question, name, value)
            question.key = question.key or generate_key(question.title, ids_by_key)
            if ids_by_key.get(question.key.casefold(), question.pk) != question.pk:
                raise InputError([Problem(f"Another question has the short name {question.key!r}.", column="key")])
            question.tournament = tournament
            question.save()
            ids_by_key[question.key.casefold()] = question.pk
            if question.pk in tasks and (sentences := _describe_changes(question, changed)):
                announcements[question] = sentences
        notices.notify_question_changes(tournament, "Changed question", announcements)


def delete_question(tournament: Tournament, question: Question) -> None:
    with change_setup(tournament):
        asked = Task.objects.filter_opened(tournament).values_list("question", "sides")
        if any(question_id == question.id or question.key in sides for question_id, sides in asked):
            raise InputError("A round has asked this question.", "Annul it instead.")
        if any(item["kind"] == "side" and question.key in item["options"] for item in tournament.entry_questionnaire):
            raise InputError("A side forecast asks for this series.", "Remove it under Questionnaires first.")
        tournament.events = [event for event in tournament.events if event.get("question") != question.key]
        tournament.save(update_fields=["events"])
        question.delete()


def is_in_use(question: Question) -> bool:
    """Return whether a task or an observation refers to `question`, which fixes its kind and key."""
    return bool(question.pk) and (question.tasks.exists() or question.observations.exists())


def get_renamed_options(old_options: Sequence[str], new_options: Sequence[str]) -> dict[str, str]:
    """Return the new name of each option that was replaced by a new text, if no option was added or removed."""
    if len(old_options) != len(new_options):
        return {}
    pairs = zip(old_options, new_options, strict=True)
    return {old: new for old, new in pairs if new not in old_options and old not in new_options}


def _validate_changes(question: Question, changed: Mapping[str, Any], task: Task | None, now: datetime) -> None:
    if changed.keys() & {"kind", "key"} and is_in_use(question):
        raise InputError(f"{question} has a round or data, so its kind and short name cannot change.")
    if "closes_at" in changed:
        closes_at = changed["closes_at"]
        if task and not (closes_at and question.closes_at and task.is_open_at(now)):
            raise InputError([Problem(f"The closing time of {question} can no longer change.", column="closes_at")])
        if closes_at and closes_at <= now:
            raise InputError([Problem("This time has passed.", column="closes_at")])


def _rename_options(question: Question, new_options: list[str], *, is_asked: bool) -> None:
    """Rewrite the outcomes and forecasts that name a renamed option. The record's verifier does the same."""
    new_names = get_renamed_options(question.options, new_options)
    if is_asked and [new_names.get(option, option) for option in question.options] != new_options:
        what = f"A round has asked {question}, so its options can be reworded, but not added, removed or moved."
        raise InputError([Problem(what, "Annul it and write a new question instead.", column="options")])
    for old_name, new_name in new_names.items():
        question.observations.filter(value=old_name).update(value=new_name)
    versions = list(Submission.objects.filter(task__question=question).only("rows"))
    for version in versions:
        version.rows = [row | {"option": new_names.get(row["option"], row["option"])} for row in version.rows]
    Submission.objects.bulk_update(versions, ["rows"], batch_size=200)


def _describe_changes(question: Question, changed: Mapping[str, Any]) -> list[str]:
    sentences: list[str] = []
    for name in (name for name in ANNOUNCED_FIELDS if name in changed):
        value = changed[name]
        if isinstance(value, datetime):
            value = notices.format_instant(value, question.tournament.time_zone)
        elif isinstance(value, list):
            value = ", ".join(value)
        elif isinstance(value, float):
            value = f"{value:.15g}"
        article = "the" if sentences else "The"
        state = "removed" if value in (None, "") else f"now “{value}”"
        sentences.append(f"{article} {ANNOUNCED_FIELDS[name]} is {state}")
    return sentences
