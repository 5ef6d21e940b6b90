"""Template tags that show results on other pages."""

from typing import Any

from django import template

from forescore.site.services import results

register = template.Library()


@register.inclusion_tag("site/parts/leaders.html", takes_context=True)
def show_leaders(context: template.Context) -> dict[str, Any]:
    """Render who leads the overall leaderboard, or nothing unless it is published."""
    access = context["access"]
    is_visible = access.tournament.leaderboard_published and access.can_view_leaderboard
    latest = results.read_results(access.tournament) if is_visible else None
    summaries = [summary for summary in latest.get_summaries() if summary["headline"]] if latest else []
    return {"tournament": access.tournament, "summaries": summaries}
