"""Keeping a form's data across a sign-in, for a POST that arrives after the session has expired."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, QueryDict

SESSION_KEY = "unsent form"
MAX_STORED_LENGTH = 100_000  # characters; anonymous requests must not store more, and the browser has a draft too


def store_unsent_post(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Decorate `view`, outside its access check, so that `pop_unsent_post` has the data after the sign-in."""

    @wraps(view)
    def handle_request(request: HttpRequest, **arguments: Any) -> HttpResponse:
        if request.method != "POST" or request.user.is_authenticated:
            return view(request, **arguments)
        if request.POST.get("action") in ("submit", "confirm"):
            query = request.POST.urlencode()
            if len(query) <= MAX_STORED_LENGTH:
                request.session[SESSION_KEY] = [request.path, query]
        messages.warning(request, "Your sign-in has expired, so nothing was submitted yet. Sign in to continue.")
        return redirect_to_login(request.get_full_path())

    return handle_request


def pop_unsent_post(request: HttpRequest) -> QueryDict | None:
    """Return the data that was posted to this page before the sign-in, once."""
    path, query = request.session.get(SESSION_KEY, (None, ""))
    if request.method != "GET" or path != request.path:
        return None
    del request.session[SESSION_KEY]
    messages.warning(request, "What you typed is below. It has not been submitted yet: check it, and submit again.")
    return QueryDict(query)
