"""Turning SIGTERM and Ctrl-C into a request to stop at the end of a step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Stopped(SystemExit):
    """A signal ended the run, after its state was saved. The exit status is 128 + the signal."""


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list that receives the signal's number. A second Ctrl-C acts at once."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)

    previous = {number: signal.signal(number, note) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
