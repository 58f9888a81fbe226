"""Writes Kubernetes Events in the background, so that reporting never delays acting."""

import asyncio
import time
from dataclasses import dataclass
from enum import StrEnum

from autoscaler.api import keys
from autoscaler.api.core import Event
from autoscaler.api.meta import Json, Object
from autoscaler.api.scalars import format_time
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError
from autoscaler.runtime.clock import Clock
from autoscaler.runtime.log import Logger

log = Logger("events")

_BACKLOG = 4096
_LONGEST_MESSAGE = 1024


@dataclass(frozen=True)
class EventMessage:
    reason: StrEnum
    message: str
    warning: bool = False


class Recorder:
    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._backlog: asyncio.Queue[Json] = asyncio.Queue(_BACKLOG)

    def publish(self, notice: EventMessage, *subjects: Object) -> None:
        """Log the notice once, and put an Event on each subject."""
        about = {subject.resource.kind: subject.name for subject in subjects}
        (log.warning if notice.warning else log.info)(notice.reason, **about, note=notice.message)
        for subject in subjects:
            if not self._backlog.full():
                self._backlog.put_nowait(self._event(notice, subject))

    async def deliver(self, notice: EventMessage, subject: Object) -> None:
        """For an Event that must not be lost: write it now, or raise."""
        event = self._event(notice, subject)
        await self._client.create(Event.resource.path(event["metadata"]["namespace"]), event)

    async def run(self) -> None:
        while True:
            event = await self._backlog.get()
            try:
                await self._client.create(
                    Event.resource.path(event["metadata"]["namespace"]), event
                )
            except ApiError as error:
                log.warning("cannot write an Event", reason=event["reason"], cause=str(error))
            self._backlog.task_done()

    async def flush(self) -> None:
        await self._backlog.join()

    def _event(self, notice: EventMessage, subject: Object) -> Json:
        now = format_time(self._clock())
        return {
            "metadata": {
                "name": f"{subject.name[:200].rstrip('.-')}.{time.time_ns():x}",
                # Where kubectl looks, which for an object of no namespace is the default one.
                "namespace": subject.metadata.namespace or "default",
            },
            "involvedObject": {
                **subject.as_owner().dump(),
                "namespace": subject.metadata.namespace,
            },
            "type": "Warning" if notice.warning else "Normal",
            "reason": notice.reason,
            "message": notice.message[:_LONGEST_MESSAGE],
            "source": {"component": keys.APP},
            "reportingComponent": keys.APP,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
