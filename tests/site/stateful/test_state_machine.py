"""Random sequences of every actor's actions, checked against a model after each step.

FORESCORE_STATEFUL_SEEDS=4-43 runs those seeds in place of the default ones, and `-s` prints what succeeded.
FORESCORE_STATEFUL_EXPORT_INTERVAL=1 checks the export and the leaderboard after every step.
"""

import os
from collections import Counter
from itertools import combinations

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.site.stateful.actors import ACTIONS
from tests.site.stateful.environment import Mix
from tests.site.stateful.machine import TournamentMachine

KINDS = ("series", "number", "binary", "choice")
DEFAULT_MIXES = [
    Mix(KINDS),
    Mix(("binary",)),
    Mix(("series", "number"), has_quantiles=True),
    Mix(("binary", "choice")),
]
ALL_MIXES = [
    Mix(kinds, has_quantiles)
    for size in range(1, len(KINDS) + 1)
    for kinds in combinations(KINDS, size)
    for has_quantiles in ([False, True] if {"series", "number"} & set(kinds) else [False])
]
MIXES = list(dict.fromkeys(DEFAULT_MIXES + ALL_MIXES))
START_STAGES = ["published", "open", "open", "published", "setup"]
# A run takes seconds, so a failure is not shrunk. Its notes list the actions.
SETTINGS = settings(
    max_examples=1, stateful_step_count=25, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
# The steps between computing the results and checking the export, which cost three times the rest of a step.
EXPORT_INTERVAL = int(os.environ.get("FORESCORE_STATEFUL_EXPORT_INTERVAL", 6))
MILESTONES = [
    "conflicts",
    "side forecasts",
    "compared leaderboards",
    "steps with scores published",
    "reports",
    "steps with withheld values",
]
MAX_MISSED_ACTIONS = 4  # not 0, since any new action or Hypothesis release changes every draw


def run_machine(seed_value, directory, totals):
    @seed(seed_value)
    def create_machine():
        mix, start_stage = MIXES[seed_value % len(MIXES)], START_STAGES[seed_value % len(START_STAGES)]
        return TournamentMachine(mix, start_stage, directory, totals, EXPORT_INTERVAL)

    run_state_machine_as_test(create_machine, settings=SETTINGS)


def test_invariants_hold_after_every_action(transactional_db, tmp_path, subtests):
    seed_range = os.environ.get("FORESCORE_STATEFUL_SEEDS")
    bounds = [int(bound) for bound in seed_range.split("-")] if seed_range else [0, len(DEFAULT_MIXES) - 1]
    totals = Counter()
    for seed_value in range(bounds[0], bounds[-1] + 1):
        with subtests.test(seed=seed_value):
            # The default runs prefer the actions that earlier ones missed. A run of a given seed is independent.
            counts = Counter() if seed_range else totals
            run_machine(seed_value, tmp_path, counts)
            totals = totals + counts if seed_range else counts
    print(*(f"{count:6} {name}" for name, count in totals.most_common()), sep="\n")
    if not seed_range:
        assert [name for name in MILESTONES if not totals[name]] == []
        missed_actions = [name for name in ACTIONS if not totals[name]]
        assert len(missed_actions) <= MAX_MISSED_ACTIONS, missed_actions
