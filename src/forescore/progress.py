"""Show the progress of long work on standard error."""

import sys
from collections.abc import Iterable, Iterator, Sized
from contextlib import closing
from threading import Lock
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")
DISPLAY_DELAY = 1.0  # seconds; faster work shows no bar
_terminal_lock = Lock()  # held while a bar is shown, so that nested work shows one bar


class ProgressBar:
    """A bar that appears on a terminal after `DISPLAY_DELAY`, and disappears when it is closed."""

    def __init__(self, description: str, total: int | None) -> None:
        self._description = description
        self._total = total
        self._display_time = monotonic() + DISPLAY_DELAY if sys.stderr and sys.stderr.isatty() else float("inf")
        self._display: Progress | None = None

    def update(self, completed: int) -> None:
        if self._display is not None:
            self._display.update(self._display.task_ids[0], completed=completed)
        elif monotonic() > self._display_time and _terminal_lock.acquire(blocking=False):
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            self._display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._display.add_task(escape(self._description), total=self._total, completed=completed)
            self._display.start()

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None
            _terminal_lock.release()


def track_progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, and advance a `ProgressBar` after each."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    with closing(ProgressBar(description, total)) as bar:
        for completed, item in enumerate(items, start=1):
            yield item
            bar.update(completed)
