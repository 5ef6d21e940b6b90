"""The site's models. Every write goes through `forescore.site.services`."""

from forescore.site.models.entries import Coding, Submission
from forescore.site.models.people import Invitation, LastPost, Membership, Notice, Team, User
from forescore.site.models.tournaments import Observation, PendingObservation, Question, Round, Task, Tournament

__all__ = [
    "Coding",
    "Invitation",
    "LastPost",
    "Membership",
    "Notice",
    "Observation",
    "PendingObservation",
    "Question",
    "Round",
    "Submission",
    "Task",
    "Team",
    "Tournament",
    "User",
]
