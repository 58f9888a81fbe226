"""Gathers the facts that `policy.lockout` judges by."""

import socket

from autoscaler.policy import lockout
from autoscaler.policy.slot_view import SlotView
from autoscaler.state.cluster import Cluster


def why_needed(cluster: Cluster, view: SlotView) -> str | None:
    """Return why the machine could not be woken again if it went off, or None if it could."""
    leaving = {
        slot.node_name
        for claim in cluster.claims
        if claim.has_finalizer and not claim.live and (slot := cluster.slots.get(claim.slot_name))
    }
    pods = cluster.pods_by_node[view.slot.node_name]
    return lockout.why_needed(
        view, list(cluster.nodes), leaving, pods, socket.gethostname(), cluster.clock()
    )
