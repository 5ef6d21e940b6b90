"""Tags and filters for the organiser's templates."""

from datetime import datetime
from typing import Any

from django import template

from forescore.site.models import Tournament
from forescore.site.services import privacy
from forescore.tournament import Rules

register = template.Library()


@register.simple_tag
def get_export_contents(tournament: Tournament) -> dict[str, list[str]]:
    """Return the attribute keys by class, and as `rule_keys` the personal ones that the rules read."""
    attributes = privacy.list_attributes(tournament)
    personal_keys = [attribute.key for attribute in attributes if not (attribute.is_safe or attribute.is_email)]
    return {
        "safe_keys": [attribute.key for attribute in attributes if attribute.is_safe],
        "personal_keys": personal_keys,
        "email_keys": [attribute.key for attribute in attributes if attribute.is_email],
        "rule_keys": [key for key in Rules.parse(tournament.rules).required_attributes if key in personal_keys],
    }


@register.filter
def parse_instant(text: str) -> datetime:
    return datetime.fromisoformat(text)


@register.filter
def get_item(mapping: dict, key: Any) -> Any:
    return mapping[key]
