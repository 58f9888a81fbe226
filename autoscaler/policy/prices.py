"""Prices for cluster-autoscaler's price expander."""

from collections.abc import Iterable

from autoscaler.api.slot import Slot
from autoscaler.policy.node_group import NodeGroup

# The expander divides by the pods' price, so 0 would break its ranking.
LOWEST_POD_RATE = 0.001


def next_machine_rate(pool: NodeGroup) -> float:
    """The hourly rate of the machine that a scale-up would wake."""
    if pool.free:
        return pool.free[0].slot.spec.pricing.hourly_rate
    return min(view.slot.spec.pricing.hourly_rate for view in pool.members)


def pod_rate(slots: Iterable[Slot]) -> float:
    """One rate for all, because the question names no group."""
    return max(min((slot.spec.pricing.pod_rate for slot in slots), default=0), LOWEST_POD_RATE)
