"""The state machine: one run is one tournament, from an empty site to published results."""

import logging
import sys
from collections import Counter
from datetime import timedelta

from django.core.management import call_command
from hypothesis import assume, note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import forescore
from forescore.site import jobs
from forescore.site.ledger.models import Entry
from forescore.site.models import Tournament
from forescore.site.services import maintenance, results
from tests.site.stateful import invariants
from tests.site.stateful.actors import ACTIONS, accounts, forecaster, organiser
from tests.site.stateful.environment import SLUG, Environment, build_url
from tests.site.stateful.pages import PageReader

PAGES_PER_CHECK = 2
FINAL_PAGE_COUNT = 20
UNTRIED_WEIGHT_FACTOR = 30


class ErrorLog(logging.Handler):
    """Background jobs log their exceptions and continue."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.messages = []

    def emit(self, record):
        self.messages.append(self.format(record))


class TournamentMachine(RuleBasedStateMachine):
    """The actions share one rule: Hypothesis disables a random subset of rules per run, and few runs are affordable."""

    def __init__(self, mix, start_stage, directory, totals, export_interval):
        super().__init__()
        self.mix, self.directory, self.totals = mix, directory, totals
        self.start_stage, self.export_interval = start_stage, export_interval
        self.env, self.is_finishing = None, False
        self.successes, self.error_log = Counter(), ErrorLog()
        self.erased_markers = set()
        self.verified_state = self.scored_files = None

    @initialize(draws=st.randoms(), seed=st.integers(0, 2**32))
    def create_tournament(self, draws, seed):
        assume(seed)  # skips Hypothesis's first example, in which every draw is minimal
        call_command("flush", interactive=False)
        env = self.env = Environment(self.mix, draws, seed, self.directory)
        self.page_reader = PageReader(env)
        logging.getLogger().addHandler(self.error_log)
        env.callback(logging.getLogger().removeHandler, self.error_log)
        organiser.create_tournament(env)
        for actor in env.forecasters:
            accounts.create_account(env, actor)
        captain, teammate, rival, _ = env.forecasters
        accounts.create_team(env, captain)
        accounts.join_team(env, (captain, teammate))
        accounts.create_team(env, rival)
        organiser.upload_questions(env, self.mix.kinds * (2 if len(self.mix.kinds) < 3 else 1))
        for kind in self.mix.kinds:
            if kind != "number" and env.draw_boolean():
                organiser.write_question(env, kind)
        if series := organiser.list_series(env):
            organiser.toggle_side_forecast(env, env.draw_item(series))
        if self.start_stage != "setup" and organiser.open_round(env, env.model.questions):
            self.advance_first_round()

    def advance_first_round(self):
        """Starting from a later stage leaves more of the few steps for late states."""
        env, (captain, _, rival, _) = self.env, self.env.forecasters
        for actor in (captain, rival):
            forecaster.submit_by_api(env, (actor, env.model.tasks[0]))
        if self.start_stage == "published":
            organiser.close_round(env, env.model.rounds[0])
            organiser.upload_outcomes(env, organiser.list_asked_questions(env)[::2])
            organiser.publish_results(env, True)
        elif series := organiser.list_series(env):
            organiser.upload_outcomes(env, series)  # withheld, since the round is open

    @rule()
    def perform_action(self):
        env = self.env
        env.set_time(env.model.now + timedelta(minutes=1))
        self.run_jobs(maintenance.run_due_tasks)  # a deadline may have just passed
        targets = {name: list(action.list_targets(env)) for name, action in ACTIONS.items()}
        weights = {
            name: action.weight * (1 if self.successes[name] or self.totals[name] else UNTRIED_WEIGHT_FACTOR)
            for name, action in ACTIONS.items()
            if targets[name]
        }
        name = env.draw_item(Counter(weights).elements())
        is_accepted = self.run_action(name, env.draw_item(targets[name]), env.draw_boolean(one_in=6))
        self.successes[name] += is_accepted
        env.counts["steps"] += 1
        env.counts["steps with withheld values"] += bool(env.model.get_withheld_markers())
        env.counts["steps with scores published"] += env.model.is_published and env.counts["compared leaderboards"] > 0

    def run_action(self, name, target, is_double_tap=False):
        env = self.env
        note(f"{env.model.now:%H:%M} {name}({target!r:.120}){' twice' * is_double_tap}")
        env.is_double_tap = is_double_tap
        is_accepted = ACTIONS[name].perform(env, target)
        env.is_double_tap = False
        return is_accepted

    @invariant()
    def check_site(self):
        env = self.env
        # The action's own responses may predate an erasure.
        invariants.check_confidentiality(env, self.erased_markers)
        self.erased_markers = set(env.model.erased_markers)
        self.page_reader.read_pages(PAGES_PER_CHECK)  # with stale results
        self.page_reader.read_confidential_task()
        invariants.check_confidentiality(env, self.erased_markers)
        is_due = self.is_finishing or env.counts["steps"] % self.export_interval == self.export_interval - 1
        self.run_jobs(jobs.run_due_jobs if is_due else maintenance.run_due_tasks)
        invariants.check_stored_forecasts(env)
        invariants.check_stored_setup(env)
        invariants.check_publication(env)
        invariants.check_public_record(env)
        if is_due:
            self.check_export()
        self.page_reader.read_pages(PAGES_PER_CHECK)
        invariants.check_confidentiality(env, self.erased_markers)

    def run_jobs(self, run):
        run()
        self.env.model.release_pending_values()
        assert not self.error_log.messages, self.error_log.messages[0]

    def check_export(self):
        """Skip the checks whose input has not changed since the previous step."""
        env = self.env
        error = results.read_results(Tournament.objects.get(slug=SLUG)).error
        assert not error, error
        state = Entry.objects.count(), list(map(env.model.is_revealed, env.model.tasks))
        if state == self.verified_state:
            return
        path = invariants.check_export_record(env)
        scored_files = invariants.read_scored_files(path)
        if scored_files != self.scored_files:
            tournament = forescore.load(path)
            invariants.check_exported_forecasts(env, tournament)
            invariants.check_leaderboard(env, tournament)
        self.verified_state, self.scored_files = state, scored_files

    def teardown(self):
        if self.env is None:
            return
        with self.env:
            if sys.exception() is None:
                self.finish_tournament()
                self.totals.update(self.env.counts + self.successes)

    def finish_tournament(self):
        """Close and resolve all that was asked, publish, and read the results."""
        env, model = self.env, self.env.model
        self.is_finishing = True
        deadlines = [*model.get_future_deadlines(), *(round.closes_at for round in model.rounds), model.now]
        env.set_time(max(deadlines) + timedelta(minutes=1))
        self.run_jobs(maintenance.run_due_tasks)
        missing = [
            (task.question, index)
            for task in model.tasks
            for index in task.month_indexes or [None]
            if index not in task.question.get_values()
        ]
        if missing:
            organiser.upload_values(env, list(dict.fromkeys(missing)))
        for round in model.rounds:
            self.run_action("release_feedback", round)
        self.run_action("publish_results", True)
        env.organiser.get(build_url("report"), public="")
        self.check_site()
        env.counts["reports"] += "Who won?" in env.organiser.get(build_url("report"), public="").text
        invariants.check_export_record(env, "pseudonymised_export")
        self.page_reader.read_pages(FINAL_PAGE_COUNT)
        invariants.check_confidentiality(env, self.erased_markers)
