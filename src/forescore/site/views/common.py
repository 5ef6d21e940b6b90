"""Helpers that many views share."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header

from forescore.site.access import AccessContext

CSV_TYPE = "text/csv; charset=utf-8"


def render_page(request: HttpRequest, access: AccessContext, template: str, **context: Any) -> HttpResponse:
    return render(request, f"site/{template}.html", {"access": access, "tournament": access.tournament} | context)


def render_form_page(
    request: HttpRequest, form: forms.BaseForm, title: str, button: str, introduction: str
) -> HttpResponse:
    return render(
        request, "site/form_page.html", {"form": form, "title": title, "button": button, "introduction": introduction}
    )


def redirect_with_message(request: HttpRequest, message: str, *target: Any) -> HttpResponse:
    """Queue a success `message`, and redirect to `target`, which defaults to the current URL."""
    messages.success(request, message)
    return redirect(*target or [request.get_full_path()])


def paginate(request: HttpRequest, rows: Any, size: int = 50) -> Page:
    return Paginator(rows, size).get_page(request.GET.get("page"))


def get_search_query(request: HttpRequest) -> str:
    return request.GET.get("q", "").replace("\0", "").strip()


def parse_id(data: Mapping[str, str], name: str) -> int:
    """Return `data[name]` as a row id, or 0, which no row has, if it is missing or invalid."""
    text = data.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 18 else 0


def build_download_response(content: bytes | str, name: str, media_type: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(content, content_type=media_type, headers=headers)
