"""A retired class. It is apart from `shims`, since a class needs its imports when it is defined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from autoscaler.api.config import Guard
from autoscaler.api.core import Node, Pod
from autoscaler.api.neighbours import DaemonSet, LonghornReplica, LonghornVolume
from autoscaler.policy.guards.rule import T


@dataclass(frozen=True)
class Facts:
    """Stands in for `NodeFacts`, with a field for each kind that the guards read."""

    node_name: str
    node: Node | None = None
    pods: Sequence[Pod] = ()
    replicas: Sequence[LonghornReplica] = ()
    volumes: Sequence[LonghornVolume] = ()
    daemon_sets: Sequence[DaemonSet] = ()
    unreadable: Mapping[Guard, str] = field(default_factory=dict)
    own_host: str = ""

    def of_kind(self, kind: type[T]) -> list[T]:
        objects = (*self.replicas, *self.volumes, *self.daemon_sets)
        return [candidate for candidate in objects if isinstance(candidate, kind)]
