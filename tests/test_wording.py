import pytest

from forescore import wording


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (wording.format_number, (0.16549,), "0.165"),
        (wording.format_number, (-1826.4,), "−1,826"),
        (wording.format_number, (0.9996,), "1.00"),
        (wording.format_number, (3.2e-7,), "3.20e−07"),
        (wording.format_percent, (0,), "0%"),
        (wording.format_percent, (0.001,), "under 1%"),
        (wording.format_percent, (0.999,), "over 99%"),
        (wording.format_level, (0.995,), "99.5%"),
        (wording.format_count, (1, "entry", "entries"), "1 entry"),
        (wording.format_count, (1826, "entry", "entries"), "1,826 entries"),
        (wording.format_fraction, (0, 40, "entrant"), "none of the 40 entrants"),
        (wording.format_fraction, (40, 40, "entrant"), "all 40 entrants"),
        (wording.format_share, (3, 7, "entrant"), "3 of 7 entrants"),
        (wording.format_share, (31, 100, "entrant"), "31% of entrants"),
        (wording.format_list, ("ABC",), "A, B and C"),
        (wording.format_list, ("ABCDEFGHI", 3), "A, B and 7 others"),
        (wording.format_metric_name, ("spot_brier",), "spot Brier score"),
    ],
)
def test_formatters_give_the_expected_text(function, arguments, expected):
    assert function(*arguments) == expected
