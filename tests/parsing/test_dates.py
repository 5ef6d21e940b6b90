"""Periods, deadlines and time zones."""

import pickle
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from forescore import Tournament
from forescore.parsing import timezones
from forescore.parsing.cells import parse_instants
from forescore.parsing.periods import parse_period_group, parse_periods


def test_parse_periods_infers_day_order_from_context():
    column = pl.Series(["1/2/2024", "NA", None, "May-20", "2020q2", "7.0"])
    expected = [None, None, "2020-05", "2020-Q2", "7"]
    assert parse_periods(column).to_list() == [None, *expected]
    assert parse_periods(column, [pl.Series(["13/2/2024"])]).to_list() == ["2024-02-01", *expected]


@pytest.mark.parametrize(
    ("texts", "expected_labels", "expected"),
    [
        (["1/2/2024", "1/3/2024", ""], ["2024-02", "2024-03"], ["2024-02", "2024-03", None]),
        (["2/1/2024"], ["2024-02"], ["2024-02"]),
        (["2024-02-01", "2024-01"], ["2024-01", "2024-02"], ["2024-02", "2024-01"]),
        (["1/2/2024"], ["2024-01-02", "2024-02-01"], [None]),
        (["2024-01"], ["2024"], ["2024-01"]),
    ],
)
def test_parse_period_group_uses_asked_periods(texts, expected_labels, expected):
    assert parse_period_group(texts, expected_labels) == expected


@pytest.mark.parametrize("closes", ["2024-06-15", "15 June 2024", date(2024, 6, 15)])
def test_date_as_question_deadline_includes_that_day(closes):
    tournament = Tournament(
        [{"forecaster": "a", "question": "q", "probability": 0.5, "made_at": "2024-06-15 09:00"}],
        questions=[{"question": "q", "opens": "2024-06-01", "closes": closes}],
        rules={"timezone": "Europe/Paris"},
    )
    assert tournament.questions.select("opens", "closes").row(0) == (
        datetime(2024, 5, 31, 22, tzinfo=UTC),
        datetime(2024, 6, 15, 21, 59, 59, 999_999, tzinfo=UTC),
    )


def test_written_midnight_deadline_is_unchanged():
    instants = parse_instants(pl.Series(["2024-06-15 00:00:00", "2024-06-15 0:00"]), is_deadline=True)
    assert instants.to_list() == [datetime(2024, 6, 15, tzinfo=UTC)] * 2


def test_date_is_valid_where_a_clock_change_skips_midnight():
    assert parse_instants(pl.Series(["2018-11-04"]), "America/Sao_Paulo")[0] == datetime(2018, 11, 4, 3, tzinfo=UTC)


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Vancouver", "Australia/Lord_Howe", "Africa/Casablanca"])
def test_every_spelling_of_a_local_time_gives_the_same_instant(zone):
    days = ["2026-03-08", "2026-03-29", "2026-10-04", "2026-10-25", "2026-12-01"]
    times = [datetime.fromisoformat(day) + timedelta(minutes=45 * step) for day in days for step in range(8)]
    offsets = [timezones.get_utc_offset(time, zone) for time in times]
    expected = [None if o is None else (t - o).replace(tzinfo=UTC) for t, o in zip(times, offsets, strict=True)]
    for column in (times, [time.isoformat() for time in times], [f"{time:%d %b %Y %H:%M}" for time in times]):
        assert parse_instants(pl.Series(column), zone).to_list() == expected
    valid = pl.Series(expected).is_not_null()
    assert timezones.convert_to_local(pl.Series(expected), zone).filter(valid).equals(pl.Series(times).filter(valid))


def test_skipped_and_repeated_local_times_are_rejected():
    times = pl.Series(["2024-03-31T02:30:00", "2024-10-27T02:30:00", "2024-10-27T03:00:00"])
    assert parse_instants(times, "Europe/Paris").to_list() == [None, None, datetime(2024, 10, 27, 2, tzinfo=UTC)]


def test_get_zone_rejects_unknown_names_and_can_be_pickled():
    with pytest.raises(ValueError, match="not a time zone"):
        timezones.get_zone("Europe/Pariss")
    assert pickle.loads(pickle.dumps(timezones.get_zone("Asia/Tokyo"))) is timezones.get_zone("Asia/Tokyo")
