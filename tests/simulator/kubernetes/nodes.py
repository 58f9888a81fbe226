"""The node lifecycle controller, with taint eviction and the garbage collection of pods."""

from autoscaler.api import keys
from tests.simulator.kubernetes import facts
from tests.simulator.kubernetes.controller import Controller
from tests.simulator.table import deleting, finished, key_of, name_of, uid_of

GRACE_SECONDS = 50
"""How long after a kubelet's last heartbeat its Node becomes Unknown."""

_BY_READINESS = {"False": keys.NOT_READY, "Unknown": keys.UNREACHABLE}
_OURS = (keys.NOT_READY, keys.UNREACHABLE, keys.UNSCHEDULABLE)
_DEFAULT_TOLERATION_SECONDS = 300
_ORPHAN_SECONDS = 60
_POD_GC_SECONDS = 20


class NodeController(Controller):
    """Notices silent kubelets, taints their Nodes, and removes their pods. Keys are node names."""

    def __init__(self, loop, api, random, pods_on):
        super().__init__(loop, api, random)
        self._pods_on = pods_on
        self._last_heartbeat = {}
        self._first_seen = {}
        api.nodes.listeners.append(lambda old, new: self.queue(name_of(new or old)))
        api.pods.listeners.append(self._pod_changed)
        api.outage_listeners.append(self._start_afresh)

    def set_heartbeats(self, name, arriving):
        """Note that the heartbeats of this node's kubelet have begun, or have ended."""
        if arriving:
            self._last_heartbeat.pop(name, None)
        else:
            self._last_heartbeat[name] = self.loop.time() - self.random.uniform(0, 10)
            self.queue(name)

    def _start_afresh(self):
        """Give every node the whole grace period, as a controller that has just started does."""
        self._last_heartbeat = dict.fromkeys(self._last_heartbeat, self.loop.time())

    def _pod_changed(self, old, new):
        if new and (name := new["spec"].get("nodeName")):
            node = self.api.nodes.get(name)
            if node is None or facts.taints_of(node):
                self.queue(name)

    def sync(self, name):
        before, seen = self._first_seen.get(name, {}), {}
        self._first_seen[name] = seen

        def lasted(what, seconds):
            seen[what] = before.get(what, self.loop.time())
            return self.reached(name, seen[what] + seconds)

        if (node := self.api.nodes.get(name)) is None:
            if self._pods_on[name] and lasted("no Node", _ORPHAN_SECONDS):
                for pod in self._pods_on[name]:
                    self._force_delete(pod)
            return
        node = self._taint(self._notice_silence(node))
        evicting = [taint for taint in facts.taints_of(node) if taint["effect"] == "NoExecute"]
        dead = facts.has_taint(node, facts.OUT_OF_SERVICE) and facts.readiness(node) != "True"
        for pod in self._pods_on[name]:
            if deleting(pod):
                if dead and lasted(uid_of(pod), _POD_GC_SECONDS):
                    self._force_delete(pod)
            elif any(
                lasted(taint["key"], _DEFAULT_TOLERATION_SECONDS * (taint["key"] in _OURS))
                for taint in evicting
                if not facts.tolerates(pod, taint)
            ):
                self.api.pods.delete(key_of(pod))

    def _force_delete(self, pod):
        if not finished(pod):
            self.api.pods.patch(key_of(pod), {"status": {"phase": "Failed"}}, "status")
        self.api.pods.delete(key_of(pod), {"gracePeriodSeconds": 0})

    def _notice_silence(self, node):
        last = self._last_heartbeat.get(name_of(node))
        if last is None or facts.readiness(node) == "Unknown":
            return node
        if not self.reached(name_of(node), last + GRACE_SECONDS):
            return node
        unknown = {
            "type": "Ready",
            "status": "Unknown",
            "reason": "NodeStatusUnknown",
            "message": "Kubelet stopped posting node status.",
            "lastTransitionTime": self.api.timestamp(),
        }
        return self.api.nodes.patch(key_of(node), {"status": {"conditions": [unknown]}}, "status")

    def _taint(self, node):
        """Remove the taints that no longer apply, and append those that are missing."""
        key = _BY_READINESS.get(facts.readiness(node))
        wanted = [(key, "NoSchedule"), (key, "NoExecute")] if key else []
        if node["spec"].get("unschedulable"):
            wanted.append((keys.UNSCHEDULABLE, "NoSchedule"))
        present = {(taint["key"], taint["effect"]): taint for taint in facts.taints_of(node)}
        taints = [
            taint for pair, taint in present.items() if pair in wanted or pair[0] not in _OURS
        ]
        taints += [
            {"key": key, "effect": effect, "timeAdded": self.api.timestamp()}
            for key, effect in wanted
            if (key, effect) not in present
        ]
        if taints == facts.taints_of(node):
            return node
        return self.api.nodes.patch(key_of(node), {"spec": {"taints": taints}})
