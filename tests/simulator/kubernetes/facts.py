"""What the stand-ins read from a Node or a pod, as the API server has them."""

from autoscaler.api import keys
from tests.simulator.table import finished, labels_of, uid_of

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


def ready_condition(node):
    return next((c for c in node["status"].get("conditions", ()) if c["type"] == "Ready"), {})


def readiness(node):
    """Return the status of the Node's Ready condition: True, False or Unknown, as text."""
    return ready_condition(node).get("status", "Unknown") if node else "Unknown"


def taints_of(node):
    return node["spec"].get("taints", [])


def has_taint(node, key):
    return any(taint["key"] == key for taint in taints_of(node))


def tolerates(pod, taint):
    return any(
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (
            toleration.get("operator") == "Exists"
            or toleration.get("value", "") == taint.get("value", "")
        )
        for toleration in pod["spec"].get("tolerations", ())
    )


def is_power_pod(pod):
    return labels_of(pod).get(keys.JOB_APP) == keys.APP


def is_workload(pod):
    return not (is_power_pod(pod) or finished(pod))


def volumes_of(pod):
    """Return the names of the pod's volumes that must be attached to its node."""
    volumes = pod["spec"].get("volumes", ())
    return [f"kubernetes.io/csi/disks^{v['name']}" for v in volumes if "persistentVolumeClaim" in v]


class PodsByNode:
    """The pods that are bound to each node. The name "" has those that are not bound."""

    def __init__(self, api):
        self._pods = {}
        api.pods.listeners.append(self._changed)

    def _changed(self, old, new):
        if old:
            del self._pods[old["spec"].get("nodeName", "")][uid_of(old)]
        if new:
            self._pods.setdefault(new["spec"].get("nodeName", ""), {})[uid_of(new)] = new

    def __getitem__(self, node_name):
        return list(self._pods.get(node_name, {}).values())
