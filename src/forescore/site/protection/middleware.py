"""Middleware for every request: security headers, size limits and rate limits."""

import logging
import math
from collections.abc import Callable
from typing import Any

from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from forescore.site.protection import limits, throttles

Handler = Callable[[HttpRequest], HttpResponse]
CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
BODY_ERRORS = {
    "timeout": (408, "The request did not arrive in full, and nothing was saved.", "Check your connection, and retry."),
    "capacity": (503, "The site has no room for this upload just now.", "Try again shortly."),
}
logger = logging.getLogger(__name__)


def is_api_request(request: HttpRequest) -> bool:
    return request.path.startswith("/api/v1/")


def build_error_response(request: HttpRequest, status: int, what: str, fix: str) -> HttpResponse:
    """Return JSON for the API, and otherwise a plain page. Neither uses the database."""
    if is_api_request(request):
        return JsonResponse({"problems": [{"what": what, "fix": fix}]}, status=status)
    return HttpResponse(render_to_string("protection/error.html", {"what": what, "fix": fix}), status=status)


def handle_database_error(request: HttpRequest, error: Exception) -> HttpResponse:
    logger.error("The database failed: %s", error)
    what = "The site cannot use its database just now, so there is no receipt."
    return build_error_response(request, 503, what, "Try again shortly. If it lasts, tell the site's administrator.")


def add_security_headers(get_response: Handler) -> Handler:
    def handle_request(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", CONTENT_POLICY)
        # No shared cache may store a page: it can hold a sealed forecast.
        response.headers.setdefault("Cache-Control", "private, no-cache")
        return response

    return handle_request


def reject_invalid_requests(get_response: Handler) -> Handler:
    """Reject a request whose body is too large or incomplete, or whose URL holds a null, before it is parsed."""

    def handle_request(request: HttpRequest) -> HttpResponse:
        if body_error := request.META.get(limits.BODY_ERROR_KEY):
            return build_error_response(request, *BODY_ERRORS[body_error])
        max_bytes, length = limits.get_max_request_bytes(request.content_type), request.META.get("CONTENT_LENGTH", "")
        if length.isdecimal() and int(length) > max_bytes:
            megabytes = min(max_bytes, limits.UPLOAD_BYTES) // limits.MEGABYTE
            what = f"That is more than the {megabytes} MB that the site takes at once."
            return build_error_response(request, 413, what, "Send it in parts.")
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return build_error_response(request, 400, "The address holds a null character.", "Take it out.")
        return get_response(request)

    return handle_request


class RateLimitMiddleware:
    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response
        self.rate_limiter = throttles.RateLimiter()

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self.get_response(request)
        if (attempt_ids := getattr(request, "login_attempt_ids", None)) and response.status_code == 302:
            throttles.delete_attempts(attempt_ids)
        return response

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        url_name = request.resolver_match.url_name
        try:
            user = request.user
            caller = f"account {user.id}" if user.is_authenticated else throttles.get_client_address(request)
            self.rate_limiter.acquire_token(caller)
            if request.method not in ("GET", "HEAD", "OPTIONS") and url_name in limits.ATTEMPTS:
                attempt_ids = throttles.record_attempt(request, url_name)
                request.login_attempt_ids = attempt_ids if url_name == "login" else None
        except throttles.RateLimitError as error:
            seconds = math.ceil(error.retry_after_seconds)
            delay = f"{math.ceil(seconds / 60)} minutes" if seconds > 60 else "a minute"
            response = build_error_response(request, 429, "There were too many requests.", f"Try again in {delay}.")
            response["Retry-After"] = seconds
            return response
        except OperationalError as error:
            return handle_database_error(request, error)
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return handle_database_error(request, error) if isinstance(error, OperationalError) else None
