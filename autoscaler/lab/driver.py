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
_POLL_SECONDS = 0.2


@dataclass
class Driver:
    """A DRA driver with one pool, named after the node. A change becomes a new generation."""

    name: str
    devices: list[Json]
    """The devices, written as in a v1 ResourceSlice."""
    shared_counters: list[Json] = field(default_factory=list)
    per_slice: int = 128
    withheld: int = 0
    """How many of its slices it fails to publish."""

    def slices(self, node: str, generation: int = 1) -> list[Json]:
        """Return the ResourceSlices that the driver publishes on this node."""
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
    """Return a v1 slice's spec in the form that this API version takes."""
    if not version.endswith("/v1beta1"):
        return spec
    devices = [
        {"name": device["name"], "basic": {k: v for k, v in device.items() if k != "name"}}
        for device in spec["devices"]
    ]
    return {**spec, "devices": devices}


class Publisher:
    """Keeps one node's ResourceSlices in step with its drivers."""

    def __init__(self, client: Client, node: str, drivers: Callable[[], Sequence[Driver]]) -> None:
        self._client = client
        self._node = node
        self._drivers = drivers
        self._generation = 0
        self._published: Sequence[Driver] = []

    async def run(self, plugin_runs: Callable[[], bool]) -> None:
        """Publish the slices while the driver's pod runs, and remove them a while after it stops.

        After a resume, that grace period starts again for the slices from before.
        """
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
            await asyncio.sleep(_POLL_SECONDS)

    async def publish(self, drivers: Sequence[Driver]) -> None:
        """Replace the node's slices, creating the new generation before deleting the old one."""
        if (version := await served_version(self._client)) is None:
            return
        resource = replace(ResourceSlice.resource, api_version=version)
        on_this_node = {"fieldSelector": f"spec.nodeName={self._node}"}
        if not drivers:
            await self._client.request("DELETE", resource.path(), query=on_this_node)
            return
        old = (await self._client.get(resource.path(), on_this_node))["items"]
        node = Node.model_validate(await self._client.get(Node.resource.path(name=self._node)))
        self._generation += 1
        for driver in drivers:
            for manifest in driver.slices(self._node, self._generation):
                manifest["metadata"]["ownerReferences"] = [
                    node.as_owner().but(controller=True).dump()
                ]
                manifest["spec"] = _in_version(manifest["spec"], version)
                await self._client.create(resource.path(), manifest)
        for outdated in old:
            await self._client.delete(resource.path(name=outdated["metadata"]["name"]))
