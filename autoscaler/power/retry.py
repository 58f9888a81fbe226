"""How long a driver keeps trying, and how it stops."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from autoscaler.power import Unreached
from autoscaler.threads import detached

T = TypeVar("T")

CONNECT_TIMEOUT = 5.0
# No exchange outlasts this, and none is retried after RETRY_WINDOW: 30 seconds in all.
EXCHANGE_TIMEOUT = 20.0
RETRY_WINDOW = 10.0
RETRY_PAUSES = (1.0, 2.0)


class Stopped(BaseException):
    """The pod is being stopped. Not an Exception, so that no library swallows it."""


def retrying(attempt: Callable[[], T]) -> T:
    last_start = time.monotonic() + RETRY_WINDOW
    for pause in RETRY_PAUSES:
        try:
            return attempt()
        except Unreached:
            if time.monotonic() + pause > last_start:
                raise
        time.sleep(pause)
    return attempt()


def within(seconds: float, work: Callable[[], T]) -> T:
    """The result, or TimeoutError. A socket's timeout misses DNS, and a peer that trickles."""
    return detached(work).result(seconds)


@contextmanager
def _on_signal(react: Callable[[int], None]) -> Iterator[None]:
    before = {
        number: signal.signal(number, lambda number, _: react(number))
        for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def stoppable() -> Iterator[None]:
    """A signal raises Stopped, so that sessions are closed and the report is written."""

    def stop(_: int) -> None:
        raise Stopped

    with _on_signal(stop):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal waits until the end of the block."""
    held: list[int] = []
    try:
        with _on_signal(held.append):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])
