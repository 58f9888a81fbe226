"""The readiness gate: what a woken node still lacks before it may take pods."""

from collections.abc import Iterator
from datetime import datetime

from autoscaler.api import keys
from autoscaler.api.core import Node
from autoscaler.api.reasons import Reason
from autoscaler.policy import inventory, node_metadata
from autoscaler.policy.conditions import StatusReason
from autoscaler.policy.devices import memory
from autoscaler.policy.slot_view import SlotView


def blocker(
    view: SlotView, node: Node, since: datetime | None = None, stale: StatusReason | None = None
) -> StatusReason | None:
    """Return the first check of the readiness gate that fails, or None if all pass.

    ResourceSlices from before `since` do not count. `stale` says why the node's device counts
    cannot be trusted yet.
    """
    return next(_failures(view, node, since, stale), None)


def _failures(
    view: SlotView, node: Node, since: datetime | None, stale: StatusReason | None
) -> Iterator[StatusReason]:
    if unwritten := node_metadata.plan(node, view.declaration).summary:
        yield StatusReason(Reason.DECLARED_NODE_LABELS_UNWRITTEN, f"waiting to write {unwritten}")

    if not node.ready:
        detail = node.ready_condition.message if node.ready_condition else ""
        yield StatusReason(
            Reason.NODE_NOT_READY, f"waiting for node {node.name} to be Ready: {detail}"
        )

    awaited = (*view.settings.node_readiness_taints, keys.NOT_READY, keys.UNREACHABLE)
    if taints := [key for key in awaited if node.taint(key)]:
        yield StatusReason(
            Reason.READINESS_TAINTS_PRESENT, f"waiting for taints to go: {', '.join(taints)}"
        )

    if stale:
        yield stale

    if devices := inventory.missing_devices(view.slot, node):
        yield StatusReason(
            Reason.DEVICES_MISSING,
            f"waiting for the node to offer {', '.join(devices)}; "
            "if a device is gone for good, declare it as 0 in spec.nodeCapacity",
        )

    slices = [
        resource_slice
        for resource_slice in view.slices or ()
        if since is None or (resource_slice.metadata.creation_timestamp or since) >= since
    ]
    if pools := memory.awaited(view.slot, slices):
        advice = "if the devices are gone for good, give their driver 0 in spec.expectedDevices"
        if view.slices is None:
            advice = "the operator cannot read them, and its log says why"
        yield StatusReason(
            Reason.DEVICE_POOLS_INCOMPLETE,
            f"waiting for all ResourceSlices of {', '.join(pools)}; {advice}",
        )
