"""Leader election on a Lease.

No clock is compared with another host's. A candidate waits until it has seen the Lease unchanged
for its whole duration. The leader stops once two thirds of that have passed since it *began* its
last good renewal, so the two do not overlap. Only a process that starts just after someone has
deleted the Lease cannot know of a leader, until that one next tries to renew.
"""

import asyncio
import math
import socket
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from autoscaler.api.config import LeaderElection
from autoscaler.api.meta import Json, Resource
from autoscaler.api.scalars import format_micro_time
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError, ConflictError, NotFoundError
from autoscaler.runtime.log import Logger

log = Logger("leader")

LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases")


class Elector:
    """One replica's part in the election: it competes for the Lease, and renews it."""

    def __init__(self, client: Client, namespace: str, settings: LeaderElection) -> None:
        self._client = client
        self._namespace = namespace
        self._name = settings.lease_name
        self._path = LEASES.path(namespace, self._name)
        self._seconds = math.ceil(settings.lease_duration.total_seconds())
        self._pause = self._seconds / 7
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._leads_until = 0.0
        self._observed: tuple[str, float] = ("", 0)
        self._written_version = ""
        self._last_error = ""

    def leading(self) -> bool:
        return time.monotonic() < self._leads_until

    async def run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `work` whenever we lead, and cancel it whenever we no longer can."""
        try:
            while True:
                while not await self._try_to_lead():
                    await asyncio.sleep(self._pause)
                log.info("leading", identity=self._identity)
                async with asyncio.TaskGroup() as tasks:
                    working = tasks.create_task(work())
                    await self._keep_leading()
                    working.cancel()
                log.warning("no longer leading: the Lease could not be renewed")
        finally:
            await self._step_down()

    async def _keep_leading(self) -> None:
        """Renew the Lease, and return as soon as our time as the leader has run out."""
        with suppress(TimeoutError):
            while self.leading():
                async with asyncio.timeout(self._leads_until - time.monotonic()):
                    await asyncio.sleep(self._pause)
                    await self._try_to_lead()

    async def _try_to_lead(self) -> bool:
        """Try once to take or renew the Lease, and return whether we lead."""
        began = time.monotonic()
        try:
            won = await self._write_lease()
        except ApiError as error:
            if not isinstance(error, ConflictError) and self._last_error != str(error):
                self._last_error = str(error)
                log.warning("cannot write the Lease", cause=self._last_error)
            return False
        self._last_error = ""
        self._leads_until = began + self._seconds * 2 / 3 if won else 0
        return self.leading()

    async def _write_lease(self) -> bool:
        """Create, renew or take over the Lease. Return False if another replica holds it."""
        now = format_micro_time(datetime.now(UTC))
        spec: Json = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": self._seconds,
            "renewTime": now,
        }
        if self.leading() and self._written_version:
            # Renewing is most of what an idle operator does, so the read before it is skipped.
            with suppress(ConflictError, NotFoundError):
                return await self._renew(self._written_version, spec)
        try:
            lease = await self._client.get(self._path)
        except NotFoundError:
            # The holder of a deleted Lease keeps leading until its time is up.
            if self._observed[0] and not (
                self.leading() or self._observe("deleted") >= self._seconds
            ):
                return False
            body = {"metadata": {"name": self._name}, "spec": {**spec, "acquireTime": now}}
            await self._client.create(LEASES.path(self._namespace), body)
            return True

        current, version = lease["spec"], lease["metadata"]["resourceVersion"]
        expired = self._observe(version) >= current.get("leaseDurationSeconds", 0)
        if (holder := current.get("holderIdentity")) != self._identity:
            if holder and not expired:
                return False
            spec |= {"acquireTime": now, "leaseTransitions": current.get("leaseTransitions", 0) + 1}
        return await self._renew(version, spec)

    async def _renew(self, version: str, spec: Json) -> bool:
        patch = {"metadata": {"resourceVersion": version}, "spec": spec}
        lease = await self._client.patch(self._path, patch)
        self._written_version = lease["metadata"]["resourceVersion"]
        return True

    def _observe(self, version: str) -> float:
        """Note that the Lease has this version, and return the seconds since we first saw that."""
        if self._observed[0] != version:
            self._observed = (version, time.monotonic())
        return time.monotonic() - self._observed[1]

    async def _step_down(self) -> None:
        """Release the Lease, so that the next leader need not wait for it to expire."""
        if not self.leading():
            return
        self._leads_until = 0
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                lease = await self._client.get(self._path)
                if lease["spec"].get("holderIdentity") == self._identity:
                    version = {"resourceVersion": lease["metadata"]["resourceVersion"]}
                    patch = {"metadata": version, "spec": {"holderIdentity": None}}
                    await self._client.patch(self._path, patch)
