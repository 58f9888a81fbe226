"""Small objects for tests of pure functions."""

from datetime import UTC, datetime, timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Claim
from autoscaler.api.core import Node
from autoscaler.api.group import Group
from autoscaler.api.scheduling import PendingPod
from autoscaler.api.slot import Slot
from autoscaler.policy.slot_view import SlotView

NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)


def after(seconds):
    return NOW + timedelta(seconds=seconds)


def slot(name="w1", status=None, rate=1, **spec):
    blank = {"powerState": "off", "phase": "off", "health": "offline"}
    return Slot.model_validate(
        {
            "metadata": {
                "name": name,
                "namespace": "ns",
                "uid": f"uid-{name}",
                "generation": 1,
                "labels": {"group": "pool"},
            },
            "spec": {
                "kubernetesNodeName": name,
                "pricing": {"hourlyRate": rate, "podRate": 0},
                "startupPodSpec": {"image": "on"},
                "shutdownPodSpec": {"image": "off"},
                **spec,
            },
            "status": None if status is None else {**blank, **status},
        }
    )


def node(ready="True", labels=None, annotations=None, allocatable=None, boot="one", **spec):
    return Node.model_validate(
        {
            "metadata": {"name": "w1", "labels": labels or {}, "annotations": annotations or {}},
            "spec": spec,
            "status": {
                "allocatable": allocatable or {"cpu": "4"},
                "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": NOW}],
                "nodeInfo": {"bootID": boot},
            },
        }
    )


def taint(key, effect="NoSchedule", **more):
    return {"key": key, "effect": effect, **more}


def claim(name="w1-1", phase="ready", call=None, deleting=False, locks=True, **status):
    return Claim.model_validate(
        {
            "metadata": {
                "name": name,
                "uid": f"uid-{name}",
                "finalizers": [keys.CLAIM_FINALIZER] * locks,
                "deletionTimestamp": NOW if deleting else None,
            },
            "spec": {"slotRef": {"name": name.rpartition("-")[0]}, "request": {"call": call}},
            "status": {"phase": phase, "startedAt": None if phase == "pending" else NOW, **status},
        }
    )


def group(**spec):
    return Group.model_validate({"metadata": {"name": "pool"}, "spec": spec})


def pending(name="job", requests=None, **spec):
    """A pod that the scheduler has given up on."""
    unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return PendingPod.model_validate(
        {
            "metadata": {"name": name, "namespace": "ns", "uid": name, **spec.pop("metadata", {})},
            "spec": {"containers": [{"resources": {"requests": requests or {}}}], **spec},
            "status": {"phase": "Pending", "conditions": [unschedulable]},
        }
    )


def view(of=None, *claims, **parts):
    return SlotView(of or slot(), **{"group": group(), "claims": claims, **parts})
