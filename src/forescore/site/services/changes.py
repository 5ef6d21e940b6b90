"""The transaction around an organiser's change."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import F

from forescore.site.ledger.writer import LedgerWriter, open_writer
from forescore.site.models import Task, Tournament
from forescore.site.services import tables


@contextmanager
def change_setup(tournament: Tournament) -> Iterator[LedgerWriter]:
    """Open a transaction that changes rules, questions, rounds or observations.

    The library validates the result, and an `InputError` rolls the change back. Otherwise the differences are
    appended to the record, and cached results are invalidated.
    """
    with open_writer(tournament.chain_id) as writer:
        tournament.refresh_from_db()
        yield writer
        setup = tables.build_setup(tournament)
        # The history of a closed task stays as it was shown.
        tasks = [task for task in get_open_tasks(tournament, writer, with_history=True) if task.periods]
        Task.objects.bulk_update(tables.copy_history(setup, tasks), ["history", "horizons"], batch_size=100)
        writer.append_setup(setup)
        invalidate_results(tournament)


def get_open_tasks(tournament: Tournament, writer: LedgerWriter, *, with_history: bool = False) -> list[Task]:
    """Return the tasks that can still gain a forecast, counting requests that wait for the lock."""
    tasks = Task.objects.filter_opened(tournament).exclude(round__closes_at__lte=writer.now, question__closes_at=None)
    return [
        task for task in (tasks if with_history else tasks.defer("history", "horizons")) if task.is_open_at(writer.now)
    ]


def invalidate_results(tournament: Tournament) -> None:
    Tournament.objects.filter(id=tournament.id).update(revision=F("revision") + 1)
    tournament.refresh_from_db(fields=["revision"])
