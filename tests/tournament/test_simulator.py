import polars as pl
import pytest
from pytest import approx

import forescore
from tests.factories import capture_input_error


def test_simulate_is_determined_by_seed(simulated):
    assert forescore.simulate(1).tournament == simulated != forescore.simulate(2).tournament
    assert "simulated" in str(simulated)


@pytest.mark.parametrize("effect", [0, 0.5])
def test_cohort_effect_shifts_log_error(effect):
    tournament = forescore.simulate(
        teams=600, lay=600, binary=0, rounds=1, skill_sd=0, method_effect=0, cohort_effect=effect, shock=0
    ).tournament
    logs = (
        tournament.with_attributes(forescore.score(tournament))
        .group_by("cohort")
        .agg(pl.col("mase").log().mean())
        .sort("cohort")["mase"]
    )
    assert logs[0] - logs[1] == approx(effect, abs=0.05)


def test_binary_outcome_frequency_matches_probability():
    simulation = forescore.simulate(teams=2, lay=0, series=0, binary=3000, participation=1)
    likely = (
        simulation.tournament.encode_identifiers(simulation.chances)
        .join(simulation.tournament.tasks, on="question")
        .filter(pl.col("chance") > 0.5)
    )
    assert likely["observed"].mean() == approx(likely["chance"].mean(), abs=0.03)


def test_simulate_rejects_invalid_parameters():
    assert "cannot be simulated" in str(capture_input_error(forescore.simulate, series=0, binary=0))
