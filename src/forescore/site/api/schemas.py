"""The request and response schemas of the API."""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired

from pydantic import BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from forescore.record import documents
from forescore.site.protection import limits

# PostgreSQL stores no null character.
Text = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=10_000)]
Label = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=500)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Integer = Annotated[int, Field(strict=True, ge=-(2**53), le=2**53)]
Answer = Text | Annotated[bool, Field(strict=True)] | Integer | Number | None
_FORBID_EXTRA = ConfigDict(extra="forbid")


@with_config(_FORBID_EXTRA)
class Row(TypedDict):
    """One number of a forecast: a `value`, or a `probability` from 0 to 1."""

    period: NotRequired[Label | Integer | None]
    quantile: NotRequired[Number | None]
    option: NotRequired[Label | None]
    value: NotRequired[Number | None]
    probability: NotRequired[Number | None]


@with_config(_FORBID_EXTRA)
class SideRow(TypedDict):
    side_question: Label
    period: NotRequired[Label | Integer | None]
    value: Number


class TaskName(BaseModel):
    model_config = _FORBID_EXTRA

    question: Label
    round: Label | Integer | None = Field(None, description="Needed only if two open rounds ask the question.")
    base_version: Annotated[int, Field(strict=True, ge=0, le=2**53)] | None = Field(
        None,
        description="The `version` that you last read, or 0 if you had no forecast. If the forecast has changed "
        "since, the request is refused with 409. Without it, any version is replaced.",
    )


class Forecast(TaskName):
    rows: list[Row] = Field(max_length=limits.SUBMISSION_ROWS, fail_fast=True)
    answers: dict[Label, Answer] = Field({}, max_length=1_000, description="To the questionnaire, by key.")
    keep_answers: bool = Field(False, description="Keep the latest version's answer to each item that `answers` omits.")
    side: list[SideRow] = Field([], max_length=limits.SUBMISSION_ROWS, fail_fast=True)


class Batch(BaseModel):
    model_config = _FORBID_EXTRA | ConfigDict(
        json_schema_extra={"examples": [{"forecasts": [{"question": "rain", "rows": [{"probability": 0.3}]}]}]}
    )

    forecasts: list[Forecast] = Field(min_length=1, max_length=limits.SUBMISSION_FORECASTS)


class Receipt(documents.Receipt):
    """Signed with the site's key. Keep it: `forescore verify` checks it against the record."""

    format: int


class Problem(BaseModel):
    what: str
    fix: str = ""
    question: str | None = None
    place: str | None = Field(None, description="The cell, questionnaire item or request field at fault.")


class Refusal(BaseModel):
    problems: list[Problem]


class Key(BaseModel):
    algorithm: Literal["Ed25519"] = "Ed25519"
    key: str


class Item(BaseModel):
    key: str
    label: str
    kind: str
    options: list[str]
    required: bool
    updates_only: bool


class Tournament(BaseModel):
    slug: str
    name: str
    description: str
    simulated: bool
    entry_questionnaire: list[Item]


class QuestionDefinition(BaseModel):
    question: str
    kind: Literal["series", "number", "binary", "choice"]
    title: str
    description: str
    unit: str
    min: float | None
    max: float | None
    options: list[str]
    recent_values: list[float] = Field(description="The end of the history, oldest first. Empty once it has closed.")


class Question(QuestionDefinition):
    """A question as one round asks it. A forecast has a row for each period and quantile or option."""

    round: str
    periods: list[str]
    quantiles: list[float]
    sides: list[str] = Field(description="The series that may be forecast beside it.")
    side_questions: list[QuestionDefinition] = Field(description="Those series, while the question is open.")
    deadline: datetime | None
    open: bool


class HistoryRow(BaseModel):
    round: str
    question: str
    period: str
    value: float


class LatestForecast(BaseModel):
    """Your team's latest version of one forecast."""

    round: str
    question: str
    version: int = Field(description="Send it as `base_version` with the next change.")
    rows: list[dict[str, Any]]
    side: list[dict[str, Any]]
    answers: dict[str, Any]
    withdrawn: bool
    author: str | None = Field(description="Who made the last change, if that is known.")
    at: datetime | None = Field(description="The time of the last change.")


class ReceiptSummary(BaseModel):
    seq: int
    at: datetime
    kind: Literal["forecast", "withdrawal"]
    round: str
    question: str


class Standings(BaseModel):
    current: bool = Field(description="False while newer results are being computed.")
    total: int
    rows: list[dict[str, Any]]
