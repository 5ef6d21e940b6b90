"""The work that follows a round's opening: carry forecasts over and notify teams.

It runs in batches of teams. Each batch is read outside the write lock and written in one short transaction, which
also advances `Round.opening_cursor`. After a crash the background job resumes at the cursor.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from forescore.site.ledger.writer import open_writer
from forescore.site.models import Round, Submission, Task, Tournament
from forescore.site.services import notices, submissions
from forescore.site.services.changes import invalidate_results

CARRIED_ANSWERS = {"update": "carried over"}  # the value that the analysis of updating reads
MAX_BATCH_FORECASTS = 1_000
MAX_BATCH_ROWS = 20_000
MAX_BATCH_TEAMS = 250


def get_previous_tasks(tournament: Tournament, before: datetime | None = None) -> dict[int, Task]:
    """Return each question's latest task by question id, among the rounds opened before `before` if it is given."""
    tasks = Task.objects.filter_opened(tournament).defer("history", "horizons").order_by("round__opened_at", "round_id")
    return {task.question_id: task for task in (tasks.filter(round__opened_at__lt=before) if before else tasks)}


def finish_openings(rounds: Iterable[Round], timeout: float | None = None) -> None:
    """Process the remaining batches of `rounds`. With `timeout`, start no batch after that many seconds."""
    start_time = time.monotonic()
    for round in rounds:
        while process_next_batch(round.id):
            if timeout is not None and time.monotonic() - start_time >= timeout:
                return


def process_next_batch(round_id: int) -> bool:
    """Process the teams after the round's cursor. Return whether work remains."""
    round = Round.objects.filter(id=round_id, opening_cursor__isnull=False).select_related("tournament").first()
    if round is None:
        return False
    tournament = round.tournament
    targets = _get_targets(round)
    batch_size = _compute_batch_size(round, list(targets.values()))
    team_ids = list(notices.get_recipient_ids(tournament).filter(id__gt=round.opening_cursor)[:batch_size])
    copies, uncarried = _build_copies(round, targets, team_ids)
    next_cursor = team_ids[-1] if len(team_ids) == batch_size else None
    with open_writer(tournament.chain_id) as writer:
        # Another process may have taken this batch. A new revision may mean an erased or a declined team.
        unchanged = Round.objects.filter(
            id=round.id, opening_cursor=round.opening_cursor, tournament__revision=tournament.revision
        )
        if not unchanged.update(opening_cursor=next_cursor):
            return True
        existing = Submission.objects.filter(team__in=team_ids, task__in=targets.values())
        existing_keys = set(existing.values_list("team", "task"))
        copies = [copy for copy in copies if (copy.team_id, copy.task_id) not in existing_keys]
        submissions.import_submissions(writer, tournament, copies)
        for copy in copies:
            if copy.codes:
                writer.append_codes(copy.team.code, round.key, copy.task.question.key, copy.codes)
        if round.is_closed_at(writer.now):
            invalidate_results(tournament)
        else:
            notices.notify_round_opened(round, team_ids, uncarried)
    return next_cursor is not None


def _get_targets(round: Round) -> dict[int, Task]:
    """Return the tasks of `round` that forecasts carry over to, by the id of the task that they come from."""
    if not round.carries_over:
        return {}
    previous = get_previous_tasks(round.tournament, before=round.opened_at)
    tasks = round.tasks.select_related("question").defer("history", "horizons")
    return {previous[task.question_id].id: task for task in tasks if task.question_id in previous}


def _compute_batch_size(round: Round, tasks: Sequence[Task]) -> int:
    row_count = sum(max(len(task.periods), 1) for task in tasks) * max(len(round.quantiles), 1)
    return max(1, min(MAX_BATCH_TEAMS, MAX_BATCH_FORECASTS // max(len(tasks), 1), MAX_BATCH_ROWS // max(row_count, 1)))


def _build_copies(
    round: Round, targets: dict[int, Task], team_ids: list[int]
) -> tuple[list[Submission], dict[int, list[str]]]:
    """Return the copies of the forecasts that cover every asked period, and by team id the questions of the rest."""
    teams = round.tournament.teams.only("tournament", "code").in_bulk(team_ids)
    sources = Submission.objects.filter(team__in=team_ids, task__in=list(targets), latest=True, withdrawn_at=None)
    columns = ("team", "task", "rows", "side_rows", "answers", "codes")
    copies, uncarried = [], defaultdict(list)
    for team_id, task_id, rows, side_rows, answers, codes in sources.order_by("team", "task").values_list(*columns):
        task = targets[task_id]
        periods = set(task.periods or [None])
        if not periods <= {row.get("period") for row in rows}:
            uncarried[team_id].append(str(task.question))
            continue
        copy = Submission(
            task=task,
            team=teams[team_id],
            rows=[row for row in rows if row.get("period") in periods],
            side_rows=[row for row in side_rows if row.get("period") in periods],
            answers=answers | CARRIED_ANSWERS,
            codes=codes,
            source=Submission.Source.CARRIED,
            made_at=round.opened_at,
        )
        copies.append(copy)
    return copies, uncarried
