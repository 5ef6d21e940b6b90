"""Limits on requests. docs/deployment.md states the same limits."""

MEGABYTE = 1_000_000

UPLOAD_BYTES = 50 * MEGABYTE
UNPACKED_BYTES = 500 * MEGABYTE
UPLOAD_ROWS = 2_000_000
BODY_BYTES = 10 * MEGABYTE
FORM_FIELDS = 20_000
SUBMISSION_ROWS = 100_000
SUBMISSION_FORECASTS = 1_000

# A body that makes no progress, or is still incomplete, for this long gets status 408.
BODY_IDLE_TIMEOUT_SECONDS = 30
BODY_TIMEOUT_SECONDS = 30 * 60
BUFFERED_BYTES = 2_000 * MEGABYTE  # of all incomplete bodies, in each server process
BODY_ERROR_KEY = "forescore.body_error"  # in the WSGI environ

# Per account, or per address without one; in each server process.
REQUESTS_PER_SECOND = 50
REQUEST_BURST = 1_000

# POST limits by URL name: the scope that is counted, the maximum count, and the window in minutes.
# The tight limit on logins is per account and address, so that a stranger cannot cheaply lock someone out.
ATTEMPTS = {
    "login": [("account at address", 10, 15), ("address", 100, 15), ("account", 200, 60)],
    "password_reset": [("account", 5, 60), ("address", 50, 60)],
    "password_reset_confirm": [("address", 50, 60)],
    "account": [("address", 100, 60)],
    "password_change": [("address", 100, 60)],
    "first_organiser": [("address", 50, 60)],
    "register": [("address", 500, 60)],
    "panel": [("address", 500, 60)],
}


def get_max_request_bytes(content_type: str) -> int:
    """A multipart request may exceed UPLOAD_BYTES by a megabyte, for its other fields."""
    return UPLOAD_BYTES + MEGABYTE if content_type.lower().startswith("multipart/form-data") else BODY_BYTES
