"""Recovery from a system clock that was ahead, and so dated record entries in the future."""

from datetime import datetime, timedelta

from django.utils import timezone

from forescore.errors import InputError
from forescore.record.chain import format_instant
from forescore.site.ledger import clock, reading
from forescore.site.ledger.models import Entry
from forescore.site.ledger.writer import open_writer
from forescore.site.models import Observation, Submission, Tournament
from forescore.site.services.changes import change_setup

TOLERANCE = timedelta(minutes=1)


def get_future_time(tournament: Tournament) -> datetime | None:
    """Return the time of the record's last entry if it is more than TOLERANCE ahead of the system clock."""
    *_, last_time = reading.get_head(tournament.chain_id)
    return last_time if last_time and last_time > timezone.now() + TOLERANCE else None


def reset_record_clock(tournament: Tournament) -> None:
    """Date all that is dated in the future at the current time, in the same order, and record the correction."""
    with open_writer(tournament.chain_id) as writer:
        if get_future_time(tournament) is None:
            raise InputError("The record is not ahead of the clock.")
        now = timezone.now()
        entries = Entry.objects.filter(chain_id=tournament.chain_id, at__gt=now)
        future_times = sorted(set(entries.values_list("at", flat=True)))
        corrected = {time: now + index * clock.TICK for index, time in enumerate(future_times)}
        writer.set_time(now + len(corrected) * clock.TICK)
        writer.append("clock", data={"times": {format_instant(a): format_instant(b) for a, b in corrected.items()}})
        with change_setup(tournament):
            submissions = Submission.objects.filter(team__tournament=tournament)
            observations = Observation.objects.filter(question__tournament=tournament)
            for rows, column in [
                (entries, "at"),
                (submissions, "made_at"),
                (submissions, "withdrawn_at"),
                (observations, "as_of"),
            ]:
                changed = list(rows.filter(**{f"{column}__gt": now}).only(column))
                for row in changed:
                    setattr(row, column, corrected.get(getattr(row, column), getattr(row, column)))
                rows.model.objects.bulk_update(changed, [column], batch_size=200)
            _correct_opening_times(tournament, corrected)


def _correct_opening_times(tournament: Tournament, corrected: dict[datetime, datetime]) -> None:
    texts = {old.isoformat(): new.isoformat() for old, new in corrected.items()}
    for round in tournament.rounds.all():
        round.opened_at = corrected.get(round.opened_at, round.opened_at)
        if round.stated.get("opens") in texts:
            round.stated["opens"] = texts[round.stated["opens"]]
        round.save(update_fields=["opened_at", "stated"])
    for question in tournament.questions.all():
        if question.attributes.get("opens") in texts:
            question.attributes["opens"] = texts[question.attributes["opens"]]
            question.save(update_fields=["attributes"])
