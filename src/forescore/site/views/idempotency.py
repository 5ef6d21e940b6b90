"""Process a form submission once, however often the browser sends it.

Each rendering of a page has its own masked CSRF token, so two POSTs with equal bodies come from one rendering. A POST
that equals the user's previous POST gets that POST's response, and the view does not run again.
"""

import json
import time
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from hashlib import file_digest, sha256
from typing import Any

from cryptography.fernet import Fernet
from django.contrib import messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.crypto import salted_hmac

from forescore.site.models import LastPost

View = Callable[..., HttpResponse]
REPLAY_WINDOW = timedelta(minutes=10)
WAIT_TIMEOUT_SECONDS = 20
POLL_INTERVAL_SECONDS = 0.1
MAX_STORED_BYTES = 200_000


def make_post_idempotent(view: View) -> View:
    """Decorate a view, outside its access guard. It adds two short write transactions to each POST."""

    @wraps(view)
    def handle_request(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not (request.POST.get("csrfmiddlewaretoken") and request.user.is_authenticated):
            return view(request, *args, **kwargs)
        key = _derive_key(request)
        # The response may show a secret, such as an invitation link. The database holds only a hash of the key.
        digest, cipher = sha256(key).hexdigest(), Fernet(urlsafe_b64encode(key))
        post = LastPost.objects.filter(user=request.user, digest=digest)
        deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
        while not _claim_post(request, post, digest):
            if stored := post.values_list("response", flat=True).first():
                return _restore_response(request, json.loads(cipher.decrypt(stored)))
            if time.monotonic() > deadline:
                return render(request, "site/still_running.html", status=202)
            time.sleep(POLL_INTERVAL_SECONDS)
        try:
            response = view(request, *args, **kwargs)
        except BaseException:
            post.delete()
            raise
        if response.streaming or len(response.content) > MAX_STORED_BYTES:
            post.delete()
        else:
            post.update(response=cipher.encrypt(_serialize_response(request, response)).decode())
        return response

    return handle_request


def _derive_key(request: HttpRequest) -> bytes:
    """Return 32 bytes that depend on the secret key, the URL, the fields and the uploaded files."""
    file_digests = []
    for name, file in sorted(request.FILES.items()):
        file_digests.append((name, file_digest(file.file, "sha256").hexdigest()))
        file.seek(0)
    content = json.dumps([request.get_full_path(), sorted(request.POST.lists()), file_digests])
    return salted_hmac("forescore.post", content, algorithm="sha256").digest()


def _claim_post(request: HttpRequest, post: QuerySet, digest: str) -> bool:
    """Store `digest` as the user's latest POST. Return False if it already is, within `REPLAY_WINDOW`."""
    now = timezone.now()
    recent_post = post.filter(received_at__gt=now - REPLAY_WINDOW)
    if recent_post.exists():  # without the write lock, which the first request may be holding
        return False
    with transaction.atomic():
        LastPost.objects.select_for_update().get_or_create(user=request.user, defaults={"received_at": now})
        if recent_post.exists():
            return False
        LastPost.objects.filter(user=request.user).update(digest=digest, received_at=now, response="")
    return True


def _serialize_response(request: HttpRequest, response: HttpResponse) -> bytes:
    # The browser discards the first response, and with it the cookie that holds a redirect's messages.
    queued = []
    if response.has_header("Location"):
        queued = [(message.level, str(message)) for message in messages.get_messages(request)]
        for level, text in queued:
            messages.add_message(request, level, text)
    state = {"status": response.status_code, "headers": dict(response.headers), "messages": queued}
    return json.dumps(state | {"content": b64encode(response.content).decode()}).encode()


def _restore_response(request: HttpRequest, state: dict[str, Any]) -> HttpResponse:
    if state["messages"]:
        list(messages.get_messages(request))  # discard the copies in the first response's cookie, if it arrived
    for level, text in state["messages"]:
        messages.add_message(request, level, text)
    return HttpResponse(b64decode(state["content"]), status=state["status"], headers=state["headers"])
