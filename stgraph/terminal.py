"""Messages and progress bars, on standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_quiet = ContextVar("quiet", default=False)


@contextmanager
def quiet(silent: bool = True) -> Iterator[None]:
    token = _quiet.set(silent or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


def say(message: str) -> None:
    if not _quiet.get():
        print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


class Bar:
    def __init__(self, shown: tuple[Progress, TaskID] | None) -> None:
        self._shown = shown

    def advance(self, steps: int = 1) -> None:
        if self._shown:
            self._shown[0].advance(self._shown[1], steps)


@contextmanager
def progress_bar(title: str, total: int, done: int = 0) -> Iterator[Bar]:
    """A bar with the time left. It shows on a terminal alone, and goes when it is done."""
    if _quiet.get() or not sys.stderr.isatty():
        yield Bar(None)
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=2) as progress:
        yield Bar((progress, progress.add_task(escape(title), total=total, completed=done)))
