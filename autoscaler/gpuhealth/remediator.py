"""Drains a slot with a GPU fault, and asks the janitor for the recommended reset or reboot.

Each attempt is in the slot's status before anything is done for it. That record is the budget,
and lets one machine at a time be mended.
"""

import asyncio
from collections.abc import Callable
from datetime import timedelta

from autoscaler.api import keys
from autoscaler.api.gpu import Remediation, Stage
from autoscaler.api.janitor import API_VERSION, GPUReset, Operation, RebootNode, ResetPhase, Step
from autoscaler.api.meta import Json
from autoscaler.api.reasons import EventReason
from autoscaler.api.slot import Slot
from autoscaler.controllers import node
from autoscaler.controllers.claim import drain
from autoscaler.controllers.context import SlotContext
from autoscaler.gpuhealth.policy import remediation
from autoscaler.kube.errors import ApiError, ConflictError, NotFoundError
from autoscaler.runtime.cache import Cache
from autoscaler.runtime.events import EventMessage
from autoscaler.state.cluster import Cluster

_RETRY = timedelta(seconds=15)
_LONGEST_MESSAGE = 512


def _manifest(slot: Slot, attempt: Remediation, force: bool) -> Json:
    how: Json = {"selector": {"uuids": list(attempt.uuids)}} if attempt.uuids else {"force": force}
    return {
        "apiVersion": API_VERSION,
        "kind": attempt.kind,
        "metadata": {"name": attempt.name, "labels": {keys.REMEDIATES: slot.name}},
        "spec": {"nodeName": slot.node_name, **how},
    }


def _failure(request: Operation) -> str | None:
    """Of one that has ended."""
    if isinstance(request, GPUReset):
        end = request.state.condition(Step.COMPLETE)
        succeeded = request.state.phase is ResetPhase.SUCCEEDED
    else:
        end = request.status.condition(Step.NODE_READY) if request.status else None
        succeeded = end is not None and end.status == "True"
    if succeeded:
        return None
    return f"{end.reason}: {end.message}" if end else "the janitor gave no reason"


def _at(attempt: Remediation, stage: Stage, message: str = "") -> Remediation:
    return attempt.but(stage=stage, message=message[:_LONGEST_MESSAGE])


class Remediator:
    def __init__(self, cluster: Cluster, requeue: Callable[[str], None]) -> None:
        self._cluster = cluster
        self._requeue = requeue
        self._starting = asyncio.Lock()
        self._mending: set[str] = set()
        self._requests: dict[str, Cache[Operation]] = {
            kind.resource.kind: Cache(
                cluster.client,
                kind,
                query={"labelSelector": keys.REMEDIATES},
                name=f"remediation/{kind.resource.plural}",
            )
            for kind in (RebootNode, GPUReset)
        }
        for cache in self._requests.values():
            cache.listen(lambda request: requeue(request.labels.get(keys.REMEDIATES, "")))
        cluster.slots.listen(self._slot_changed)
        cluster.pods.listen(lambda pod: self._pods_changed(pod.spec.node_name))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for cache in self._requests.values():
                tasks.create_task(cache.run())

    def _slot_changed(self, changed: Slot) -> None:
        """When an attempt ends or its slot goes, the next one's turn has come."""
        present = self._cluster.slots.get(changed.name)
        if present and present.gpu_health.under_way and self._cluster.in_charge(present):
            self._mending.add(changed.name)
        elif changed.name in self._mending:
            self._mending.remove(changed.name)
            for slot in self._cluster.slots:
                if slot.gpu_health.faults:
                    self._requeue(slot.name)

    def _pods_changed(self, node_name: str) -> None:
        for slot in self._cluster.slots_by_node[node_name]:
            if slot.gpu_health.under_way:
                self._requeue(slot.name)

    async def advance(self, ctx: SlotContext) -> None:
        health = ctx.view.slot.gpu_health
        if health.faults and not health.under_way:
            async with self._starting:
                await self._begin(ctx)
        if attempt := ctx.view.slot.gpu_health.under_way:
            step = self._drain if attempt.stage is Stage.DRAINING else self._follow
            after = await step(ctx, attempt)
            await ctx.write_gpu_health(
                remediation.with_attempt(ctx.view.slot.gpu_health, after, ctx.now)
            )
            if not after.under_way:
                told, failed = remediation.summary(after), after.stage is Stage.FAILED
                ctx.emit_event(EventMessage(EventReason.REMEDIATION_ENDED, told, warning=failed))

    async def _begin(self, ctx: SlotContext) -> None:
        health = ctx.view.slot.gpu_health
        next_ = remediation.decide(ctx.view, self._cluster.config.gpu_monitor.remediation, ctx.now)
        if isinstance(next_, str):
            await ctx.write_gpu_health(health.but(note=next_))
        elif others := self._mending - {ctx.view.slot.name}:
            await ctx.write_gpu_health(health.but(note=f"remediation waits for slot {min(others)}"))
        else:
            await ctx.write_gpu_health(remediation.with_attempt(health, next_, ctx.now))
            ctx.emit_event(
                EventMessage(EventReason.REMEDIATION_STARTED, remediation.summary(next_))
            )

    async def _drain(self, ctx: SlotContext, attempt: Remediation) -> Remediation:
        if await self._request(attempt):  # we were killed between making it and saying so
            return _at(attempt, Stage.REQUESTED)
        if not ctx.view.slot.gpu_health.faults:
            return _at(attempt, Stage.CANCELLED, "the fault has cleared")
        if why := remediation.obstacle(ctx.view):
            return _at(attempt, Stage.CANCELLED, why)
        deadline = attempt.started_at + ctx.view.settings.drain_timeout
        ctx.requeue_at(deadline)
        late = ctx.deadline_passed(deadline)
        try:
            # No pod is evicted for a request that the janitor would refuse.
            await self._ask(ctx, attempt, dryRun="All")
            await node.sync_node(ctx)
            wait = await drain.run(ctx) or _holder(ctx, attempt)
            # A process that is stuck in a dead GPU's driver ends only with the reboot.
            force = bool(wait) and late and attempt.kind == "RebootNode" and _all_evicted(ctx)
            if wait is None or force:
                await self._ask(ctx, attempt, force)
                return _at(attempt, Stage.REQUESTED)
        except ConflictError:
            raise
        except ApiError as error:
            wait, late = str(error), late or error.rejected
            ctx.requeue_after(_RETRY)
        return _at(attempt, Stage.FAILED if late else Stage.DRAINING, wait)

    async def _ask(
        self, ctx: SlotContext, attempt: Remediation, force: bool = False, **query: str
    ) -> None:
        path, manifest = self._requests[attempt.kind].path, _manifest(ctx.view.slot, attempt, force)
        await ctx.cluster.client.request("POST", path, manifest, query)

    async def _request(self, attempt: Remediation) -> Operation | None:
        """Only the API server can say that there is none."""
        cache = self._requests[attempt.kind]
        if found := cache.get(attempt.name):
            return found
        try:
            path = cache.kind.resource.path(name=attempt.name)
            return cache.remember(await self._cluster.client.get(path))
        except NotFoundError:
            return None

    async def _follow(self, _: SlotContext, attempt: Remediation) -> Remediation:
        if (request := await self._request(attempt)) is None:
            return _at(attempt, Stage.FAILED, "the request was deleted")
        if not request.complete:
            return attempt
        failure = _failure(request)
        return _at(attempt, Stage.FAILED, failure) if failure else _at(attempt, Stage.SUCCEEDED)


def _all_evicted(ctx: SlotContext) -> bool:
    return all(pod.deleting for pod in ctx.cluster.pods_by_node[ctx.node_name] if pod.is_workload)


def _holder(ctx: SlotContext, attempt: Remediation) -> str | None:
    """A GPU that our own monitor has open cannot be reset. The node's label sends it away."""
    for pod in ctx.cluster.pods_by_node[ctx.node_name] if attempt.kind == "GPUReset" else ():
        if keys.HOLDS_GPUS in pod.labels and not pod.finished:
            return f"pod {pod.metadata.namespace}/{pod.name} still has the GPUs open"
    return None
