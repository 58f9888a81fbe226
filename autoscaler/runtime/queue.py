"""A work queue of keys. One key is never worked on twice at once."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import timedelta

from autoscaler.kube.errors import ApiError, ConflictError, NotFoundError
from autoscaler.runtime import metrics
from autoscaler.runtime.backoff import backoff
from autoscaler.runtime.log import Logger
from autoscaler.tuning import take_turn

Reconciler = Callable[[str], Awaitable[timedelta | None]]
"""A reconciler takes a key, and returns the delay until its next reconcile, or None."""


class WorkQueue:
    """Reconciles each key that is added, and retries a failed one with back-off."""

    def __init__(self, name: str, reconcile: Reconciler, workers: int, gather: float = 0) -> None:
        """A key waits for `gather` seconds, so that one costly reconcile covers many changes."""
        self._gather = gather
        self._name = name
        self._log = Logger(name)
        self._reconcile = reconcile
        self._workers = workers
        self._ready: asyncio.Queue[str] = asyncio.Queue()
        self._dirty: set[str] = set()
        self._active: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: Counter[str] = Counter()
        for result in ("success", "conflict", "error"):
            metrics.RECONCILES.labels(name, result)

    def add(self, key: str) -> None:
        """Ask for a reconcile of the key. If one is running, another follows it."""
        if key and key not in self._dirty:
            self._dirty.add(key)
            if key not in self._active:
                self._enqueue(key)

    def _enqueue(self, key: str) -> None:
        if self._gather:
            asyncio.get_running_loop().call_later(self._gather, self._ready.put_nowait, key)
        else:
            self._ready.put_nowait(key)

    async def run(self) -> None:
        """Run the workers until cancelled. The queue may be run again afterwards."""
        try:
            # Keys also pile up on a replica that does not lead, so only a running queue reports.
            with metrics.QUEUE_DEPTH.reading(self._name, lambda: len(self._dirty)):
                async with asyncio.TaskGroup() as workers:
                    for _ in range(self._workers):
                        workers.create_task(self._work())
        finally:
            for timer in self._timers.values():
                timer.cancel()
            # Whatever was cut short or waiting is due when the queue runs again.
            unfinished = self._active | self._dirty | self._timers.keys()
            self._ready, self._dirty, self._active, self._timers = asyncio.Queue(), set(), set(), {}
            for key in unfinished:
                self.add(key)

    async def _work(self) -> None:
        while True:
            key = await self._ready.get()
            await take_turn()
            self._dirty.remove(key)
            self._active.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            delay, failed = await self._attempt(key)
            self._active.remove(key)
            # A reconcile that writes and then fails would otherwise requeue itself at once.
            if failed:
                self._dirty.discard(key)
            if key in self._dirty:
                self._enqueue(key)
            elif delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)

    async def _attempt(self, key: str) -> tuple[float | None, bool]:
        """Reconcile once. Return the seconds until the next time, and whether this one failed.

        A conflict is no failure, so the next change to the key may cut its back-off short.
        """
        try:
            requeue_after = await self._reconcile(key)
        except (ConflictError, NotFoundError) as error:
            result = "conflict"
            self._log.debug("the cache was behind", key=key, cause=str(error))
        except ApiError as error:
            result = "error"
            self._log.warning("pass failed, will retry", key=key, cause=str(error))
        except Exception:
            result = "error"
            self._log.exception("pass failed, will retry", key=key)
        else:
            metrics.RECONCILES.labels(self._name, "success").inc()
            del self._failures[key]
            return None if requeue_after is None else requeue_after.total_seconds(), False
        metrics.RECONCILES.labels(self._name, result).inc()
        self._failures[key] += 1
        return backoff(self._failures[key], first=0.05, longest=30), result == "error"
