"""The guard that keeps a member of the control plane on."""

from collections.abc import Iterator

from autoscaler.api import keys
from autoscaler.api.config import Guard
from autoscaler.api.reasons import Reason
from autoscaler.policy.guards.rule import Cause, GuardRule, NodeFacts

_ROLES = (keys.CONTROL_PLANE, keys.LEGACY_CONTROL_PLANE, "node-role.kubernetes.io/etcd")


def _check(facts: NodeFacts) -> Iterator[Cause]:
    node = facts.node
    if node and any(role in node.labels or node.taint(role) for role in _ROLES):
        yield Cause("the node is in the control plane")


# kubeadm labels a Node only as it joins, so one that registers again looks like a worker's.
RULE = GuardRule(
    Guard.CONTROL_PLANE, Reason.CONTROL_PLANE, _check, wakes_if_lost=True, outlives_node=True
)
