"""The waker's plans for pods with ResourceClaims.

Nothing is watched, and CEL is not imported, until the first such pod is unschedulable.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from autoscaler.api.core import Pod
from autoscaler.api.dra import DeviceClass, ResourceClaim
from autoscaler.runtime.cache import Cache
from autoscaler.state.cluster import Cluster
from autoscaler.state.dra_cache import ServedCache
from autoscaler.waker.policy import waking
from autoscaler.waker.policy.fit import PodRequirements
from autoscaler.waker.policy.waking import Decline, Plan

if TYPE_CHECKING:
    from autoscaler.waker.policy.dra.planner import Memo

# After this much searching the plans so far are acted on, and another pass goes on.
_SECONDS_PER_PASS = 1


class DevicePlans:
    def __init__(self, cluster: Cluster, requeue: Callable[[], None]) -> None:
        self._cluster = cluster
        self._requeue = requeue
        self._claims = ServedCache(cluster.client, ResourceClaim)
        self._classes = ServedCache(cluster.client, DeviceClass)
        self._caches: list[Cache[Any]] = [self._claims, self._classes, cluster.slices]
        self._needed = asyncio.Event()
        self._waiting = False
        self._memo: Memo = {}
        for cache in self._caches:
            cache.listen(self._changed)
            cache.freshness_listeners.append(self._changed)
        cluster.pods.listen(self._pod_changed)
        # The slices are first to learn that the API is served, or served again.
        cluster.slices.freshness_listeners += [self._claims.retry_now, self._classes.retry_now]

    def _changed(self, *_: object) -> None:
        if self._waiting:
            self._requeue()

    def _pod_changed(self, pod: Pod) -> None:
        if self._waiting and pod.is_workload and self._cluster.slot_for(pod.spec.node_name):
            self._requeue()

    async def run(self) -> None:
        await self._needed.wait()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._claims.run())
                tasks.create_task(self._classes.run())
        finally:
            # Should this replica lead again, it must not plan from what it held then.
            self._claims.tried.clear()
            self._classes.tried.clear()

    async def plans(
        self, demands: Mapping[str, PodRequirements], machines: waking.Candidates
    ) -> dict[str, Plan]:
        """By the pod's uid, for each pod that has claims. The oldest must come first."""
        ours = {uid: demand for uid, demand in demands.items() if demand.pod.device_claims}
        plans: dict[str, Plan] = dict.fromkeys(ours)
        self._waiting = bool(ours)
        if not ours:
            self._memo = {}
            return plans
        self._needed.set()
        if not all(cache.tried.is_set() for cache in self._caches):
            return plans
        if stale := next((cache for cache in self._caches if cache.problem), None):
            # A watch that merely broke is back in a moment, and is nothing to tell a pod.
            if stale.listed.is_set():
                return plans
            return dict.fromkeys(ours, Decline(f"cannot read {stale.name}: {stale.problem}"))

        from autoscaler.waker.policy.dra.planner import Facts, OutOfTimeError, Planner

        cluster = self._cluster
        facts = Facts(
            claims={claim.full_name: claim for claim in self._claims},
            classes={found.name: found.selectors for found in self._classes},
            shared=[found for found in cluster.slices if not found.node_name],
            busy={
                node
                for node in cluster.pods_by_node.values()
                if any(pod.is_workload for pod in cluster.pods_by_node[node])
            },
        )
        planner = Planner(facts, machines.slots, cluster.clock(), self._memo, _SECONDS_PER_PASS)

        def plan_all() -> None:
            for uid, demand in ours.items():
                plans[uid] = planner.plan(demand)

        try:
            # One expression may take long, and RPCs must not wait for it.
            await asyncio.to_thread(plan_all)
        except OutOfTimeError:
            self._requeue()
        self._memo = planner.memo
        return plans
