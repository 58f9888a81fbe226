"""The Group controller. It reports, and opens and closes the windows of schedules."""

import asyncio
from datetime import timedelta

from autoscaler.api.core import Pod
from autoscaler.policy import node_marks, schedules, silence
from autoscaler.policy.group_status import group_status
from autoscaler.runtime.queue import WorkQueue
from autoscaler.runtime.reconcile import RESYNC
from autoscaler.state.calls import CallTracker
from autoscaler.state.cluster import Cluster


class GroupController:
    def __init__(self, cluster: Cluster, calls: CallTracker | None = None) -> None:
        self._cluster = cluster
        self._calls = calls
        self._queue = WorkQueue("group", self.reconcile, workers=1, gather=0.25)
        cluster.on_group_change(self._queue.add)
        cluster.pods.listen(self._pod_changed)

    async def run(self) -> None:
        await self._cluster.listed()
        async with asyncio.TaskGroup() as tasks:
            if self._calls:
                tasks.create_task(self._calls.judge(self._requeue_all))
            await self._queue.run()

    def _requeue_all(self) -> None:
        for group in self._cluster.groups:
            self._queue.add(group.name)

    def _pod_changed(self, pod: Pod) -> None:
        if pod.daemon_set and (slot := self._cluster.parked_slot_under(pod)):
            self._queue.add(slot.group)

    async def reconcile(self, name: str) -> timedelta | None:
        cluster = self._cluster
        if (group := cluster.groups.get(name)) is None:
            return None
        pool = cluster.node_group(name)
        sleepers = [view.node for view in pool.members if view.node and view.asleep]
        staying = [
            pod
            for node in sleepers
            for pod in cluster.pods_by_node[node.name]
            if node_marks.would_come_back(pod, node)
        ]
        now = cluster.clock()
        window, change = schedules.evaluate(group.spec.schedules, now)
        silent = self._calls.silent if self._calls else None
        why_silent = silence.condition(group, silent, cluster.config.autoscaler_silent_after)
        status = group_status(group, pool, staying, window, now, why_silent)
        await cluster.update(group, group.but(status=status), "status")
        # A timer does not notice when the clock is set.
        return min(change - cluster.clock(), RESYNC) if change else None
