"""Gathers the facts that `policy.lockout` judges by."""

import socket

from autoscaler.api.slot import SlotPhase
from autoscaler.policy import lockout
from autoscaler.policy.slot_view import SlotView
from autoscaler.state.cluster import Cluster


def _leaving(cluster: Cluster) -> set[str]:
    """Return the names of the nodes that are being taken down."""
    return {
        slot.node_name
        for claim in cluster.claims
        if claim.has_finalizer and not claim.live and (slot := cluster.slots.get(claim.slot_name))
    }


def why_needed(cluster: Cluster, view: SlotView) -> str | None:
    """Return why the machine could not be woken again if it went off, or None if it could."""
    pods = cluster.pods_by_node[view.slot.node_name]
    return lockout.why_needed(
        view, list(cluster.nodes), _leaving(cluster), pods, socket.gethostname(), cluster.clock()
    )


def why_no_host(cluster: Cluster, view: SlotView) -> str | None:
    """Return why this or a sleeping machine could not be woken if this one went off, or None."""
    sleepers = (
        slot
        for slot in cluster.slots
        if slot.status and slot.status.phase in (SlotPhase.OFF, SlotPhase.DRAINING)
        if slot.name != view.slot.name
    )
    return lockout.why_no_host(view, cluster.nodes, _leaving(cluster), sleepers)
