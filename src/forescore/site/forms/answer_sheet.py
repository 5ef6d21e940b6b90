"""Many forecasts on one page, submitted together. `parts/answer_sheet.html` renders it."""

from collections.abc import Mapping, Sequence
from typing import Any

from forescore.errors import Problem
from forescore.site.forms.entries import EntryForm, check_forms, parse_base_version, submit_forms
from forescore.site.ledger.writer import NewEntry
from forescore.site.models import Submission, Task, Team, Tournament, User
from forescore.site.protection import limits
from forescore.site.services import submissions, tasks, validation
from forescore.wording import format_count

MAX_PAGE_SIZE = 200


def get_prefix(task: Task) -> str:
    return f"q{task.id}"


def get_page_size(tournament: Tournament, round_tasks: Sequence[Task]) -> int:
    """Return how many of `round_tasks` fit on one page, within the limit on the fields of a request."""
    cell_counts = (len(validation.get_cells(task)) + len(task.sides) * len(task.periods) for task in round_tasks)
    # Each cell may come with the answer to a query.
    field_count = 2 * max(cell_counts, default=1) + len(tournament.entry_questionnaire) + 5
    return max(1, min(MAX_PAGE_SIZE, limits.FORM_FIELDS // field_count - 1))


class AnswerSheet:
    """An `EntryForm` per task. Load `sheet_tasks` with `select_related("round", "question")`.

    With `data`, the sheet has the tasks whose ids are posted as `task`, and only the forms that differ from their base
    version are bound: an untouched question is neither validated nor submitted, even if the page is stale.
    """

    def __init__(
        self, tournament: Tournament, team: Team, sheet_tasks: Sequence[Task], data: Mapping[str, Any] | None = None
    ) -> None:
        self.team, self.is_bound = team, data is not None
        if data is not None:
            posted_ids = {str(task_id) for task_id in _get_list(data, "task")}
            sheet_tasks = [task for task in sheet_tasks if str(task.id) in posted_ids]
        self.task_count = len(sheet_tasks)
        latest = submissions.get_latest_versions(team, [task.id for task in sheet_tasks]) if team.id else {}
        side_tasks = tasks.build_side_tasks(tournament, sheet_tasks)

        def build_form(task: Task, start: Submission | None, form_data: Mapping[str, Any] | None) -> EntryForm:
            return EntryForm(
                tournament,
                task,
                start,
                latest=latest.get(task.id),
                side_tasks=side_tasks[task.id],
                lay=team.lay,
                data=form_data,
                prefix=get_prefix(task),
                use_required_attribute=False,  # an unanswered question needs no questionnaire
            )

        self.forms: list[EntryForm] = []
        for task in sheet_tasks:
            current = latest.get(task.id)
            if data is not None:
                base = submissions.find_base(team, task, current, parse_base_version(data, get_prefix(task)))
                form = build_form(task, base, data)
                if form.has_edits():
                    self.forms.append(form)
                    continue
            if task.is_open:
                self.forms.append(build_form(task, current if current and not current.withdrawn_at else None, None))
        self.edited_forms = [form for form in self.forms if form.is_bound]

    def check_answers(self) -> bool:
        """Mark every error and conflict without submitting. Return whether there is none."""
        self._mark_cleared_forms()
        return check_forms(self.team, self.edited_forms) is not None

    def submit(self, source: str, author: User | None = None, seconds: float | None = None) -> list[NewEntry] | None:
        """Submit the edited forms. See `submit_forms`; an empty list means that nothing had changed."""
        self._mark_cleared_forms()
        return submit_forms(self.team, self.edited_forms, source, author, seconds)

    def format_result(self) -> str:
        """Return the message after `submit` succeeds. It is the same for a repeated request, which stores nothing."""
        count = sum(form.get_resolution() != "keep" for form in self.edited_forms)
        return f"{format_count(count, 'forecast')} submitted." if count else "There was nothing new to submit."

    def _mark_cleared_forms(self) -> None:
        for form in self.edited_forms:
            if form.start and not form.is_filled():
                fix = "Enter a forecast, or withdraw it on the question's own page."
                form.add_problems([Problem("Clearing a submitted forecast does not withdraw it.", fix)])

    # For the templates.

    def count_open(self) -> int:
        return sum(form.task.is_open for form in self.forms)

    def count_answered(self) -> int:
        open_forms = [form for form in self.forms if form.task.is_open]
        return sum(form.is_filled() if form.is_bound else form.has_forecast() for form in open_forms)

    def get_marked_forms(self) -> list[EntryForm]:
        return [form for form in self.edited_forms if form.has_unresolved_problems()]


def _get_list(data: Mapping[str, Any], name: str) -> list[Any]:
    return data.getlist(name) if hasattr(data, "getlist") else list(data.get(name, ()))
