"""Measure how often the findings claim an effect that is absent, cover the true one, and detect a real one.

    python benchmarks/verdicts.py [--tournaments 120] [--design NAME] [--jobs 2] [--seed 0]

It prints the tables of docs/findings.md. `verdict_designs.py` describes the simulated tournaments.
"""

# ruff: noqa: E402
import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context

for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import numpy as np
import polars as pl
from verdict_designs import DESIGNS, SCENARIOS, TRUTH_SAMPLE_COUNT, Simulation, calibrate_design

from forescore import InsufficientDataError
from forescore.findings.analyses import (
    cohorts,
    consistency,
    difficulty,
    histories,
    horizons,
    rounds,
    side_forecasts,
    updating,
)
from forescore.findings.attributes import Groups
from forescore.findings.catalogue import ANALYSES
from forescore.findings.estimators.correlation import correlate_question_halves
from forescore.findings.estimators.groups import claim_gap, claim_gap_in_both_scopes, compare_groups
from forescore.findings.estimators.questions import compare_on_each_round_question
from forescore.findings.finding import GENERAL, THESE, Evidence
from forescore.findings.frame import build_model_frame
from forescore.progress import track_progress
from forescore.tournament.columns import ENTRY

MEASURES = {"false": "False claims", "coverage": "Coverage", "power": "Power"}
REAL_INTERVAL = 4  # power needs less precision than error rates, so only every fourth trial has real effects


class Trial:
    """One simulated tournament. Each `check_` method appends (measure, verdict, whether it happened) to `outcomes`."""

    def __init__(self, design, scenario, seed):
        offset, general_truths = calibrate_design(design, scenario)
        self.design, self.scenario, self.seed, self.outcomes = design, scenario, seed, []
        simulation = Simulation(design, scenario, offset, np.random.default_rng(seed))
        self.frame = build_model_frame(simulation.build_tournament())
        self.side_errors = self.frame.tournament.encode_identifiers(simulation.build_side_errors())
        these_truths = general_truths if scenario == "none" else simulation.compute_truths(TRUTH_SAMPLE_COUNT)
        self.truths = {THESE: these_truths, GENERAL: general_truths}

    def create_rng(self):
        """Return a generator that does not depend on which other checks have run."""
        return np.random.default_rng([*self.seed, 1])

    def record_coverage(self, verdict, claim, truth):
        if claim is not None and claim.lower is not None:
            truth = np.exp(truth) if claim.is_ratio else truth
            self.outcomes.append(("coverage", verdict, claim.lower <= truth <= claim.upper))

    def record_null(self, verdict, claims):
        """Record `claims` that share one verdict and have no effect to find."""
        if claims := [claim for claim in claims if claim is not None and claim.p is not None]:
            self.outcomes.append(("false", verdict, any(claim.clear for claim in claims)))
            self.record_coverage(verdict, claims[0], 0)

    def record_effect(self, name, claims):
        """Record the claims about the effect `name`, which follows the scenario."""
        for scope, null_scenario in ((THESE, "none"), (GENERAL, "varying")):
            claim = next((claim for claim in claims if claim is not None and claim.scope == scope), None)
            verdict = name if scope == THESE else f"{name}, in general"
            if self.scenario == "real":  # a claim that is withheld is a failure to detect
                self.outcomes.append(("power", verdict, claim is not None and claim.clear))
            elif self.scenario == null_scenario and claim is not None and claim.p is not None:
                self.outcomes.append(("false", verdict, claim.clear))
            if scope == THESE or self.scenario != "none":
                self.record_coverage(verdict, claim, self.truths[scope][name])

    def run_analysis(self, name):
        evidence = Evidence()
        return ANALYSES[name].analyze(evidence, self.frame), evidence

    def claim_gap(self, evidence, comparison, pair=None):
        """The general claim is the slow one, and the scenario `none` does not test it."""
        claim = claim_gap if self.scenario == "none" else claim_gap_in_both_scopes
        return claim(evidence, self.frame, comparison, pair)

    def check_cohorts(self):
        evidence = Evidence()
        comparison = compare_groups(
            evidence, self.frame, cohorts.select_groups(evidence, self.frame, "cohort"), "overall"
        )
        gap = self.claim_gap(evidence, comparison)
        self.record_effect("cohorts", [gap.claim, gap.general_claim])
        if self.scenario == "none":
            if leads := compare_on_each_round_question(evidence, self.frame, comparison.groups):
                self.outcomes.append(("false", "cohorts, any question", bool(leads.questions)))
        # A larger group's median is really more accurate.
        elif len(set(self.design.cohort_sizes)) == 1 and not self.design.has_selection and self.scenario == "varying":
            self.record_null("pooled forecasts", [cohorts.compare_pooled_forecasts(evidence, self.frame, gap).claim])

    def check_approaches(self):
        """The three approaches never differ, while the horizons and questions that they select may."""
        if self.scenario != "none":
            evidence = Evidence()
            groups = cohorts.select_groups(evidence, self.frame, "method")
            gap = claim_gap(evidence, self.frame, compare_groups(evidence, self.frame, groups, "overall"))
            self.record_null("approaches", [gap.claim])

    def check_benchmarks(self):
        result, evidence = self.run_analysis("benchmarks")
        self.record_effect("benchmarks", evidence.claims)
        if self.scenario == "none" and result.wins and not self.design.has_selection:
            self.outcomes.append(("false", "benchmarks, any question", evidence.tables["questions"]["clear"].any()))

    def check_difficulty(self):
        evidence, frame = Evidence(), self.frame
        if self.scenario == "varying":
            if frame.is_ratio:  # the series are random walks
                self.record_null("shift after the start", [histories.claim_shift(evidence, frame)])
            return
        means = difficulty.estimate_question_means(evidence, frame)
        result = difficulty.compare_extremes(evidence, frame, means)
        if self.scenario == "real":
            self.outcomes.append(("power", "hardest question", result.gap.clear))
            truths = self.truths[THESE]["questions"]
            hardest, easiest = (truths[int(each.question)] for each in (result.hardest, result.easiest))
            self.record_coverage("hardest question", result.gap, hardest - easiest)
            return
        self.record_null("hardest question", [result.gap])
        shuffled = means.with_columns(pl.col("y").shuffle(self.create_rng().integers(2**31)))
        self.record_null("stable difficulty", [difficulty.claim_stability(evidence, frame, shuffled).claim])
        if frame.is_ratio:
            link = histories.correlate_with_history(evidence, frame, means)
            self.outcomes.append(("false", "history", link.claim.clear))
            row = evidence.tables["history"].row(0, named=True)
            self.outcomes.append(("coverage", "history", row["lower"] <= 0 <= row["upper"]))

    def check_rounds(self):
        evidence, groups = Evidence(), rounds.match_horizons(self.frame, rounds.group_by_round(self.frame))
        comparison = compare_groups(evidence, self.frame, groups, "overall", versus=groups.levels[0])
        self.claim_gap(evidence, comparison, (groups.levels[-1], groups.levels[0]))
        self.record_effect("rounds", evidence.claims)

    def check_horizons(self):
        evidence, (groups, _) = Evidence(), horizons.split_into_halves(self.frame)
        comparison = compare_groups(evidence, self.frame, groups, "overall")
        self.claim_gap(evidence, comparison, horizons.LATE_AGAINST_EARLY)
        self.record_effect("horizons", evidence.claims)

    def check_consistency(self):
        """Forecasters differ in skill. Shuffling the losses within each cell removes that."""
        frame = self.frame
        if self.scenario == "none":
            return
        if self.scenario == "varying":
            rows = frame.rows.with_columns(order=self.create_rng().random(frame.rows.height))
            frame = frame.replace_rows(rows.with_columns(pl.col("y", "loss").sort_by("order").over("cell")))
        halves = correlate_question_halves(frame, frame.rows)
        next_round = consistency.correlate_rounds(Evidence(), frame)
        for verdict, is_clear, covers_zero in (
            ("consistency over questions", halves["clear"], halves["lower"] <= 0 <= halves["upper"]),
            ("consistency over rounds", next_round.clear, not next_round.excludes_null),
        ):
            if self.scenario == "real":
                self.outcomes.append(("power", verdict, is_clear))
            else:
                self.outcomes += [("false", verdict, is_clear), ("coverage", verdict, covers_zero)]

    def check_traits(self):
        if self.scenario != "varying":
            _, evidence = self.run_analysis("traits")
            self._record_regression("traits", evidence.claims)

    def check_side_forecasts(self):
        if self.scenario != "varying":
            result = side_forecasts.regress_on_side_errors(Evidence(), self.frame, self.side_errors)
            self._record_regression("side forecasts", [result.claim])

    def _record_regression(self, name, claims):
        """Only the first of `claims` has an effect in the scenario `real`."""
        if self.scenario == "none":
            self.record_null(name, claims)
        else:
            self.outcomes.append(("power", name, claims[0].clear))
            self.record_coverage(name, claims[0], self.truths[THESE][name])

    def check_updating(self):
        evidence, frame = Evidence(), self.frame
        later = frame.rows.join(updating.classify_updates(frame.tournament), ENTRY)
        revisions = updating.list_revisions(frame, later)
        self.record_effect("updating", updating.claim_change(evidence, frame, revisions.changes))
        if self.scenario == "none":
            comparison = compare_groups(evidence, frame, Groups("update", later), "overall")
            self.record_null("updated against carried over", [claim_gap(evidence, frame, comparison).claim])
            self.record_null(
                "who updated", updating.estimate_update_odds(evidence, frame, revisions.candidates).claims.values()
            )


CHECKS = [name for name in vars(Trial) if name.startswith("check_")]


def run_trials(design_name, number, seed, checks):
    """Return the outcomes of the tournaments with this `number`: one per scenario."""
    outcomes = []
    for index, scenario in enumerate(SCENARIOS):
        if scenario != "real" or number % REAL_INTERVAL == 0:
            trial = Trial(DESIGNS[design_name], scenario, [seed, list(DESIGNS).index(design_name), index, number])
            for check in checks:
                with suppress(InsufficientDataError):
                    getattr(trial, check)()
            outcomes += [(design_name, measure, verdict, bool(is_hit)) for measure, verdict, is_hit in trial.outcomes]
    return outcomes


def format_tables(outcomes):
    """Return per measure a Markdown table of percentages, with a row per verdict and a column per design."""
    rows = pl.DataFrame(outcomes, ["design", "measure", "verdict", "is_hit"], orient="row")
    designs = [*(name for name in DESIGNS if name in rows["design"]), "all"]
    rows = pl.concat([rows, rows.with_columns(design=pl.lit("all"))])
    shares = {tuple(key): share for *key, share in rows.group_by("measure", "verdict", "design").mean().iter_rows()}
    lines = []
    for measure, heading in MEASURES.items():
        lines += [f"| {heading}, % | {' | '.join(designs)} |", "|---|" + "--:|" * len(designs)]
        for verdict in rows.filter(measure=measure)["verdict"].unique().sort():
            cells = (shares.get((measure, verdict, design)) for design in designs)
            lines.append(
                f"| {verdict} | {' | '.join('–' if each is None else f'{100 * each:.1f}' for each in cells)} |"
            )
        lines.append("")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tournaments", type=int, default=120, help="per design and null scenario")
    parser.add_argument("--design", choices=DESIGNS, action="append")
    parser.add_argument("--check", choices=CHECKS, action="append")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as executor:
        futures = [
            executor.submit(run_trials, name, number, options.seed, options.check or CHECKS)
            for name in options.design or DESIGNS
            for number in range(options.tournaments)
        ]
        outcomes = [outcome for future in track_progress(futures, "Simulating") for outcome in future.result()]
    print(format_tables(outcomes))
    margin = 196 * np.sqrt(0.05 * 0.95 / options.tournaments)
    print(f"A rate of 5% over {options.tournaments:,} tournaments has a simulation error of ±{margin:.1f} points.")


if __name__ == "__main__":
    main()
