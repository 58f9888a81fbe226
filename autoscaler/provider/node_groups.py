"""The node groups that cluster-autoscaler is to know of."""

import grpc

from autoscaler.policy.node_group import NodeGroup
from autoscaler.provider.errors import RefusedError
from autoscaler.state.cluster import Cluster


class ListedGroups:
    """Looks up node groups, and hides those that cluster-autoscaler is not told of."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def find(self, name: str) -> NodeGroup | None:
        node_group = self._cluster.node_group(name)
        return node_group if node_group.listed else None

    def require(self, name: str) -> NodeGroup:
        """Return the node group, or refuse the call with NOT_FOUND."""
        if node_group := self.find(name):
            return node_group
        raise RefusedError(
            grpc.StatusCode.NOT_FOUND,
            f"id: there is no node group {name!r}; "
            "it takes a Group of that name, and a slot whose `group` label names it",
        )

    def all(self) -> list[NodeGroup]:
        return [node_group for node_group in self._cluster.node_groups() if node_group.listed]
