"""Runs the Go operator of the same name on the same fleet, for comparison."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Self

from autoscaler.api import keys
from autoscaler.api.core import CRDS
from autoscaler.api.meta import Json, Resource
from autoscaler.kube.errors import ApiError
from autoscaler.lab import HOST, until
from autoscaler.lab.processes import Process
from benchmarks import objects
from benchmarks.fleet import NAMESPACE, Fleet, each, timed

VARIABLE = "PEER_OPERATOR_BIN"

_SLOTS, _GROUPS = (
    Resource(f"{keys.DOMAIN}/v1alpha1", kind, f"{kind.lower()}s") for kind in ("Node", "Group")
)
_OPTIONS = {
    **dict.fromkeys(
        ("scaleDownUnneededTime", "scaleDownUnreadyTime", "maxNodeProvisionTime"), "10m"
    ),
    **dict.fromkeys(("scaleDownUtilizationThreshold", "scaleDownGpuUtilizationThreshold"), "0.5"),
}


def _definition(resource: Resource) -> Json:
    """Return a CRD that accepts anything. That only spares the API server some work."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {
        "group": keys.DOMAIN,
        "scope": "Namespaced",
        "names": {"kind": resource.kind, "plural": resource.plural},
        "versions": [{**version, "schema": schema}],
    }
    return {"metadata": {"name": resource.full_name}, "spec": spec}


class Peer:
    """The Go operator, running with a slot for each machine of a fleet."""

    process: Process

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.address = f"{HOST}:{fleet.plane.sandbox.free_port()}"

    @classmethod
    @asynccontextmanager
    async def open(cls, program: Path, size: int) -> AsyncIterator[Self]:
        async with Fleet.open(size, crds=False) as fleet:
            peer = cls(fleet)
            await peer._install()
            sandbox = fleet.plane.sandbox
            flags = (
                f"--grpc-server-address={peer.address}",
                f"--health-probe-bind-address={HOST}:{sandbox.free_port()}",
            )
            # Its webhook cannot be kept to loopback.
            environment = {"KUBECONFIG": str(fleet.plane.kubeconfig), "ENABLE_WEBHOOKS": "false"}
            peer.process = await sandbox.start("peer", [program, *flags], environment)

            async def labelled() -> bool:
                return all(keys.NODE_SLOT in node.labels for node in fleet.nodes)

            await peer.process.until(labelled, 600)
            yield peer

    async def _install(self) -> None:
        client = self.fleet.client

        async def served(resource: Resource) -> bool:
            try:
                return bool(await client.get(resource.path()))
            except ApiError:
                return False

        for resource in (_SLOTS, _GROUPS):
            await client.create(CRDS.path(), _definition(resource))
            await until(partial(served, resource), resource.full_name)
        head = {"apiVersion": _GROUPS.api_version}
        group = {**head, "kind": "Group", "metadata": {"name": objects.GROUP}, "spec": _OPTIONS}
        await client.create(_GROUPS.path(NAMESPACE), group)

        async def declare(name: str) -> None:
            state, progress = ("on", "ready") if name in self.fleet.running else ("off", "shutdown")
            await client.create(
                _SLOTS.path(NAMESPACE), {**head, **objects.slot(name, powerState=state)}
            )
            status = {"powerState": state, "progress": progress}
            await client.patch(_SLOTS.path(NAMESPACE, name, "status"), {"status": status})
            await self.fleet.edit(name, {"spec": {"unschedulable": state == "off"}})

        await each(declare, self.fleet.names)

    async def uncordon(self, rounds: int) -> float:
        """Return the median seconds from the end of a startup Job until the node is uncordoned.

        The Go operator has no readiness gate, so that Job is the last thing it waits for.
        """
        fleet = self.fleet
        fleet.obeys = False

        async def once(name: str) -> float:
            on = fleet.client.patch(_SLOTS.path(NAMESPACE, name), {"spec": {"powerState": "on"}})
            job, _ = await fleet.next_job(on)
            await fleet.switch(name, on=True)
            await asyncio.sleep(1)
            return await timed(
                fleet.finish(job), fleet.nodes, lambda: not fleet.node(name).spec.unschedulable
            )

        sleepers = [name for name in fleet.names if name not in fleet.running]
        return median([await once(name) for name in sleepers[:rounds]])
