"""The crowd's forecast while a task is open, where the rules allow it."""

import json
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from forescore.site import storage
from forescore.site.ledger import reading
from forescore.site.ledger.writer import open_snapshot
from forescore.site.models import Task, Tournament
from forescore.site.services import cache_files, tables, validation
from forescore.site.services.results import MIN_CROWD_SIZE

CROWD_FILE = "crowd.zip"
UPDATE_INTERVAL_SECONDS = 30


def get_crowd_values(tournament: Tournament, task: Task) -> dict[validation.Cell, float]:
    if not tournament.show_crowd:
        return {}
    return validation.get_cell_values(_read_crowd(tournament).get("rows", {}).get(str(task.id), []))


def refresh_crowd(tournament: Tournament) -> None:
    from forescore.crowd.aggregation import get_crowd

    cached, (record_length, *_) = _read_crowd(tournament), reading.get_head(tournament.chain_id)
    if cached.get("record_length") == record_length or 0 <= time.time() - cached.get("at", 0) < UPDATE_INTERVAL_SECONDS:
        return
    with open_snapshot(tournament.chain_id) as snapshot:
        tasks = Task.objects.filter_opened(tournament)
        task_ids = {(t.round.key, t.question.key): t.id for t in tasks.defer("history") if t.is_open_at(snapshot.now)}
        source = tables.build_tournament(tournament, tasks.filter(id__in=task_ids.values()), active_only=True)
    crowd = get_crowd(source).closing.filter(pl.col("forecasters") >= MIN_CROWD_SIZE)
    groups = crowd.partition_by("round", "question", as_dict=True)
    rows = {task_ids[key]: group.to_dicts() for key, group in groups.items()}
    content = json.dumps({"record_length": record_length, "at": time.time(), "rows": rows})
    cache_files.write_cache_file(storage.get_results_directory(tournament) / CROWD_FILE, "", {"json": content.encode()})


def _read_crowd(tournament: Tournament) -> dict[str, Any]:
    path = storage.get_results_directory(tournament) / CROWD_FILE
    return _parse_crowd(path, cache_files.get_file_identity(path))


@lru_cache(maxsize=16)
def _parse_crowd(path: Path, file_identity: object) -> dict[str, Any]:
    content = cache_files.read_cache_file(path)
    return json.loads(content[1]["json"]) if content else {}
