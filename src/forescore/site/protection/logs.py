"""A log formatter that removes secrets from messages and tracebacks."""

import logging
import re

# The part of a path after a route that takes a token; an API token; the credentials in a URL.
_SECRET = re.compile(
    r"(/(?:start|invitation|reset|confirm-email|join|study)/)[^\s'\"]+|(\bfs_)[\w-]{20,}|(://)[^\s/@]+(?=@)"
)


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _SECRET.sub(r"\1\2\3[redacted]", super().format(record))
