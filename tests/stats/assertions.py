from pytest import approx

RELATIVE_TOLERANCE = 5e-5  # four significant digits, whatever the first one is


def assert_columns(actual, expected_rows, names, rel=RELATIVE_TOLERANCE):
    """Assert that `actual` matches R's `expected_rows`. `names` lists columns, or maps them to R's names."""
    for name in names:
        expected = [row.get(names[name] if isinstance(names, dict) else name) for row in expected_rows]
        if not isinstance(expected[0], str):
            expected = [value if value is None else approx(value, rel=rel) for value in expected]
        assert actual[name].to_list() == expected, name
