"""What every part of a crowd-size study shares: its sample, its sizes, and how it draws."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from forescore.crowd.sample import CrowdSample, QuestionCrowd
from forescore.crowd.size.bootstrap import Job
from forescore.errors import InputError

STUDY_SIZES = (5, 7, 10, 15, 20, 25, 30, 35, 40, 50, 65, 80, 100, 120, 150)
MAX_SIZE, MAX_SIZE_COUNT, MAX_DRAWS = 10_000, 200, 10_000_000
DEFAULT_DRAWS, MIN_DEFAULT_DRAWS = 5000, 20
MIN_COHORT_DRAWS, TOTAL_COHORT_DRAWS = 1000, 20_000  # a cohort's default draws: per question, and over all of them
MAX_DEFAULT_VALUES = 500_000_000  # aggregated values per table, at the default number of draws


@dataclass(frozen=True)
class Design:
    """`draws` is None for the default. `max_days` is the filter that `sample` was built with."""

    sample: CrowdSample
    sizes: tuple[int, ...]
    draws: int | None
    replace: bool
    seed: int
    max_days: float | None
    executor: Executor | None

    def __post_init__(self) -> None:
        if self.draws is not None and not (isinstance(self.draws, Integral) and 2 <= self.draws <= MAX_DRAWS):
            raise InputError(f"`draws` is {self.draws}.", f"Give a whole number from 2 to {MAX_DRAWS:,}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"{self.seed} is not a seed.", "Give a whole number from 0 up.")

    def select_draw_count(self, curve_count: int = 1) -> int:
        """Return the draws per question and curve of a table with `curve_count` curves.

        The default is lower where there are many questions or cells, since their mean averages out the noise.
        """
        if self.draws is not None:
            return self.draws
        cell_count = sum(crowd.crowd.values[..., 0].size for crowd in self.sample.crowds)
        budgeted_draws = MAX_DEFAULT_VALUES // (curve_count * cell_count * sum(self.sizes))
        return int(np.clip(budgeted_draws // 10 * 10, MIN_DEFAULT_DRAWS, DEFAULT_DRAWS))

    def select_cohort_draw_count(self, curve_count: int) -> int:
        """Like `select_draw_count`, with a lower default for tables that give no figure per question."""
        limit = self.draws or max(MIN_COHORT_DRAWS, TOTAL_COHORT_DRAWS // len(self.sample.crowds))
        return min(self.select_draw_count(curve_count), limit)

    def build_job(self, question: QuestionCrowd, draws: int, *stream: int) -> Job:
        """Return the job that draws from `question`. Each `stream` has its own random numbers."""
        seed = (self.seed, question.content_seed, *stream)
        return Job(question.crowd, question.loss, question.aggregator, self.sizes, draws, self.replace, seed)


def parse_sizes(sizes: Iterable[int] | int | str, noun: str = "crowd size") -> tuple[int, ...]:
    """Return distinct sorted sizes, from numbers or from a text such as `5,10,20`."""
    text = " ".join(map(str, sizes)) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else str(sizes)
    tokens = text.replace(",", " ").split()
    for token in tokens:
        if not (token.isdecimal() and len(token) < 9 and 1 <= int(token) <= MAX_SIZE):
            raise InputError(
                f"{token!r} is not a {noun}.", f"Give whole numbers from 1 to {MAX_SIZE:,}, as in 5,10,20."
            )
    distinct = sorted({int(token) for token in tokens})
    if not 1 <= len(distinct) <= MAX_SIZE_COUNT:
        raise InputError(f"{len(distinct):,} sizes were given.", f"Give 1 to {MAX_SIZE_COUNT}.")
    return tuple(distinct)


def get_default_sizes(sample: CrowdSample) -> tuple[int, ...]:
    """Return the STUDY_SIZES up to the largest crowd. If that has under 50 members, they start from 1."""
    largest = sample.max_member_count
    return tuple(size for size in (STUDY_SIZES if largest >= 50 else (1, 2, 3, *STUDY_SIZES)) if size <= largest)
