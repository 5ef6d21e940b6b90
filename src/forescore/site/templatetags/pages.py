"""Filters and tags for the site's templates."""

import math
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from django import template
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html

import forescore
from forescore import wording
from forescore.site.forms.cells import format_observation
from forescore.site.services import record_clock
from forescore.site.services.notices import format_instant

register = template.Library()
register.simple_tag(lambda: forescore.__version__, name="release")
register.filter("metric_name", wording.format_metric_name)
register.filter("percent", wording.format_percent)
register.filter("observation", lambda text, kind: format_observation(kind, text))


@register.filter("instant")
def render_instant(moment: datetime | None) -> str:
    """Render `moment` in the tournament's time zone. The page's script converts it to the reader's."""
    if moment is None:
        return "–"
    zone = timezone.get_current_timezone_name()
    return format_html('<time datetime="{}">{}</time>', moment.isoformat(), format_instant(moment, zone))


@register.filter
def is_local(link: str) -> bool:
    return urlsplit(link).hostname in ("localhost", "127.0.0.1", "::1")


@register.filter("number")
def format_rounded_number(value: Any) -> str:
    return "–" if value in (None, "") else wording.format_number(value)


@register.filter("exact")
def format_exact_number(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else "" if value is None else str(value)


@register.simple_tag(takes_context=True, name="tab")
def render_tab(context: template.Context, label: str, name: str, *others: str) -> str:
    """Render a link to the route `name`, marked as current there and on `others`. "*" means all organiser routes."""
    match = context["request"].resolver_match
    is_current = match.url_name in (name, *others) or (others == ("*",) and "/organise/" in match.route)
    url = reverse(name, args=[context["access"].tournament.slug])
    html = '<a href="{}" aria-current="page">{}</a>' if is_current else '<a href="{}">{}</a>'
    return format_html(html, url, label)


@register.simple_tag(takes_context=True)
def get_future_record_time(context: template.Context) -> datetime | None:
    return record_clock.get_future_time(context["access"].tournament)


@register.filter("kappa")
def format_kappa(result: Any) -> str:
    """Format kappa with its interval. It is NaN if both coders used a single code."""
    if result is None or math.isnan(result.kappa):
        return "–"
    return f"{result.kappa:.2f} ({result.lower:.2f} to {result.upper:.2f})"


@register.filter("participant_name")
def format_participant_name(row: dict) -> str:
    """Return the name to show for a leaderboard's `row`."""
    if row["role"] == "aggregate":
        return "The crowd"
    if row["role"] == "benchmark":
        return wording.capitalize_first(row["forecaster"].replace("-", " "))
    return row["forecaster"]


@register.filter("interval")
def format_interval(row: dict) -> str:
    if row["lower"] is None:
        return ""
    return f"{wording.format_number(row['lower'])} to {wording.format_number(row['upper'])}"
