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
    """The reason and text of an Event, apart from the object that it is about."""

    reason: StrEnum
    message: str
    warning: bool = False


class Recorder:
    """A queue of Events to write. When it is full, further Events are only logged."""

    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._backlog: asyncio.Queue[Json] = asyncio.Queue(_BACKLOG)

    def publish(self, event_message: EventMessage, *subjects: Object) -> None:
        """Log the message once, and queue an Event for each subject."""
        about = {subject.resource.kind: subject.name for subject in subjects}
        (log.warning if event_message.warning else log.info)(
            event_message.reason, **about, note=event_message.message
        )
        for subject in subjects:
            if not self._backlog.full():
                self._backlog.put_nowait(self._event(event_message, subject))

    async def deliver(self, event_message: EventMessage, subject: Object) -> None:
        """Write an Event now, or raise. This is for one that must not be lost."""
        event = self._event(event_message, subject)
        await self._client.create(Event.resource.path(event["metadata"]["namespace"]), event)

    async def run(self) -> None:
        """Write queued Events until cancelled. One that fails is logged and dropped."""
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
        """Wait until every queued Event has been written or dropped."""
        await self._backlog.join()

    def _event(self, event_message: EventMessage, subject: Object) -> Json:
        now = format_time(self._clock())
        return {
            "metadata": {
                "name": f"{subject.name[:200].rstrip('.-')}.{time.time_ns():x}",
                # kubectl looks for a cluster-scoped object's Events in the default namespace.
                "namespace": subject.metadata.namespace or "default",
            },
            "involvedObject": {
                **subject.as_owner().dump(),
                "namespace": subject.metadata.namespace,
            },
            "type": "Warning" if event_message.warning else "Normal",
            "reason": event_message.reason,
            "message": event_message.message[:_LONGEST_MESSAGE],
            "source": {"component": keys.APP},
            "reportingComponent": keys.APP,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
