"""A simulated kubelet, which has a real kubelet's identity and no more rights than that."""

import asyncio
import uuid
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from autoscaler.api import keys
from autoscaler.api.core import Node
from autoscaler.api.meta import Json, Resource
from autoscaler.api.scalars import format_micro_time
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError, ConflictError, NotFoundError
from autoscaler.lab.driver import Driver, Publisher
from autoscaler.lab.plugins import DeviceManager
from autoscaler.lab.pods import PodRunner, WholePod, timestamp
from autoscaler.lab.processes import Sandbox

_HEARTBEAT_SECONDS = 1
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
CSI_NODES = Resource("storage.k8s.io/v1", "CSINode", "csinodes", namespaced=False)


@dataclass
class Hardware:
    """The size and behaviour of a simulated machine. Tests change it to cause faults."""

    cpu: str = "4"
    memory: str = "8Gi"
    devices: dict[str, int] = field(default_factory=dict)
    drivers: list[Driver] = field(default_factory=list)
    """The DRA drivers. Like `devices`, they show only while a plugin's pod runs."""
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Json] = field(default_factory=list)
    provider_id: str | None = None
    boot_seconds: float = 1
    ready_seconds: float = 0.3
    """The time from the kubelet's first report until it is Ready."""
    shutdown_seconds: float = 0.3
    boots: bool = True
    wipes_slices: bool = True
    """Whether the kubelet removes the last boot's ResourceSlices as it starts."""
    soft_offs_to_ignore: int = 0
    suspends: bool = False
    """Whether a soft-off suspends the machine, so that the next power-on resumes the same boot."""
    stale_seconds: float = 3
    """How long after a resume the kubelet still reports the device counts from before."""
    plugin_seconds: float = 0
    """The time from a plugin's pod being Ready until it has registered with the kubelet."""


class _WorkloadRunner(PodRunner):
    """Runs pods, and keeps in `workloads` the names of those that run and are no power pods."""

    workloads: set[str]

    async def _simulate(self, pod: WholePod, evicted: asyncio.Event) -> Json:
        self.workloads.add(pod.name)
        try:
            return await super()._simulate(pod, evicted)
        finally:
            self.workloads.discard(pod.name)


class Kubelet:
    """The kubelet of one boot. It registers the Node, sends heartbeats and runs pods."""

    def __init__(self, client: Client, sandbox: Sandbox, name: str, hardware: Hardware) -> None:
        self._client = client
        self._name = name
        self._path = Node.resource.path(name=name)
        self._hardware = hardware
        self._changed = asyncio.Event()
        self._sandbox = sandbox
        self._devices = DeviceManager(lambda: hardware.devices)
        self._stale_counts: dict[str, int] | None = None
        self._slices = Publisher(client, name, lambda: hardware.drivers)
        self._state = ("False", "container runtime network not ready")
        self.boot_id = str(uuid.uuid4())
        self.connected = True
        """False cuts the heartbeats off, as a network partition does."""
        self.has_reported = False
        self.workloads: set[str] = set()
        """The names of the pods that really run here, whatever the API server has been told."""

    async def run(self) -> None:
        """Register once and serve. As with a real kubelet, a Node deleted later stays deleted."""
        while not await self._try_to_register():
            await asyncio.sleep(_HEARTBEAT_SECONDS)
        self.has_reported = True
        await self._serve(self._start_network())

    async def resume(self) -> None:
        """Carry on after a suspend: with the same boot id, Ready at once, and registering nothing.

        Plugins whose pods were deleted meanwhile are killed now, which the first reports miss.
        """
        self._stale_counts = self._devices.counts()
        await self._serve(self._refresh_counts())

    async def _refresh_counts(self) -> None:
        await asyncio.sleep(self._hardware.stale_seconds)
        self._stale_counts = None
        self._changed.set()

    async def _serve(self, first_task: Coroutine[None, None, None]) -> None:
        """Run `first_task`, the pods, the slices and the heartbeats, until cancelled."""
        pods = _WorkloadRunner(
            self._client,
            self._sandbox,
            self._name,
            self._changed.set,
            self._devices,
            lambda: self._hardware.plugin_seconds,
        )
        pods.workloads = self.workloads
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(pods.run())
            tasks.create_task(self._slices.run(lambda: bool(self._devices.plugins)))
            tasks.create_task(first_task)
            while True:
                self._changed.clear()
                if self.connected:
                    with suppress(ApiError):
                        await self._renew_lease()
                        await self._post_status()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_HEARTBEAT_SECONDS):
                        await self._changed.wait()

    async def say_goodbye(self) -> None:
        """Report NotReady, as a kubelet does in a graceful shutdown."""
        self._state = ("False", "node is shutting down")
        with suppress(ApiError):
            await self._post_status()

    async def leave_record(self) -> None:
        """Create the Node of a machine that once ran and has long been off."""
        self._state = ("Unknown", "Kubelet stopped posting node status.")
        await self._create_csi_node(await self._register())
        if self._hardware.drivers:
            await self._slices.publish(self._hardware.drivers)

    def become_ready(self) -> None:
        self._state = ("True", "kubelet is posting ready status")
        self._changed.set()

    async def _start_network(self) -> None:
        await asyncio.sleep(self._hardware.ready_seconds)
        self.become_ready()

    async def _try_to_register(self) -> bool:
        with suppress(ApiError):
            try:
                node = await self._register()
            except ConflictError:
                # A real kubelet stamps its well-known labels on the Node that it finds.
                node = await self._client.patch(
                    self._path, {"metadata": {"labels": self._hardware.labels}}
                )
            await self._create_csi_node(node)
            if self._hardware.wipes_slices:
                await self._slices.publish([])
            return True
        return False

    async def _register(self) -> Json:
        hardware = self._hardware
        labels = {keys.HOSTNAME: self._name, keys.OS: "linux", keys.ARCH: "amd64"}
        node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self._name, "labels": {**labels, **hardware.labels}},
            "spec": {"taints": hardware.taints, "providerID": hardware.provider_id},
            "status": self._status(timestamp()),
        }
        return await self._client.create(Node.resource.path(), node)

    async def _create_csi_node(self, node: Json) -> None:
        """Create the Node's CSINode, in place of one that an earlier Node of its name owns."""
        owners = [Node.model_validate(node).as_owner().dump()]
        path = CSI_NODES.path(name=self._name)
        with suppress(NotFoundError):
            if (await self._client.get(path))["metadata"].get("ownerReferences") == owners:
                return
            await self._client.delete(path)
        metadata = {"name": self._name, "ownerReferences": owners}
        await self._client.create(CSI_NODES.path(), {"metadata": metadata, "spec": {"drivers": []}})

    def _resources(self) -> dict[str, str]:
        hardware, counts = self._hardware, self._stale_counts or self._devices.counts()
        devices = {resource: str(count) for resource, count in counts.items()}
        return {"cpu": hardware.cpu, "memory": hardware.memory, "pods": "110", **devices}

    def _status(self, since: str) -> Json:
        truth, message = self._state
        reasons = {"True": "KubeletReady", "False": "KubeletNotReady"}
        ready = {
            "type": "Ready",
            "status": truth,
            "reason": reasons.get(truth, "NodeStatusUnknown"),
            "message": message,
            "lastHeartbeatTime": timestamp(),
            "lastTransitionTime": since,
        }
        return {
            "capacity": self._resources(),
            "allocatable": self._resources(),
            "conditions": [ready],
            "nodeInfo": {"bootID": self.boot_id, "kubeletVersion": "stand-in"},
        }

    async def _post_status(self) -> None:
        """Patch the Node's status, if its readiness, boot id or resources are out of date."""
        stored = (await self._client.get(self._path))["status"]
        ready: Json = next((c for c in stored.get("conditions", ()) if c["type"] == "Ready"), {})
        same_readiness = ready.get("status") == self._state[0]
        status = self._status(ready["lastTransitionTime"] if same_readiness else timestamp())
        if not (
            same_readiness
            and stored["nodeInfo"]["bootID"] == self.boot_id
            and self._resources().items() <= stored["allocatable"].items()
        ):
            # Like a real kubelet's patch, this one leaves the conditions of others alone.
            await self._client.patch(f"{self._path}/status", {"status": status}, "strategic-merge")

    async def _renew_lease(self) -> None:
        now = format_micro_time(datetime.now(UTC))
        spec = {"holderIdentity": self._name, "leaseDurationSeconds": 40, "renewTime": now}
        try:
            await self._client.patch(f"{_LEASES}/{self._name}", {"spec": spec})
        except NotFoundError:
            await self._client.create(_LEASES, {"metadata": {"name": self._name}, "spec": spec})
