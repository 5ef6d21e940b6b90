"""The single write path for forecasts, shared by the browser, workbooks and the API."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection
from pydantic_core import to_json

from forescore.errors import InputError, Problem
from forescore.site.ledger import sql
from forescore.site.ledger.writer import LedgerWriter, NewEntry, open_writer
from forescore.site.models import Submission, Task, Team, Tournament, User
from forescore.site.protection import limits
from forescore.site.services import notices, questionnaires, validation
from forescore.site.services.validation import Row

_SELECT_STATE = """
    SELECT status, revision FROM site_team team JOIN site_tournament t ON t.id = team.tournament_id WHERE team.id = %s
"""
_SUPERSEDE = "UPDATE site_submission SET latest = FALSE WHERE team_id = %s AND task_id IN ({}) AND latest"
_COLUMNS = (
    *("task_id", "team_id", "seq", "rows", "side_rows", "answers"),
    *("codes", "source", "made_at", "withdrawn_at", "latest", "author_id"),
)


class StateError(InputError):
    """A valid request that the current state of its tasks rejects. Each problem's `file` is a question's key."""


class TaskClosedError(StateError):
    """The request arrived after a task had closed."""


class ConflictError(StateError):
    """A forecast has changed since the `base_version` of the request."""


class Retry(NamedTuple):
    """A client's idempotency key, and the digest of the request that it sent under that key."""

    key: str
    digest: str


@dataclass(slots=True)
class Draft:
    """A forecast that is not stored yet. Load `task` with `select_related("round", "question")`.

    `base_version` is the `Submission.version` that the writer last saw, or 0 if there was none. If it is None, the
    draft replaces any version.
    """

    task: Task
    rows: Sequence[Mapping[str, Any]]
    answers: Mapping[str, Any] = field(default_factory=dict)
    side_rows: Sequence[Mapping[str, Any]] = ()
    seconds: float | None = None  # time on task, if the site measured it
    base_version: int | None = None

    def has_same_content(self, submission: Submission | None) -> bool:
        """Return whether this validated draft has the content of `submission`, and that is not withdrawn."""
        return (
            submission is not None
            and submission.withdrawn_at is None
            and (self.rows, self.side_rows) == (submission.rows, submission.side_rows)
            and self.answers == {key: answer for key, answer in submission.answers.items() if key != "seconds"}
        )


def validate_drafts(team: Team, drafts: Sequence[Draft]) -> list[Draft]:
    """Return `drafts` in their stored form, or raise an error whose problems have the question's key as `file`."""
    _require_approved(team.status)
    if not drafts:
        raise InputError("There is no forecast to submit.")
    if sum(len(draft.rows) + len(draft.side_rows) for draft in drafts) > limits.SUBMISSION_ROWS:
        raise InputError(f"A submission holds at most {limits.SUBMISSION_ROWS:,} rows.", "Send it in parts.")
    tournament = team.tournament
    first_items = questionnaires.get_entry_items(tournament, lay=team.lay, updating=False)
    update_items = questionnaires.get_entry_items(tournament, lay=team.lay, updating=True)
    side_keys = {key for draft in drafts for key in draft.task.sides}
    side_questions = {q.key: q for q in tournament.questions.filter(key__in=side_keys)} if side_keys else {}
    validated, all_problems, task_ids = [], [], set()
    for draft in drafts:
        task = draft.task
        items = update_items if task.round.carries_over else first_items
        rows, problems = validation.validate_rows(task, draft.rows)
        answers: Mapping[str, Any] = {}
        side_rows: list[Row] = []
        if items or draft.answers or draft.side_rows:
            answers, answer_problems = questionnaires.validate_answers(items, draft.answers)
            side_items = questionnaires.get_side_items(items, side_questions.keys() & task.sides)
            side_rows, side_problems = validation.validate_side_rows(task, side_items, side_questions, draft.side_rows)
            problems += answer_problems + side_problems
        if task.round.tournament_id != team.tournament_id or (team.lay and task.id not in team.block):
            problems.append(Problem("This question is not put to you."))
        if task.id in task_ids:
            problems.append(Problem("There are two forecasts for this question.", "Keep one."))
        task_ids.add(task.id)
        all_problems += [replace(problem, file=task.question.key) for problem in problems]
        validated.append(Draft(task, rows, answers, side_rows, draft.seconds, draft.base_version))
    if all_problems:
        raise InputError(all_problems)
    return validated


def submit_forecasts(
    team: Team,
    drafts: Sequence[Draft],
    source: str,
    author: User | None = None,
    retry: Retry | None = None,
    revision: int | None = None,
) -> list[NewEntry]:
    """Store all `drafts` or none, and return the new record entries. A reused `retry.key` raises IntegrityError.

    `revision` is the tournament's revision when the tasks were read; if it is still current, they are not read again.
    Outside the API, which has idempotency keys, a draft that repeats the team's latest version is skipped.
    """
    validated = validate_drafts(team, drafts)
    with open_writer(team.tournament.chain_id) as writer:
        tasks, current_revision = _refresh_tasks(team, [draft.task for draft in drafts], revision)
        if current_revision != team.tournament.revision:
            team.tournament = Tournament.objects.get(id=team.tournament_id)
            validated = validate_drafts(team, [replace(draft, task=tasks[draft.task.id]) for draft in drafts])
        skips_repeats = source != Submission.Source.API
        is_conditional = any(draft.base_version is not None for draft in drafts)
        latest = get_latest_versions(team, tasks) if skips_repeats or is_conditional else {}
        if skips_repeats:
            validated = [draft for draft in validated if not _is_repeat(draft, latest.get(draft.task.id))]
        _require_open(team, [tasks[draft.task.id] for draft in validated], writer.received_at)
        if conflicts := [draft.task for draft in validated if _is_conflict(draft, latest.get(draft.task.id))]:
            raise ConflictError(_describe_conflict(team, task, latest[task.id]) for task in conflicts)
        return _insert_drafts(writer, team, validated, source, author, retry) if validated else []


def withdraw_forecast(
    team: Team, task: Task, author: User | None = None, base_version: int | None = None, retry: Retry | None = None
) -> Submission:
    """Withdraw the team's active forecast and return it. Repeating this with the same `base_version` does nothing."""
    with open_writer(team.tournament.chain_id) as writer:
        tasks, _ = _refresh_tasks(team, [task])
        latest = get_latest_versions(team, tasks).get(task.id)
        if latest and latest.withdrawal_seq and base_version == latest.seq:
            return latest
        _require_open(team, tasks.values(), writer.received_at, "withdrawn")
        if latest is None or latest.withdrawn_at:
            raise InputError("There is no forecast to withdraw.")
        if base_version not in (None, latest.version):
            raise ConflictError([_describe_conflict(team, task, latest)])
        entry = writer.append_withdrawal(team.code, task.round.key, task.question.key)
        if retry:
            entry.retry_key, entry.request_digest = retry
        latest.withdrawn_at, latest.withdrawal_seq, latest.withdrawn_by = writer.now, entry.seq, author
        latest.save(update_fields=["withdrawn_at", "withdrawal_seq", "withdrawn_by"])
        return latest


def import_submissions(writer: LedgerWriter, tournament: Tournament, submissions: Iterable[Submission]) -> None:
    """Store versions that were validated earlier: carried over, or imported. Sets their `seq`, but not their `id`."""
    adapt_time = connection.ops.adapt_datetimefield_value
    rows = []
    for version in submissions:
        content = version.rows, version.side_rows, version.answers
        times = {"made_at": version.made_at, "withdrawn_at": version.withdrawn_at}
        entry = _append_entry(writer, tournament, version.team, version.task, *content, imported=True, **times)
        version.seq = entry.seq
        documents = map(_encode_json, (*content, version.codes))
        state = str(version.source), *map(adapt_time, times.values()), version.latest, None
        rows.append((version.task.id, version.team.id, version.seq, *documents, *state))
    sql.insert_rows("site_submission", _COLUMNS, rows)


def get_latest_versions(team: Team, task_ids: Iterable[int]) -> dict[int, Submission]:
    """Return the team's latest version, withdrawn or not, by task id."""
    versions = Submission.objects.filter(team=team, task__in=list(task_ids), latest=True)
    return {version.task_id: version for version in versions}


def get_latest_answers(team: Team, tasks: Sequence[Task]) -> dict[int, dict[str, Any]]:
    """Return, by task id, the latest version's answers to the items that the questionnaire still asks."""
    latest = get_latest_versions(team, [task.id for task in tasks]) if tasks else {}
    answers = {}
    for task in tasks:
        items = questionnaires.get_entry_items(team.tournament, lay=team.lay, updating=task.round.carries_over)
        stored = latest[task.id].answers if task.id in latest else {}
        answers[task.id] = {item.key: stored[item.key] for item in items if item.key in stored}
    return answers


def find_base(team: Team, task: Task, latest: Submission | None, base_version: int | None) -> Submission | None:
    """Return the forecast that was active at `base_version`, or None if there was none."""
    if latest and base_version not in (None, latest.version):
        return team.submissions.filter(task=task, seq=base_version).first()
    return latest if latest and not latest.withdrawn_at else None


def _is_conflict(draft: Draft, latest: Submission | None) -> bool:
    """Return whether storing the validated `draft` would undo a change that its writer has not seen."""
    return (
        latest is not None and draft.base_version not in (None, latest.version) and not draft.has_same_content(latest)
    )


def describe_change(version: Submission, time_zone: str) -> str:
    """Return who last changed `version` and when, as in "withdrawn by Ada on 5 Jan 2027, 10:00 (UTC)"."""
    if version.withdrawn_at:
        action, user, time = "withdrawn", version.withdrawn_by, version.withdrawn_at
    else:
        action = "carried over" if version.source == Submission.Source.CARRIED else "submitted"
        user, time = version.author, version.made_at
    parts = [action, user and f"by {user}", time and f"on {notices.format_instant(time, time_zone)}"]
    return " ".join(part for part in parts if part)


def describe_closed_task(task: Task, latest: Submission | None, time_zone: str, action: str = "submitted") -> Problem:
    """Return the problem of a late request: when `task` closed, and which version counts."""
    closed_at = task.question.closed_at
    if closed_at and (task.deadline is None or closed_at < task.deadline):
        reason = f"This question closed early, on {notices.format_instant(closed_at, time_zone)}"
    elif task.deadline and task.round.opened_at:
        reason = f"The deadline passed on {notices.format_instant(task.deadline, time_zone)}"
    else:
        reason = "This question is not open for forecasts"
    if latest is None:
        consequence = "You have no forecast for this question."
    elif latest.withdrawn_at:
        consequence = f"Your forecast was {describe_change(latest, time_zone)}, so none counts."
    else:
        consequence = f"The version that counts is the one {describe_change(latest, time_zone)}."
    return Problem(f"{reason}, so nothing was {action}.", consequence, task.question.key)


def _describe_conflict(team: Team, task: Task, latest: Submission) -> Problem:
    what = f"The forecast has changed since you read it: it was {describe_change(latest, team.tournament.time_zone)}."
    fix = f"To replace it, give `base_version` as {latest.version}, or run `forescore submit` with --overwrite."
    return Problem(what, fix, task.question.key)


def _is_repeat(draft: Draft, latest: Submission | None) -> bool:
    """Resubmitting a carried forecast confirms it, and is not a repeat."""
    return latest is not None and latest.source != Submission.Source.CARRIED and draft.has_same_content(latest)


def _insert_drafts(
    writer: LedgerWriter, team: Team, drafts: Sequence[Draft], source: str, author: User | None, retry: Retry | None
) -> list[NewEntry]:
    sql.execute(_SUPERSEDE.format(", ".join(["%s"] * len(drafts))), team.id, *(draft.task.id for draft in drafts))
    made_at = connection.ops.adapt_datetimefield_value(writer.now)
    shared_values = "{}", str(source), made_at, None, True, author.id if author else None
    tournament = team.tournament
    entries: list[NewEntry] = []
    rows = []
    for draft in drafts:
        answers = draft.answers if draft.seconds is None else {**draft.answers, "seconds": round(draft.seconds, 1)}
        entry = _append_entry(writer, tournament, team, draft.task, draft.rows, draft.side_rows, answers)
        if retry and not entries:
            entry.retry_key, entry.request_digest = retry
        entries.append(entry)
        documents = map(_encode_json, (draft.rows, draft.side_rows, answers))
        rows.append((draft.task.id, team.id, entry.seq, *documents, *shared_values))
    sql.insert_rows("site_submission", _COLUMNS, rows)
    return entries


def _append_entry(
    writer: LedgerWriter,
    tournament: Tournament,
    team: Team,
    task: Task,
    rows: Sequence[Mapping[str, Any]],
    side_rows: Sequence[Mapping[str, Any]],
    answers: Mapping[str, Any],
    **import_options: Any,
) -> NewEntry:
    public, personal = tournament.split_personal(dict(answers)) if answers else ({}, {})
    keys = team.code, task.round.key, task.question.key
    return writer.append_forecast(*keys, rows, public, personal, side_rows, **import_options)


def _encode_json(value: Any) -> str:
    return to_json(value).decode()


def _require_approved(status: str) -> None:
    if status != Team.Status.APPROVED:
        raise InputError("Your team is not approved.", "Ask the organisers.")


def _refresh_tasks(team: Team, tasks: Sequence[Task], revision: int | None = None) -> tuple[dict[int, Task], int]:
    """Return the current tasks by id, and the current revision. Call it under the lock: a deadline may have moved."""
    status, current_revision = sql.fetch_one(_SELECT_STATE, team.id) or ("", 0)
    _require_approved(status)
    tasks_by_id = {task.id: task for task in tasks}
    if current_revision != revision:
        queryset = Task.objects.select_related("round", "question").defer("history", "horizons")
        tasks_by_id = queryset.in_bulk(list(tasks_by_id))
        if deleted := [task for task in tasks if task.id not in tasks_by_id]:
            raise TaskClosedError(Problem("This question is no longer asked.", file=t.question.key) for t in deleted)
    return tasks_by_id, current_revision


def _require_open(team: Team, tasks: Iterable[Task], received_at: datetime, action: str = "submitted") -> None:
    if closed := [task for task in tasks if not task.is_open_at(received_at)]:
        latest = get_latest_versions(team, [task.id for task in closed])
        time_zone = team.tournament.time_zone
        raise TaskClosedError(describe_closed_task(task, latest.get(task.id), time_zone, action) for task in closed)
