"""Compile numeric loops with numba. Import this module late: numba is slow to load."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return an `njit` decorator that releases the GIL, and caches the machine code if the disk allows it."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            kernel = njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # neither the installation nor the home directory is writable
            return njit(nogil=True, **options)(function)
        if cache := getattr(kernel, "_cache", None):
            cache.save_overload = _ignore_os_errors(cache.save_overload)  # numba has no option for a full disk
        return kernel

    return decorate


def _ignore_os_errors(function: Callable[..., None]) -> Callable[..., None]:
    def call(*arguments: Any) -> None:
        with suppress(OSError):
            function(*arguments)

    return call
