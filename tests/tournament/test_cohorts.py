import polars as pl

from forescore.tournament.cohorts import assign_groups, get_cohorts
from tests.factories import capture_input_error, make_loss_tournament


def make_tournament(rules=None, **attributes):
    names = list("ABCD")
    forecasters = pl.DataFrame({"forecaster": names, **attributes})
    return make_loss_tournament({name: [1] for name in names}, forecasters=forecasters, rules=rules)


def test_cohorts_list_competing_groups_first_and_label_missing_values():
    rules = {"standings": {"competing": {"cohort": "pro"}}}
    cohorts = get_cohorts(make_tournament(rules, cohort=["lay", "lay", "pro", None]))
    assert cohorts.attribute == "cohort" and cohorts.names == ["pro", "lay", "not stated"]
    assert cohorts.entries["level"].to_list() == ["lay", "lay", "pro", None]
    assert cohorts.label_entries(pl.Series([2, None, 0])).to_list() == ["pro", None, "lay"]
    assert cohorts.get_members()["lay"].to_list() == [0, 1]


def test_cohorts_prefix_generic_levels_with_the_attribute():
    cohorts = get_cohorts(make_tournament(has_phd=[True, True, True, False]), "has phd")
    assert cohorts.names == ["has_phd: yes", "has_phd: no"]


def test_cohorts_default_to_one_group_of_entrants():
    cohorts = get_cohorts(make_tournament(city=["Rome", "Oslo", "Rome", "Oslo"]))
    assert (cohorts.attribute, cohorts.names, cohorts.entries.height) == (None, ["entrants"], 4)


def test_assign_groups_splits_numbers_at_the_median_over_forecasters():
    ages = [1, 2, 3, 4, 5, 6, *[7] * 20, None]
    groups = assign_groups(pl.Series("age", ages), pl.Series([str(age) for age in ages]))
    assert groups.to_list() == ["up to 4"] * 4 + ["over 4"] * 22 + [None]


def test_assign_groups_rejects_free_text():
    names = pl.Series("motto", [f"text {index}" for index in range(21)])
    assert "21 values" in str(capture_input_error(assign_groups, names, names))
