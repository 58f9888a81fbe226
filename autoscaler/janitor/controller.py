"""The janitor. All operations on a node share its key, so they never race."""

import asyncio
from datetime import timedelta

from autoscaler.api import janitor
from autoscaler.api.core import Event, Job
from autoscaler.api.janitor import GPUReset, Operation, PowerOperation
from autoscaler.api.scalars import format_time
from autoscaler.controllers.janitor import lock, power, reset
from autoscaler.controllers.janitor.work import Desk, Work
from autoscaler.controllers.timing import WHILE_STALE
from autoscaler.kube.errors import ApiError, ConflictError, NotFoundError
from autoscaler.policy.janitor.expiry import expiry
from autoscaler.runtime.cluster import Cluster
from autoscaler.runtime.queue import WorkQueue
from autoscaler.runtime.switchboard import Provider, SlotProvider

_WORKERS = 4


class Janitor:
    def __init__(self, cluster: Cluster, slots: SlotProvider, outside: Provider | None) -> None:
        self._cluster = cluster
        self._desk = desk = Desk(cluster, slots, outside)
        self._queue = WorkQueue("janitor", self.reconcile, _WORKERS)
        for cache in desk.operations.values():
            cache.listen(lambda operation: self._queue.add(operation.node_name))
        cluster.locks.listen(lambda held: self._queue.add(held.node_name))
        cluster.nodes.listen(lambda node: self._changed(node.name))
        cluster.jobs.listen(self._job_changed)
        cluster.job_faults.listen(self._job_faulted)
        cluster.on_pod_event(self._job_changed)
        cluster.pods.listen(lambda pod: self._changed(pod.spec.node_name))
        cluster.on_slot_change(self._slot_changed)
        desk.operand_pods.listen(lambda pod: self._changed(pod.spec.node_name))

    def _changed(self, node_name: str) -> None:
        if any(not operation.complete for operation in self._desk.on(node_name)):
            self._queue.add(node_name)

    def _slot_changed(self, name: str) -> None:
        if slot := self._cluster.slots.get(name):
            self._changed(slot.node_name)
        else:
            for held in self._cluster.locks:
                self._changed(held.node_name)

    def _job_changed(self, job: Job) -> None:
        for owner in job.metadata.owner_references:
            if found := self._desk.operations[GPUReset].get(owner.name):
                self._changed(found.node_name)

    def _job_faulted(self, event: Event) -> None:
        if job := self._cluster.jobs.get(event.involved_object.name):
            self._job_changed(job)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for cache in self._desk.caches:
                # What an earlier term as leader left in it is out of date.
                cache.problem = "not listed yet"
                tasks.create_task(cache.run())
            await self._cluster.listed()
            await self._queue.run()

    async def reconcile(self, node_name: str) -> timedelta | None:
        desk = self._desk
        if self._cluster.cannot_act or any(cache.problem for cache in desk.caches):
            return WHILE_STALE
        await lock.clear_if_abandoned(desk, node_name)
        looks = []
        for operation in desk.on(node_name):
            w = Work(desk, operation)
            try:
                await _advance(w)
            except (ConflictError, NotFoundError):
                raise
            except ApiError as error:
                if error.status and not w.operation.complete:
                    await w.note(f"the API server refused a request, which is retried: {error}")
                raise
            looks.append(w.next_look)
        return min(looks) - self._cluster.clock() if looks else None


async def _advance(w: Work[Operation]) -> None:
    operation = w.operation
    begun = janitor.FINALIZER in operation.metadata.finalizers
    # What has begun is seen through, even if its controller has since been switched off.
    if not operation.complete and (begun or (w.settings.enabled and not operation.deleting)):
        if isinstance(operation, GPUReset):
            await reset.run(w.of(GPUReset))
        else:
            await power.run(w.of(PowerOperation))
    if w.operation.complete:
        await lock.let_go(w)
        await _expire(w)


async def _expire(w: Work[Operation]) -> None:
    operation = w.operation
    if operation.deleting or not (moment := expiry(operation, w.cluster.config.janitor.ttl)):
        return
    if w.has_come(moment):
        await w.delete()
    elif janitor.EXPIRY not in operation.annotations:
        notes = {**operation.annotations, janitor.EXPIRY: format_time(moment)}
        await w.write(operation.with_metadata(annotations=notes))
