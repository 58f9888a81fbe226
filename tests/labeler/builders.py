"""Settings, objects, and the labeler's decisions run to their end with no cluster."""

from autoscaler.api import labeler
from autoscaler.api.config import Config
from autoscaler.api.core import Pod
from autoscaler.labeler.policy import plan
from autoscaler.labeler.policy.classes import compile_classes
from autoscaler.labeler.policy.partitions import Partitions
from autoscaler.labeler.policy.survey import survey
from autoscaler.policy.reserved_keys import taken_by_modules
from autoscaler.state.dra_cache import ResourceSlice
from tests import builders

PREFIX = f"{labeler.DOMAIN}/"
DRIVER = "gpu.nvidia.com"
TYPE = labeler.INSTANCE_TYPE
DCGM_4, DCGM_3 = "nvcr.io/nvidia/cloud-native/dcgm:4.2.3-1", "registry:5000/dcgm:3.3.9-1"


def values(classes=None, shared=None, **own):
    counts = {} if classes is None else {"expectedDeviceCounts": {"classes": classes}}
    return {
        "global": {"labeler": {"enabled": True}, **(shared or {})},
        "labeler": {**counts, **own},
    }


def count_class(name="gpu", **fields):
    labels = {part: f"{PREFIX}{name}.count.{part}" for part in ("current", "expected")}
    return {"name": name, "labels": labels, **fields}


def ours(node):
    """The labeler's labels, without their prefix."""
    return {k.removeprefix(PREFIX): v for k, v in node.labels.items() if k.startswith(PREFIX)}


def counts(node, name="gpu"):
    texts = [node.labels.get(f"{PREFIX}{name}.count.{part}") for part in ("current", "expected")]
    return tuple(None if text is None else int(text) for text in texts)


def node(name="w1", uid="first", **fields):
    return builders.node(**fields).with_metadata(name=name, uid=uid)


def discovered(count, product="RTX-3090"):
    """The labels of GPU Feature Discovery."""
    return {"nvidia.com/gpu.count": str(count), "nvidia.com/gpu.product": product}


def gpu_node(name, count, product="RTX-3090", labels=None, **fields):
    fields.setdefault("allocatable", {"nvidia.com/gpu": str(count)})
    return node(name, labels={**discovered(count, product), **(labels or {})}, **fields)


def pod(labels, *images, ready=True, phase="Running"):
    return Pod.model_validate(
        {
            "metadata": {"name": "pod", "labels": labels},
            "spec": {"containers": [{"image": image} for image in images]},
            "status": {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]},
        }
    )


def card(product="A100", kind="gpu"):
    named = {"productName": {"string": product}} if product else {}
    return {"attributes": {"type": {"string": kind}, **named}}


def slice_manifest(node_name, devices, name="a", driver=DRIVER, pool=None, generation=1, of=1):
    named = [{"name": f"{name}-{number}", **device} for number, device in enumerate(devices)]
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": f"{node_name}-{name}"},
        "spec": {
            "nodeName": node_name,
            "driver": driver,
            "pool": {"name": pool or node_name, "generation": generation, "resourceSliceCount": of},
            **({"devices": named} if named else {}),
        },
    }


def resource_slice(devices, **fields):
    return ResourceSlice.model_validate(slice_manifest("w1", devices, **fields))


class Fleet:
    def __init__(self, classes=None, shared=None, **own):
        self.nodes, self.pods, self.slices, self.slots = {}, {}, {}, {}
        self.restart(classes, shared, **own)

    def restart(self, classes=None, shared=None, **own):
        self.config = Config.model_validate(values(classes, shared, **own))
        self.classes = compile_classes(self.config.labeler)
        self.partitions = Partitions()
        self.settle()

    def put(self, new_node, pods=(), slices=(), slot=None):
        """Returns the Node once it is labelled. `slot` is the spec of a slot to give it."""
        name = new_node.name
        self.nodes[name], self.pods[name], self.slices[name] = new_node, pods, slices
        if slot is not None:
            self.slots[name] = builders.slot(name, status={}, **slot)
        self.settle()
        return self.nodes[name]

    def change(self, new_node, **around):
        """Like `put`, but the Node keeps its present labels and annotations too."""
        old = self.nodes[new_node.name]
        kept = {
            "labels": old.labels | new_node.labels,
            "annotations": old.annotations | new_node.annotations,
        }
        return self.put(new_node.with_metadata(**kept), **around)

    def outcome(self, name="w1", class_name="gpu"):
        return self.partitions.surveys[name].counts[class_name].outcome

    def settle(self):
        for _ in range(5):
            before = (dict(self.nodes), dict(self.slots))
            self._round()
            if before == (self.nodes, self.slots):
                return
        raise AssertionError("the labeler never stops writing")

    def _round(self):
        for name in {*self.nodes, *self.slots, *self.partitions.surveys}:
            slot = self.slots.get(name)
            view = slot and builders.view(slot, taken=taken_by_modules(self.config))
            node_survey = survey(self.classes, self.nodes.get(name), view, self.slices.get(name))
            self.partitions.update(name, node_survey)
        for name, old in self.nodes.items():
            new = plan.labelled(old, self.pods[name], self.config, self.classes, self.partitions)
            self.nodes[name] = new
            if new == old and (slot := self.slots.get(name)):
                record = plan.record(new, self.partitions.surveys[name], self.classes)
                self.slots[name] = slot.but(status=slot.status.but(labeler=record))
