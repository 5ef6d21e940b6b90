"""The report as a file: its HTML, its exported figures and its commands."""

import json
import re
from importlib.resources import files

import jsonschema
import polars as pl
import pytest

import forescore
from forescore.report import charts
from forescore.report.builder import build_report
from forescore.report.export import render_image
from forescore.report.finalization import finalize_chart
from forescore.report.kit import Figure, Table
from forescore.report.page import render_page, render_report
from forescore.report.tables import render_table
from tests.factories import capture_input_error, make_loss_tournament
from tests.report.helpers import assert_well_formed, get_exhibits


@pytest.fixture(scope="module")
def report(simulated):
    return build_report(simulated, seed=7)


def test_page_states_its_version_seed_and_fingerprint(report, simulated):
    html = render_page(report)
    assert f"Forescore {forescore.__version__} with seed 7" in html
    assert simulated.fingerprint in html
    assert "The data is simulated" in html
    assert_well_formed(report)


def test_page_is_deterministic(report, simulated):
    assert render_report(simulated.replace(), seed=7) == render_page(report)


def test_back_link_is_optional(report):
    assert '<a href="/t/a&amp;b/">Back to the tournament</a>' in render_page(report, "/t/a&b/")
    assert "Back to the tournament" not in render_page(report)


def test_charts_are_valid_vega_lite(report):
    schema = json.loads((files("altair") / "vegalite/v6/schema/vega-lite-schema.json").read_text())
    for figure in get_exhibits(report, Figure).values():
        kind = "LayerSpec" if "layer" in figure.chart else "UnitSpecWithFrame"
        validator = jsonschema.Draft7Validator(schema | {"$ref": f"#/definitions/{kind}"})
        assert validator.is_valid(json.loads(json.dumps(finalize_chart(figure)))), figure.name


@pytest.mark.parametrize(("lower", "upper"), [(1e-200, 1e200), (0.0, 1e50), (None, None)])
def test_interval_chart_separates_estimates_despite_extreme_bounds(lower, upper):
    rows = [("a", 0.5, lower, upper), ("b", 1.0, 0.9, 1.1), ("c", 2.0, lower, upper)]
    table = pl.DataFrame(rows, ["trait", "ratio", "lower", "upper"], orient="row")
    chart = charts.build_interval_chart(table, "trait", "ratio", "Ratio", reference=1, log=True)
    svg = render_image(Figure("traits", "Traits", table, chart), "svg").decode()
    positions = [float(x) for x in re.findall(r'aria-label="Ratio: [^"]*Lower[^>]*translate\(([\d.]+),', svg)]
    assert len(positions) == 3
    assert positions[1] - positions[0] == pytest.approx(positions[2] - positions[1])
    assert positions[1] - positions[0] > 30


def test_interval_chart_keeps_the_order_of_rows_without_an_interval():
    rows = [("first", 0.5, None, None), ("second", 1.0, 0.9, 1.1), ("third", 2.0, None, None)]
    table = pl.DataFrame(rows, ["name", "ratio", "lower", "upper"], orient="row")
    chart = charts.build_interval_chart(table, "name", "ratio", "Ratio")
    assert "3 values: first, second, third" in render_image(Figure("ranks", "Ranks", table, chart), "svg").decode()


def test_linear_axes_label_integers_once_and_round_huge_numbers():
    table = pl.DataFrame({"step": [1, 2, 3], "loss": [0.0, 2.5e48, 7e48]})
    chart = charts.mark("line", x=charts.amount("step", format="d", nice=False), y=charts.amount("loss"))
    labels = re.findall(r"<text[^>]*>([\d.e+]+)<", render_image(Figure("steps", "Steps", table, chart), "svg").decode())
    assert labels[:4] == ["1", "2", "3", "0"]
    assert max(map(len, labels)) == len("7e+48")


def test_table_formats_bounds_like_their_estimate():
    frame = pl.DataFrame({"x": [1.234, -2.0], "lower": [0.01234, None], "p": [0.0004, 0.25], "n": [1200, 3]})
    cells = re.findall(r"<td[^>]*>([^<\n]*)", render_table(Table("t", "T", frame, formats={"p": "p"})))
    assert cells == ["1.23", "0.01", "&lt;0.001", "1,200", "−2.00", "", "0.250", "3"]


def test_write_report_exports_figures_and_tables(tmp_path):
    tournament = make_loss_tournament({"=1+1": [1, 2], "<script>": [2, 3]})
    directory = tmp_path / "figures"
    report = forescore.write_report(
        tournament, tmp_path / "r.html", figures=directory, figure_formats=["svg", "png", "pdf"]
    )
    for suffix, magic_bytes in {"svg": b"<svg", "png": b"\x89PNG", "pdf": b"%PDF"}.items():
        paths = list(directory.glob(f"*.{suffix}"))
        assert len(paths) == len(get_exhibits(report, Figure)) > 0
        assert all(path.read_bytes().startswith(magic_bytes) and path.with_suffix(".csv").exists() for path in paths)
    assert "2. &lt;script&gt;" in (directory / "figure-leaders-scaled_mae.svg").read_text()
    assert pl.read_csv(directory / "table-leaderboard-scaled_mae.csv")["forecaster"][0] == "'=1+1"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("forecasts.csv", {}, "End the name in .html"),
        ("r.html", {"figures": "f", "figure_formats": "jpeg"}, "svg, png, pdf"),
        ("r.html", {"figures": "existing"}, "Cannot write"),
    ],
)
def test_write_report_writes_nothing_on_error(tmp_path, monkeypatch, name, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "existing").touch()
    tournament = make_loss_tournament({"A": [1], "B": [2]})
    assert message in str(capture_input_error(forescore.write_report, tournament, name, **options))
    assert [path.name for path in tmp_path.iterdir()] == ["existing"]


def test_demo_command_writes_the_same_page_as_the_report_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo = cli("demo")
    assert demo.code == 0
    assert "simulated" in demo.out and "Team " in demo.out
    assert "The data is simulated" in cli("report", "forescore-demo", "-o", "again.html").out
    assert (tmp_path / "again.html").read_bytes() == (tmp_path / "forescore-demo/report.html").read_bytes()
    assert cli("demo").code == 0


def test_demo_command_refuses_a_nonempty_directory(cli, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    result = cli("demo", tmp_path)
    assert (result.code, (tmp_path / "report.html").read_text()) == (2, "mine")
    assert "already exists" in result.err
