"""The form for one forecast: its cells, side forecasts and questionnaire. The services validate the result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django import forms

from forescore.errors import InputError, Problem
from forescore.site.forms import add_problem
from forescore.site.forms.cells import CellGrid, summarize_forecast
from forescore.site.ledger.writer import NewEntry
from forescore.site.models import Question, Submission, Task, Team, Tournament, User
from forescore.site.services import questionnaires, submissions, tasks, validation
from forescore.site.services.submissions import Draft
from forescore.site.services.validation import Cell

# Questionnaire keys have no hyphen, so these names cannot collide with one.
BASE_FIELD, RESOLUTION_FIELD = "base-version", "conflict-resolution"


@dataclass(frozen=True)
class Conflict:
    """A stored version that the form's writer has not seen. `differences` has (label, stored, typed) rows."""

    stored: Submission
    description: str
    differences: Sequence[tuple[str, str, str]]
    input_name: str
    selected: str


class EntryForm(forms.Form):
    """`start` provides the initial values. `latest` is the team's latest version of `task`, for detecting conflicts.

    Load `tournament` before `task`: its revision tells the write path whether `task` is still current.
    """

    def __init__(
        self,
        tournament: Tournament,
        task: Task,
        start: Submission | None = None,
        *,
        latest: Submission | None = None,
        side_tasks: Mapping[str, Task] | None = None,
        lay: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.tournament, self.task, self.question = tournament, task, task.question
        self.start, self.latest = start, latest
        self.conflict: Conflict | None = None
        self.earlier: Submission | None = None  # the forecast of an earlier round, which a view may set as a hint
        self.grid = CellGrid(self, task, "cell")
        items = questionnaires.get_entry_items(tournament, lay=lay, updating=task.round.carries_over)
        self.items = [i for i in items if i.kind != "side" and (start or i.required or not i.updates_only)]
        self.fields |= {item.key: item.build_field() for item in self.items}
        if side_tasks is None:
            side_tasks = tasks.build_side_tasks(tournament, [task])[task.id]
        self.side_items = questionnaires.get_side_items(items, side_tasks)
        self.side_grids: dict[str, CellGrid] = {}
        for key, item in self.side_items.items():
            index = item.options.index(key)
            prefix = f"side-{item.key}-{index}x" if index else f"side-{item.key}"
            self.side_grids[key] = CellGrid(self, side_tasks[key], prefix, is_side=True)
        if start:
            self.initial: dict[str, Any] = self.format_version(start)
            for grid, values in self._get_grid_values(start):
                grid.initial_values = grid.select_values(values)

    def format_version(self, version: Submission) -> dict[str, str]:
        """Return the text of each field that `version` fills, by field name."""
        answers = {item.key: version.answers[item.key] for item in self.items if item.key in version.answers}
        texts = {key: f"{answer:.15g}" if isinstance(answer, float) else str(answer) for key, answer in answers.items()}
        for grid, values in self._get_grid_values(version):
            texts |= grid.format_values(values)
        return texts

    def _get_grid_values(self, version: Submission) -> list[tuple[CellGrid, dict[Cell, float]]]:
        side_pairs = [
            (grid, validation.get_cell_values(row for row in version.side_rows if row["side_question"] == key))
            for key, grid in self.side_grids.items()
        ]
        return [(self.grid, validation.get_cell_values(version.rows)), *side_pairs]

    def get_texts(self) -> dict[str, str]:
        """Return the text of each filled field: as posted, or else the initial one."""
        if not self.is_bound:
            return _normalize_texts(self.initial)
        return _normalize_texts({name: self.data.get(self.add_prefix(name)) for name in self.fields})

    def has_edits(self) -> bool:
        return self.get_texts() != _normalize_texts(self.initial)

    def is_filled(self) -> bool:
        """Return whether any cell of the forecast itself has text."""
        return not self.get_texts().keys().isdisjoint(self.grid.names.values())

    def get_base_version(self) -> int | None:
        """Return the version that the edits started from, or None if it was not posted."""
        if not self.is_bound:
            return self.latest.version if self.latest else 0
        return parse_base_version(self.data, self.prefix)

    def get_resolution(self) -> str:
        """Return the choice about a conflict with `latest`: "keep", "replace", or "" if there is none."""
        choice, _, version = self.data.get(self.add_prefix(RESOLUTION_FIELD), "").partition(" ")
        return choice if self.latest and version == str(self.latest.version) else ""

    def clean(self) -> None:
        for grid in (self.grid, *self.side_grids.values()):
            grid.parse_cells()

    def build_draft(self) -> Draft:
        # An option that was left empty has no chance, provided that some other option has one.
        default = 0.0 if self.question.kind == Question.Kind.CHOICE and self.grid.values else None
        column = validation.get_value_column(self.question)
        is_replacing = self.get_resolution() == "replace"
        return Draft(
            self.task,
            rows=[cell.to_row() | {column: self.grid.values.get(cell, default)} for cell in self.grid.names],
            answers={item.key: self.cleaned_data[item.key] for item in self.items},
            side_rows=[
                {"side_question": key, "period": cell.period, "value": value}
                for key, grid in self.side_grids.items()
                for cell, value in grid.values.items()
            ],
            base_version=self.latest.version if self.latest and is_replacing else self.get_base_version(),
        )

    def add_problems(self, problems: Iterable[Problem]) -> None:
        """Mark the cells and answers that `problems` name. Problems of other questions are ignored."""
        field_names = {str(cell): name for cell, name in self.grid.names.items()}
        for key, grid in self.side_grids.items():
            field_names |= {validation.format_side_column(key, cell.period): name for cell, name in grid.names.items()}
        for problem in problems:
            if problem.file in (None, self.question.key):
                name = field_names.get(problem.column or "", problem.column)
                add_problem(self, replace(problem, file=None, column=name if name in self.fields else None))

    def show_conflict(self) -> None:
        """Set `conflict` to the comparison of the posted text with `latest`."""
        assert self.latest
        stored = {} if self.latest.withdrawn_at else _normalize_texts(self.format_version(self.latest))
        typed = self.get_texts()
        labels = {item.key: item.label for item in self.items}
        for grid in (self.grid, *self.side_grids.values()):
            for cell, name in grid.names.items():
                label = "Forecast" if cell == Cell() else str(cell)
                suffix = "" if grid.question.is_numeric else " (%)"
                labels[name] = f"{grid.question}, {label}" if grid.is_side else label + suffix
        differences = [
            (labels[name], stored.get(name, ""), typed.get(name, ""))
            for name in self.fields
            if stored.get(name) != typed.get(name)
        ]
        description = submissions.describe_change(self.latest, self.tournament.time_zone)
        input_name = self.add_prefix(RESOLUTION_FIELD)
        self.conflict = Conflict(self.latest, description, differences, input_name, self.get_resolution())

    def clear_errors(self) -> None:
        self.errors.clear()
        for grid in (self.grid, *self.side_grids.values()):
            grid.queries.clear()

    def disable_fields(self) -> None:
        for field in self.fields.values():
            field.disabled = True

    # For the templates.

    def get_base_input_name(self) -> str:
        return self.add_prefix(BASE_FIELD)

    def get_earlier_summary(self) -> str:
        return summarize_forecast(self.question, self.earlier.rows) if self.earlier else ""

    def has_forecast(self) -> bool:
        """Return whether the team has a complete, active forecast stored."""
        return tasks.is_answered(self.task, self.latest)

    def get_answer_fields(self) -> list[forms.BoundField]:
        return [self[item.key] for item in self.items]

    def get_sides(self) -> list[tuple[questionnaires.Item, CellGrid]]:
        return [(self.side_items[key], grid) for key, grid in self.side_grids.items()]

    def has_required_answers(self) -> bool:
        return any(item.required for item in (*self.items, *self.side_items.values()))

    def has_answer_errors(self) -> bool:
        return not self.errors.keys() <= {"__all__", *self.grid.names.values()}

    def has_unresolved_problems(self) -> bool:
        return bool(self.errors) or (self.conflict is not None and not self.conflict.selected)


def parse_base_version(data: Mapping[str, Any], prefix: str | None) -> int | None:
    text = str(data.get(f"{prefix}-{BASE_FIELD}" if prefix else BASE_FIELD, ""))
    return int(text) if text.isascii() and text.isdigit() and len(text) < 16 else None


def check_forms(team: Team, entry_forms: Sequence[EntryForm]) -> list[Draft] | None:
    """Return the drafts of the bound `entry_forms`, or None after marking every error and unresolved conflict."""
    drafts = []
    for form in entry_forms:
        base_version, latest = form.get_base_version(), form.latest
        is_stale = latest is not None and base_version not in (None, latest.version)
        draft = None
        if form.get_resolution() == "keep":
            form.show_conflict()
            form.clear_errors()
            continue
        if form.is_valid():
            try:
                (draft,) = submissions.validate_drafts(team, [form.build_draft()])
            except InputError as error:
                form.add_problems(error.problems)
        is_repeat = draft is not None and draft.has_same_content(latest)
        if not form.task.is_open and not is_repeat:
            form.clear_errors()
            form.add_problems([submissions.describe_closed_task(form.task, latest, form.tournament.time_zone)])
        elif is_stale and not is_repeat:
            form.show_conflict()
        if draft:
            drafts.append(draft)
    return None if any(form.has_unresolved_problems() for form in entry_forms) else drafts


def submit_forms(
    team: Team, entry_forms: Sequence[EntryForm], source: str, author: User | None, seconds: float | None = None
) -> list[NewEntry] | None:
    """Submit all `entry_forms` and return the new record entries, or submit none, mark the reasons and return None.

    `seconds`, the time on task, is divided equally among the forecasts.
    """
    drafts = check_forms(team, entry_forms)
    if not drafts:
        return drafts if drafts is None else []
    if seconds is not None:
        drafts = [replace(draft, seconds=seconds / len(drafts)) for draft in drafts]
    try:
        return submissions.submit_forecasts(team, drafts, source, author, revision=entry_forms[0].tournament.revision)
    except submissions.ConflictError as error:
        # A teammate wrote between the check above and the lock.
        keys = {problem.file for problem in error.problems}
        conflicting = [form for form in entry_forms if form.question.key in keys]
        latest = submissions.get_latest_versions(team, [form.task.id for form in conflicting])
        for form in conflicting:
            form.latest = latest[form.task.id]
            form.show_conflict()
    except InputError as error:
        for form in entry_forms:
            form.add_problems(error.problems)
    return None


def _normalize_texts(values: Mapping[str, Any]) -> dict[str, str]:
    texts = {name: "" if value is None else str(value).replace("\r\n", "\n").strip() for name, value in values.items()}
    return {name: text for name, text in texts.items() if text}
