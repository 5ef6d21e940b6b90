"""The API object, with its authentication, parser and error handlers."""

from collections.abc import Iterable
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic_core import from_json

from forescore.errors import InputError, Problem
from forescore.site.api import schemas
from forescore.site.services.submissions import StateError

MAX_LISTED_PROBLEMS = 100
ERROR_RESPONSES = {frozenset({400, 401, 403, 404, 409, 413, 422, 429, 503}): schemas.Refusal}


class BearerAuthentication(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Any:
        return request.user.is_authenticated and request.user


class StrictJsonParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        # Unlike the standard parser, this one bounds nesting and refuses broken Unicode.
        return from_json(request.body)


class KeyReusedError(InputError):
    """An idempotency key was reused with a different request."""


api = NinjaAPI(
    title="Forescore",
    version="1",
    description="Read questions and history, submit forecasts, and fetch receipts and standings. "
    "Make a token under Account, API tokens.",
    urls_namespace="api",
    auth=BearerAuthentication(),
    parser=StrictJsonParser(),
    docs=Swagger(settings={"validatorUrl": None}),
)


def build_problem_response(status: int, problems: Iterable[Problem]) -> HttpResponse:
    listed = [{"what": p.what, "fix": p.fix, "question": p.file, "place": p.column} for p in problems]
    if (omitted_count := len(listed) - MAX_LISTED_PROBLEMS) > 0:
        listed[MAX_LISTED_PROBLEMS:] = [{"what": f"There are {omitted_count:,} more problems.", "fix": ""}]
    return JsonResponse({"problems": listed}, status=status)


@api.exception_handler(InputError)
def _handle_input_error(request: HttpRequest, error: InputError) -> HttpResponse:
    return build_problem_response(409 if isinstance(error, StateError | KeyReusedError) else 422, error.problems)


@api.exception_handler(ValidationError)
def _handle_validation_error(request: HttpRequest, error: ValidationError) -> HttpResponse:
    def format_location(details: dict) -> str:
        # A body's path starts with the name of the view's argument, which the caller never sees.
        return ".".join(map(str, details["loc"][2 if details["loc"][0] == "body" else 1 :])) or "body"

    problems = (Problem(f"{details['msg']}.", column=format_location(details)) for details in error.errors)
    return build_problem_response(422, problems)


@api.exception_handler(HttpError)
def _handle_parse_error(request: HttpRequest, error: HttpError) -> HttpResponse:
    return build_problem_response(
        error.status_code, [Problem(f"The body is not JSON ({error.__cause__}).", "Send it as UTF-8.")]
    )


@api.exception_handler(AuthenticationError)
def _handle_authentication_error(request: HttpRequest, error: Exception) -> HttpResponse:
    fix = "Make one under Account, API tokens, and send it as `Authorization: Bearer TOKEN`."
    response = build_problem_response(401, [Problem("The token is missing, wrong or revoked.", fix)])
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(PermissionDenied)
def _handle_permission_denied(request: HttpRequest, error: Exception) -> HttpResponse:
    return build_problem_response(403, [Problem(str(error))])


@api.exception_handler(Http404)
def _handle_not_found(request: HttpRequest, error: Exception) -> HttpResponse:
    return build_problem_response(
        404, [Problem("This resource does not exist, or your account has no access to it.", "Check the URL.")]
    )
