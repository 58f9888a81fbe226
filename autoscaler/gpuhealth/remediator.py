"""Drains a slot with a GPU fault, and asks the janitor for the recommended reset or reboot.

Each attempt is written to the slot's status before anything is done for it. Those records count
against maxAttempts, and ensure that only one machine is repaired at a time.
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
    """Return the RebootNode or GPUReset that carries out this attempt."""
    options: Json = (
        {"selector": {"uuids": list(attempt.uuids)}} if attempt.uuids else {"force": force}
    )
    return {
        "apiVersion": API_VERSION,
        "kind": attempt.kind,
        "metadata": {"name": attempt.name, "labels": {keys.REMEDIATES: slot.name}},
        "spec": {"nodeName": slot.node_name, **options},
    }


def _failure_message(request: Operation) -> str | None:
    """Return why a completed request failed, or None if it succeeded."""
    if isinstance(request, GPUReset):
        outcome = request.state.condition(Step.COMPLETE)
        succeeded = request.state.phase is ResetPhase.SUCCEEDED
    else:
        outcome = request.status.condition(Step.NODE_READY) if request.status else None
        succeeded = outcome is not None and outcome.status == "True"
    if succeeded:
        return None
    return f"{outcome.reason}: {outcome.message}" if outcome else "the janitor gave no reason"


def _at_stage(attempt: Remediation, stage: Stage, message: str = "") -> Remediation:
    """Return the attempt at this stage, with this message."""
    return attempt.but(stage=stage, message=message[:_LONGEST_MESSAGE])


class Remediator:
    """Starts remediation attempts, and takes each through draining to the janitor's result."""

    def __init__(self, cluster: Cluster, requeue: Callable[[str], None]) -> None:
        self._cluster = cluster
        self._requeue = requeue
        self._starting = asyncio.Lock()
        self._remediating: set[str] = set()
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
        """Watch the RebootNodes and GPUResets that remediation has created."""
        async with asyncio.TaskGroup() as tasks:
            for cache in self._requests.values():
                tasks.create_task(cache.run())

    def _slot_changed(self, changed: Slot) -> None:
        """Track the attempts under way, and requeue the waiting slots when one ends."""
        present = self._cluster.slots.get(changed.name)
        if present and present.gpu_health.under_way and self._cluster.in_charge(present):
            self._remediating.add(changed.name)
        elif changed.name in self._remediating:
            self._remediating.remove(changed.name)
            for slot in self._cluster.slots:
                if slot.gpu_health.faults:
                    self._requeue(slot.name)

    def _pods_changed(self, node_name: str) -> None:
        """Requeue the node's slot if it has an attempt under way, which may wait for a pod."""
        for slot in self._cluster.slots_by_node[node_name]:
            if slot.gpu_health.under_way:
                self._requeue(slot.name)

    async def advance(self, ctx: SlotContext) -> None:
        """Start an attempt if the slot needs one, and advance the one that is under way."""
        health = ctx.view.slot.gpu_health
        if health.faults and not health.under_way:
            async with self._starting:
                await self._begin(ctx)
        if attempt := ctx.view.slot.gpu_health.under_way:
            step = self._drain if attempt.stage is Stage.DRAINING else self._follow
            updated = await step(ctx, attempt)
            await ctx.write_gpu_health(
                remediation.with_attempt(ctx.view.slot.gpu_health, updated, ctx.now)
            )
            if not updated.under_way:
                message, failed = remediation.summary(updated), updated.stage is Stage.FAILED
                ctx.emit_event(EventMessage(EventReason.REMEDIATION_ENDED, message, warning=failed))

    async def _begin(self, ctx: SlotContext) -> None:
        """Record a new attempt in the slot's status, or else a note of why there is none."""
        health = ctx.view.slot.gpu_health
        decision = remediation.decide(
            ctx.view, self._cluster.config.gpu_monitor.remediation, ctx.now
        )
        if isinstance(decision, str):
            await ctx.write_gpu_health(health.but(note=decision))
        elif others := self._remediating - {ctx.view.slot.name}:
            await ctx.write_gpu_health(health.but(note=f"remediation waits for slot {min(others)}"))
        else:
            await ctx.write_gpu_health(remediation.with_attempt(health, decision, ctx.now))
            ctx.emit_event(
                EventMessage(EventReason.REMEDIATION_STARTED, remediation.summary(decision))
            )

    async def _drain(self, ctx: SlotContext, attempt: Remediation) -> Remediation:
        """Drain the node, and then create the janitor's request. Return the updated attempt."""
        # An earlier process may have died between creating the request and recording that.
        if await self._find_request(attempt):
            return _at_stage(attempt, Stage.REQUESTED)
        if not ctx.view.slot.gpu_health.faults:
            return _at_stage(attempt, Stage.CANCELLED, "the fault has cleared")
        if blocked := remediation.blocked_reason(ctx.view):
            return _at_stage(attempt, Stage.CANCELLED, blocked)
        deadline = attempt.started_at + ctx.view.settings.drain_timeout
        ctx.requeue_at(deadline)
        give_up = ctx.deadline_passed(deadline)
        try:
            # The dry run ensures that no pod is evicted for a request that would be refused.
            await self._create_request(ctx, attempt, dryRun="All")
            await node.sync_node(ctx)
            wait = await drain.run(ctx) or _wait_for_monitor_pod(ctx, attempt)
            # A process that is stuck in a dead GPU's driver ends only with the reboot.
            force = bool(wait) and give_up and attempt.kind == "RebootNode" and _all_evicted(ctx)
            if wait is None or force:
                await self._create_request(ctx, attempt, force)
                return _at_stage(attempt, Stage.REQUESTED)
        except ConflictError:
            raise
        except ApiError as error:
            wait, give_up = str(error), give_up or error.rejected
            ctx.requeue_after(_RETRY)
        return _at_stage(attempt, Stage.FAILED if give_up else Stage.DRAINING, wait)

    async def _create_request(
        self, ctx: SlotContext, attempt: Remediation, force: bool = False, **query: str
    ) -> None:
        """Create the attempt's RebootNode or GPUReset. `query` may make that a dry run."""
        path, manifest = self._requests[attempt.kind].path, _manifest(ctx.view.slot, attempt, force)
        await ctx.cluster.client.request("POST", path, manifest, query)

    async def _find_request(self, attempt: Remediation) -> Operation | None:
        """Return the attempt's request, or None if the API server confirms that there is none."""
        cache = self._requests[attempt.kind]
        if request := cache.get(attempt.name):
            return request
        try:
            path = cache.kind.resource.path(name=attempt.name)
            return cache.remember(await self._cluster.client.get(path))
        except NotFoundError:
            return None

    async def _follow(self, _: SlotContext, attempt: Remediation) -> Remediation:
        """Return the attempt, updated with the outcome of its request once that is complete."""
        if (request := await self._find_request(attempt)) is None:
            return _at_stage(attempt, Stage.FAILED, "the request was deleted")
        if not request.complete:
            return attempt
        failure = _failure_message(request)
        return (
            _at_stage(attempt, Stage.FAILED, failure)
            if failure
            else _at_stage(attempt, Stage.SUCCEEDED)
        )


def _all_evicted(ctx: SlotContext) -> bool:
    """Return whether every workload pod that is left on the node is being deleted."""
    return all(pod.deleting for pod in ctx.cluster.pods_by_node[ctx.node_name] if pod.is_workload)


def _wait_for_monitor_pod(ctx: SlotContext, attempt: Remediation) -> str | None:
    """Return a message if a reset must wait for our own monitor's pod, or else None.

    A GPU that the monitor has open cannot be reset. A label on the node removes that pod.
    """
    for pod in ctx.cluster.pods_by_node[ctx.node_name] if attempt.kind == "GPUReset" else ():
        if keys.HOLDS_GPUS in pod.labels and not pod.finished:
            return f"pod {pod.metadata.namespace}/{pod.name} still has the GPUs open"
    return None
