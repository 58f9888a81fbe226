"""Wakes the very machine that a pod needs. cluster-autoscaler can only ask for any of a group.

All pods share one key, so that two which want one machine wake it once.
"""

import asyncio
from collections import defaultdict
from datetime import timedelta

from autoscaler.api import keys
from autoscaler.api.claim import Call, Request
from autoscaler.api.scheduling import PendingPod
from autoscaler.controllers import events
from autoscaler.runtime.cache import Cache
from autoscaler.runtime.events import EventMessage
from autoscaler.runtime.queue import WorkQueue
from autoscaler.runtime.reconcile import WHILE_STALE
from autoscaler.state.cluster import Cluster
from autoscaler.turns import take_turn
from autoscaler.waker.devices import DevicePlans
from autoscaler.waker.policy import waking
from autoscaler.waker.policy.fit import PodRequirements
from autoscaler.waker.policy.waking import Await, Decline, Wake
from autoscaler.waker.volumes import read_requirements

_KEY = "pods"


class Waker:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._queue = WorkQueue("waker", self.reconcile, workers=1)
        self._pods = Cache(
            cluster.client,
            PendingPod,
            query={"fieldSelector": "status.phase=Pending"},
            name="pods/pending",
        )
        self._devices = DevicePlans(cluster, lambda: self._queue.add(_KEY))
        self._demands: dict[str, PodRequirements] = {}
        self._told: dict[str, str] = {}
        self._pods.listen(self._pod_changed)
        cluster.on_group_change(self._pool_changed)

    async def run(self) -> None:
        await self._cluster.listed()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._pods.run())
            tasks.create_task(self._devices.run())
            await self._pods.listed.wait()
            await self._queue.run()

    def _pod_changed(self, pod: PendingPod) -> None:
        if not waking.skip_reason(pod):
            self._queue.add(_KEY)

    def _pool_changed(self, _: str) -> None:
        if self._demands:
            self._queue.add(_KEY)

    async def reconcile(self, _: str) -> timedelta | None:
        cluster = self._cluster
        if cluster.cannot_act or self._pods.problem:
            return WHILE_STALE
        await self._read_demands()
        now, machines = cluster.clock(), waking.Candidates(cluster.node_groups)
        wanted: defaultdict[str, list[tuple[Wake, PendingPod]]] = defaultdict(list)
        waits = []
        claiming = await self._devices.plans(self._demands, machines)
        for uid, demand in self._demands.items():
            match plan := claiming[uid] if uid in claiming else waking.plan(demand, machines, now):
                case Wake(view):
                    wanted[view.slot.name].append((plan, demand.pod))
                case Await(view, None):
                    self._tell(demand.pod, events.waking_machine(view.slot))
                case Await(_, until) if until:
                    waits.append(until - now)
                case Decline(message):
                    self._tell(demand.pod, events.machine_not_woken(message))
            await take_turn()  # there may be thousands
        if wanted:
            # One at a time: the new claim brings the next pass, in which others may await it.
            await self._wake(next(iter(wanted.values())))
        return min(waits, default=None)

    async def _read_demands(self) -> None:
        """The scheduler rewrites a pod's condition when its claim is bound, so we read again."""
        demands = {}
        for pod in sorted(self._pods, key=lambda pod: pod.seniority):
            if not waking.skip_reason(pod):
                demand = self._demands.get(uid := pod.metadata.uid or "")
                if demand is None or demand.pod != pod:
                    demand = await read_requirements(self._cluster.client, pod)
                demands[uid] = demand
        self._demands = demands
        self._told = {uid: told for uid, told in self._told.items() if uid in demands}

    async def _wake(self, waiting: list[tuple[Wake, PendingPod]]) -> None:
        cluster, (plan, first) = self._cluster, waiting[0]
        slot = cluster.slots.get(plan.view.slot.name)
        if (
            slot is None
            or cluster.cannot_act
            or plan.view not in cluster.node_group(slot.group).members
        ):
            self._queue.add(_KEY)
            return
        pending = set(map(waking.tag, self._pods))
        annotations = {
            keys.FOR_POD: first.full_name,
            keys.POD_WAKES: waking.tally(plan.view, [waking.tag(p) for _, p in waiting], pending),
        }
        request, by = Request(call=Call.POD), f"pod {first.full_name}"
        await cluster.claim(cluster.view(slot), request, annotations=annotations, by=by)

    def _tell(self, pod: PendingPod, notice: EventMessage) -> None:
        if self._told.get(uid := pod.metadata.uid or "") != notice.message:
            self._told[uid] = notice.message
            self._cluster.events.publish(notice, pod)
