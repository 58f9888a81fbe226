"""The GPU health steps. They run in a slot's reconcile, so they cannot race its claims."""

from collections.abc import Callable

from autoscaler.api.reasons import EventReason
from autoscaler.controllers.context import SlotContext
from autoscaler.gpuhealth.policy import gpu_faults
from autoscaler.runtime.events import EventMessage
from autoscaler.state.cluster import Cluster


class GpuSteps:
    """Records a slot's GPU faults and, if remediation is enabled, tries to repair them."""

    def __init__(self, cluster: Cluster, requeue: Callable[[str], None]) -> None:
        self._remediator = None
        if cluster.config.gpu_monitor.remediation.enabled:
            from autoscaler.gpuhealth.remediator import Remediator

            self._remediator = Remediator(cluster, requeue)

    async def run(self) -> None:
        """Run the remediator's watches, if remediation is enabled."""
        if self._remediator:
            await self._remediator.run()

    async def advance(self, ctx: SlotContext) -> None:
        """Bring the slot's faults up to date, and then advance or clear its remediation."""
        await _update_faults(ctx)
        if self._remediator:
            await self._remediator.advance(ctx)
        else:
            await ctx.write_gpu_health(ctx.view.slot.gpu_health.but(remediations=(), note=None))


async def _update_faults(ctx: SlotContext) -> None:
    """Copy the Node's GPU faults to the slot, with an Event for each new one and for recovery."""
    before = ctx.view.slot.gpu_health
    await ctx.write_gpu_health(gpu_faults.review(ctx.view, ctx.now))
    after = ctx.view.slot.gpu_health
    for fault in after.faults:
        if fault not in before.faults:
            message = f"the slot is out of service: {fault.check}: {fault.message}"
            ctx.emit_event(EventMessage(EventReason.GPU_UNHEALTHY, message, warning=True))
    if before.faults and not after.faults:
        by_hand = after.cleared not in (None, before.cleared)
        cause = (
            "a person has cleared its GPU faults"
            if by_hand
            else "the GPU monitor reports no more faults"
        )
        ctx.emit_event(
            EventMessage(EventReason.GPU_HEALTHY, f"the slot is back in service: {cause}")
        )
