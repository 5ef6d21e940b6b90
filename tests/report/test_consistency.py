"""The report agrees with the Python calls and the commands, follows the rules, and uses all the evidence."""

import re

import numpy as np
import polars as pl
import pytest
from pytest import approx

import forescore
from forescore import Tournament
from forescore.report.builder import build_report
from forescore.report.context import Context
from forescore.report.kit import Figure, Table
from forescore.report.page import render_page
from forescore.report.sections import forecasters, groups
from forescore.report.sections.crowd_size import build_crowd_size_section
from tests.factories import make_loss_tournament
from tests.report.helpers import assert_well_formed, get_exhibits, make_rolling_tournament

BENCHMARK_SECTION = "Did entrants beat simple benchmarks?"


def list_best_benchmarks(report):
    return re.findall(r"best benchmark,? “([\w-]+)”", " ".join(report.sections[BENCHMARK_SECTION].findings))


@pytest.fixture(scope="module")
def tournament():
    rules = {"standings": {"level": 0.8}, "analysis": {"top": 3}}
    simulated = forescore.simulate(teams=12, lay=8, series=5, binary=6, participation=1).tournament
    settings = simulated.rules.dump_non_defaults()
    return simulated.replace(rules=settings | {name: settings.get(name, {}) | values for name, values in rules.items()})


@pytest.fixture(scope="module")
def report(tournament):
    return build_report(tournament)


def test_report_uses_the_level_and_top_of_the_rules(report):
    text = render_page(report).partition("<script>")[0]
    assert set(re.findall(r"(\d+)% (?:interval|from)", text)) == {"80"}
    assert set(re.findall(r"[Tt]op (\d+)", text)) == {"3"}
    winners = get_exhibits(report, Table)["top-3"].table
    assert winners["then"].str.count_matches(", ").max() == 1


def test_report_contains_every_verdict_of_compare_all(report, tournament):
    verdicts = {text for finding in forescore.compare_all(tournament) if finding.tables for text in finding.verdict}
    assert len(verdicts) > 20
    assert verdicts <= set(report.texts)


def test_leaderboard_headlines_equal_those_of_the_command(report, tournament, cli, tmp_path):
    output = " ".join(cli("leaderboard", forescore.save(tournament, tmp_path / "tournament")).out.split())
    assert [headline in output for headline in report.headlines["Who won?"]] == [True, True]


def test_leaderboard_chart_and_table_equal_the_python_call(report, tournament):
    expected = forescore.leaderboard(tournament).filter(metric="mase").drop_nulls("rank")
    columns = ["relative_skill", "lower", "upper"]
    table = get_exhibits(report, Table)["leaderboard-mase"].table.drop_nulls("rank")
    chart = get_exhibits(report, Figure)["leaders-mase"].table.filter(role="Entrant")
    assert table.select(columns).rows() == chart.select(columns).rows() == expected.select(columns).rows()


@pytest.mark.parametrize("benchmarks", [[], ["historical-mean", "linear-trend"]])
def test_benchmark_section_names_one_best_benchmark(benchmarks):
    report = build_report(make_rolling_tournament(5, 6, 2, {"analysis": {"benchmarks": benchmarks}}))
    first_name, second_name = list_best_benchmarks(report)
    assert first_name == second_name
    assert not benchmarks or first_name in benchmarks


def test_typical_entrant_is_the_median_despite_a_perfect_forecast():
    report = build_report(make_loss_tournament({"A": [0], "B": [1], "C": [2], "D": [4], "E": [40]}))
    table = get_exhibits(report, Table)["leaderboard-scaled_mae"].table
    reference_line = get_exhibits(report, Figure)["leaders-scaled_mae"].chart["layer"][0]
    assert reference_line["encoding"]["x"]["datum"] == approx(table.filter(forecaster="C")["relative_skill"].item())
    assert get_exhibits(report, Figure)["spread-scaled_mae"].table["median"].item() == approx(1)
    assert (
        "the typical member's was no different" in report.sections["Was the crowd better than its members?"].findings[0]
    )


def test_updating_headline_compares_updates_with_what_they_replaced():
    # Those who update start badly, and end level with those who do not.
    rows = []
    for forecaster, question in np.ndindex(10, 10):
        final = 0.8 + (forecaster // 2 - 2) / 100
        keys = {"forecaster": f"f{forecaster}", "question": f"q{question}", "observed": 1}
        first = final - 0.5 if forecaster % 2 else final
        rows += [keys | {"round": 1, "probability": first}, keys | {"round": 2, "probability": final}]
    headline = forecasters.build_updating_section(Context(Tournament(rows))).findings[0]
    assert "0.45 lower than that of the forecasts that they replaced" in headline


@pytest.mark.parametrize(("team_count", "trait_count"), [(5, 7), (14, 5)])
def test_trait_chart_equals_its_table_or_is_omitted(team_count, trait_count):
    rng = np.random.default_rng(0)
    traits = pl.DataFrame({f"trait{index}": rng.normal(size=team_count) for index in range(trait_count)})
    names = [f"Team {index}" for index in range(team_count)]
    losses = dict(zip(names, rng.lognormal(size=(team_count, 8)), strict=True))
    tournament = make_loss_tournament(losses, forecasters=traits.with_columns(forecaster=pl.Series(names)))
    if trait_count >= team_count:
        with pytest.raises(forescore.InsufficientDataError):
            groups.build_trait_section(Context(tournament))
        return
    chart = groups.build_trait_section(Context(tournament)).blocks[0].table
    assert sorted(chart.rows()) == sorted(forescore.compare(tournament, finding="traits").table[chart.columns].rows())


def test_report_on_over_2000_questions_uses_all_of_them():
    tournament = make_rolling_tournament(5, 2001, 1)
    report = build_report(tournament)
    assert_well_formed(report)
    verdict = report.sections["Is accuracy consistent?"].findings[0]
    assert verdict == forescore.compare(tournament, finding="consistency").headline
    assert "2,001 questions" in verdict
    assert "12 of 2,001 questions" in get_exhibits(report, Figure)["series-by-step"].caption
    assert get_exhibits(report, Table)["top-five"].table.height == 2001


def test_crowd_size_section_uses_all_rounds():
    tournament = make_rolling_tournament(8, 2, 88)
    section, study = build_crowd_size_section(Context(tournament)), forescore.crowd_size(tournament)
    assert study.per_question["round"].n_unique() == 88
    assert section.findings[0] in str(study.enough())
    assert section.blocks[0].table["score"].to_list() == study.curve["mean"].to_list()
