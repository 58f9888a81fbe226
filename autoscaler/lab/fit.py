"""A rough scheduler for the stand-in. It knows selectors, taints and requests."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from autoscaler.api.core import Node, Taint, Toleration
from autoscaler.api.scalars import amount
from autoscaler.lab.pods import WholePod
from autoscaler.provider.generated import externalgrpc_pb2 as pb


def requests_of(pod: WholePod) -> Counter[str]:
    """Return the pod's total requests, in thousandths of each resource's unit."""
    total = Counter({"pods": 1000})
    for container in pod.spec["containers"]:
        requests = container.get("resources", {}).get("requests", {})
        total.update({resource: int(amount(q) * 1000) for resource, q in requests.items()})
    return total


@dataclass
class Room:
    """A node or a group's template, with the resources that are still free on it."""

    labels: dict[str, str]
    taints: list[Taint]
    left: Counter[str]

    @classmethod
    def of_node(cls, node: Node) -> Self:
        left = Counter({r: int(amount(q) * 1000) for r, q in node.status.allocatable.items()})
        return cls(node.labels, list(node.spec.taints), left)

    @classmethod
    def of_template(cls, node: pb.Node) -> Self:
        sizes = node.status.allocatable.items()
        return cls(
            dict(node.metadata.labels),
            [Taint(key=t.key, value=t.value, effect=t.effect) for t in node.spec.taints],
            Counter({resource: int(amount(q.string) * 1000) for resource, q in sizes}),
        )

    def copy(self) -> "Room":
        return Room(self.labels, self.taints, self.left.copy())

    def take(self, pod: WholePod) -> bool:
        """Place the pod here if it fits, and return whether it did."""
        tolerations = [Toleration.model_validate(t) for t in pod.spec.get("tolerations", ())]
        requests = requests_of(pod)
        volumes = pod.spec.get("volumes", ())
        # These are not simulated, and waking no machine is better than waking the wrong one.
        unsupported = pod.spec.keys() & {"affinity", "resourceClaims"}
        if unsupported or any("persistentVolumeClaim" in volume for volume in volumes):
            return False
        fits = (
            pod.spec.get("nodeSelector", {}).items() <= self.labels.items()
            and all(self.left[resource] >= count for resource, count in requests.items())
            and all(
                taint.effect == "PreferNoSchedule" or any(t.tolerates(taint) for t in tolerations)
                for taint in self.taints
            )
        )
        if fits:
            self.left.subtract(requests)
        return fits
