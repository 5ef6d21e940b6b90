"""The ASGI application in front of Django. It buffers each request body, timestamps it, and queues it for a thread.

Bodies are read on the event loop, so a stalled upload occupies no thread, and a request is timestamped when it
arrives rather than when a thread becomes free.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from contextvars import copy_context
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from asgiref.wsgi import WsgiToAsgiInstance

from forescore.site.ledger import clock
from forescore.site.protection import limits

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# Each queue has threads of its own, so that a backlog in one delays no other.
THREAD_COUNTS = {"forecasts": 4, "pages": 8, "health": 1}
MAX_IN_MEMORY_BYTES = limits.MEGABYTE
_FORECAST_PATH = re.compile(r"/api/v1/tournaments/|/t/[^/]+/(?!organise/)")


class Gateway:
    def __init__(self, wsgi_application: Callable) -> None:
        self.wsgi_application = wsgi_application
        self.executors = {name: ThreadPoolExecutor(count, name) for name, count in THREAD_COUNTS.items()}
        self.buffered_bytes = 0

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        # Shielded, so that a request that has arrived is processed even if its client disconnects.
        await asyncio.shield(self._handle_request(scope, receive, send))

    async def _handle_request(self, scope: Message, receive: Receive, send: Send) -> None:
        queue = select_queue(scope["method"], scope["path"])
        with SpooledTemporaryFile(MAX_IN_MEMORY_BYTES) as body:
            environ = _build_environ(scope, body)
            try:
                await self._buffer_body(receive, body, environ)
            except ConnectionAbortedError:
                return
            with clock.track_arrival() if queue == "forecasts" else nullcontext():
                start, content, stream = await self._run_in_thread(queue, self._call_application, environ)
        await send(start)
        if stream is not None:
            try:
                chunks = iter(stream)
                while (chunk := await self._run_in_thread("pages", next, chunks, None)) is not None:
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            finally:
                await self._run_in_thread("pages", stream.close)
        await send({"type": "http.response.body", "body": content})

    async def _buffer_body(self, receive: Receive, body: IO[bytes], environ: dict[str, Any]) -> None:
        """Write the body to `body`. If that fails, name the failure in `environ`, and the middleware answers."""
        declared_length = environ.get("CONTENT_LENGTH", "")
        max_bytes, size = limits.get_max_request_bytes(environ.get("CONTENT_TYPE", "")), 0
        if declared_length.isdecimal() and int(declared_length) > max_bytes:
            return
        try:
            async with asyncio.timeout(limits.BODY_TIMEOUT_SECONDS):
                message: Message = {"more_body": True}
                while message.get("more_body") and size <= max_bytes:
                    async with asyncio.timeout(limits.BODY_IDLE_TIMEOUT_SECONDS):
                        message = await receive()
                    if message["type"] != "http.request":
                        raise ConnectionAbortedError
                    chunk = message.get("body", b"")
                    size, self.buffered_bytes = size + len(chunk), self.buffered_bytes + len(chunk)
                    if size > MAX_IN_MEMORY_BYTES and self.buffered_bytes > limits.BUFFERED_BYTES:
                        raise OSError("too many bodies are being buffered")
                    body.write(chunk)
            if declared_length.isdecimal() and size < int(declared_length):
                raise ConnectionAbortedError
        except ConnectionAbortedError:
            raise
        except TimeoutError:
            environ[limits.BODY_ERROR_KEY] = "timeout"
        except OSError:
            environ[limits.BODY_ERROR_KEY] = "capacity"
        finally:
            self.buffered_bytes -= size
        body.seek(0)
        environ["CONTENT_LENGTH"] = str(size)  # a chunked request declares none, and Django would read nothing

    def _run_in_thread(self, queue: str, function: Callable, *arguments: Any) -> Awaitable:
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(self.executors[queue], copy_context().run, function, *arguments)

    def _call_application(self, environ: dict[str, Any]) -> tuple[Message, bytes, Any]:
        """Return the ASGI start message, the content, and the response itself if it is still to be streamed."""
        start: Message = {"type": "http.response.start"}

        def start_response(status: str, headers: list[tuple[str, str]]) -> None:
            start["status"] = int(status[:3])
            start["headers"] = [(name.encode(), value.strip().encode("latin-1")) for name, value in headers]

        response = self.wsgi_application(environ, start_response)
        if response.streaming and not getattr(response, "file_to_stream", None):
            return start, b"", response
        with closing(response):
            return start, b"".join(response), None


def select_queue(method: str, path: str) -> str:
    if path == "/health":
        return "health"
    return "forecasts" if method == "POST" and _FORECAST_PATH.match(path) else "pages"


def _build_environ(scope: Message, body: IO[bytes]) -> dict[str, Any]:
    # In WSGI, X_Forwarded_For would be merged with the proxy's X-Forwarded-For.
    headers = [(name, value) for name, value in scope["headers"] if b"_" not in name]
    adapter = WsgiToAsgiInstance(None, duplicate_header_limit=None)
    adapter.scope = scope | {"headers": headers, "query_string": b""}
    return adapter.build_environ(adapter.scope, body) | {"QUERY_STRING": scope["query_string"].decode("latin-1")}
