"""A real server, and Chromium sessions that use it."""

import re
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from benchmarks.site_harness.server import create_temporary_site
from tests.site.factories import PASSWORD

TIMEOUT_MS = 120_000  # the server's analyses run at low priority
expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def run_server(*options):
    """`forescore serve`, with the link that it prints as `first_link`."""
    with create_temporary_site() as site:
        site.start_server(1, *options)
        site.first_link = next(
            match[0] for line in site.process.stdout if (match := re.search(r"http\S+/start/\S+", line))
        )
        yield site


class BrowserSession:
    """One user's browser context. `errors` collects script errors and requests to other hosts."""

    def __init__(self, browser, site, **device):
        self.context = browser.new_context(base_url=site.url, locale="en-GB", **device)
        self.context.set_default_timeout(TIMEOUT_MS / 2)
        self.page, self.errors = self.context.new_page(), []
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.page.on("pageerror", self.errors.append)
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("request", lambda r: r.url.startswith((site.url, "data:")) or self.errors.append(r.url))

    def follow_links(self, *links):
        for link in links:
            self.page.get_by_role("link", name=link, exact=True).first.click()
            self.page.wait_for_load_state()

    def click_button(self, button, expected_text=None):
        with self.page.expect_navigation():
            self.page.get_by_role("button", name=button, exact=True).first.click()
        if expected_text:
            assert expected_text in self.page.inner_text("main")

    def get_field(self, label):
        return self.page.get_by_label(label, exact=True)

    def fill_fields(self, fields):
        for label, value in fields.items():
            self.get_field(label).check() if value is True else self.get_field(label).fill(value)

    def create_account(self, name):
        self.fill_fields({"Your name": name, "Email": f"{name.lower()}@example.org", "Password": PASSWORD})
        self.click_button("Create account")

    def download_file(self, control, directory):
        with self.page.expect_download() as download:
            self.page.get_by_text(control, exact=True).click()
        download.value.save_as(path := directory / download.value.suggested_filename)
        return path

    def get_cell_values(self):
        return [cell.input_value() for cell in self.page.locator("main .editor").first.locator("[data-cell]").all()]

    def paste_text(self, label, text):
        self.get_field(label).evaluate(
            """(input, text) => {
                const clipboardData = new DataTransfer();
                clipboardData.setData("text/plain", text);
                input.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
            }""",
            text,
        )

    def draw_stroke(self, *points):
        """One stroke through points given as shares of the forecast's area, from its top left."""
        self.page.locator(".plot").scroll_into_view_if_needed()
        box = self.page.locator(".plot .forecast-region").bounding_box()
        for n, (x, y) in enumerate(points):
            self.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
            if n == 0:
                self.page.mouse.down()
        self.page.mouse.up()

    def find_accessibility_violations(self):
        """Return axe-core's serious violations on this page, and "too wide" if it scrolls horizontally."""
        violations = Axe().run(self.page).response["violations"]
        serious = [(v["id"], v["nodes"][0]["html"]) for v in violations if v["impact"] in ("serious", "critical")]
        overflows = self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
        return [*serious, "too wide"] if overflows else serious
