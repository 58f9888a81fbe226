"""Adds the waker to the operator."""

from autoscaler.waker.controller import Waker
from autoscaler.wiring import Wiring


async def wire(wiring: Wiring) -> None:
    wiring.controllers.append(Waker(wiring.cluster).run)
