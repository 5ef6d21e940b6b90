"""Workbook cells are read as their users see them."""

from datetime import datetime
from io import BytesIO

import pytest
import xlsxwriter

from forescore import Tournament
from forescore.formats.reading import read_sheet

JUNE_15 = datetime.fromisoformat("2024-06-15")


def read_workbook(rows, **options):
    """Write `rows`, in which a cell is a value or a (value, number format) pair, and read them back."""
    content = BytesIO()
    with xlsxwriter.Workbook(content, options) as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate(rows):
            for column_index, cell in enumerate(row):
                value, code = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.write(row_index, column_index, value, workbook.add_format({"num_format": code}))
    return read_sheet("t.xlsx", content.getvalue())


@pytest.mark.parametrize("date_1904", [False, True])
def test_cell_text_follows_its_number_format(date_1904):
    expected = {
        (0.054, "0.0%"): "5.4%",
        (1, 9): "100%",
        (5.4, '0.0"%"'): "5.4",
        (3, '0 "days"'): "3",
        (JUNE_15, "dd/mm/yyyy"): "2024-06-15",
        (JUNE_15, "yyyy-mm-dd hh:mm"): "2024-06-15 00:00:00",
    }
    sheet = read_workbook([["x"], *([cell] for cell in expected)], date_1904=date_1904)
    assert sheet.frame["x"].to_list() == list(expected.values())


@pytest.mark.parametrize(("unit", "expected"), [("%", 5.4), ("", 0.054)])
def test_percent_cell_is_read_in_the_unit_of_its_question(unit, expected):
    sheet = read_workbook([["forecaster", "question", "unit", "value"], ["a", "q", unit, (0.054, "0.0%")]])
    assert Tournament(sheet).forecasts["value"][0] == expected


def test_note_beside_the_table_is_an_unnamed_column():
    sheet = read_workbook([["question", "value"], ["a", 1], ["b", 2, "", "check this"], ["c", 3]])
    assert sheet.frame.columns == ["question", "value", "column 4"]
