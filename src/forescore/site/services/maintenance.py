"""The organiser's work that the background job does or resumes."""

from datetime import timedelta

from django.utils import timezone

from forescore.site.models import Round, Tournament
from forescore.site.services import observations, opening, tournaments

OPENING_TIMEOUT_SECONDS = 5  # per pass, so that the other jobs run in between
IMPORT_TIMEOUT = timedelta(hours=12)


def run_due_tasks() -> None:
    """Resume openings, release pending observations, and delete what a crashed import or deletion left."""
    opening.finish_openings(Round.objects.filter(opening_cursor__isnull=False), OPENING_TIMEOUT_SECONDS)
    for tournament in Tournament.objects.filter(questions__pending_observations__isnull=False).distinct():
        observations.release_pending_observations(tournament)
    for tournament in Tournament.objects.filter(import_started_at__lt=timezone.now() - IMPORT_TIMEOUT):
        tournaments.delete_rows(tournament)
