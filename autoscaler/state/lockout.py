"""Gathers the facts that `policy.lifeline` judges by."""

import socket

from autoscaler.policy import lifeline
from autoscaler.policy.view import SlotView
from autoscaler.runtime.cluster import Cluster


def why_needed(cluster: Cluster, view: SlotView) -> str | None:
    leaving = {
        slot.node_name
        for claim in cluster.claims
        if claim.locks and not claim.live and (slot := cluster.slots.get(claim.slot_name))
    }
    pods = cluster.pods_by_node[view.slot.node_name]
    return lifeline.why_needed(
        view, list(cluster.nodes), leaving, pods, socket.gethostname(), cluster.clock()
    )
