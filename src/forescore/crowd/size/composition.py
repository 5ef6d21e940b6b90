"""A curve for each cohort, and the effect of adding one cohort's members to another's."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl

from forescore.crowd.comparison import subtract_losses
from forescore.crowd.exclusions import Exclusion
from forescore.crowd.sample import CrowdSample, build_sample
from forescore.crowd.size import bootstrap
from forescore.crowd.size.design import Design
from forescore.errors import InsufficientDataError
from forescore.tournament import labels
from forescore.tournament.cohorts import get_cohorts
from forescore.wording import format_list

MAX_COHORTS = 8
MIN_COHORT_MEMBERS = 2  # on a question
Members = list[np.ndarray]  # a cohort's member indices in each crowd


@dataclass(frozen=True, eq=False)
class CohortComposition:
    """`curves` has a row per cohort and size.

    `mixing` starts from `base` members of one cohort, and adds members of the same or another. Its `change` is
    from that start, with an interval.
    """

    by: str
    base: int
    curves: pl.DataFrame
    mixing: pl.DataFrame
    questions: int
    notes: tuple[str, ...]


def compare_cohorts(design: Design, by: str, base: int, added: tuple[int, ...]) -> CohortComposition:
    original = design.sample
    # Those who do not compete are a cohort like any other here.
    selection = replace(original.selection, entry_indices=np.arange(original.tournament.roll.height))
    sample = build_sample(selection, original.method, original.metric.name)
    sample = sample.filter_crowds(np.isin(sample.round_questions, original.round_questions), "not_studied")
    sample, cohorts = _select_cohorts(sample, by)
    design = replace(design, sample=sample)
    curves = [_compute_cohort_curve(design, name, members, len(cohorts)) for name, members in cohorts.items()]
    design = replace(design, sizes=(base, *(base + count for count in added)))
    mixing = [_compute_mixing(design, cohorts, first, second) for first, second in product(cohorts, repeat=2)]
    return CohortComposition(by, base, pl.concat(curves), pl.concat(mixing), len(sample.crowds), tuple(sample.notes))


def _compute_cohort_curve(design: Design, name: str, members: Members, cohort_count: int) -> pl.DataFrame:
    sample, draws = design.sample, design.select_cohort_draw_count(2 * cohort_count)
    jobs = [
        design.build_job(question.take_members(indices), draws)
        for question, indices in zip(sample.crowds, members, strict=True)
    ]
    curve = bootstrap.average_statistics(bootstrap.run_jobs(jobs, design.executor), jobs, sample.weights)
    is_beyond = np.array([len(indices) for indices in members])[:, None] < design.sizes
    return curve.select(
        pl.lit(name).alias("cohort"), pl.Series("size", design.sizes), pl.all(), beyond_pool=is_beyond.sum(axis=0)
    )


def _compute_mixing(design: Design, cohorts: dict[str, Members], base_name: str, added_name: str) -> pl.DataFrame:
    """Return a row per size after the first, which is the number of members from the cohort `base_name`."""
    sample, base, draws = design.sample, design.sizes[0], design.select_cohort_draw_count(2 * len(cohorts) ** 2)
    added_counts, jobs, available_counts = np.array(design.sizes) - base, [], []
    for question, first, second in zip(sample.crowds, cohorts[base_name], cohorts[added_name], strict=True):
        base_size = base if design.replace else min(base, len(first))
        if base_name == added_name:
            jobs.append(design.build_job(question.take_members(first), draws))
            available_counts.append(len(first) - base)
        else:
            job = design.build_job(question.take_members(np.r_[first, second]), draws)
            sizes = tuple((added_counts + base_size).tolist())
            jobs.append(replace(job, sizes=sizes, base_size=base_size, base_member_count=len(first)))
            available_counts.append(len(second) if len(first) >= base else 0)
    statistics = bootstrap.run_jobs(jobs, design.executor)
    curve = bootstrap.average_statistics(statistics, jobs, sample.weights)
    changes = [sample.estimate_mean(change) for change in subtract_losses(statistics[0], statistics[0, :, :1]).T]
    columns = {
        "cohort": base_name,
        "adding": added_name,
        "added": added_counts,
        "mean": curve["mean"],
        "mc_error": curve["mc_error"],
        "change": [change.value for change in changes],
        "lower": pl.Series([change.lower for change in changes], dtype=pl.Float64),
        "upper": pl.Series([change.upper for change in changes], dtype=pl.Float64),
        "beyond_pool": (np.array(available_counts)[:, None] < added_counts).sum(axis=0),
    }
    return pl.DataFrame(columns).slice(1)


def _select_cohorts(sample: CrowdSample, by: str) -> tuple[CrowdSample, dict[str, Members]]:
    """Return the sample of the questions that the cohorts share, and their members. Competing cohorts come first."""
    entries = get_cohorts(sample.tournament, by).entries.drop_nulls("level")
    names = labels.get_categories(entries["level"]).to_list()
    codes = np.full(sample.tournament.roll.height, len(names))
    codes[entries["entry"].to_numpy()] = labels.get_codes(entries["level"])
    counts = np.array([np.bincount(codes[crowd.entries], minlength=len(names) + 1)[:-1] for crowd in sample.crowds])
    # The largest cohorts are taken first. One that would halve the shared questions is left out.
    selected: list[int] = []
    is_shared = np.ones(len(sample.crowds), bool)
    for code in np.argsort(-counts.sum(axis=0), kind="stable").tolist():
        remaining = is_shared & (counts[:, code] >= MIN_COHORT_MEMBERS)
        keeps_questions = len(selected) < 2 or 2 * remaining.sum() >= is_shared.sum()
        if remaining.any() and keeps_questions and len(selected) < MAX_COHORTS:
            selected, is_shared = [*selected, code], remaining
    if len(selected) < 2:
        raise InsufficientDataError(
            f"a question with {MIN_COHORT_MEMBERS} forecasters from each of two groups by {by}",
            "Choose another attribute.",
        )
    sample = sample.filter_crowds(is_shared, "missing_cohort")
    members = np.concatenate([crowd.entries for crowd in sample.crowds])
    small = members[~np.isin(codes[members], [*selected, len(names)])]
    exclusions = [
        Exclusion("no_cohort", members[codes[members] == len(names)], by),
        Exclusion("small_cohort", small, format_list(names[code] for code in np.unique(codes[small]))),
    ]
    competing_codes = set(codes[members[sample.tournament.roll["competing"].to_numpy()[members]]].tolist())
    cohorts = {
        names[code]: [np.flatnonzero(codes[crowd.entries] == code) for crowd in sample.crowds]
        for code in sorted(selected, key=lambda code: code not in competing_codes)
    }
    return replace(sample, exclusions=[*sample.exclusions, *exclusions]), cohorts
