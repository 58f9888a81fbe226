"""The whole cluster, and what the tests do with it: type commands, look, and wait."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

import yaml

from autoscaler.kube.errors import ApiError, NotFoundError
from autoscaler.lab import LabError, until
from tests import programs
from tests.real import REPOSITORY, images, network, node_root, scratch, switches, write
from tests.real.machines import GuestMachine, NamespaceMachine

NAMESPACE = "homelab-autoscaler-system"
OURS = f"/apis/infra.homecluster.dev/v2alpha1/namespaces/{NAMESPACE}"
CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane"
PATIENCE = 300
"""Seconds. The emulated guest is several times slower beside other work."""

# The Group's timers in the tests that do not follow the manual.
QUICK = {"powerOffSettle": "3s", "scaleDownUnneededTime": "1h"}


def condition(subject, type_="Ready"):
    """One of an object's conditions, or {} if it has none of that type."""
    conditions = (subject or {}).get("status", {}).get("conditions", ())
    return next((entry for entry in conditions if entry["type"] == type_), {})


class Home:
    """One node that is always on, a server in a rack, and a desktop with a GPU."""

    def __init__(self, plane, helm):
        self.plane = plane
        self.client = None
        taint = {"key": CONTROL_PLANE_ROLE, "effect": "NoSchedule"}
        self.always_on = NamespaceMachine(plane, "always-on", 0, registerWithTaints=[taint])
        self.rack = NamespaceMachine(plane, "rack-01", 1)
        # While it sleeps, this label on a Node that offers no GPU must not stop other scaling.
        product = "nvidia.com/gpu.product=Emulated"
        self.desktop = GuestMachine(plane, "desktop-01.homelab.local", 2, labels=product)
        self.directory = scratch() / "laptop"
        self.directory.mkdir()
        (self.directory / "charts").symlink_to(REPOSITORY / "charts")
        path = (Path(sys.executable).parent, plane.programs, helm.parent, os.environ["PATH"])
        self._environment = {
            "PATH": os.pathsep.join(map(str, path)),
            "HOME": str(self.directory),
            "KUBECONFIG": str(write(self.directory / "kubeconfig", plane.admin.read_text(), 0o600)),
        }

    async def start(self):
        """Switch everything on, and wait until each node is Ready."""
        node_root.load_images(self.desktop.root, self.always_on.root, self.rack.root)
        self.desktop.make_disk()
        switches.add_network_card(self.desktop)
        hosts = {
            "rack-01-bmc.homelab.local": switches.add_bmc(self.rack),
            "desktop-01-bmc.homelab.local": switches.add_bmc(self.desktop),
            "desktop-01-plug.homelab.local": await switches.add_plug(self.desktop),
            self.desktop.node: network.node_address(self.desktop.index),
        }
        self.always_on.switch_on()
        self.plane.start_api_server(self.always_on.name)
        self.desktop.switch_on()
        await self.wait_for("/api/v1/namespaces/kube-system", bool, "the API server")
        self.plane.start_controllers(hosts)
        self.rack.switch_on()
        await self.node_ready(self.always_on)
        role = {"metadata": {"labels": {CONTROL_PLANE_ROLE: ""}}}
        await self.client.patch(f"/api/v1/nodes/{self.always_on.node}", role)
        await self.node_ready(self.rack)
        await self.node_ready(self.desktop)

    # Acting.

    async def shell(self, commands, stdin=""):
        """Type commands on the user's laptop, and return their output. Each must succeed."""
        bash = ("bash", "-eo", "pipefail", "-c", commands)
        return await programs.must(*bash, stdin=stdin, env=self._environment, cwd=self.directory)

    async def apply(self, *manifests):
        await self.shell("kubectl apply -f -", yaml.dump_all(manifests))

    async def upgrade(self, *settings):
        """The install page's command, with the values that the release has and these."""
        await self.shell(
            "helm upgrade --install homelab-autoscaler charts/homelab-autoscaler --wait "
            f"--namespace {NAMESPACE} --reuse-values {' '.join(settings)}"
        )

    async def sleep(self, machine):
        await self.shell(f"kubectl homelab sleep {machine.name} --wait --timeout {PATIENCE}s")

    async def wake(self, machine):
        await self.shell(f"kubectl homelab wake {machine.name} --wait --timeout {PATIENCE}s")

    async def configure(self, machine, power, spec=None, **group):
        """Give the machine a slot, and a Group of its own, with these and no other settings."""
        head = {"apiVersion": "infra.homecluster.dev/v2alpha1"}
        name = "workers" if machine is self.rack else "desktops"
        slot = {
            "kubernetesNodeName": machine.node,
            "pricing": {"hourlyRate": 0.04, "podRate": 0.001},
            "nodeLabels": {"pool.example.com/name": name},
            "power": power,
        }
        await self.apply(
            {**head, "kind": "Group", "metadata": _named(name), "spec": QUICK | group},
            {
                **head,
                "kind": "Node",
                "metadata": {**_named(machine.name), "labels": {"group": name}},
                "spec": slot | (spec or {}),
            },
        )

        def seen(slot):
            return (
                slot.get("status", {}).get("observedGeneration") == slot["metadata"]["generation"]
            )

        await self.wait_for(f"{OURS}/nodes/{machine.name}", seen, "the operator to see the slot")

    async def run_pod(self, name, group, limits=None):
        """Start a pod that only this group can take. Returns it once it runs, and removes it."""
        container = {"name": "main", "image": images.BUSYBOX, "command": ["sleep", "inf"]}
        spec = {
            "nodeSelector": {"pool.example.com/name": group},
            "terminationGracePeriodSeconds": 0,
            "containers": [{**container, "resources": {"limits": limits or {}}}],
        }
        pods = "/api/v1/namespaces/default/pods"
        await self.client.create(pods, {"metadata": {"name": name}, "spec": spec})
        try:
            pod = await self.wait_for(
                f"{pods}/{name}", lambda pod: pod["status"]["phase"] != "Pending", "its start"
            )
        finally:
            await self.client.delete(f"{pods}/{name}")
        assert pod["status"]["phase"] == "Running", pod["status"]
        return pod

    # Looking.

    async def get(self, path):
        with suppress(NotFoundError):
            return await self.client.get(path)
        return None

    async def items(self, path):
        return (await self.client.get(path))["items"]

    async def node(self, machine):
        return await self.get(f"/api/v1/nodes/{machine.node}")

    async def boot_id(self, machine):
        return (await self.node(machine))["status"]["nodeInfo"]["bootID"]

    async def slot(self, machine):
        return await self.get(f"{OURS}/nodes/{machine.name}")

    async def events(self, machine, reason):
        query = {"fieldSelector": f"involvedObject.name={machine.name},reason={reason}"}
        return (await self.client.get(f"/api/v1/namespaces/{NAMESPACE}/events", query))["items"]

    # Waiting.

    async def wait_for(self, path, test, what):
        """Wait until an object passes a test, and return it."""
        last = None

        async def probe():
            nonlocal last
            await asyncio.sleep(0.2)
            with suppress(ApiError):
                last = await self.client.get(path)
                return last if test(last) else None
            return None

        try:
            return await until(probe, f"{what} ({path})", PATIENCE)
        except LabError as error:
            status = yaml.dump(last and last.get("status", last))
            raise AssertionError(f"{error}; it is:\n{status}") from None

    async def node_ready(self, machine):
        def usable(node):
            return condition(node).get("status") == "True" and not any(
                taint["key"].startswith("node.kubernetes.io/")
                for taint in node["spec"].get("taints", ())
            )

        return await self.wait_for(f"/api/v1/nodes/{machine.node}", usable, "a Ready node")

    async def remembers(self, machine, resource):
        """Wait until the slot's inventory has one of this resource."""

        def test(slot):
            return slot["status"]["inventory"]["allocatable"].get(resource) == "1"

        await self.wait_for(f"{OURS}/nodes/{machine.name}", test, resource)

    async def says(self, machine, reason, words=""):
        """Wait until the slot's Ready has this reason and these words. Returns the message."""

        def test(slot):
            return condition(slot).get("reason") == reason and words in condition(slot)["message"]

        slot = await self.wait_for(f"{OURS}/nodes/{machine.name}", test, f"{reason} {words}")
        return condition(slot)["message"]


def _named(name):
    return {"name": name, "namespace": NAMESPACE}


def ipmi(machine):
    """A slot's `power` for the machine's BMC."""
    host = f"{machine.name}-bmc.homelab.local"
    return {"ipmi": {"host": host, "username": "admin", "secretName": "bmc"}}
