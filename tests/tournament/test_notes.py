"""The notes count and name every row that scoring does not use."""

import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forescore
from forescore import Tournament
from tests.factories import make_day, make_series_tournament, make_timed_tournament

LAST_ONLY = {"scoring": {"several": "last"}}


@pytest.mark.parametrize(
    ("forecasts", "rules", "reason"),
    [
        ([("b", 0.9, 11)], None, "made after the question closed or resolved"),
        ([("b", 0.9, 1, 2)], LAST_ONLY, "withdrawn"),
        ([("b", 0.9, 1), ("b", 0.8, 2)], LAST_ONLY, "replaced by a later forecast, where only the last counts"),
        ([("b", 0.9, -2), ("b", 0.8, -1)], None, "never in force while the question was open"),
    ],
)
def test_notes_give_reason_for_unscored_row(forecasts, rules, reason):
    tournament = make_timed_tournament([("a", 0.5, 0), *forecasts], rules=rules)
    assert tournament.notes == (f"Not scored: 1 of {len(forecasts) + 1} forecast rows, {reason}: by b, on q.",)


def test_notes_are_empty_if_every_update_is_time_averaged():
    assert make_timed_tournament([("a", 0.5, 0), ("a", 0.7, 3, 6)]).notes == ()


def test_notes_suggest_time_averaging_for_updates_without_question_times():
    tournament = make_timed_tournament([("a", 0.5, 0), ("a", 0.7, 3)]).replace(questions=None)
    assert tournament.notes[0].endswith("To average over time, give the questions `opens` and `closes`.")


def test_notes_count_periods_that_were_not_asked():
    forecasts = {"a": [3, 4, 5], "b": [3, 14, 15], "c": [4], "d": [5], "e": [6]}
    (note,) = make_series_tournament([1, 2], [3, 4, 5], forecasts).notes
    assert note.startswith(
        "Not scored: 4 of 9 forecast rows, for periods that were not asked (4 to 5): by a and b, on q."
    )


ROW = st.tuples(st.sampled_from("abc"), st.integers(1, 3), st.integers(0, 9), st.none() | st.integers(1, 4))


@settings(max_examples=15)
@given(st.lists(ROW, min_size=1, max_size=12, unique_by=lambda row: row[:3]), st.integers(0, 9))
def test_scored_and_noted_rows_add_up_to_all_rows(rows, publication_day):
    forecasts = [
        {"forecaster": name, "question": "q", "period": period, "value": 1, "made_at": make_day(day)}
        | {"withdrawn_at": duration and make_day(day + duration)}
        for name, period, day, duration in rows
    ]
    observations = [
        {"question": "q", "period": period, "value": 0, "as_of": make_day(publication_day + period)}
        for period in (1, 2, 3)
    ]
    rules = {"rounds": [{"id": 1, "closes": make_day(7), "periods": [1, 2]}]}
    tournament = Tournament(forecasts, observations, rules=rules)
    noted_count = sum(map(int, re.findall(r"Not scored: (\d+)", " ".join(tournament.notes))))
    assert forescore.score(tournament, by_period=True).height + noted_count == len(rows)


def test_notes_name_observations_that_match_no_forecast():
    tournament = Tournament(
        [{"forecaster": "a", "question": "sales", "value": 1}], [{"question": "net sales", "value": 2}]
    )
    assert tournament.notes == (
        "The observations of 1 question match no forecast, and are not used: net sales. "
        "There are forecasts but no observations for sales.",
    )


def test_reading_notes_survive_saving_and_leave_fingerprint_unchanged(tmp_path):
    plain = make_series_tournament([1, 2], [3], {"a": [3]})
    loaded = forescore.load(forescore.save(plain.replace(notes=["Sorted 2 forecasts."]), tmp_path / "saved"))
    assert (loaded.notes, loaded.fingerprint) == (("Sorted 2 forecasts.",), plain.fingerprint)
    assert loaded.replace(events=None).notes == loaded.notes


def test_score_forecasts_warns_of_unscored_rows():
    rows = [{"forecaster": "x", "question": "q", "probability": 0.5, "made_at": make_day(day)} for day in (0, 12)]
    with pytest.warns(UserWarning, match="1 of 2 forecast rows, made after the question closed or resolved: by x"):
        scores = forescore.score_forecasts(make_timed_tournament([("a", 0.5, 0)]), pl.DataFrame(rows))
    assert scores["brier"].to_list() == [0.25]
