"""Building the workbook that forecasters fill in. `formats.submission` reads it back."""

from collections.abc import Mapping, Sequence
from datetime import date
from io import BytesIO
from typing import Any

import polars as pl
from xlsxwriter import Workbook

from forescore.formats.submission import format_quantile_column
from forescore.parsing import periods
from forescore.parsing.numbers import MAX_MAGNITUDE
from forescore.report.charts import BLUE, FAINT, INK, SKY
from forescore.site.models import Round, Task, Team
from forescore.site.services import notices, questionnaires, submissions, tasks, validation
from forescore.site.services.validation import Cell

# Excel reserves the sheet name History.
INPUT_SHEET, HISTORY_SHEET, AXIS_SHEET = "Forecasts", "Past values", "Axes"
KEY_COLUMNS = ("round", "question", "period", "option")
HIDDEN_COLUMNS = ("side_question", "base_version")
HEADER_ROW = 3
CHART_ROWS = 14
MAX_HISTORY_ROWS = 1_048_575  # a sheet's rows, less the header
EXCEL_EPOCH = date(1899, 12, 30)


def build_workbook(team: Team, round: Round, round_tasks: Sequence[Task]) -> bytes:
    """Return a workbook with input cells and a live chart per task, filled with the team's forecasts."""
    latest = submissions.get_latest_versions(team, [task.id for task in round_tasks])
    earlier = tasks.get_earlier_versions(team, round_tasks)
    items = questionnaires.get_entry_items(round.tournament, lay=team.lay, updating=round.carries_over)
    side_tasks = {
        task_id: {key: (item, sides[key]) for key, item in questionnaires.get_side_items(items, sides).items()}
        for task_id, sides in tasks.build_side_tasks(round.tournament, round_tasks).items()
    }
    all_tasks = [*round_tasks, *(side for sides in side_tasks.values() for _, side in sides.values())]
    content = BytesIO()
    with Workbook(content, {"in_memory": True}) as workbook:
        writer = _WorkbookWriter(workbook, round, all_tasks)
        for task in round_tasks:
            start = latest.get(task.id) or earlier.get(task.id)
            # A withdrawn forecast is left out, so that uploading the workbook does not revive it.
            rows, side_rows = (start.rows, start.side_rows) if start and not start.withdrawn_at else ([], [])
            base_version = latest[task.id].version if task.id in latest else 0
            writer.add_task(task, task, "", validation.get_cell_values(rows), base_version)
            for key, (item, side_task) in side_tasks[task.id].items():
                values = validation.get_cell_values(row for row in side_rows if row["side_question"] == key)
                prefix = f"Side forecast ({'required' if item.required else 'optional'}): "
                writer.add_task(task, side_task, prefix, values, base_version)
    return content.getvalue()


class _WorkbookWriter:
    def __init__(self, workbook: Workbook, round: Round, all_tasks: Sequence[Task]) -> None:
        self.workbook = workbook
        self.inputs, self.history, self.axes = map(workbook.add_worksheet, (INPUT_SHEET, HISTORY_SHEET, AXIS_SHEET))
        for sheet in workbook.worksheets():
            # Users' text stays text, even if it starts like a formula.
            sheet.add_write_handler(str, lambda sheet, *arguments: sheet.write_string(*arguments))
        self.axes.hide()
        self.inputs.hide_gridlines(2)
        self.title_format = workbook.add_format({"bold": True, "font_size": 12})
        self.key_format = workbook.add_format({"num_format": "@", "font_color": "#55606D"})
        input_style = {"bg_color": "#FFF9E5", "border": 1, "border_color": "#D9C98F"}
        self.number_format = workbook.add_format(input_style)
        self.percent_format = workbook.add_format(input_style | {"num_format": "0.0%"})
        header_format = workbook.add_format({"bold": True, "font_color": "white", "bg_color": INK})

        used_levels = {cell.quantile for task in all_tasks for cell in validation.get_cells(task)}
        levels = [level for level in (None, *round.quantiles) if level in used_levels]
        headings = ["forecast" if level is None else format_quantile_column(level) for level in levels]
        self.columns = {level: index for index, level in enumerate(levels, start=len(KEY_COLUMNS))}
        self.hidden_column = len(KEY_COLUMNS) + len(levels)
        deadline = notices.format_instant(round.closes_at, round.tournament.time_zone) if round.closes_at else "–"
        instructions = f"Fill in the yellow cells, save, and upload this file by {deadline}."
        self.inputs.write(0, 0, f"{round.tournament.name}: {round}", workbook.add_format({"bold": True, "size": 15}))
        self.inputs.write(1, 0, f"{instructions} Leave a question empty to skip it.")
        self.inputs.write_row(HEADER_ROW, 0, [*KEY_COLUMNS, *headings, *HIDDEN_COLUMNS], header_format)
        self.inputs.freeze_panes(HEADER_ROW + 1, 0)
        hidden = {self.hidden_column, self.hidden_column + 1}
        if not any(task.question.options for task in all_tasks):
            hidden.add(KEY_COLUMNS.index("option"))
        for column, width in enumerate([7, 26, 12, 24, *[14] * (len(levels) + len(HIDDEN_COLUMNS)), 3]):
            self.inputs.set_column(column, column, width, None, {"hidden": column in hidden})

        self.history.write_row(0, 0, ["series", "date", "observed"], header_format)
        self.history.set_column(0, 2, 22)
        self.history.freeze_panes(1, 0)
        self.history_limit = MAX_HISTORY_ROWS
        if sum(len(task.history) for task in all_tasks) > MAX_HISTORY_ROWS:
            self.history_limit = MAX_HISTORY_ROWS // sum(bool(task.history) for task in all_tasks)
            note = f"A sheet cannot hold the whole history, so each series has at most its last {self.history_limit:,}"
            for sheet, row, column in ((self.inputs, 2, 0), (self.history, 0, 4)):
                sheet.write(row, column, f"{note} values here. Download history, on the site, has all of them.")
        self.next_row, self.next_history_row = HEADER_ROW + 1, 1

    def add_task(
        self, main_task: Task, task: Task, title_prefix: str, values: Mapping[Cell, float], base_version: int
    ) -> None:
        """Write the cells of `task`, which is `main_task` or one of its side forecasts."""
        question, cells = task.question, validation.get_cells(task)
        unit = f" ({question.unit})" if question.unit else ""
        self.inputs.write(self.next_row + 1, 0, f"{title_prefix}{question}{unit}", self.title_format)
        first_row = self.next_row + 2
        rows: dict[tuple[str | None, str | None], int] = {}
        input_format = self.number_format if question.is_numeric else self.percent_format
        side_key = None if task is main_task else question.key
        for cell in cells:
            row = rows.setdefault((cell.period, cell.option), first_row + len(rows))
            keys = [main_task.round.key, main_task.question.key, cell.period, cell.option]
            self.inputs.write_row(row, 0, keys, self.key_format)
            self.inputs.write(row, self.columns[cell.quantile], values.get(cell), input_format)
            self.inputs.write_row(row, self.hidden_column, [side_key, str(base_version)], self.key_format)
        columns = [self.columns[level] for level in dict.fromkeys(cell.quantile for cell in cells)]
        last_row = first_row + len(rows) - 1
        self.inputs.data_validation(first_row, columns[0], last_row, columns[-1], _build_validation_rule(task))
        self.next_row = last_row + 1
        if task.periods and question.is_numeric:
            self._add_chart(task, first_row, columns)
            self.next_row = max(self.next_row, first_row + CHART_ROWS)

    def _add_chart(self, task: Task, first_row: int, columns: list[int]) -> None:
        chart = self.workbook.add_chart({"type": "scatter", "subtype": "straight"})
        history = task.history[-self.history_limit :]
        positions, axis_format = _compute_axis_positions([*(period for period, _ in history), *task.periods])
        start, last_row = self.next_history_row, first_row + len(task.periods) - 1
        for row, (period, value) in enumerate(history, start=start):
            self.history.write_row(row, 0, [task.question.key, period, value])
        self.next_history_row += len(history)
        self.axes.write_column(start, 0, positions[: len(history)])
        self.axes.write_column(first_row, 1, positions[len(history) :])
        if history:
            end = self.next_history_row - 1
            ranges = {"categories": [AXIS_SHEET, start, 0, end, 0], "values": [HISTORY_SHEET, start, 2, end, 2]}
            chart.add_series(ranges | {"name": "History", "line": {"color": INK, "width": 1.5}})
        for column in columns:
            is_median = column == columns[len(columns) // 2]
            marker = {"type": "circle", "size": 5, "fill": {"color": BLUE}, "border": {"color": BLUE}}
            chart.add_series(
                {
                    "name": [INPUT_SHEET, HEADER_ROW, column],
                    "categories": [AXIS_SHEET, first_row, 1, last_row, 1],
                    "values": [INPUT_SHEET, first_row, column, last_row, column],
                    "line": {"color": BLUE, "width": 2} if is_median else {"color": SKY, "width": 1},
                    "marker": marker if is_median else {"type": "none"},
                }
            )
        visible = positions[-max(5 * len(task.periods), 60) :]
        extent = {"min": visible[0], "max": visible[-1] + max(1, (visible[-1] - visible[0]) // 50)}
        chart.set_x_axis(extent | {"num_format": axis_format, "label_position": "low"})
        chart.set_y_axis({"major_gridlines": {"visible": True, "line": {"color": FAINT}}, "crossing": "min"})
        chart.set_legend({"position": "bottom"})
        chart.set_title({"none": True})
        chart.set_size({"width": 600, "height": 20 * CHART_ROWS - 8})
        chart.show_hidden_data()
        self.inputs.insert_chart(first_row, self.hidden_column + len(HIDDEN_COLUMNS) + 1, chart)


def _compute_axis_positions(labels: list[str]) -> tuple[list[int], str]:
    """Return each period's x value (a spreadsheet serial number, for dates) and the axis's number format."""
    calendar = periods.build_calendar([pl.Series(labels)])
    unit = calendar["unit"][0]
    if unit == "integer":
        return calendar["ordinal"].to_list(), "0"
    return [(day - EXCEL_EPOCH).days for day in calendar["date"]], "yyyy-mm-dd" if unit == "day" else "mmm yyyy"


def _build_validation_rule(task: Task) -> dict[str, Any]:
    low, high = validation.get_bounds(task.question)
    bounds = [
        f"{word} {bound:g}" for word, bound in (("at least", low), ("at most", high)) if abs(bound) < MAX_MAGNITUDE
    ]
    expected = ", ".join(["a number", *bounds]) if task.question.is_numeric else "a probability from 0% to 100%"
    rule = {"validate": "decimal", "criteria": "between", "minimum": low, "maximum": high}
    return rule | {"error_message": f"Enter {expected}."}
