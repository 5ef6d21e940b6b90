"""Bearer-token authentication for the API. It ignores cookies, so it needs no CSRF protection."""

from django.contrib.auth.models import AnonymousUser
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse

from forescore.record.chain import compute_digest
from forescore.site.ledger import sql
from forescore.site.models import User
from forescore.site.protection.middleware import Handler, handle_database_error, is_api_request


def authenticate_by_token(get_response: Handler) -> Handler:
    def handle_request(request: HttpRequest) -> HttpResponse:
        if is_api_request(request):
            scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
            try:
                request.user = (scheme.lower() == "bearer" and _find_token_user(secret.strip())) or AnonymousUser()
            except OperationalError as error:
                return handle_database_error(request, error)
        return get_response(request)

    return handle_request


def _find_token_user(secret: str) -> User | None:
    query = "SELECT u.id FROM api_token t JOIN site_user u ON u.id = t.user_id WHERE digest = %s AND is_active"
    row = sql.fetch_one(query, compute_digest(secret))
    return User.from_db("default", ["id"], row) if row else None
