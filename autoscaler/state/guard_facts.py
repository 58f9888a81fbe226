"""Gathers the facts that the guards judge by.

Their caches are apart from the cluster's own: one that fails holds machines on, and stops nothing
else. A guard that is switched off watches nothing.
"""

import socket
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from autoscaler.api import keys
from autoscaler.api.config import Guard
from autoscaler.api.core import Node, Pod
from autoscaler.api.neighbours import DaemonSet, LonghornReplica, LonghornVolume
from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError, NotFoundError
from autoscaler.policy import guards
from autoscaler.runtime.cache import Cache
from autoscaler.runtime.store import Index
from autoscaler.state.crd_cache import OptionalCache


class GuardFacts:
    def __init__(
        self,
        client: Client,
        enabled: Collection[Guard],
        pods: Cache[Pod],
        pods_by_node: Index[Pod],
    ) -> None:
        self._enabled = enabled
        self._own_host = socket.gethostname()
        self._pods = pods
        self._pods_by_node = pods_by_node
        self._pods_by_awaited_host = pods.index(guards.awaited_host)
        self._replicas = OptionalCache(client, LonghornReplica)
        self._volumes = OptionalCache(client, LonghornVolume)
        self._daemon_sets = Cache(client, DaemonSet)
        self._replicas_by_node = self._replicas.index(lambda replica: replica.node)
        self._volumes_by_node = self._volumes.index(lambda volume: volume.node)
        self._locks = self._daemon_sets.index(
            lambda found: keys.KURED_LOCK if keys.KURED_LOCK in found.annotations else None
        )
        sources: list[tuple[Guard, str, Cache[Any]]] = [
            (Guard.LONGHORN, "replicas", self._replicas),
            (Guard.LONGHORN, "volumes", self._volumes),
            (Guard.KURED, "daemon_sets", self._daemon_sets),
        ]
        self._sources = [source for source in sources if source[0] in enabled]
        self.caches = [cache for *_, cache in self._sources]

    def on_change(self, listener: Callable[[str | None], None]) -> None:
        """Have `listener` called with the name of a node whose facts changed, or None for all."""

        def pod_changed(pod: Pod) -> None:
            if guards.matters(pod, self._own_host) and (
                pod.spec.node_name or guards.awaited_host(pod)
            ):
                listener(pod.spec.node_name or None)

        self._pods.listen(pod_changed)
        self._replicas.listen(lambda replica: listener(replica.node))
        self._volumes.listen(lambda volume: listener(volume.node))
        self._daemon_sets.listen(lambda found: listener(None) if found.annotations else None)
        for cache in self.caches:
            cache.freshness_listeners.append(lambda: listener(None))

    def _facts(self, name: str, node: Node | None) -> guards.Facts:
        hostname = guards.hostname_of(name, node)
        unreadable = {}
        for guard, _, cache in self._sources:
            if problem := cache.problem or next(iter(cache.unreadable.values()), None):
                unreadable[guard] = f"{cache.name}: {problem}"
        return guards.Facts(
            node_name=name,
            node=node,
            pods=(*self._pods_by_node[name], *self._pods_by_awaited_host[hostname]),
            replicas=self._replicas_by_node[name],
            volumes=self._volumes_by_node[name],
            daemon_sets=self._locks[keys.KURED_LOCK],
            unreadable=unreadable,
            own_host=self._own_host,
        )

    def guard_holds(self, name: str, node: Node | None, now: datetime) -> tuple[guards.Hold, ...]:
        return guards.guard_holds(self._facts(name, node), self._enabled, now)

    async def fresh_guard_holds(
        self, name: str, node: Node | None, here: Sequence[Pod], now: datetime
    ) -> tuple[guards.Hold, ...]:
        """The same, asked of the API server: a watch can be silent for a while unnoticed."""
        facts = self._facts(name, node)
        waiting = [pod for pod in facts.pods if not pod.spec.node_name]
        fresh: dict[str, Any] = {"pods": (*here, *waiting)}
        unreadable = dict(facts.unreadable)
        for guard, field, cache in self._sources:
            try:
                fresh[field] = await cache.fetch({})
            except NotFoundError:
                fresh[field] = ()
            except (ApiError, ValidationError) as error:
                unreadable.setdefault(guard, f"{cache.name}: {error}")
        return guards.guard_holds(
            replace(facts, unreadable=unreadable, **fresh), self._enabled, now
        )
