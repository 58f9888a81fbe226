"""The guard that keeps a machine on while it has a Longhorn replica or an attached volume."""

from collections.abc import Iterator

from autoscaler.api.config import Guard
from autoscaler.api.neighbours import LonghornReplica, LonghornVolume
from autoscaler.api.reasons import Reason
from autoscaler.policy.guards.rule import Cause, GuardRule, NodeFacts, Source, name_one


def _check(facts: NodeFacts) -> Iterator[Cause]:
    if replicas := [r.name for r in facts.of_kind(LonghornReplica) if r.node == facts.node_name]:
        yield Cause(f"it holds the replica {name_one(replicas)}")
    if volumes := [v.name for v in facts.of_kind(LonghornVolume) if v.node == facts.node_name]:
        yield Cause(f"it has attached the volume {name_one(volumes)}")


RULE = GuardRule(
    Guard.LONGHORN,
    Reason.LONGHORN,
    _check,
    wakes_if_lost=True,
    reads=(
        Source(LonghornReplica, lambda replica: replica.node, custom_resource=True),
        Source(LonghornVolume, lambda volume: volume.node, custom_resource=True),
    ),
)
