"""Coders apply a codebook to rationales independently. The codes that they agree on become attributes.

A coding is complete if it has a valid level for every item of the current codebook. An incomplete one returns to
its coder's queue, with the valid codes filled in.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from django.db.models import QuerySet

from forescore.errors import InputError
from forescore.site.ledger import clock
from forescore.site.ledger.writer import LedgerWriter, open_writer
from forescore.site.models import Coding, Submission, Task, Tournament, User
from forescore.site.services import questionnaires
from forescore.site.services.changes import invalidate_results
from forescore.site.services.opening import CARRIED_ANSWERS
from forescore.site.services.questionnaires import Item
from forescore.site.services.questions import get_renamed_options

CODERS_PER_ENTRY = 2
BATCH_SIZE = 100
Codes = dict[str, Any]


@dataclass
class EntryCodes:
    """The codes of one entry that are valid in the current codebook."""

    by_coder: dict[int, Codes] = field(default_factory=dict)
    settled: Codes = field(default_factory=dict)

    def get_values(self, key: str) -> list[Any]:
        return [codes[key] for codes in self.by_coder.values() if key in codes]

    def get_complete_coders(self, items: Sequence[Item]) -> set[int]:
        return {coder_id for coder_id, codes in self.by_coder.items() if len(codes) == len(items)}

    def get_final_codes(self, items: Sequence[Item]) -> Codes:
        values = {item.key: self.get_values(item.key) for item in items}
        agreed = {key: v[0] for key, v in values.items() if len(v) >= CODERS_PER_ENTRY and len(set(v)) == 1}
        return agreed | self.settled

    def is_disputed(self, items: Sequence[Item]) -> bool:
        return any(len(set(self.get_values(item.key))) > 1 for item in items if item.key not in self.settled)


@dataclass(frozen=True)
class Progress:
    entry_count: int
    complete_count: int
    outdated_count: int  # codings that a change to the codebook made incomplete
    understaffed_count: int  # entries that too few of the current coders may code
    disputed_ids: list[int]
    settled_ids: list[int]


def get_codebook(tournament: Tournament) -> list[Item]:
    return questionnaires.parse_items(item | {"required": True} for item in tournament.codebook)


def get_codable_entries(tournament: Tournament, coder: User | None = None) -> QuerySet:
    """Return the unsealed active entries with free text, except carried ones and those of the team of `coder`."""
    revealed = Task.objects.filter_opened(tournament).filter_revealed(clock.get_watermark()).values("id")
    entries = Submission.objects.filter(task__in=revealed, latest=True, withdrawn_at=None).exclude(source="carried")
    if not (tournament.personal_columns and tournament.codebook):
        return entries.none()
    entries = entries.filter(answers__has_any_keys=tournament.personal_columns)
    return entries.exclude(team__memberships__user=coder) if coder else entries


def get_queue(tournament: Tournament, coder: User) -> list[int]:
    """Return the ids of the entries for `coder`: their incomplete codings first, then those that others began."""
    items, all_codes = get_codebook(tournament), load_codes(tournament)
    coder_ids = set(tournament.coders.values_list("id", flat=True))
    priorities = {}
    for entry_id in get_codable_entries(tournament, coder).order_by("team__code", "id").values_list("id", flat=True):
        codes = all_codes.get(entry_id, EntryCodes())
        complete = codes.get_complete_coders(items)
        # A current coder keeps an entry that they must complete. A former coder's entry goes to someone else.
        assigned = complete | (codes.by_coder.keys() & coder_ids)
        if coder.id in assigned - complete:
            priorities[entry_id] = -CODERS_PER_ENTRY
        elif coder.id not in assigned and len(assigned) < CODERS_PER_ENTRY:
            priorities[entry_id] = -len(assigned)
    return sorted(priorities, key=priorities.__getitem__)


def get_texts(tournament: Tournament, entry: Submission) -> list[tuple[str, str]]:
    """Return the label and text of each free-text answer. Coders see no other attribute."""
    labels = {item["key"]: item["label"] for item in tournament.entry_questionnaire}
    return [(labels.get(key, key), entry.answers[key]) for key in tournament.personal_columns if key in entry.answers]


def load_codes(tournament: Tournament, entry_ids: Sequence[int] | None = None) -> dict[int, EntryCodes]:
    """Return the codes by entry id, of all coded entries or of `entry_ids`."""
    levels = {item.key: item.levels for item in get_codebook(tournament)}
    codings = Coding.objects.filter(submission__team__tournament=tournament).order_by("submission", "coder")
    codings = codings if entry_ids is None else codings.filter(submission__in=entry_ids)
    result: dict[int, EntryCodes] = defaultdict(EntryCodes)
    for entry_id, coder_id, codes in codings.values_list("submission", "coder", "codes"):
        valid_codes = {key: value for key, value in codes.items() if str(value) in levels.get(key, ())}
        if coder_id is None:
            result[entry_id].settled = valid_codes
        else:
            result[entry_id].by_coder[coder_id] = valid_codes
    return dict(result)


def save_coding(tournament: Tournament, entry: Submission, coder: User | None, submitted: Mapping[str, Any]) -> None:
    """Store the codes of `coder` or, if `coder` is None, the organiser's final codes."""
    with open_writer(tournament.chain_id) as writer:
        tournament.refresh_from_db()
        codes, problems = questionnaires.validate_answers(get_codebook(tournament), submitted)
        if problems:
            raise InputError(problems)
        Coding.objects.update_or_create(submission=entry, coder=coder, defaults={"codes": codes})
        _update_final_codes(tournament, writer, [entry.id])


def rename_codes(tournament: Tournament, old_items: Sequence[Item], new_items: Sequence[Item]) -> None:
    """Rewrite the stored codings for each renamed item and option."""
    new_keys = get_renamed_options([item.key for item in old_items], [item.key for item in new_items])
    options = {item.key: item.options for item in new_items if item.kind == "choice"}
    new_levels = {
        item.key: get_renamed_options(item.options, options.get(new_keys.get(item.key, item.key), []))
        for item in old_items
        if item.kind == "choice"
    }
    if new_keys or any(new_levels.values()):
        codings = list(Coding.objects.filter(submission__team__tournament=tournament))
        for coding in codings:
            coding.codes = {
                new_keys.get(key, key): new_levels.get(key, {}).get(value, value) for key, value in coding.codes.items()
            }
        Coding.objects.bulk_update(codings, ["codes"], batch_size=200)


def refresh_final_codes(tournament: Tournament) -> None:
    """Recompute every entry's attributes after a change to the codebook, in short transactions."""
    entry_ids = list(load_codes(tournament))
    for start in range(0, len(entry_ids), BATCH_SIZE):
        with open_writer(tournament.chain_id) as writer:
            _update_final_codes(tournament, writer, entry_ids[start : start + BATCH_SIZE])


def compute_progress(tournament: Tournament) -> Progress:
    items, all_codes = get_codebook(tournament), load_codes(tournament)
    coder_ids = set(tournament.coders.values_list("id", flat=True))
    coder_teams = dict(tournament.memberships.filter(user__in=coder_ids).values_list("user", "team"))
    team_ids = dict(get_codable_entries(tournament).order_by("id").values_list("id", "team"))
    entries = {entry_id: all_codes.get(entry_id, EntryCodes()) for entry_id in team_ids}
    complete = {entry_id: codes.get_complete_coders(items) for entry_id, codes in entries.items()}
    return Progress(
        entry_count=len(entries),
        complete_count=sum(len(coders) >= CODERS_PER_ENTRY for coders in complete.values()),
        outdated_count=sum(len(entries[key].by_coder.keys() & coder_ids - complete[key]) for key in entries),
        understaffed_count=sum(
            len(complete[entry_id] | {coder for coder in coder_ids if coder_teams.get(coder) != team_id})
            < CODERS_PER_ENTRY
            for entry_id, team_id in team_ids.items()
        ),
        disputed_ids=[entry_id for entry_id, codes in entries.items() if codes.is_disputed(items)],
        settled_ids=[entry_id for entry_id, codes in entries.items() if codes.settled],
    )


def compute_agreement(tournament: Tournament) -> list[dict[str, Any]]:
    """Return Cohen's kappa for each code and pair of coders, also weighted if the levels are numbers.

    Kappa is None while a pair has entries to recode: the entries that remain would be a biased sample.
    """
    from forescore import stats

    codes_by_pair = defaultdict(list)
    for codes in load_codes(tournament).values():
        for pair in combinations(codes.by_coder, 2):
            codes_by_pair[pair].append([codes.by_coder[coder_id] for coder_id in pair])
    coders = User.objects.in_bulk({coder_id for pair in codes_by_pair for coder_id in pair})
    rows = []
    for item in get_codebook(tournament):
        is_ordinal = len(item.levels) > 2 and all(level.isdigit() for level in item.levels)
        for pair, entries in sorted(codes_by_pair.items()):
            valid = [(str(a[item.key]), str(b[item.key])) for a, b in entries if item.key in a and item.key in b]
            row: dict[str, Any] = {"code": item.key, "plain": None, "weighted": None}
            row["coders"] = [coders[coder_id] for coder_id in pair]
            if len(valid) == len(entries):
                first, second = zip(*valid, strict=True)
                row["plain"] = stats.kappa(first, second, levels=item.levels)
                if is_ordinal:
                    row["weighted"] = stats.kappa(first, second, weights="quadratic", levels=item.levels)
            rows.append(row | {"outdated_count": len(entries) - len(valid)})
    return rows


def _update_final_codes(tournament: Tournament, writer: LedgerWriter, entry_ids: Sequence[int]) -> None:
    items, all_codes = get_codebook(tournament), load_codes(tournament, entry_ids)
    entries = Submission.objects.filter(id__in=entry_ids).select_related("team", "task__round", "task__question")
    changed = []
    for entry in entries.defer("task__history", "task__horizons"):
        final_codes = all_codes[entry.id].get_final_codes(items)
        if final_codes != entry.codes:
            for version in (entry, *_get_carried_copies(entry)):
                version.codes = final_codes
                writer.append_codes(entry.team.code, version.task.round.key, entry.task.question.key, final_codes)
                changed.append(version)
    if changed:
        Submission.objects.bulk_update(changed, ["codes"])
        invalidate_results(tournament)


def _get_carried_copies(entry: Submission) -> list[Submission]:
    copies = Submission.objects.filter(
        team=entry.team_id, task__question=entry.task.question_id, id__gt=entry.id, source="carried", latest=True
    )
    return [copy for copy in copies if copy.answers == entry.answers | CARRIED_ANSWERS]
