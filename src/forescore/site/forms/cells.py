"""The number cells of one forecast: their fields, how their text is parsed, and how they are laid out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from django import forms

from forescore.parsing.numbers import CellSpec, ParsedNumber, parse_number_group
from forescore.site.models import Question, Task
from forescore.site.services import validation
from forescore.site.services.validation import Cell
from forescore.wording import capitalize_first, format_number, format_percent

QUERY_CODE = "query"  # the code of a field error that a `Query` displays
MAX_LISTED_ERRORS = 4
MAX_SUMMARY_OPTIONS = 3


def format_cell(question: Question, number: float) -> str:
    """Return the text of a cell that holds `number`. Probabilities are typed in percent."""
    if question.is_numeric:
        return f"{number:.15g}"
    # Without its sign, 0.7 would be queried as a possible 70%.
    return f"{number * 100:.10g}%" if 0 < number < 0.01 else f"{number * 100:.10g}"


def format_observation(question_kind: str, text: str) -> str:
    """Return the stored observation `text` for display."""
    if question_kind == Question.Kind.CHOICE:
        return text
    return capitalize_first(text) if question_kind == Question.Kind.BINARY else text.removesuffix(".0")


def summarize_forecast(
    question: Question, rows: Sequence[Mapping[str, Any]], max_options: int | None = MAX_SUMMARY_OPTIONS
) -> str:
    """Return stored `rows` in a few words, such as `35%`, `61 (55 to 70)` or `7.5 → 9`."""
    format_value = "{:.15g}".format if question.is_numeric else lambda value: f"{value * 100:.4g}%"
    return _summarize_values(question, validation.get_cell_values(rows), format_value, max_options)


def summarize_crowd(question: Question, values: Mapping[Cell, float]) -> str:
    """Return aggregate `values` with every option, rounded for display."""
    return _summarize_values(question, values, format_number if question.is_numeric else format_percent, None)


def _summarize_values(
    question: Question, values: Mapping[Cell, float], format_value: Callable[[float], str], max_options: int | None
) -> str:
    texts = []
    for _, group in groupby(values, lambda cell: cell.period):
        cells = list(group)
        if not question.is_numeric:
            most_probable = sorted(cells, key=lambda cell: -values[cell])[:max_options]
            parts = [f"{cell.option or ''} {format_value(values[cell])}".strip() for cell in most_probable]
            texts.append(", ".join(parts if len(cells) == len(parts) else [*parts, "…"]))
        else:
            low, middle, high = (format_value(values[cells[index]]) for index in (0, len(cells) // 2, -1))
            texts.append(f"{middle} ({low} to {high})" if len(cells) > 1 else middle)
    return f"{texts[0]} → {texts[-1]}" if len(texts) > 1 else "".join(texts)


@dataclass(frozen=True)
class Query:
    """A request to confirm what typed text means. `choices` has (value, label) pairs for the input `name`."""

    name: str
    messages: Sequence[str]
    choices: Sequence[tuple[str, str]]
    selected: str | None


class CellField(NamedTuple):
    cell: Cell
    field: forms.BoundField
    crowd: float | None


class CellGrid:
    """Adds a field per cell of `task` to `form`, each named `prefix` and an index."""

    def __init__(self, form: forms.Form, task: Task, prefix: str, is_side: bool = False) -> None:
        self.form, self.task, self.question, self.prefix, self.is_side = form, task, task.question, prefix, is_side
        self.names = {cell: f"{prefix}-{index}" for index, cell in enumerate(validation.get_cells(task))}
        self.crowd: Mapping[Cell, float] = {}
        self.queries: list[Query] = []
        self.initial_values: dict[Cell, float] = {}
        self.values: dict[Cell, float] = {}
        question = self.question
        attributes: dict[str, Any] = {"autocomplete": "off", "data-cell": True, "enterkeyhint": "next"}
        # A phone's number pad may have no minus sign.
        if validation.get_bounds(question)[0] >= 0:
            attributes["inputmode"] = "decimal"
        for cell, name in self.names.items():
            label = {} if cell.quantile is None else {"aria-label": str(cell)}
            widget = forms.TextInput(attributes | label)
            form.fields[name] = forms.CharField(required=False, max_length=40, widget=widget)

    def format_values(self, values: Mapping[Cell, float]) -> dict[str, str]:
        """Return the text of each field that has a number in `values`, by field name."""
        return {self.names[cell]: format_cell(self.question, n) for cell, n in self.select_values(values).items()}

    def select_values(self, values: Mapping[Cell, float]) -> dict[Cell, float]:
        """Return the `values` of this grid's cells. A single number and a median substitute for each other."""
        selected = {}
        for cell in self.names:
            substitute = (
                cell._replace(quantile=None if cell.quantile else 0.5) if cell.quantile in (None, 0.5) else cell
            )
            if (number := values.get(cell, values.get(substitute))) is not None:
                selected[cell] = number
        return selected

    def build_spec(self) -> CellSpec:
        question = self.question
        kind = "number" if question.is_numeric else question.kind
        history = [value for _, value in self.task.history]
        return CellSpec.from_question(kind, question.unit, question.min, question.max, history, percent_input=True)

    def parse_cells(self) -> None:
        """Set `values` and `queries` from the form's cleaned text, and add an error to each cell that needs one."""
        form, spec = self.form, self.build_spec()
        texts = [form.cleaned_data.get(name, "") for name in self.names.values()]
        outliers: dict[Cell, ParsedNumber] = {}
        for (cell, name), text, parsed in zip(self.names.items(), texts, parse_number_group(texts, spec), strict=True):
            initial = self.initial_values.get(cell)
            if initial is not None and text == format_cell(self.question, initial):
                self.values[cell] = initial  # confirmed when it was first submitted, and not rounded for display
            # Options that were typed from 0 to 1 fail on their total, which is one message for all of them.
            elif len(parsed.candidates) > 1 and (parsed.error or self.question.kind != Question.Kind.CHOICE):
                self._query_reading(cell, parsed)
            elif parsed.error:
                form.add_error(name, parsed.error.replace(", or leave the cell empty", ""))
            elif parsed.value is not None and spec.is_probability and not spec.is_in_range(parsed.value):
                form.add_error(name, f"{text} is not between 0 and 100%.")
            elif parsed.value is not None:
                self.values[cell] = parsed.value
                if len(parsed.candidates) == 1 and spec.is_in_range(parsed.value):
                    outliers[cell] = parsed
        if outliers:
            self._query_outliers(outliers)

    def _query_reading(self, cell: Cell, parsed: ParsedNumber) -> None:
        suffix = "" if self.question.is_numeric else "%"
        labels = [format_cell(self.question, number).removesuffix("%") + suffix for number in parsed.candidates]
        text = self.form.cleaned_data[self.names[cell]]
        message = f"Which do you mean by {text}" + (f" for {cell}?" if len(self.names) > 1 else "?")
        choices = list(zip(map(repr, parsed.candidates), labels, strict=True))
        if selected := self._add_query(f"{self.names[cell]}-reading", [cell], [message], choices):
            self.values[cell] = float(selected)

    def _query_outliers(self, outliers: Mapping[Cell, ParsedNumber]) -> None:
        messages = [f"{cell}: {parsed.warning}" for cell, parsed in outliers.items()]
        # The value names the numbers, so that a confirmation does not cover a later edit.
        token = " ".join(repr(parsed.value) for parsed in outliers.values())
        label = "Yes, I mean this number" if len(outliers) == 1 else "Yes, I mean these numbers"
        self._add_query(f"{self.prefix}-confirm", list(outliers), _truncate_messages(messages), [(token, label)])

    def _add_query(
        self, name: str, cells: Sequence[Cell], messages: Sequence[str], choices: Sequence[tuple[str, str]]
    ) -> str | None:
        """Return the posted choice. If there is none, mark `cells` as invalid."""
        name = self.form.add_prefix(name)
        posted = self.form.data.get(name)
        selected = posted if posted in dict(choices) else None
        self.queries.append(Query(name, messages, choices, selected))
        if selected is None:
            for cell in cells:
                self.form.add_error(self.names[cell], forms.ValidationError(messages[0], QUERY_CODE))
        return selected

    # For the templates.

    def get_periods(self) -> list[tuple[str | None, list[CellField]]]:
        fields = [CellField(cell, self.form[name], self.crowd.get(cell)) for cell, name in self.names.items()]
        return [(period, list(group)) for period, group in groupby(fields, lambda field: field.cell.period)]

    def get_level_labels(self) -> list[str]:
        levels = dict.fromkeys(cell.quantile for cell in self.names if cell.quantile is not None)
        return [validation.format_level(level) for level in levels]

    def get_errors(self) -> list[str]:
        errors = self.form.errors.as_data()
        cell_errors = [error for name in self.names.values() for error in errors.get(name, ())]
        return _truncate_messages([error.messages[0] for error in cell_errors if error.code != QUERY_CODE])

    def get_plot_data(self) -> dict[str, Any] | None:
        """Return what editor.js draws. Each point has its horizon as x, so that a gap in the history is visible."""
        task = self.task
        if not (task.periods and self.question.is_numeric):
            return None
        past, future = task.horizons[: len(task.history)], task.horizons[len(task.history) :]
        crowd_medians = [fields[len(fields) // 2].crowd for _, fields in self.get_periods()]
        return {
            "history": [[horizon, *pair] for horizon, pair in zip(past, task.history, strict=True)],
            "periods": list(zip(future, task.periods, strict=True)),
            "levels": list(dict.fromkeys(cell.quantile for cell in self.names)),
            "crowd": crowd_medians if self.crowd else [],
            "min": self.question.min,
            "max": self.question.max,
        }


def _truncate_messages(messages: list[str]) -> list[str]:
    if len(messages) <= MAX_LISTED_ERRORS:
        return messages
    return [*messages[: MAX_LISTED_ERRORS - 1], f"{len(messages) - MAX_LISTED_ERRORS + 1} more cells are marked."]
