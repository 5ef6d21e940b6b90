"""Download a published file, and verify its SHA-256."""

import hashlib
from http.client import HTTPException
from urllib.request import urlopen

from forescore.errors import InputError

MAX_BYTES = 100 << 20
TIMEOUT = 60  # seconds


def download_file(url: str, sha256: str) -> bytes:
    fix = "Download the files yourself, and give their directory as the source."
    try:
        with urlopen(url, timeout=TIMEOUT) as response:
            content: bytes = response.read(MAX_BYTES)
    except (OSError, HTTPException) as error:
        raise InputError(f"Cannot download {url} ({error}).", fix) from None
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(f"{url} is not the published file: its SHA-256 differs from {sha256}.", fix)
    return content
