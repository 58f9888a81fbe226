"""A simulated machine's ResourceSlices: what its DRA drivers publish, and its kubelet removes."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace

from autoscaler.api.core import Node
from autoscaler.api.dra import ResourceSlice
from autoscaler.api.meta import Json
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError
from autoscaler.state.dra_cache import served_version

# How long slices outlive their driver. A real kubelet gives it 30s.
_GRACE_SECONDS = 3
_LOOK_SECONDS = 0.2


@dataclass
class Driver:
    """It has one pool, named after the node. A change is published as a new generation."""

    name: str
    devices: list[Json]
    """As in a slice of v1."""
    shared_counters: list[Json] = field(default_factory=list)
    per_slice: int = 128
    withheld: int = 0
    """How many of its slices it fails to publish."""

    def slices(self, node: str, generation: int = 1) -> list[Json]:
        starts = range(0, max(len(self.devices), 1), self.per_slice)
        pool = {"name": node, "generation": generation, "resourceSliceCount": len(starts)}
        return [
            {
                "metadata": {"generateName": f"{node}-{self.name}-"},
                "spec": {
                    "driver": self.name,
                    "nodeName": node,
                    "pool": pool,
                    "devices": self.devices[start : start + self.per_slice],
                    "sharedCounters": [] if start else self.shared_counters,
                },
            }
            for start in starts[: len(starts) - self.withheld]
        ]


def _in_version(spec: Json, version: str) -> Json:
    if not version.endswith("/v1beta1"):
        return spec
    devices = [
        {"name": device["name"], "basic": {k: v for k, v in device.items() if k != "name"}}
        for device in spec["devices"]
    ]
    return {**spec, "devices": devices}


class Publisher:
    def __init__(self, client: Client, node: str, drivers: Callable[[], Sequence[Driver]]) -> None:
        self._client = client
        self._node = node
        self._drivers = drivers
        self._generation = 0
        self._published: Sequence[Driver] = []

    async def run(self, plugin_runs: Callable[[], bool]) -> None:
        """Follow the driver's pod. After a resume, the slices from before get their grace anew."""
        last_seen = time.monotonic()
        while True:
            if plugin_runs():
                last_seen, wanted = time.monotonic(), self._drivers()
            else:
                wanted = self._published if time.monotonic() < last_seen + _GRACE_SECONDS else []
            if wanted != self._published:
                wanted = deepcopy(wanted)
                with suppress(ApiError):
                    await self.publish(wanted)
                    self._published = wanted
            await asyncio.sleep(_LOOK_SECONDS)

    async def publish(self, drivers: Sequence[Driver]) -> None:
        """Replace the node's slices, the new generation before the old one goes."""
        if (version := await served_version(self._client)) is None:
            return
        resource = replace(ResourceSlice.resource, api_version=version)
        mine = {"fieldSelector": f"spec.nodeName={self._node}"}
        if not drivers:
            await self._client.request("DELETE", resource.path(), query=mine)
            return
        old = (await self._client.get(resource.path(), mine))["items"]
        node = Node.model_validate(await self._client.get(Node.resource.path(name=self._node)))
        self._generation += 1
        for driver in drivers:
            for found in driver.slices(self._node, self._generation):
                found["metadata"]["ownerReferences"] = [node.as_owner().but(controller=True).dump()]
                found["spec"] = _in_version(found["spec"], version)
                await self._client.create(resource.path(), found)
        for found in old:
            await self._client.delete(resource.path(name=found["metadata"]["name"]))
