"""Edit the questionnaires for teams and entries, and the codebook."""

from dataclasses import asdict
from typing import Any, NamedTuple

from django.http import Http404, HttpRequest, HttpResponse

from forescore.site.access import AccessContext, require_organiser
from forescore.site.forms import capture_input_errors, get_action, get_bound_data
from forescore.site.forms.questions import ItemForm
from forescore.site.models import Tournament
from forescore.site.services import questionnaires, tournaments
from forescore.site.views.common import redirect_with_message, render_page


class Questionnaire(NamedTuple):
    field: str  # of `Tournament`
    default_items: list[dict]
    heading: str
    list_view: str


QUESTIONNAIRES = {
    "teams": Questionnaire(
        "team_questionnaire", questionnaires.DEFAULT_TEAM_ITEMS, "Asked once of each team", "questionnaires"
    ),
    "entries": Questionnaire(
        "entry_questionnaire", questionnaires.DEFAULT_ENTRY_ITEMS, "Asked with each forecast", "questionnaires"
    ),
    "codes": Questionnaire("codebook", questionnaires.DEFAULT_CODEBOOK, "Codebook", "coding"),
}


def describe_questionnaire(tournament: Tournament, name: str) -> dict[str, Any]:
    """Return the context of the template `parts/items`."""
    questionnaire = QUESTIONNAIRES[name]
    rows = [
        (item, questionnaires.KINDS[item.kind], name != "codes" and not tournament.is_safe_attribute(item.key))
        for item in questionnaires.parse_items(getattr(tournament, questionnaire.field))
    ]
    return {"name": name, "heading": questionnaire.heading, "rows": rows}


@require_organiser
def list_questionnaires(request: HttpRequest, access: AccessContext) -> HttpResponse:
    descriptions = [describe_questionnaire(access.tournament, name) for name in ("entries", "teams")]
    return render_page(request, access, "organise/questionnaires", questionnaires=descriptions)


@require_organiser
def edit_item(request: HttpRequest, access: AccessContext, name: str, key: str | None = None) -> HttpResponse:
    tournament, action = access.tournament, get_action(request)
    if name not in QUESTIONNAIRES:
        raise Http404
    field, default_items, heading, list_view = QUESTIONNAIRES[name]
    items = questionnaires.parse_items(getattr(tournament, field))
    keys = [item.key for item in items]
    if key and key not in keys:
        raise Http404
    index = keys.index(key) if key else len(items)

    def save_items(new_items: list[questionnaires.Item]) -> HttpResponse:
        tournaments.save_questionnaire(tournament, field, new_items)
        return redirect_with_message(request, "Saved.", list_view, tournament.slug)

    if action == "ready":
        return save_items(items + [item for item in questionnaires.parse_items(default_items) if item.key not in keys])
    if key and action == "delete":
        return save_items(items[:index] + items[index + 1 :])
    if key and action == "up":
        items.insert(max(index - 1, 0), items.pop(index))
        return save_items(items)
    form = ItemForm(tournament, field, initial=asdict(items[index]) if key else {}, **get_bound_data(request, "save"))
    if form.is_valid():
        with capture_input_errors(form):
            return save_items([*items[:index], form.build_item(), *items[index + 1 :]])
    return render_page(request, access, "organise/item", form=form, heading=heading, key=key, list_view=list_view)
