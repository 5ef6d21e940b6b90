"""Time zones, from the `tzdata` package alone: the system's database and the one in polars differ by version."""

from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta
from functools import cache
from importlib import resources
from zoneinfo import ZoneInfo

import polars as pl

INSTANT = pl.Datetime("us", "UTC")


class _PackagedZone(ZoneInfo):
    def __reduce__(self) -> tuple[Callable[[str], ZoneInfo], tuple[str]]:
        # A zone that was read from a file cannot otherwise be pickled or copied.
        return get_zone, (self.key,)


@cache
def list_zone_names() -> frozenset[str]:
    return frozenset((resources.files("tzdata") / "zones").read_text().split())


@cache
def get_zone(name: str) -> ZoneInfo:
    """Return the IANA time zone `name`. Raises ValueError if there is none."""
    if name not in list_zone_names():
        raise ValueError(f"{name!r} is not a time zone; name one such as Europe/Paris")
    with resources.files("tzdata").joinpath("zoneinfo", *name.split("/")).open("rb") as file:
        return _PackagedZone.from_file(file, key=name)


def get_utc_offset(local_time: datetime, zone: str) -> timedelta | None:
    """Return the offset of the naive `local_time`, or None if a clock change skips or repeats it."""
    earlier, later = (local_time.replace(tzinfo=get_zone(zone), fold=fold).utcoffset() for fold in (0, 1))
    return earlier if earlier == later else None


def convert_to_utc(local_times: pl.Series, zone: str) -> pl.Series:
    """Return naive datetimes in `zone` as UTC instants, with null where a clock change skips or repeats one."""
    local_times = local_times.dt.cast_time_unit("us")
    if zone != "UTC":
        local_times -= _map_offsets(local_times, lambda local_time: get_utc_offset(local_time, zone))
    return local_times.dt.replace_time_zone("UTC")


def convert_to_local(instants: pl.Series, zone: str) -> pl.Series:
    """Return UTC `instants` as naive datetimes in `zone`."""
    naive = instants.dt.replace_time_zone(None)
    return naive + _map_offsets(naive, lambda utc: utc.replace(tzinfo=UTC).astimezone(get_zone(zone)).utcoffset())


def _map_offsets(times: pl.Series, get_offset: Callable[[datetime], timedelta | None]) -> pl.Series:
    """Apply `get_offset` once per day, and once per distinct time on days when the offset changes."""
    # Python's datetimes end at the years 1 and 9999.
    times = times.clip(datetime(2, 1, 1), datetime(9998, 1, 1))  # noqa: DTZ001
    days = times.dt.date()
    distinct_days = days.drop_nulls().unique()
    bounds = [[get_offset(datetime.combine(day, bound)) for bound in (time.min, time.max)] for day in distinct_days]
    daily = pl.Series([first if first == last else None for first, last in bounds], dtype=pl.Duration("us"))
    offsets = days.replace_strict(distinct_days, daily, default=None, return_dtype=daily.dtype)
    remaining = times.filter(offsets.is_null()).drop_nulls().unique()
    exact = pl.Series([get_offset(value) for value in remaining], dtype=daily.dtype)
    return offsets.fill_null(times.replace_strict(remaining, exact, default=None, return_dtype=daily.dtype))
