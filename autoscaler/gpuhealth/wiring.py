"""Adds the handling of GPU faults to the operator."""

from autoscaler.gpuhealth.controller import GpuSteps
from autoscaler.wiring import Wiring


async def wire(wiring: Wiring) -> None:
    wiring.health_steps = GpuSteps
