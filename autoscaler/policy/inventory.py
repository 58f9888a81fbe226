"""What we remember of a machine, and how large we take it to be."""

from collections.abc import Collection
from decimal import Decimal

from autoscaler.api import keys
from autoscaler.api.core import Node
from autoscaler.api.scalars import amount
from autoscaler.api.slot import Inventory, NodeTaint, Slot
from autoscaler.policy import node_marks
from autoscaler.policy.node_editor import read_record
from autoscaler.policy.node_metadata import taint_id
from autoscaler.policy.reserved_keys import is_protected_taint

_TOLERANCE = Decimal("0.05")
_NOT_INVENTORY = (keys.HOSTNAME, keys.EXCLUDE_DISRUPTION)


def is_extended(resource: str) -> bool:
    """Whether a device plugin, and not the kubelet, counts this resource."""
    return "/" in resource and "kubernetes.io/" not in resource


def differs(quantity: str, reference: str) -> bool:
    """Whether a quantity is more than 5% off."""
    return abs(amount(quantity) - amount(reference)) > _TOLERANCE * amount(reference)


def shows_itself(node: Node) -> bool:
    """A drained or booting node reports its devices as 0, so only one in service is believed."""
    closed = node.spec.unschedulable or node_marks.is_parked(node) or node.taint(keys.TO_BE_DELETED)
    return node.ready and not closed


def learn(slot: Slot, node: Node | None, readiness_taints: Collection[str]) -> Inventory | None:
    known = slot.inventory
    # The first inventory is taken as the Node stands, or a pool that sleeps could never wake.
    if node is None or not node.status.allocatable or (known and not shows_itself(node)):
        return known
    allocatable, short_of = dict(node.status.allocatable), {}
    for resource, count in known.allocatable.items() if known else ():
        if is_extended(resource) and amount(count) > amount(allocatable.get(resource, "0")):
            short_of[resource], allocatable[resource] = allocatable.get(resource, "0"), count
    declared = read_record(node, keys.APPLIED_LABELS)
    declared_taints = read_record(node, keys.APPLIED_TAINTS)
    return Inventory(
        allocatable=allocatable,
        short_of=short_of,
        labels={
            key: value
            for key, value in node.labels.items()
            if not (key in declared or key in _NOT_INVENTORY or key.startswith(f"{keys.DOMAIN}/"))
        },
        taints=tuple(
            NodeTaint.model_validate(taint.dump())
            for taint in sorted(node.spec.taints, key=taint_id)
            if taint_id(taint) not in declared_taints
            and not is_protected_taint(taint.key, readiness_taints)
        ),
    )


def capacity(slot: Slot) -> dict[str, str]:
    return {**(slot.inventory.allocatable if slot.inventory else {}), **slot.spec.node_capacity}


def missing_devices(slot: Slot, node: Node) -> list[str]:
    """The extended resources that the slot should have and the Node does not offer yet."""
    return sorted(
        resource
        for resource, count in capacity(slot).items()
        if is_extended(resource)
        and amount(count) > 0
        and amount(node.status.allocatable.get(resource, "0")) == 0
    )


def mismatches(slot: Slot, node: Node) -> list[str]:
    return [
        f"{resource} is declared as {declared} and the node has {real}"
        for resource, declared in sorted(slot.spec.node_capacity.items())
        if differs(declared, real := node.status.allocatable.get(resource, "0"))
    ]
