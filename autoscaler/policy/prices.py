"""Computes the prices that cluster-autoscaler's price expander asks for."""

from collections.abc import Iterable

from autoscaler.api.slot import Slot
from autoscaler.policy.node_group import NodeGroup

# The expander divides by the pods' price, so 0 would break its ranking.
LOWEST_POD_RATE = 0.001


def next_machine_rate(node_group: NodeGroup) -> float:
    """Return the hourly rate of the machine that a scale-up would wake, or else the lowest."""
    if node_group.free:
        return node_group.free[0].slot.spec.pricing.hourly_rate
    return min(view.slot.spec.pricing.hourly_rate for view in node_group.members)


def pod_rate(slots: Iterable[Slot]) -> float:
    """Return the lowest podRate of all slots, because cluster-autoscaler's call names no group."""
    return max(min((slot.spec.pricing.pod_rate for slot in slots), default=0), LOWEST_POD_RATE)
