"""Numbers, names and lists, formatted for a sentence."""

import math
from collections.abc import Iterable

_METRIC_NAMES = {
    "mase": "MASE",
    "mae": "mean absolute error",
    "scaled_mae": "scaled error",
    "rmse": "RMSE",
    "smape": "sMAPE",
    "mape": "percentage error",
    "wis": "WIS",
    "crps": "CRPS",
    "msis": "MSIS",
    "ae_median": "absolute error of the median",
    "pinball": "pinball loss",
    "rps": "ranked probability score",
    "brier": "Brier score",
    "log": "log score",
    "baseline": "baseline score",
    "peer": "peer score",
}


def format_metric_name(metric: str) -> str:
    """Return the name of the column `metric` in a sentence: `spot_brier` is "spot Brier score"."""
    *prefixes, last = metric.split("_")
    return _METRIC_NAMES.get(metric) or " ".join([*prefixes, _METRIC_NAMES.get(last, last)])


def capitalize_first(text: str) -> str:
    """Capitalize the first letter. Unlike `str.capitalize`, this leaves the others unchanged."""
    return text[:1].upper() + text[1:]


def count_decimals(value: float, digits: int = 3) -> int:
    """Return how many decimals show `digits` significant digits of `value`."""
    if not value or not math.isfinite(value):
        return 0
    return max(0, digits - 1 - int(f"{value:.{digits - 1}e}".partition("e")[2]))


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` with `digits` significant digits, but every digit before the point: 0.165, 2.65, 1,826."""
    is_fixed_point = value == 0 or 1e-4 <= abs(value) < 1e12
    text = f"{value + 0.0:,.{count_decimals(value, digits)}f}" if is_fixed_point else f"{value:.{digits - 1}e}"
    return text.replace("-", "−")


def format_percent(share: float) -> str:
    """Format `share` in whole percents. Only 0 is 0%, and only 1 is 100%."""
    if 0 < share <= 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def format_level(level: float) -> str:
    """Format a confidence `level` without rounding: 95%, 99.5%."""
    return f"{100 * level:g}%"


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Format `count` with its noun: 1,826 entries."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_fraction(part: int, total: int, singular: str, plural: str | None = None) -> str:
    """Format `part` of `total`: 3 of 40 entrants; none of the 40 entrants; all 40 entrants."""
    if total > 2 and part in (0, total):
        return f"{'all' if part else 'none of the'} {format_count(total, singular, plural)}"
    return f"{part:,} of {format_count(total, singular, plural)}"


def format_share(part: int, total: int, singular: str, plural: str | None = None) -> str:
    """Format `part` of `total` as a percentage, but as counts if `total` is under 20 or `part` is all or none."""
    if total < 20 or part in (0, total):
        return format_fraction(part, total, singular, plural)
    return f"{format_percent(part / total)} of {plural or singular + 's'}"


def format_list(names: Iterable[str], most: int = 5) -> str:
    """Join `names` as "A, B and C", or with over `most` names as "A, B and 7 others"."""
    items = list(names)
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} others"]
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else "".join(items)
