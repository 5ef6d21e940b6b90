"""A typed value means the same in the browser, a workbook, an upload, `submit` and the API."""

import json

import pytest

from forescore.errors import InputError
from forescore.formats.submission import read_submission
from forescore.site.services.questionnaires import Item
from tests.site.factories import PERIODS, build_cells
from tests.site.forecast_helpers import (
    ApiCaller,
    build_sheet_cells,
    download_workbook,
    edit_workbook,
    get_active_values,
    open_question,
    open_sheet,
    set_entry_items,
    upload_file,
)

TEXT_ROUTES = ["question", "sheet", "upload", "submit"]


def add_series(site, values, **fields):
    site.tournament.questions.create(key="x", kind="series", **fields)
    site.add_observations("month,x\n" + "".join(f"2020-0{month},{v}\n" for month, v in enumerate(values, start=1)))
    site.open_round("x")
    return site.create_team()


def submit_file(site, team, name, content):
    """Do what `forescore submit` does, without a server."""
    api, path = ApiCaller(site, team.user), site.directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return api.submit(*read_submission(path, get_questions=lambda: api.get("questions")))


def submit_texts(site, team, route, texts):
    table = "question,period,forecast\n" + "".join(f'x,{p},"{text}"\n' for p, text in zip(PERIODS, texts, strict=True))
    if route == "question":
        return open_question(site, team.client, "x").submit(build_cells(*texts))
    if route == "sheet":
        return open_sheet(site, team.client).submit(build_sheet_cells(site, x=texts))
    if route == "upload":
        return upload_file(site, team.client, "forecasts.csv", table).submit()
    return submit_file(site, team, "forecasts.csv", table)


@pytest.mark.parametrize(
    ("history", "unit", "texts", "expected"),
    [
        ([5.1, 5.2, 5.3, 5.2], "%", ["5.4%", "5.5", "5,6 %"], [5.4, 5.5, 5.6]),
        ([5.1, 5.2, 5.3, 5.2], "", ["5,275"] * 3, [5.275] * 3),
        ([351000, 352000, 351500, 352000], "", ["353,000"] * 3, [353000] * 3),
    ],
)
def test_text_has_one_value_on_every_route(site, history, unit, texts, expected):
    add_series(site, history, unit=unit)
    for route in TEXT_ROUTES:
        team = site.create_team()
        submit_texts(site, team, route, texts)
        assert get_active_values(team) == {"x": expected}, route


@pytest.mark.parametrize("route", ["upload", "submit"])
def test_percent_formatted_cell_is_read_in_the_unit_of_the_question(site, route):
    team = add_series(site, [5.1, 5.2, 5.3, 5.2], unit="%")
    values = {("x", None, period): value for period, value in zip(PERIODS, ["5.4%", 5.5, 5.275], strict=True)}
    content = edit_workbook(download_workbook(site, team.client), values)
    if route == "upload":
        upload_file(site, team.client, "filled.xlsx", content).submit()
    else:
        submit_file(site, team, "filled.xlsx", content)
    assert get_active_values(team) == {"x": [5.4, 5.5, 5.275]}


@pytest.mark.parametrize("route", ["question", "sheet", "upload"])
def test_ambiguous_separator_is_queried(site, route):
    team = add_series(site, [970, 975, 980, 982])
    page = submit_texts(site, team, route, ["985", "992", "1.004"])
    assert "Which do you mean by 1.004 for 2020-07?" in page.text and not team.submissions.exists()
    page.select_choice("reading", 0)
    assert get_active_values(team) == {"x": [985, 992, 1004]}


def test_submit_warns_about_an_ambiguous_separator(site):
    team = add_series(site, [970, 975, 980, 982])
    with pytest.warns(UserWarning, match="may mean 1004 or 1.004"):
        submit_texts(site, team, "submit", ["985", "992", "1.004"])


def test_value_far_from_the_history_needs_one_confirmation(site):
    team = add_series(site, [5.1, 5.2, 5.3, 5.2])
    page = submit_texts(site, team, "question", ["5.3", "54", "5.5"])
    assert "far from the recent values (5.1 to 5.3)" in page.text and not team.submissions.exists()
    page.select_choice("confirm", 0).submit({"cell-0": "5.2"})
    assert get_active_values(team) == {"x": [5.2, 54, 5.5]}


@pytest.mark.parametrize(("index", "expected"), [(0, 0.7), (1, 0.007)])
def test_fraction_in_a_percent_cell_is_queried(site, index, expected):
    site.open_round("rain")
    team = site.create_team()
    open_question(site, team.client, "rain").submit({"cell-0": "0.7"}).select_choice("reading", index)
    assert get_active_values(team) == {"rain": [expected]}


def test_rounded_options_are_normalized_on_every_route(site):
    site.tournament.questions.create(key="die", kind="choice", options=list("abcdef"))
    site.open_round("die")
    teams = [site.create_team() for _ in range(4)]
    table = "question,option,probability\n" + "".join(f"die,{option},17%\n" for option in "abcdef")
    site.submit_forecast(teams[0], "die", *[17] * 6)
    upload_file(site, teams[1].client, "forecasts.csv", table).submit()
    submit_file(site, teams[2], "forecasts.csv", table)
    rows = [{"option": option, "probability": 0.17} for option in "abcdef"]
    ApiCaller(site, teams[3].user).submit({"question": "die", "rows": rows})
    assert [get_active_values(team) for team in teams] == [{"die": pytest.approx([1 / 6] * 6)}] * 4


@pytest.fixture
def side_site(site):
    """`mood` is asked with a required side forecast of `prices`, which ranges from 0 to 100."""
    site.tournament.questions.filter(key="prices").update(title="Food prices", unit="euros", min=0, max=100)
    set_entry_items(site, Item("also", "And prices?", "side", ["prices"], required=True))
    site.open_round("mood")
    return site


def submit_side_forecast(site, team, route, side_values):
    """Return the text of the response."""
    side_pairs = [(period, value) for period, value in zip(PERIODS, side_values, strict=True) if value is not None]
    if route in ("question", "sheet"):
        prefix = f"q{site.get_task('mood').id}-" if route == "sheet" else ""
        page = open_sheet(site, team.client) if prefix else open_question(site, team.client, "mood")
        cells = {f"{prefix}side-also-{PERIODS.index(period)}": value for period, value in side_pairs}
        return page.submit(build_cells(7, 7, 7, prefix=prefix) | cells).text
    if route == "api":
        rows = [{"period": period, "value": 7} for period in PERIODS]
        side = [{"side_question": "prices", "period": period, "value": value} for period, value in side_pairs]
        return ApiCaller(site, team.user).submit({"question": "mood", "rows": rows, "side": side}).text
    values = {("mood", None, p): 7 for p in PERIODS} | {("mood", "prices", p): value for p, value in side_pairs}
    if route.endswith("xlsx"):
        name, content = "filled.xlsx", edit_workbook(download_workbook(site, team.client), values)
    else:
        lines = [f"mood,{side or ''},{period},{value}\n" for (_, side, period), value in values.items()]
        name, content = "forecasts.csv", "question,side_question,period,value\n" + "".join(lines)
    if route.startswith("upload"):
        return upload_file(site, team.client, name, content).submit().text
    return submit_file(site, team, name, content).text


def test_side_forecast_is_validated_and_exported_on_every_route(side_site):
    site, routes = side_site, ["question", "sheet", "api", "upload xlsx", "upload csv", "submit xlsx", "submit csv"]
    for route in routes:
        team = site.create_team()
        text = submit_side_forecast(site, team, route, [101, None, 43])
        assert "The most possible is 100" in text and "no number for 2020-06" in text, route
        assert not team.submissions.exists()
        submit_side_forecast(site, team, route, [41, 42, 43])
    site.close_round()
    exported = site.load_export().side_forecasts.select("side_question", "period", "value").rows()
    assert sorted(exported) == sorted([("prices", p, 41 + i) for i, p in enumerate(PERIODS)] * len(routes))


def test_side_forecast_shows_its_title_unit_history_and_missing_cell(side_site):
    page = open_question(side_site, side_site.create_team().client, "mood")
    assert "Side forecast: Food prices (euros)" in page.text and '"2020-04", 40.0]' in page.text
    text = page.submit(build_cells(7, 7, 7) | {"side-also-0": 41, "side-also-2": 43}).text
    (invalid_input,) = (tag for tag in text.split("<input") if 'aria-invalid="true"' in tag)
    assert 'name="side-also-1"' in invalid_input


def test_submit_refuses_an_unknown_question_before_sending(site):
    site.open_round("rain")
    with pytest.raises(InputError, match="Did you mean 'rain'"):
        submit_file(site, site.create_team(), "forecasts.csv", "question,forecast\nrian,35%\n")


def test_submit_command_sends_the_workbook_and_keeps_each_receipt(live_server, transactional_db, site, cli, tmp_path):
    set_entry_items(site, Item("why", "Why?", "text"))
    site.open_round("rain")
    team = site.create_team()
    site.submit_forecast(team, "rain", 10, why="Dry spring")
    path, workbook = tmp_path / "filled.xlsx", download_workbook(site, team.client)
    url, token = live_server.url + site.get_url("tournament"), ApiCaller(site, team.user).token
    arguments = ["submit", path, "--to", url, "--token", token, "--receipts", tmp_path / "receipts"]
    path.write_bytes(edit_workbook(workbook, {("rain", None, None): "20%"}))
    assert cli(*arguments).code == 0
    assert team.submissions.get(latest=True).answers == {"why": "Dry spring"}
    path.write_bytes(edit_workbook(workbook, {("rain", None, None): "30%"}))
    assert "--overwrite" in cli(*arguments).err and get_active_values(team) == {"rain": [0.2]}
    assert cli(*arguments, "--overwrite").code == 0 and get_active_values(team) == {"rain": [0.3]}
    receipts = {file.name: json.loads(file.read_text()) for file in (tmp_path / "receipts").iterdir()}
    assert len(receipts) == 2 and all(receipt["head"][:8] in name for name, receipt in receipts.items())
