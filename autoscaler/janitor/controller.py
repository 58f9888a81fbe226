"""The janitor. All operations on a node share its key, so they never race."""

import asyncio
from datetime import timedelta

from autoscaler.api import janitor
from autoscaler.api.core import Event, Job
from autoscaler.api.janitor import GPUReset, Operation, PowerOperation
from autoscaler.api.scalars import format_time
from autoscaler.janitor import gpu_reset, lock, reboot_terminate
from autoscaler.janitor.context import JanitorState, OperationContext
from autoscaler.janitor.policy.expiry import expiry
from autoscaler.janitor.slot_provider import Provider, SlotProvider
from autoscaler.kube.errors import ApiError, ConflictError, NotFoundError
from autoscaler.runtime.queue import WorkQueue
from autoscaler.runtime.reconcile import WHILE_STALE
from autoscaler.state.cluster import Cluster

_WORKERS = 4


class Janitor:
    def __init__(self, cluster: Cluster, slots: SlotProvider, outside: Provider | None) -> None:
        self._cluster = cluster
        self._janitor_state = janitor_state = JanitorState(cluster, slots, outside)
        self._queue = WorkQueue("janitor", self.reconcile, _WORKERS)
        for cache in janitor_state.operations.values():
            cache.listen(lambda operation: self._queue.add(operation.node_name))
        cluster.locks.listen(lambda held: self._queue.add(held.node_name))
        cluster.nodes.listen(lambda node: self._changed(node.name))
        cluster.jobs.listen(self._job_changed)
        cluster.job_faults.listen(self._job_faulted)
        cluster.on_pod_event(self._job_changed)
        cluster.pods.listen(lambda pod: self._changed(pod.spec.node_name))
        cluster.on_slot_change(self._slot_changed)
        janitor_state.operand_pods.listen(lambda pod: self._changed(pod.spec.node_name))

    def _changed(self, node_name: str) -> None:
        if any(not operation.complete for operation in self._janitor_state.on(node_name)):
            self._queue.add(node_name)

    def _slot_changed(self, name: str) -> None:
        if slot := self._cluster.slots.get(name):
            self._changed(slot.node_name)
        else:
            for held in self._cluster.locks:
                self._changed(held.node_name)

    def _job_changed(self, job: Job) -> None:
        for owner in job.metadata.owner_references:
            if found := self._janitor_state.operations[GPUReset].get(owner.name):
                self._changed(found.node_name)

    def _job_faulted(self, event: Event) -> None:
        if job := self._cluster.jobs.get(event.involved_object.name):
            self._job_changed(job)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for cache in self._janitor_state.caches:
                # What an earlier term as leader left in it is out of date.
                cache.problem = "not listed yet"
                tasks.create_task(cache.run())
            await self._cluster.listed()
            await self._queue.run()

    async def reconcile(self, node_name: str) -> timedelta | None:
        janitor_state = self._janitor_state
        if self._cluster.cannot_act or any(cache.problem for cache in janitor_state.caches):
            return WHILE_STALE
        await lock.clear_if_abandoned(janitor_state, node_name)
        looks = []
        for operation in janitor_state.on(node_name):
            ctx = OperationContext(janitor_state, operation)
            try:
                await _advance(ctx)
            except (ConflictError, NotFoundError):
                raise
            except ApiError as error:
                if error.status and not ctx.operation.complete:
                    await ctx.note(f"the API server refused a request, which is retried: {error}")
                raise
            looks.append(ctx.next_reconcile)
        return min(looks) - self._cluster.clock() if looks else None


async def _advance(ctx: OperationContext[Operation]) -> None:
    operation = ctx.operation
    begun = janitor.FINALIZER in operation.metadata.finalizers
    # What has begun is seen through, even if its controller has since been switched off.
    if not operation.complete and (begun or (ctx.settings.enabled and not operation.deleting)):
        if isinstance(operation, GPUReset):
            await gpu_reset.run(ctx.of(GPUReset))
        else:
            await reboot_terminate.run(ctx.of(PowerOperation))
    if ctx.operation.complete:
        await lock.let_go(ctx)
        await _expire(ctx)


async def _expire(ctx: OperationContext[Operation]) -> None:
    operation = ctx.operation
    if operation.deleting or not (moment := expiry(operation, ctx.cluster.config.janitor.ttl)):
        return
    ctx.requeue_at(moment)
    if ctx.deadline_passed(moment):
        await ctx.delete()
    elif janitor.EXPIRY not in operation.annotations:
        notes = {**operation.annotations, janitor.EXPIRY: format_time(moment)}
        await ctx.write(operation.with_metadata(annotations=notes))
