"""Helpers that use the organiser's forms as a browser does."""

import html
from html.parser import HTMLParser

from django.utils import timezone

DEADLINE = f"{timezone.now().year + 1}-01-15T12:00"


class FormParser(HTMLParser):
    """Collects the values that each form of a page would submit, and the actions of its buttons."""

    def __init__(self):
        super().__init__()
        self.forms, self.open_tag, self.field_name = [], None, None

    def handle_starttag(self, tag, attribute_pairs):
        attributes = dict(attribute_pairs)
        self.open_tag = tag
        if tag == "form":
            self.forms.append((set(), {}))
        if not self.forms or "disabled" in attributes:
            return
        actions, values = self.forms[-1]
        self.field_name = attributes.get("name", self.field_name)
        is_checkable = attributes.get("type") in ("checkbox", "radio")
        if tag == "button":
            actions.add(attributes.get("value", ""))
        elif tag == "input" and "name" in attributes and (not is_checkable or "checked" in attributes):
            values.setdefault(self.field_name, []).append(attributes.get("value", "on" if is_checkable else ""))
        elif tag == "option" and ("selected" in attributes or self.field_name not in values):
            values[self.field_name] = [attributes["value"]]

    def handle_data(self, data):
        if self.open_tag == "textarea":
            self.forms[-1][1][self.field_name] = [data.removeprefix("\n")]

    def handle_endtag(self, tag):
        self.open_tag = None


def get_form_values(page, action):
    """Return what the last form of `page` with the button `action` would submit."""
    parser = FormParser()
    parser.feed(page.text)
    return next(values for actions, values in reversed(parser.forms) if action in actions) | {"action": action}


def submit_form(page, action, url=None, **changes):
    """Edit a form of the response `page`, press its button `action`, and follow redirects."""
    url = url or page.wsgi_request.get_full_path()
    return page.client.post(url, get_form_values(page, action) | changes, follow=True)


def get_page(site, name, *arguments, query=""):
    return site.organiser_client.get(site.get_url(name, *arguments) + query)


def get_text(page):
    """Return the page's HTML with entities decoded and white space collapsed."""
    return " ".join(html.unescape(page.text).split())


def get_subjects(team):
    return list(team.notices.order_by("id").values_list("subject", flat=True))
