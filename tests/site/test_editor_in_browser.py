"""The editor, the answer sheet and drafts, in Chromium."""

from types import SimpleNamespace

import pytest
from django.conf import settings
from django.contrib.sessions.models import Session

from tests.site.browser import BrowserSession
from tests.site.factories import PASSWORD
from tests.site.forecast_helpers import add_teammate, get_active_values, open_question

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
FIVE_LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
EVENTS = ["rain", "snow", "hail"]


@pytest.fixture(scope="module", autouse=True)
def allow_queries_in_event_loop():
    """Playwright runs an event loop in the tests' thread, where Django would refuse queries."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield


@pytest.fixture
def open_browser(live_server, transactional_db, site, browser):
    """Return a function that opens a round, and a question's page or else the answer sheet as a new team."""
    sessions = []

    def open_page(*keys, question=None, device=None, **round_fields):
        for key in keys:
            site.tournament.questions.get_or_create(key=key, defaults={"kind": "binary"})
        site.open_round(*keys, **round_fields)
        session = BrowserSession(browser, SimpleNamespace(url=live_server.url), **(device or {}))
        sessions.append(session)
        session.team, name = site.create_team(), settings.SESSION_COOKIE_NAME
        cookie = {"name": name, "value": session.team.client.cookies[name].value, "url": live_server.url}
        session.context.add_cookies([cookie])
        view = ("forecast", site.get_task(question).id) if question else ("answer_sheet", site.round.id)
        session.page.goto(site.get_url(*view))
        return session

    yield open_page
    for session in sessions:
        session.context.close()
        assert not session.errors


def get_all_values(session):
    return session.page.locator("[data-cell]").evaluate_all("inputs => inputs.map((input) => input.value)")


def paste_into_cell(session, index, text):
    session.page.locator("[data-cell]").nth(index).evaluate(
        """(input, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            input.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
        }""",
        text,
    )


def swipe_element(session, selector, dx, dy):
    session.page.locator(selector).first.scroll_into_view_if_needed()
    box, devtools = session.page.locator(selector).first.bounding_box(), session.context.new_cdp_session(session.page)
    for step in range(7):
        point = {"x": box["x"] + 12 + dx * step / 6, "y": box["y"] + box["height"] / 2 + dy * step / 6}
        event_type = "touchMove" if step else "touchStart"
        devtools.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [point]})
    devtools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_sheet_is_answered_by_keyboard(open_browser):
    session = open_browser(*EVENTS)
    page = session.page
    assert page.locator(".probability-row.unset").count() == 3 and not session.find_accessibility_violations()
    page.locator("[data-cell]").first.focus()
    for key in ("Enter", "3", "0", "ArrowUp", "Enter", "ArrowUp", "Shift+ArrowDown"):
        page.keyboard.press(key)
    assert get_all_values(session) == ["", "31", "40"] and page.inner_text("[data-count]") == "2 of 3 answered"
    page.get_by_role("button", name="1 left").click()
    for key in ("5", "Enter", "Enter", "Enter"):
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert get_active_values(session.team) == {"rain": [0.05], "snow": [0.31], "hail": [0.4]}


def test_slider_is_set_by_a_tap_but_not_by_a_scroll(open_browser):
    session = open_browser(*EVENTS, "winner", device=PHONE)
    assert not session.find_accessibility_violations()
    session.page.locator(".slider").first.tap()
    swipe_element(session, ".binary.unset .slider", 0, -120)
    assert get_all_values(session) == ["50", "", "", "", "", ""]
    assert session.page.inner_text("[data-count]") == "1 of 4 answered"


def test_paste_keeps_each_value_in_its_period(open_browser):
    session = open_browser("mood", question="mood")
    for index, text, expected in [
        (0, "\n8\n9\n", ["", "8", "9"]),
        (0, "\t8\t9", ["", "8", "9"]),
        (1, "1\t2\t3", ["", "1", "2"]),
        (0, "985, 992, 1.004", ["985", "992", "1.004"]),
        (0, "7.5,8,9", ["7.5", "8", "9"]),
        (0, "7,5\r\n1,250\r\n1 000", ["7,5", "1,250", "1 000"]),
        (0, "2020-05\t2020-06\t2020-07\n7\t8\t9", ["7", "8", "9"]),
        (2, "period,value\n2020-04,6\n2020-05,7\n2020-07,9", ["7", "", "9"]),
        (0, "Jun-20\t8\nMay-20\t7", ["7", "8", ""]),
        (0, "2020-06\t8", ["", "8", ""]),
        (0, "2021-01\t7\n2021-02\t8", ["", "", ""]),
        (0, "first\t7\nsecond\t8", ["7", "8", ""]),
    ]:
        paste_into_cell(session, index, text)
        assert get_all_values(session) == expected, text
        session.page.get_by_role("button", name="Undo").click()
    paste_into_cell(session, 1, "1\t2\t3")
    assert "Only 2 of the 3" in session.page.inner_text("[data-status]")


def test_paste_fills_consecutive_questions(open_browser):
    session = open_browser(*EVENTS)
    paste_into_cell(session, 0, "10%\n\n30%")
    assert get_all_values(session) == ["10%", "", "30%"]


def test_quantiles_are_drawn_pasted_and_shifted(open_browser):
    session = open_browser("mood", question="mood", quantiles=[0.1, 0.5, 0.9], horizon=2)
    session.draw_stroke((0.1, 0.6), (0.9, 0.3))
    values = [float(text) for text in get_all_values(session)]
    assert values[0] < values[1] < values[2] and values[3] < values[4] < values[5] and values[1] < values[4]
    paste_into_cell(session, 0, "period\t10%\tMedian\t90%\n2020-05\t6\t7\t9\n2020-06\t1\t2\t3")
    session.draw_stroke((0.25, 0.7))
    low, median, high, *rest = values = [float(text) for text in get_all_values(session)]
    assert [median - low, high - median, *rest] == pytest.approx([1, 2, 1, 2, 3]) and median < 6
    session.click_button("Submit forecast", "Your forecast is in")
    assert get_active_values(session.team) == {"mood": values}


def test_chart_on_a_phone_ignores_a_scroll_and_undoes_a_stroke(open_browser):
    session = open_browser("mood", question="mood", quantiles=FIVE_LEVELS, device=PHONE)
    boxes = [cell.bounding_box() for cell in session.page.locator("[data-cell]").all()]
    assert all(box["width"] > 70 and box["x"] + box["width"] <= 360 for box in boxes)
    swipe_element(session, ".plot .pointer-target", 90, 0)
    assert all(get_all_values(session))
    session.page.get_by_role("button", name="Undo").click()
    swipe_element(session, ".plot .pointer-target", 3, -120)
    assert not any(get_all_values(session)) and not session.find_accessibility_violations()


def test_draft_survives_reload_navigation_and_a_dropped_connection(open_browser):
    session = open_browser("mood", "rain")
    page, url = session.page, session.page.url
    session.draw_stroke((0.1, 0.6), (0.9, 0.3))
    session.fill_fields({"Chance of yes": "35"})
    expected = get_all_values(session)
    page.reload()
    assert get_all_values(session) == expected and page.inner_text("[data-count]") == "2 of 2 answered"
    session.follow_links("Your answers")
    page.go_back()
    assert get_all_values(session) == expected
    page.route(url, lambda route: route.abort(), times=1)
    with page.expect_event("framenavigated"):
        page.get_by_role("button", name="Submit").click()
    page.goto(url)
    assert get_all_values(session) == expected
    session.click_button("Submit", "2 forecasts submitted")
    assert page.evaluate("localStorage.length") == 0


def test_draft_survives_an_expired_session(open_browser):
    session = open_browser("rain", question="rain")
    session.fill_fields({"Chance of yes": "35"})
    Session.objects.all().delete()
    session.click_button("Submit forecast", "Your sign-in has expired")
    session.fill_fields({"Email": session.team.user.email, "Password": PASSWORD})
    session.click_button("Sign in")
    session.click_button("Submit forecast", "Your forecast is in")
    assert get_active_values(session.team) == {"rain": [0.35]}


def test_restored_draft_conflicts_with_a_newer_version(open_browser, site):
    session = open_browser("rain")
    session.fill_fields({"Chance of yes": "35"})
    open_question(site, add_teammate(session.team).client, "rain").submit({"cell-0": 90})
    session.page.reload()
    session.click_button("Submit", "changed while you were working")
    session.fill_fields({"Use mine": True})
    session.click_button("Submit", "1 forecast submitted")
    assert get_active_values(session.team) == {"rain": [0.35]}
