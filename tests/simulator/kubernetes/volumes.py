"""The controller that attaches volumes to nodes, and detaches them."""

from tests.simulator.kubernetes import facts
from tests.simulator.kubernetes.controller import Controller
from tests.simulator.table import finished, key_of, name_of

_FORCE_DETACH_SECONDS = 360


class VolumeController(Controller):
    """Keeps `volumesAttached` on each Node, and each machine's own `volumes`, in step with pods."""

    def __init__(self, loop, api, random, pods_on, machines):
        super().__init__(loop, api, random)
        self._pods_on, self._machines = pods_on, machines
        self._unwanted_since = {}
        self._detached_at = {}
        api.pods.listeners.append(self._pod_changed)
        api.nodes.listeners.append(self._node_changed)

    def _pod_changed(self, old, new):
        if facts.volumes_of(pod := new or old) and (name := pod["spec"].get("nodeName")):
            self.queue(name)

    def _node_changed(self, old, new):
        if "volumesAttached" in (node := new or old)["status"]:
            self.queue(name_of(node))

    def sync(self, name):
        machine = self._machines[name]
        if (node := self.api.nodes.get(name)) is None:
            machine.volumes.clear()
            return
        pods = [pod for pod in self._pods_on[name] if not finished(pod)]
        wanted = [volume for pod in pods for volume in facts.volumes_of(pod)]
        attached = [volume["name"] for volume in node["status"].get("volumesAttached", ())]
        staying = []
        for volume in dict.fromkeys((*attached, *wanted)):
            if volume in wanted or not self._detach(node, volume):
                staying.append(volume)
            if volume in wanted or volume not in staying:
                self._unwanted_since.pop((name, volume), None)
                self._detached_at.pop((name, volume), None)
        machine.volumes.intersection_update(staying)
        if staying != attached:
            listed = [{"name": volume, "devicePath": ""} for volume in staying]
            self.api.nodes.patch(key_of(node), {"status": {"volumesAttached": listed}}, "status")

    def _detach(self, node, volume):
        """Take the detach of a volume as far as it can go, and return whether it is done."""
        name, now = name_of(node), self.loop.time()
        since = self._unwanted_since.setdefault((name, volume), now)
        if volume in node["status"].get("volumesInUse", ()):
            forced = facts.has_taint(node, facts.OUT_OF_SERVICE) or (
                facts.readiness(node) != "True"
                and self.reached(name, since + _FORCE_DETACH_SECONDS)
            )
            if not forced:
                return False
        done_at = now + self._machines[name].detach_seconds
        return self.reached(name, self._detached_at.setdefault((name, volume), done_at))
