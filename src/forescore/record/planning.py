"""What was planned before any outcome was known."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from forescore.record.signing import Json

KINDS = ("rules", "deadlines", "outcomes")


@dataclass(frozen=True)
class RegisteredPlan:
    """The [analysis] table as the record held it just before the first outcome, and since when it had."""

    plan: Json
    planned_at: datetime | None


def find_plan_before_outcomes(changes: Iterable[tuple[datetime, str, Json]]) -> RegisteredPlan:
    """`changes` holds the time, kind and data of the record's entries of the KINDS, in order."""
    versions: list[tuple[datetime, Json]] = []
    first_opening = first_outcome = None
    for at, kind, data in changes:
        if kind == "outcomes" and data["known"]:
            first_outcome = at
            break
        if kind == "deadlines":
            first_opening = first_opening or at
        if kind == "rules" and (not versions or versions[-1][1] != data.get("analysis", {})):
            versions.append((at, data.get("analysis", {})))
    before = [version for version in versions if version[0] != first_outcome]
    # Outcomes that come with the first round, as from a directory, were known before the record began.
    if not before or not before[-1][1] or (first_outcome and first_outcome == first_opening):
        return RegisteredPlan({}, None)
    return RegisteredPlan(before[-1][1], before[-1][0])
