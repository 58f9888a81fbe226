"""The poll loop and its watchdog. The source runs in threads, so it cannot stop the watchdog."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from autoscaler.api.monitor import Polling
from autoscaler.gpuhealth.monitor.evaluator import Evaluator
from autoscaler.gpuhealth.monitor.source import Source, SourceError
from autoscaler.runtime.log import Logger
from autoscaler.threads import detached

log = Logger("gpu-monitor")

T = TypeVar("T")

_GLANCE_SECONDS = 0.1
_CLOSE_SECONDS = 5


class Poller:
    def __init__(
        self,
        source: Source,
        judge: Evaluator,
        settings: Polling,
        changed: Callable[[], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._source = source
        self._judge = judge
        self._settings = settings
        self._changed = changed
        self._clock = clock
        self._connected = self._in_call = False
        self._last_sign = clock()

    @property
    def problem(self) -> str | None:
        """A poll that fails is a sign of life. Only one that does not end is not."""
        age = self._clock() - self._last_sign
        return (
            f"the poll loop has stood for {age:.0f}s" if age > self._settings.stale_after else None
        )

    async def run(self) -> None:
        while True:
            await self.cycle()
            await asyncio.sleep(self._settings.poll_interval_seconds)

    async def cycle(self) -> None:
        # The pause does not count, or a long one would have us restarted before the deadline.
        self._last_sign = self._clock()
        try:
            if not self._connected:
                await self._watched("connection attempt", self._source.connect)
                self._connected = True
            self._judge.observe(await self._watched("health check", self._source.read))
        except SourceError as error:
            self._judge.fail(str(error))
            log.warning("poll failed", cause=str(error), in_a_row=self._judge.failures)
            # Before the clean-up, which may hang on a dead connection.
            self._changed()
            self._connected = False
            await self._watched("clean-up", self._source.close)
        else:
            log.debug("polled", findings=list(map(str, self._judge.findings)))
            self._changed()
        self._last_sign = self._clock()

    async def close(self) -> None:
        """Unwatched: a slow end says nothing about the node."""
        if not self._in_call:
            with suppress(TimeoutError):
                closing = asyncio.wrap_future(detached(self._source.close))
                await asyncio.wait_for(closing, _CLOSE_SECONDS)

    async def _watched(self, operation: str, call: Callable[[], T]) -> T:
        began, deadline = self._clock(), self._settings.deadline
        self._in_call = True
        running = asyncio.wrap_future(detached(call))
        while deadline and not running.done():
            if self._clock() - began > deadline:
                log.warning("a call does not return", operation=operation, seconds=deadline)
                self._judge.overdue(operation)
                self._changed()
                break
            await asyncio.wait([running], timeout=_GLANCE_SECONDS)
        await asyncio.wait([running])
        self._in_call = False
        return running.result()
