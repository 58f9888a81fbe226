"""The time limits and retries of the drivers, and their handling of SIGTERM and SIGINT."""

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
    """The pod is being stopped. This is not an Exception, so that no library swallows it."""


def retrying(attempt: Callable[[], T]) -> T:
    """Return the result of `attempt`, which is called up to three times if it raises Unreached."""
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
    """Run `work` in a thread and return its result, or raise TimeoutError after `seconds`.

    A socket's own timeout covers neither a DNS lookup nor a peer that sends very slowly.
    """
    return detached(work).result(seconds)


@contextmanager
def _on_signal(react: Callable[[int], None]) -> Iterator[None]:
    previous_handlers = {
        number: signal.signal(number, lambda number, _: react(number))
        for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


@contextmanager
def stoppable() -> Iterator[None]:
    """Turn a signal in this block into Stopped, so that sessions close and a report is written."""

    def stop(_: int) -> None:
        raise Stopped

    with _on_signal(stop):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back SIGTERM and SIGINT until the end of this block."""
    received: list[int] = []
    try:
        with _on_signal(received.append):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])
