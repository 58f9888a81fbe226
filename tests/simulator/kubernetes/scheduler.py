"""The scheduler. A workload takes a whole machine, and a power pod fits on any."""

from autoscaler.api import keys
from tests.simulator.kubernetes import facts
from tests.simulator.kubernetes.controller import Controller
from tests.simulator.table import deleting, key_of, labels_of, name_of

_CORDON = {"key": keys.UNSCHEDULABLE, "effect": "NoSchedule"}
_UNSCHEDULABLE = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "Unschedulable",
    "message": "no node is available",
}


def _meets(requirement, values):
    value, listed = values.get(requirement["key"]), requirement.get("values", ())
    return {
        "In": value in listed,
        "NotIn": value not in listed,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }[requirement["operator"]]


def suits(node, pod):
    """Return whether the Node's labels, taints and cordon let the pod in."""
    labels, spec = labels_of(node), pod["spec"]
    taints = facts.taints_of(node) + ([_CORDON] if node["spec"].get("unschedulable") else [])
    if not spec.get("nodeSelector", {}).items() <= labels.items():
        return False
    if not all(t["effect"] == "PreferNoSchedule" or facts.tolerates(pod, t) for t in taints):
        return False
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    return required is None or any(
        all(_meets(r, labels) for r in term.get("matchExpressions", ()))
        and all(_meets(r, {"metadata.name": name_of(node)}) for r in term.get("matchFields", ()))
        for term in required["nodeSelectorTerms"]
    )


class Scheduler(Controller):
    """Binds each pod a moment after choosing its node, so a pod can arrive after a cordon."""

    def __init__(self, loop, api, random, pods_on):
        super().__init__(loop, api, random)
        self._pods_on = pods_on
        self._chosen = {}
        for table in (api.pods, api.nodes):
            table.listeners.append(lambda old, new: pods_on[""] and self.queue(None))

    def sync(self, key):
        if key:
            self._bind(key)
            return
        for pod in self._pods_on[""]:
            if not (deleting(pod) or "schedulerName" in pod["spec"] or key_of(pod) in self._chosen):
                self._choose(pod)

    def _choose(self, pod):
        names = [name_of(node) for node in self.api.nodes if suits(node, pod)]
        if facts.is_workload(pod):
            names = [name for name in names if self._has_room(name)]
        if names:
            self._chosen[key_of(pod)] = self.random.choice(names)
            self.queue(key_of(pod))
        elif not pod["status"].get("conditions"):
            self.api.pods.patch(key_of(pod), {"status": {"conditions": [_UNSCHEDULABLE]}}, "status")

    def _has_room(self, name):
        return name not in self._chosen.values() and not any(
            map(facts.is_workload, self._pods_on[name])
        )

    def _bind(self, key):
        name = self._chosen.pop(key)
        if key in self.api.pods.objects:
            self.api.pods.bind(key, name)
        self.queue(None)
