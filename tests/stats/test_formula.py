import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forescore import InputError
from forescore.stats.formula import format_term, parse_formula, quote_column


@pytest.mark.parametrize(
    ("right", "terms", "groupings"),
    [
        ("a * b", "(Intercept) a b a:b", ""),
        ("b:a + a + b + a:b", "(Intercept) a b b:a", ""),
        ("a / b / c", "(Intercept) a a:b a:b:c", ""),
        ("(a + b + c)^2 - a:c", "(Intercept) a b c a:b b:c", ""),
        ("(a + b):c - 1", "a:c b:c", ""),
        ("0 + scale(log(team.size))", "scale(log(team.size))", ""),
        ("(1|a/b) + x + (1 | c:d) + (1|a)", "(Intercept) x", "a a:b c:d"),
        ("größe + log", "(Intercept) größe log", ""),
    ],
)
def test_terms_expand_as_in_r(right, terms, groupings):
    formula = parse_formula(f"-log(y) ~ {right}")
    assert str(formula.response) == "-log(y)"
    assert " ".join(map(format_term, formula.terms)) == terms
    assert " ".join(map(format_term, formula.groupings)) == groupings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ __import__('os')", "cannot call __import__"),
        ("y ~ I(x^2)", "cannot call I"),
        ("y ~ x^2", "add it to the table"),
        ("y ~ log(x + 1)", "takes one column"),
        ("y ~ team size", "'size' at character 10.*backticks"),
        ("y ~ (x | team)", "Only random intercepts"),
        ("y ~ (1 + x | team)", "Only random intercepts"),
        ("y ~ x * (1 | team)", "Only random intercepts"),
        ("y ~ x + (1 | team", "ends where '\\)'"),
        ("y ~ y + x", "both sides"),
        ("y ~ 0", "neither an intercept"),
        ("", "ends where a column"),
        ("y ~ " + "(" * 2000, "nests brackets"),
        ("y ~ " + "*".join(f"x{i}" for i in range(40)), "over 500 terms"),
        ("y ~ " + "x + " * 9000, "longer than"),
    ],
    ids=lambda text: text[:24],
)
def test_invalid_formula_is_rejected_with_position_and_fix(text, message):
    with pytest.raises(InputError, match=message):
        parse_formula(text)


@given(st.text(min_size=1))
def test_quoted_name_round_trips(name):
    assert parse_formula(f"{quote_column(name)} ~ 1").response.column == name


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"ab01+-*/:^()|`~2 ", "log(", "(1|"]), max_size=12))
def test_any_text_is_parsed_or_refused(tokens):
    try:
        assert parse_formula("y~" + "".join(tokens)).terms
    except InputError as error:
        assert error.problems[0].fix
