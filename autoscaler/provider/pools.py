"""The pools that cluster-autoscaler is to know of."""

import grpc

from autoscaler.policy.node_group import NodeGroup
from autoscaler.provider.errors import RefusedError
from autoscaler.state.cluster import Cluster


class Pools:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def find(self, name: str) -> NodeGroup | None:
        pool = self._cluster.node_group(name)
        return pool if pool.listed else None

    def require(self, name: str) -> NodeGroup:
        if pool := self.find(name):
            return pool
        raise RefusedError(
            grpc.StatusCode.NOT_FOUND,
            f"id: there is no node group {name!r}; "
            "it takes a Group of that name, and a slot whose `group` label names it",
        )

    def all(self) -> list[NodeGroup]:
        return [pool for pool in self._cluster.node_groups() if pool.listed]
