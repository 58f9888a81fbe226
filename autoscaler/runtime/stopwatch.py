"""Measures waits on this process's monotonic clock, so that no other clock can shorten one.

A stored time may come from another host, or from before a step of our own clock. It therefore only
tells one happening from the next, and the wait runs from when this process first saw it. After a
restart a wait begins again: it may last longer than it was meant to, but never less long.
"""

import time
from collections.abc import Hashable
from datetime import datetime, timedelta

from autoscaler.runtime.clock import Clock

_SMALLEST_STEP = timedelta(seconds=1)


class Stopwatch:
    """Remembers when this process first saw things, for any number of owners, such as slots."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._origin = self._read_origin()
        self._first_seen: dict[Hashable, dict[str, tuple[Hashable, float]]] = {}

    def _read_origin(self) -> datetime:
        return self._clock() - timedelta(seconds=time.monotonic())

    def moment(self, monotonic: float) -> datetime:
        """Return a monotonic time as the wall clock would have shown it, had it been set as now.

        The answer changes only when the wall clock steps, so a message that quotes it is steady.
        """
        if abs((origin := self._read_origin()) - self._origin) >= _SMALLEST_STEP:
            self._origin = origin
        return self._origin + timedelta(seconds=monotonic)

    def since(self, owner: Hashable, wait: str, happening: Hashable) -> datetime:
        """Return when `happening` was first seen. Another one starts this wait of `owner` anew."""
        waits = self._first_seen.setdefault(owner, {})
        if wait not in waits or waits[wait][0] != happening:
            waits[wait] = (happening, time.monotonic())
        return self.moment(waits[wait][1])

    def forget(self, owner: Hashable, wait: str | None = None) -> None:
        """Drop one wait of the owner's, or all of them."""
        if wait is None:
            self._first_seen.pop(owner, None)
        else:
            self._first_seen.get(owner, {}).pop(wait, None)
