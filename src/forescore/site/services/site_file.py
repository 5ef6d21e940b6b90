"""The file `site.json` of an export: the settings that the library's tables and rules cannot hold."""

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from forescore.errors import InputError, Problem
from forescore.record.documents import format_first_error
from forescore.site.models import Tournament
from forescore.site.services.questionnaires import Item, is_valid_item

FILE_NAME = "site.json"


class SiteSettings(BaseModel):
    """Fields of `Tournament`."""

    model_config = ConfigDict(from_attributes=True)

    team_questionnaire: list[Item] = []
    entry_questionnaire: list[Item] = []
    codebook: list[Item] = []
    personal_columns: list[str] = []
    safe_columns: list[str] = []
    consent: str = Field(default="", max_length=20_000)
    panel_consent: str = Field(default="", max_length=20_000)


class SiteFile(BaseModel):
    settings: SiteSettings = SiteSettings()
    question_order: list[str] = []
    update_rounds: list[str] = []


def format_site_file(tournament: Tournament) -> str:
    return SiteFile(
        settings=SiteSettings.model_validate(tournament),
        question_order=list(tournament.questions.values_list("key", flat=True)),
        update_rounds=list(tournament.rounds.filter(carries_over=True).values_list("key", flat=True)),
    ).model_dump_json(indent=2)


def parse_site_file(content: bytes) -> SiteFile:
    fix = "Use the file as the site exported it, or remove it."
    try:
        site_file = SiteFile.model_validate_json(content)
    except ValidationError as error:
        raise InputError([Problem(f"It is damaged ({format_first_error(error)}).", fix, FILE_NAME)]) from None
    settings = site_file.settings
    for item in (*settings.team_questionnaire, *settings.entry_questionnaire, *settings.codebook):
        if not is_valid_item(item):
            raise InputError([Problem(f"The item {item.key!r} has an invalid name or kind.", fix, FILE_NAME)])
    if "\\u0000" in site_file.model_dump_json():
        raise InputError([Problem("It holds a NUL character.", fix, FILE_NAME)])
    return site_file
