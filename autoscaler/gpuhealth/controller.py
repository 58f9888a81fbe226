"""The GPU monitor's steps in a pass over a slot, where they cannot race the slot's claims."""

from collections.abc import Callable

from autoscaler.api.reasons import EventReason
from autoscaler.controllers.machine import Machine
from autoscaler.policy import gpu_faults
from autoscaler.runtime.cluster import Cluster
from autoscaler.runtime.events import Notice


class GpuSteps:
    def __init__(self, cluster: Cluster, requeue: Callable[[str], None]) -> None:
        self._remediator = None
        if cluster.config.gpu_monitor.remediation.enabled:
            from autoscaler.controllers.remediation import Remediator

            self._remediator = Remediator(cluster, requeue)

    async def run(self) -> None:
        if self._remediator:
            await self._remediator.run()

    async def advance(self, m: Machine) -> None:
        await _review(m)
        if self._remediator:
            await self._remediator.advance(m)
        else:
            await m.write_gpu_health(m.view.slot.gpu_health.but(remediations=(), note=None))


async def _review(m: Machine) -> None:
    before = m.view.slot.gpu_health
    await m.write_gpu_health(gpu_faults.review(m.view, m.now))
    after = m.view.slot.gpu_health
    for fault in after.faults:
        if fault not in before.faults:
            told = f"the slot is out of service: {fault.check}: {fault.message}"
            m.announce(Notice(EventReason.GPU_UNHEALTHY, told, warning=True))
    if before.faults and not after.faults:
        by_hand = after.cleared not in (None, before.cleared)
        why = "a person has cleared its GPU faults" if by_hand else "the monitor finds it well"
        m.announce(Notice(EventReason.GPU_HEALTHY, f"the slot is back in the pool: {why}"))
