"""The GPU monitor's steps in a pass over a slot, where they cannot race the slot's claims."""

from collections.abc import Callable

from autoscaler.api.reasons import EventReason
from autoscaler.controllers.context import SlotContext
from autoscaler.gpuhealth.policy import gpu_faults
from autoscaler.runtime.events import EventMessage
from autoscaler.state.cluster import Cluster


class GpuSteps:
    def __init__(self, cluster: Cluster, requeue: Callable[[str], None]) -> None:
        self._remediator = None
        if cluster.config.gpu_monitor.remediation.enabled:
            from autoscaler.gpuhealth.remediator import Remediator

            self._remediator = Remediator(cluster, requeue)

    async def run(self) -> None:
        if self._remediator:
            await self._remediator.run()

    async def advance(self, ctx: SlotContext) -> None:
        await _review(ctx)
        if self._remediator:
            await self._remediator.advance(ctx)
        else:
            await ctx.write_gpu_health(ctx.view.slot.gpu_health.but(remediations=(), note=None))


async def _review(ctx: SlotContext) -> None:
    before = ctx.view.slot.gpu_health
    await ctx.write_gpu_health(gpu_faults.review(ctx.view, ctx.now))
    after = ctx.view.slot.gpu_health
    for fault in after.faults:
        if fault not in before.faults:
            told = f"the slot is out of service: {fault.check}: {fault.message}"
            ctx.emit_event(EventMessage(EventReason.GPU_UNHEALTHY, told, warning=True))
    if before.faults and not after.faults:
        by_hand = after.cleared not in (None, before.cleared)
        why = "a person has cleared its GPU faults" if by_hand else "the monitor finds it well"
        ctx.emit_event(
            EventMessage(EventReason.GPU_HEALTHY, f"the slot is back in the pool: {why}")
        )
