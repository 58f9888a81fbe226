"""The chart's monitor on a site. Its pods only pretend, so each one's command is run from here."""

import asyncio
import os
import re
from contextlib import suppress

from autoscaler.api import keys
from autoscaler.api.core import Node, Pod
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError
from autoscaler.lab import HOST, containers
from autoscaler.lab.kubelet import Hardware
from autoscaler.lab.pods import WholePod
from tests.chart.helm import one, render

NAME = f"{keys.APP}-gpu-monitor"
LABELS = {"nvidia.com/gpu.present": "true", "nvsentinel.dgxc.nvidia.com/dcgm.version": "4.x"}


def gpu_machine():
    return Hardware(labels=dict(LABELS))


def values(mode="nvml", **settings):
    polling = {"pollIntervalSeconds": 0.2, "probeDeadlineSeconds": 0, **settings.pop("dcgm", {})}
    return {
        "global": {"gpuHealthMonitor": {"enabled": True}, "dcgm": {"mode": mode}},
        "gpu-health-monitor": {"dcgm": polling, **settings},
    }


async def install(lab, chosen):
    """The monitor's objects, and the rights for remediation. Returns the operator's settings."""
    objects = await render(chosen, lab.namespace)
    for manifest in objects:
        name = manifest["metadata"]["name"]
        if name == f"{keys.APP}-remediation" and "subjects" in manifest:
            manifest["subjects"] = [{"kind": "User", "name": lab.namespace}]
        if name.startswith((NAME, f"{keys.APP}-remediation")):
            # The lab has no RuntimeClass.
            manifest.get("spec", {}).get("template", {}).get("spec", {}).pop(
                "runtimeClassName", None
            )
            await lab.apply(manifest)
    return one(objects, "ConfigMap")["data"]["config.yaml"]


async def report(lab, node, check="GpuAllWatch", message=None):
    """Write a condition as a monitor would. No message means health."""
    condition = {
        "type": check,
        "status": str(bool(message)),
        "message": message or "No Health Failures",
    }
    patch = {"status": {"conditions": [condition]}}
    await lab.client.patch(Node.resource.path(name=node, sub="status"), patch, "strategic-merge")


class Monitor:
    """A process that runs while the machine is on and has the pod, with that pod's token."""

    def __init__(self, lab, node, hardware):
        self.lab, self.node, self.hardware = lab, node, hardware
        self.sandbox = lab.site.plane.sandbox
        self.directory = self.sandbox.directory / f"{lab.namespace}-monitor-{node}"
        self.address = f"{HOST}:{self.sandbox.free_port()}"
        self.process = self.kubeconfig = None
        self.starts = 0
        self._task = asyncio.create_task(self._supervise())
        lab.site.stack.push_async_callback(self._close)

    async def _close(self):
        self._task.cancel()
        if self.process:
            await self.process.kill()
        with suppress(asyncio.CancelledError):
            await self._task
        assert self.process is None or "Traceback" not in self.process.output()

    async def _pod(self):
        query = {
            "fieldSelector": f"spec.nodeName={self.node}",
            "labelSelector": "app.kubernetes.io/name=gpu-health-monitor",
        }
        listed = await self.lab.client.get(Pod.resource.path(self.lab.namespace), query)
        pods = map(WholePod.model_validate, listed["items"])
        return next((pod for pod in pods if not pod.deleting), None)

    async def _supervise(self):
        running = None
        while True:
            pod, kubelet = await self._pod(), self.lab.machines[self.node].kubelet
            wanted = pod and kubelet and (pod.metadata.uid, kubelet.boot_id)
            if running and (wanted != running or not self.process.running):
                await self.process.stop()
                running = None
            elif wanted and not running:
                with suppress(containers.ConfigurationError):
                    await self._start(pod, kubelet.boot_id)
                    running = wanted
            await asyncio.sleep(0.25)

    async def _start(self, pod, boot_id):
        command = await containers.prepare(self.lab.client, pod.metadata, pod.spec, self.directory)
        (self.directory / "boot_id").write_text(boot_id)
        self.kubeconfig = command.environment["KUBECONFIG"]
        environment = {**command.environment, **self.hardware.environment, "NODE_NAME": self.node}
        paths = (self.hardware.environment.get("PYTHONPATH"), os.environ.get("PYTHONPATH"))
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        here = [
            f"--bind-address={self.address}",
            f"--state-dir={self.directory}/state",
            f"--boot-id-file={self.directory}/boot_id",
        ]
        self.process = await self.sandbox.start(
            self.directory.name, [*command.arguments, *here], environment
        )
        self.starts += 1

    async def restart(self):
        """As the kubelet does after a failed liveness probe."""
        before, process = self.starts, self.process
        process.signal(15)
        assert await process.wait() == 0
        await self.lab.until(lambda: self.starts > before, "the monitor to start again")
        await self.lab.until(lambda: self.process.output().count("starting") > before, "its log")

    async def says(self, check, status):
        """Wait for the condition, and return its message."""

        def condition_of(node):
            return next((c for c in node.status.conditions if c.type == check), None)

        node = await self.lab.sees(
            Node,
            self.node,
            lambda n: condition_of(n) and condition_of(n).status == status,
            f"{check}={status}",
        )
        return condition_of(node).message

    async def faulty(self):
        conditions = (await self.lab.node(self.node)).status.conditions
        return {c.type for c in conditions if c.type.startswith("Gpu") and c.status == "True"}

    async def events(self, reason):
        uid = (await self.lab.node(self.node)).metadata.uid
        query = {"fieldSelector": f"involvedObject.uid={uid},reason={reason}"}
        listed = await self.lab.client.get("/api/v1/namespaces/default/events", query)
        return [event["message"] for event in listed["items"]]

    async def event(self, reason, words):
        async def probe():
            return [message for message in await self.events(reason) if words in message]

        return await self.lab.until(probe, f"{reason} about {words}")

    async def fetch(self, path):
        return await self.lab.operator.fetch(self.address, path)

    async def metrics(self):
        _, text = await self.fetch("/metrics")
        return {name: float(value) for name, value in re.findall(r"^(\w.*) (\S+)$", text, re.M)}

    async def polls(self, count):
        async def so_far():
            streak = 'dcgm_connectivity_consecutive_observations{result="success"}'
            with suppress(OSError):
                return (await self.metrics())[streak]
            return 0

        target = await so_far() + count

        async def reached():
            return await so_far() >= target

        await self.lab.until(reached, f"{count} polls")

    async def refusal(self, method, path, body):
        """What the API server says to a dry run with this monitor's token, if it refuses."""
        kind = "application/" + ("strategic-merge-patch+json" if method == "PATCH" else "json")
        async with Client.connect(self.kubeconfig) as client:
            try:
                await client.request(method, path, body, {"dryRun": "All"}, {"Content-Type": kind})
            except ApiError as error:
                return str(error)
        return None
